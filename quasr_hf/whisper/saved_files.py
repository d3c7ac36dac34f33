"""Reading a run's files, which may be damaged or come from anyone, as data alone."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from quasr_hf.corpus.formats.decoding import read_bytes
from quasr_hf.errors import QuasrError

_REMEDY = "Restore it from a copy, or train again."


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Whatever goes wrong in the block is put down to this file."""
    if not path.is_file():
        raise QuasrError(f"{path.parent} has lost {path.name}. {_REMEDY}")
    try:
        yield path
    except Exception as error:  # safetensors, tokenizers, torch and peft each raise their own
        found = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise QuasrError(f"{path} is damaged ({found}). {_REMEDY}") from error


def require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def read_object(path: Path) -> dict[str, Any]:
    content = json.loads(read_bytes(path))
    require(isinstance(content, dict), "it is not a JSON object")
    return content


def read_tensors(path: Path) -> dict[str, Tensor]:
    tensors = load_file(path)
    require(all(each.isfinite().all() for each in tensors.values()), "some weights are not numbers")
    return tensors
