"""Transcriber files (.trs)."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from quasr_hf.corpus.document import Document, MediaLink, Segment, Tier
from quasr_hf.corpus.formats.decoding import UndecodableText, read_bytes, read_text
from quasr_hf.corpus.formats.segments import read_span, with_unique_ids
from quasr_hf.corpus.formats.xml import MAX_XML_BYTES, parse_xml_text, require_root

_MAX_DAMAGED_SHARE = 0.1  # of the lines of text; more than this is another encoding, not stray bytes
_DAMAGED = "bytes that are not UTF-8; pass the file's encoding with --encoding"


def read_transcriber(path: Path, encoding: str | None) -> Document:
    """One tier, `Sync`. A segment runs from a Sync to the next one or to the end of its Turn."""
    root = parse_xml_text(_repaired_text(path, encoding), path.name)
    require_root(root, "Trans", path, "a Transcriber")
    names = {speaker.get("id", ""): speaker.get("name", "").strip() for speaker in root.iter("Speaker")}
    segments = (
        replace(segment, problem=_DAMAGED) if "\ufffd" in segment.text else segment
        for turn in root.iter("Turn")
        for segment in _turn_segments(turn, names)
    )
    audio = root.get("audio_filename", "").strip()
    tier = Tier("Sync", with_unique_ids(segments), transcribes=True)
    return Document("transcriber", (tier,), (MediaLink(audio),) if audio else ())


def _repaired_text(path: Path, encoding: str | None) -> str:
    """Archives hold converted files with a few stray bytes. Only the lines that they touch are lost."""
    try:
        return read_text(path, encoding, MAX_XML_BYTES)
    except UndecodableText:
        text = read_bytes(path).decode("utf-8-sig", errors="replace").replace("\0", "")
        lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("<")]
        if not 0 < sum("\ufffd" in line for line in lines) <= _MAX_DAMAGED_SHARE * len(lines):
            raise
        return text


def _turn_segments(turn: Element, names: dict[str, str]) -> Iterator[Segment]:
    speakers = [names.get(id) or id for id in turn.get("speaker", "").split()]
    numbered = {str(number): speaker for number, speaker in enumerate(speakers, 1)}
    speaker = everyone = " + ".join(speakers)
    starts = [turn.get("startTime", "")]
    stretches = [defaultdict(str, {everyone: turn.text or ""})]
    for child in turn:
        if child.tag == "Sync":
            starts.append(child.get("time", ""))
            stretches.append(defaultdict(str))
        elif child.tag == "Who":
            number = child.get("nb", "")
            speaker = numbered.get(number, f"speaker {number}")
        stretches[-1][speaker] += child.tail or ""
    ends = [*starts[1:], turn.get("endTime", "")]
    for index, (start, end, texts) in enumerate(zip(starts, ends, stretches, strict=True)):
        spoken = {who: text.strip() for who, text in texts.items() if text.strip()}
        if spoken or index:  # what precedes the first Sync is usually just a line break
            span = read_span(start, end)
            for who, text in (spoken or {everyone: ""}).items():
                yield span.segment("", text, who)
