"""Write tutorial.ipynb from tutorial.md, with a first step that suits a hosted notebook."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("tutorial.md")
NOTEBOOK = PAGE.with_suffix(".ipynb")

_INSTALL = """\
## 1. Install

**Uploading recordings to a hosted notebook is sharing them with the company that runs it.** Do so only if the
speakers, the community and the archive's access conditions allow it. The demo holds no one's voice. Clear the
outputs before you pass this notebook on, since they show transcripts and speakers' names.

Choose a GPU and Python 3.14 in the notebook's settings. Make a zip of the `quasr_hf` folder that holds `setup.cfg`,
under that name and without any `.venv`, datasets or runs. Upload it as `quasr_hf.zip` in the file panel. Then run each
cell in turn.

```sh
python -m zipfile -e quasr_hf.zip .
cd quasr_hf
pip install --quiet .
```

Where a step says to open a file, download it from the file panel, and upload what you save. ELAN needs the recording
as well as the draft. **A hosted notebook may erase its files when it disconnects**, so download `corpus` and `runs`
before you leave.

"""


def notebook() -> dict[str, Any]:
    page = PAGE.read_text(encoding="utf-8")
    page = page[: page.index("## 1. ")] + _INSTALL + page[page.index("## 2. ") :]
    # A link to another page leads nowhere once the notebook is uploaded.
    page = re.sub(r"\[([^\]]+)\]\(([\w-]+\.md)[^)]*\)", r"\1 (`docs/\2`)", page)
    parts = re.split(r"^```sh\n(.*?)^```$", page, flags=re.MULTILINE | re.DOTALL)
    return {
        "cells": [_cell(number, part.strip()) for number, part in enumerate(parts) if part.strip()],
        "metadata": {
            "accelerator": "GPU",
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        },
        "nbformat": 4,
        "nbformat_minor": 4,
    }


def _cell(number: int, text: str) -> dict[str, Any]:
    """Prose and commands alternate."""
    if number % 2 == 0:
        return {"cell_type": "markdown", "metadata": {}, "source": text.splitlines(keepends=True)}
    # These two must act on the notebook's own process.
    lines = [("%" if line.startswith(("cd ", "pip ")) else "!") + line for line in text.splitlines(keepends=True)]
    return {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": lines}


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    NOTEBOOK.write_text(json.dumps(notebook(), ensure_ascii=False, indent=1) + "\n", encoding="utf-8", newline="\n")
