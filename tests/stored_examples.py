"""Usable copies of what each format version stored. See tests/stored/README.md."""

import json
import lzma
import shutil
from pathlib import Path

STORED = Path(__file__).parent / "stored"


def run_record():
    """A whole run.json, for run folders that a test makes up."""
    return json.loads((STORED / "1" / "run" / "run.json").read_bytes())


def copy_of_dataset(folder, version=1):
    return shutil.copytree(STORED / str(version) / "dataset", folder)


def copy_of_run(folder, miniature_whisper, version=1):
    """With its bulky files: those that are packed, and the miniature's weights and tokenizer."""
    shutil.copytree(STORED / str(version) / "run", folder)
    for packed in list(folder.glob("*.xz")):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()
    shutil.copytree(miniature_whisper, folder / "base-model")
    shutil.copy(folder / "base-model" / "tokenizer.json", folder)
    return folder
