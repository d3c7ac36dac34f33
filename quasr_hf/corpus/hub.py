"""A dataset on the Hub, or a folder of parquet files, as a source of clips."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path, PureWindowsPath

from quasr_hf.corpus.access import LEVELS
from quasr_hf.corpus.catalogue import Item
from quasr_hf.corpus.document import Document, Segment, Tier
from quasr_hf.corpus.transcripts import Transcript, split_called
from quasr_hf.errors import QuasrError

_COLUMNS = {
    "text": ("text", "sentence", "transcription", "transcript", "normalized_text"),
    "speaker": ("speaker", "speaker_id", "client_id"),
    "language": ("language", "locale"),
    "recording": ("recording",),
    "item": ("item",),
    "access": ("access",),
}
_FILE_ENDINGS = re.compile(r"\.([ct]sv|txt|jsonl?|xlsx|zip|eaf|trs|xml|srt|vtt|textgrid|flextext)$", re.I)


def is_hub_id(name: str) -> bool:
    """True for OWNER/NAME or OWNER/NAME:CONFIG, unless it looks like a mistyped path."""
    match = re.fullmatch(r"(\w[\w.-]*)/(\w[\w.-]*)(:[\w.-]+)?", name)
    return bool(match and not Path(match[1]).exists() and not _FILE_ENDINGS.search(match[2]))


def holds_parquet(path: Path) -> bool:
    return any(path.glob("*.parquet")) or any(path.glob("data/*.parquet"))


def fetch_dataset(name: str, folder: Path, columns: Mapping[str, str]) -> Iterator[Transcript]:
    """Write a dataset's clips into `folder`, and give its rows as tables of them."""
    import datasets

    path, _, config = name.partition(":") if is_hub_id(name) else (name, "", "")
    try:
        splits = datasets.load_dataset(path, config or None)
    except Exception as error:  # the Hub client, the network and `datasets` each raise their own
        raise QuasrError(
            f"{name} is no file or folder of transcripts, and cannot be loaded as a dataset: {error}"
        ) from error

    for split_name, split in splits.items():
        if len(splits) > 1 and not split_called(split_name) and any(map(split_called, splits)):
            continue
        sounds = [column for column, kind in split.features.items() if isinstance(kind, datasets.Audio)]
        audio = _column(split.column_names, "audio", columns, [*sounds, "audio"])
        found = {role: _column(split.column_names, role, columns, usual) for role, usual in _COLUMNS.items()}
        if audio not in sounds or not found["text"]:
            raise QuasrError(
                f"{name} needs an audio and a text column, and has {', '.join(split.column_names)}. "
                'Name them under "columns" in corpus.yaml.'
            )
        segments: dict[Item, list[Segment]] = defaultdict(list)
        # As Arrow, since `datasets` needs FFmpeg to decode an audio cell.
        for batch in split.with_format("arrow").iter(batch_size=64):
            for row in batch.select(list({audio, *filter(None, found.values())})).to_pylist():
                cells = {role: "" if row.get(c) is None else str(row[c]) for role, c in found.items()}
                clip = _save_clip(row[audio] or {}, cells["recording"], folder)
                item = Item(cells["item"], access=cells["access"] if cells["access"] in LEVELS else "")
                segment = Segment(clip, cells["text"], None, None, cells["speaker"], clip, cells["language"])
                segments[item].append(segment)
        for item, rows in segments.items():
            document = Document("table", (Tier("", tuple(rows)),), holds_clips=True)
            given = split_called(split_name) if len(splits) > 1 else ""
            yield Transcript(folder / split_name, split_name, document, given, item=item)


def _column(present: Sequence[str], role: str, chosen: Mapping[str, str], usual: Sequence[str]) -> str:
    return next((name for name in ([chosen[role]] if role in chosen else usual) if name in present), "")


def _save_clip(cell: Mapping[str, bytes | str | None], recording: str, folder: Path) -> str:
    """Each clip is filed under the hash of its bytes, which stays the same as the dataset grows."""
    sound, path = cell.get("bytes"), str(cell.get("path") or "")
    digest = sha256(sound if isinstance(sound, bytes) else os.fsencode(path)).hexdigest()[:16]
    name = re.sub(r"[^\w .-]", "_", recording or PureWindowsPath(path).stem)[:60] or digest
    clip = folder / digest / f"{name}.wav"  # decoders go by the content, whatever the extension
    clip.parent.mkdir(exist_ok=True)
    if isinstance(sound, bytes):
        clip.write_bytes(sound)
    elif path and Path(path).is_file():
        shutil.copyfile(path, clip)
    return clip.relative_to(folder).as_posix()
