"""The last guard: a search of everything staged for local paths, tokens and e-mail addresses."""

import mmap
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow.parquet as pq
from huggingface_hub import get_token

from quasr_hf.dataset.builder import ROWS_PER_GROUP
from quasr_hf.errors import QuasrError
from quasr_hf.publishing.upload import Upload

_PATH, _TOKEN, _ADDRESS = "a local path", "an access token", "an e-mail address"
_ROOTS = "home|Users|root|tmp|var|mnt|media|Volumes|scratch|content|kaggle|data|opt|srv|work|workspace"
# Transcripts have /slashes/ around phonemes, and "@" and "\" as SAMPA letters, so these ask for more.
_IN_ROWS = {
    _PATH: re.compile(
        rf"(?<![\w/.])(/({_ROOTS})|~)/[\w.][^\s\"']*|\b[A-Z]:[\\/]+\w[\w .-]+[\\/][^\s\"']*|\bfile://[^\s\"']+"
    ),
    _TOKEN: re.compile(r"\bhf_[A-Za-z0-9]{30,}"),
    _ADDRESS: re.compile(r"[\w.+-]{1,64}@([\w-]+\.)+(com|org|net|edu|gov|ac)(\.[a-z]{2})?\b"),
}
_ELSEWHERE = _IN_ROWS | {_ADDRESS: re.compile(r"[\w.+-]{1,64}@([\w-]+\.)+[A-Za-z]{2,}")}
_SHORTEST_SECRET = 8  # bytes; a shorter one turns up in audio by chance


def refuse_leaks(upload: Upload, done: str = "sent") -> None:
    known = dict.fromkeys([*upload.local_paths, str(Path.home())], _PATH) | {get_token() or "": _TOKEN}
    secrets = {text: kind for text, kind in known.items() if len(text) >= _SHORTEST_SECRET}
    own_addresses = {found[0] for words in upload.own_words for found in _ELSEWHERE[_ADDRESS].finditer(words)}
    for name, path in upload.files.items():
        for kind, found, place in _findings(path, secrets):
            if found not in own_addresses:
                shown = "" if kind == _TOKEN else f' ("{found}")'
                raise QuasrError(
                    f"Nothing was {done}: {name} would hold {kind}{shown}{place}. Take it out of the "
                    "transcript, corpus.yaml or run file that it comes from. A dataset then needs a rebuild."
                )


def _findings(path: Path, secrets: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """The kind, text and place of each suspect: first by its form, and then among the raw bytes."""
    patterns = _IN_ROWS if path.suffix == ".parquet" else _ELSEWHERE
    for place, text in _texts(path):
        for kind, pattern in patterns.items():
            yield from ((kind, found[0], place) for found in pattern.finditer(text))
    if path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            held = [text for text in secrets if content.find(text.encode(errors="replace")) >= 0]
        yield from ((secrets[text], text, "") for text in held)


def _texts(path: Path) -> Iterator[tuple[str, str]]:
    if path.suffix == ".parquet":
        with pq.ParquetFile(path, pre_buffer=False) as shard:
            columns = [name for name in shard.schema_arrow.names if name != "audio"]
            for batch in shard.iter_batches(ROWS_PER_GROUP, columns=columns):
                for column, cells in batch.to_pydict().items():
                    yield f" in the column {column}", "\n".join(map(str, cells))
    elif path.suffix == ".safetensors":
        with path.open("rb") as file:
            header_bytes = min(int.from_bytes(file.read(8), "little"), path.stat().st_size)
            yield " in its header", file.read(header_bytes).decode(errors="replace")
    else:
        yield "", path.read_text(encoding="utf-8", errors="replace")
