"""Reading a run's files, which may be damaged or come from anyone, as data alone."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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


def require_shape(content: Any, shape: Any, name: str = "its content") -> None:
    """A shape is a type, a dict of shapes, or a list of the one shape that one or more entries have."""
    require(isinstance(content, type(shape) if isinstance(shape, dict | list) else shape), f"{name} is of a wrong kind")
    if isinstance(shape, dict):
        for key, inner in shape.items():
            require_shape(content[key], inner, key)
    elif isinstance(shape, list):
        require(content, f"{name} is empty")
        for entry in content:
            require_shape(entry, shape[0], name)


def read_object(path: Path) -> dict[str, Any]:
    content = json.loads(read_bytes(path))
    require(isinstance(content, dict), "it is not a JSON object")
    return content


def read_tensors(path: Path) -> dict[str, Any]:
    from safetensors.torch import load_file  # loads torch, which a report or a push does without

    tensors = load_file(path)
    require(all(each.isfinite().all() for each in tensors.values()), "some weights are not numbers")
    return tensors
