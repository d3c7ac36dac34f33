"""Finding and reading the transcripts of a source, with the layouts of clip collections."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import unquote

from quasr_hf.corpus.catalogue import Item, is_catalogue
from quasr_hf.corpus.document import Document, Segment, Tier
from quasr_hf.corpus.drafts import with_drafts_marked, without_stamp
from quasr_hf.corpus.formats import format_of, read_document
from quasr_hf.corpus.formats.decoding import read_text
from quasr_hf.corpus.pairing import Media, own_name
from quasr_hf.corpus.settings import CorpusSettings
from quasr_hf.corpus.source import Source, is_medium, may_hold_text
from quasr_hf.corpus.utterance import TEST, TRAIN, VALIDATION, Reason, Skip
from quasr_hf.errors import QuasrError, UnsafeInput

SIDECAR = "text"  # the format of a text file that holds one clip's transcript
# Best first: a recording that is transcribed in two formats enters in the earlier.
FORMAT_ORDER = (
    "elan",
    "textgrid",
    "transcriber",
    "flextext",
    "pangloss",
    "toolbox",
    "subtitles",
    "table",
    SIDECAR,
)
SKIPPED_FILE = "skipped.csv"

_SIDECAR_SUFFIXES = (".txt", ".lab")
_SPLIT_NAMES = {TRAIN: "train|training", VALIDATION: "validation|valid|val|dev", TEST: "test|testing"}
_COMMON_VOICE_SPLITS = ("train.tsv", "dev.tsv", "test.tsv")
_COMMON_VOICE_CLIP_LISTS = ("validated.tsv", "other.tsv", "invalidated.tsv")


@dataclass(frozen=True)
class Transcript:
    path: Path
    name: str  # its path within the source
    document: Document
    split: str = ""
    unreleased: bool = False  # a Common Voice list whose clips are not to be used
    item: Item | None = None  # where the source itself says what a catalogue would


def split_called(name: str) -> str:
    """The split that a name such as "dev", "train_manifest" or "test.clean" stands for, or ""."""
    endings = r"([._-](manifest|set|data|clean|other|\d+))*"
    matching = (s for s, words in _SPLIT_NAMES.items() if re.fullmatch(f"({words}){endings}", name.lower()))
    return next(matching, "")


def find_transcripts(source: Source, media: Media, settings: CorpusSettings) -> Iterator[Transcript | Skip]:
    """Each transcript in the source, best formats first, and a Skip for each that is not read."""
    if source.only:
        if is_medium(source.only):
            raise QuasrError(f"{source.only.name} is a recording. Give its transcript, or their folder.")
        is_sidecar = not format_of(source.only, columns=settings.columns) and _is_sidecar(source.only, media)
        yield Transcript(source.only, source.name_of(source.only), _read(source.only, is_sidecar, settings))
        return

    formats: dict[Path, str] = {}
    plain = []
    for path in source.files:
        name = source.name_of(path)
        if not may_hold_text(path) or is_catalogue(path) or path.name == SKIPPED_FILE:
            continue
        if rule := next((rule for rule in settings.exclude if rule.picks_whole_file(name)), None):
            yield Skip(name, Reason.EXCLUDED, str(rule), recording=_linked_recording(path, settings))
        elif path in source.damaged:
            yield Skip(name, Reason.UNREADABLE_FILE, source.damaged[path])
        elif format_name := format_of(path, columns=settings.columns):
            formats[path] = format_name
        else:
            plain.append(path)
    # Among sidecars, a text file with no recording is one whose clip is missing.
    kinds = {(path.parent, path.suffix) for path in plain if _is_sidecar(path, media)}
    formats |= {path: SIDECAR for path in plain if (path.parent, path.suffix) in kinds}

    unreleased = _common_voice_leftovers(list(formats))
    splits = _splits_by_name(source, formats)
    # By stem, so that a file comes before its copies ("story - Copy") and is the one that is kept.
    order = sorted(formats, key=lambda p: (FORMAT_ORDER.index(formats[p]), p in unreleased, p.parent.parts, p.stem))
    for path in order:
        name = source.name_of(path)
        if path in unreleased and path.name not in _COMMON_VOICE_CLIP_LISTS:
            continue
        try:
            document = _read(path, formats[path] == SIDECAR, settings)
        except UnsafeInput:
            raise
        except (QuasrError, OSError) as error:
            yield Skip(name, Reason.UNREADABLE_FILE, str(error).replace(str(path), name))
        else:
            yield Transcript(path, name, document, splits.get(path, ""), path in unreleased)


def _is_sidecar(path: Path, media: Media) -> bool:
    return path.suffix.lower() in _SIDECAR_SUFFIXES and own_name(path) in media.by_name


def _read(path: Path, is_sidecar: bool, settings: CorpusSettings) -> Document:
    encoding = settings.encoding or None
    if not is_sidecar:
        return read_document(path, encoding=encoding, columns=settings.columns or None)
    text = read_text(path, encoding)
    tier = Tier("", (Segment("", without_stamp(text).strip()),))
    return with_drafts_marked(Document(SIDECAR, (tier,), holds_clips=True), text)


def _common_voice_leftovers(paths: list[Path]) -> set[Path]:
    """The tables of each Common Voice release that are not its splits.

    Its other validated clips repeat the sentences or speakers of a held-out split, and the rest are unchecked
    or rejected. A release too small to have been split is read from validated.tsv.
    """
    leftovers: set[Path] = set()
    for folder in {path.parent for path in paths if path.name in ("validated.tsv", "invalidated.tsv")}:
        train = folder / "train.tsv"
        is_split = train in paths and len(train.read_bytes().strip().splitlines()) > 1
        used = _COMMON_VOICE_SPLITS if is_split else (*_COMMON_VOICE_SPLITS, "validated.tsv")
        leftovers.update(p for p in paths if p.parent == folder and p.suffix == ".tsv" and p.name not in used)
    return leftovers


def _splits_by_name(source: Source, formats: dict[Path, str]) -> dict[Path, str]:
    """Tables or folders named train, dev and test give splits. A lone "test" is only a name."""
    splits = {}
    for path, format_name in formats.items():
        names = [*PurePosixPath(source.name_of(path)).parent.parts, *[path.stem] * (format_name == "table")]
        splits[path] = next(filter(None, map(split_called, reversed(names))), "")
    return splits if TRAIN in splits.values() else {}


def _linked_recording(path: Path, settings: CorpusSettings) -> str:
    """Noted for an excluded file, so that its recording is not later taken for untranscribed audio."""
    try:
        links = read_document(path, encoding=settings.encoding, columns=settings.columns).media
    except QuasrError:
        return ""
    return PureWindowsPath(unquote(links[0].link)).stem if links else ""  # which splits at either kind of slash
