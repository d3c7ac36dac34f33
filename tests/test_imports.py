import ast
import subprocess
import sys

import pytest

from tests.launching import ROOT

# Each part may import only those before it.
ORDER = [
    *("errors", "durations", "files", "processes", "audio", "recording", "text", "weighting", "corpus", "whisper"),
    *("scores", "dataset", "recognition", "training", "drafting", "sampling", "publishing", "study"),
    *("benchmark", "cli", "__main__"),
]


def test_imports_point_one_way():
    for path in (ROOT / "quasr_hf").rglob("*.py"):
        part = path.relative_to(ROOT / "quasr_hf").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("quasr_hf."):
                assert ORDER.index(node.module.split(".")[1]) <= ORDER.index(part), f"{path}: {node.module}"


@pytest.mark.parametrize("module", ["quasr_hf", "quasr_hf.weighting", "quasr_hf.cli.inspect", "quasr_hf.cli.build"])
def test_light_parts_load_no_torch(module):
    check = f"import sys, {module}; sys.exit(any(name in sys.modules for name in ('torch', 'datasets')))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
