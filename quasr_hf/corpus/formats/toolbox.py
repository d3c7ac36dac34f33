"""Toolbox (Shoebox) texts, as backslash markers or exported as XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from quasr_hf.corpus.document import Document, MediaLink, Segment, Tier
from quasr_hf.corpus.formats.decoding import read_text
from quasr_hf.corpus.formats.segments import Span, parse_seconds, read_span, with_unique_ids
from quasr_hf.corpus.formats.xml import parse_xml
from quasr_hf.errors import QuasrError

_FIELD = re.compile(r"^[ \t]*\\(\S+)", re.MULTILINE)
_REFERENCES = ("ref", "rf", "id")
_ROLES = {
    "start": re.compile(r"(?:elan|aud|audio|time)?[_-]?(?:begin|beg|start)(?:_?time)?|t0"),
    "end": re.compile(r"(?:elan|aud|audio|time)?[_-]?(?:end|stop)(?:_?time)?"),
    "speaker": re.compile(r"(?:elan|eudico)?participant|speaker|spkr?|sp|who"),
    "sound": re.compile(r"aud|audio|wav|sound|snd|sf|media|filename"),
    "elan": re.compile(r"elanmedia\w*"),
}
_TIME = r"\d[\d:]*(?:[.,]\d+)?"
_TIMED_SOUND = re.compile(rf"(?:(.*?[^\s,])[\s,]+)??({_TIME})[\s,]+({_TIME})")
_DAMAGED_SOUND = re.compile(r"(.*\.\w{3,4})[\s,]+([^\s,]+)[\s,]*(\S*)")


class _Field(NamedTuple):
    marker: str
    value: str
    role: str  # a key of _ROLES, or empty for a line of text


class _Record(NamedTuple):
    heading: list[_Field]  # the fields that open the story which the record is in
    fields: list[_Field]  # the first is its reference


def is_toolbox(head: str) -> bool:
    """A header line, or a file of markers of which one is a reference or a time."""
    if not head.lstrip().startswith("\\"):
        return False
    markers = set(_FIELD.findall(head))
    return "_sh" in markers or any(m in _REFERENCES or _role(m) in ("start", "sound") for m in markers)


def read_toolbox(path: Path, encoding: str | None) -> Document:
    """A tier for each marker. A marker repeated in a record, as wrapped interlinear text is, is joined."""
    is_xml = path.suffix.lower() == ".xml"
    if is_xml:
        pairs = [(e.tag, e.text or "") for e in parse_xml(path, encoding).iter() if not len(e)]
    else:
        parts = _FIELD.split(read_text(path, encoding))
        pairs = list(zip(parts[1::2], parts[2::2], strict=True))
    roles = {marker: _role(marker) for marker in {marker for marker, _ in pairs}}
    fields = [_Field(marker, value.strip(), roles[marker]) for marker, value in pairs if marker[0] != "_"]
    if not fields:
        if not pairs:
            raise QuasrError(f"{path.name} has no Toolbox fields. Each begins a line with a marker like \\tx.")
        return Document("toolbox", ())
    reference = _reference_marker(fields)
    records = list(_records(fields, reference))
    segments: dict[str, list[Segment]] = defaultdict(list)
    interlinear: Counter[str] = Counter()
    for record in records:
        span, audio = _place(record)
        speaker = _first(record.fields, "speaker") or _first(record.heading, "speaker")
        lines = defaultdict(list)
        for marker, value, role in record.fields:
            if not role:
                lines[marker].append(value)
        id = record.fields[0].value if reference.lower() in _REFERENCES else ""
        for marker, values in lines.items():
            segments[marker].append(span.segment(id, " ".join(values), speaker, audio))
            interlinear[marker] += len(values) > 1 or "   " in values[0]
    prefix = "" if is_xml else "\\"
    tiers = tuple(
        Tier(
            prefix + marker,
            with_unique_ids(found),
            parent="record",
            joined=2 * interlinear[marker] > len(found),
        )
        for marker, found in segments.items()
    )
    # Untimed records are clips if each has a sound file to itself, as in a word list.
    sounds = [segment.audio for segment in segments[reference]]
    untimed = all(segment.start is None and not segment.problem for segment in segments[reference])
    own_sounds = [sound for record in records if (sound := _first(record.fields, "sound"))]
    holds_clips = untimed and bool(own_sounds) and len(set(own_sounds)) == sum(map(bool, sounds))
    return Document("toolbox", tiers, _elan_media(fields), holds_clips=holds_clips)


def _role(marker: str) -> str:
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(marker.lower())), "")


def _first(fields: list[_Field], role: str) -> str:
    return next((field.value for field in fields if field.role == role and field.value), "")


def _reference_marker(fields: list[_Field]) -> str:
    """The marker that opens each sentence: a usual one, or the first that recurs as often as times do."""
    counts = Counter(field.marker for field in fields)
    timed = max(Counter(f.marker for f in fields if f.role in ("start", "sound")).values(), default=0)
    usual = [marker for name in _REFERENCES for marker in counts if marker.lower() == name]
    return next(marker for marker in [*usual, *counts] if counts[marker] >= 0.8 * timed)


def _records(fields: list[_Field], reference: str) -> Iterator[_Record]:
    """The file's first marker opens a story, unless it is the reference itself."""
    story = fields[0].marker
    heading: list[_Field] = []
    current = heading
    for field in fields:
        if field.marker == reference:
            if current is not heading:
                yield _Record(heading, current)
            current = []
        elif field.marker == story:
            if current is not heading:
                yield _Record(heading, current)
            current = heading = []
        current.append(field)
    if current is not heading:
        yield _Record(heading, current)


def _place(record: _Record) -> tuple[Span, str]:
    """The record's times and sound file, from fields of their own or one like `\\aud a.wav 1.5 3`."""
    span = read_span(_first(record.fields, "start"), _first(record.fields, "end"))
    audio = _first(record.fields, "sound")[:1000]
    if sound := _TIMED_SOUND.fullmatch(audio) or _DAMAGED_SOUND.fullmatch(audio):
        audio = sound[1] or ""
        span = read_span(sound[2], sound[3]) if span == Span() else span
    story_audio = re.sub(r"<[^<>]*>", "", _first(record.heading, "sound"))
    # A name with no extension is often a placeholder for the file that the story's heading names.
    return span, audio if re.search(r"\.\w{3,4}$", audio) else story_audio or audio


def _elan_media(fields: list[_Field]) -> tuple[MediaLink, ...]:
    """The links that ELAN's export appends, each followed by its offset in milliseconds."""
    media = []
    for marker, value, _ in fields:
        if marker == "ELANMediaURL" and value:
            media.append(MediaLink(value))
        elif marker == "ELANMediaOrigin" and media:
            media[-1] = MediaLink(media[-1].link, parse_seconds(value, 1000) or 0.0)
    return tuple(media)
