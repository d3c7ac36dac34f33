"""A draft as an ELAN file: a new one, or a copy of the file that gave its segments."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from quasr_hf.corpus.drafts import CHECKED, CONFIDENCE, DRAFT, STAMP_NAME, WORDS, elan_type, stamp
from quasr_hf.corpus.formats.elan import parse_elan
from quasr_hf.corpus.formats.elan_editing import ElanEditor
from quasr_hf.drafting.draft import Draft, Line
from quasr_hf.drafting.segmented import Segmented
from quasr_hf.files import written_whole

_SCHEMA = {
    "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"
}


def write_new_elan(path: Path, draft: Draft, medium: Path) -> None:
    date = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="", DATE=date, FORMAT="3.0", VERSION="3.0")
    SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    editor = ElanEditor(root, 1000)
    editor.ensure_link(medium, 0, path.parent)
    editor.add_property("lastUsedAnnotationId", "")
    _add_tiers(editor, draft.lines, "", "", 0)
    _save(editor, draft, path)


def write_filled_elan(path: Path, draft: Draft, segmented: Segmented) -> None:
    root, units_per_s = parse_elan(segmented.path, None)
    editor = ElanEditor(root, units_per_s)
    participants = {tier.get("TIER_ID"): tier.get("PARTICIPANT", "") for tier in root.findall("TIER")}
    for tier in segmented.spans:
        # A speaker's @suffix is kept, so that a build takes both tiers for one voice.
        _, at, suffix = tier.partition("@")
        ending = at + suffix or f" of {tier}" * (len(segmented.spans) > 1)
        lines = [line for line in draft.lines if line.tier == tier]
        _add_tiers(editor, lines, ending, participants[tier], segmented.offset_s)
    editor.relink_media(segmented.path.parent, path.parent)
    editor.ensure_link(segmented.medium, segmented.offset_s, path.parent)
    _save(editor, draft, path)


def _add_tiers(editor: ElanEditor, lines: Sequence[Line], ending: str, participant: str, offset_s: float) -> None:
    def add_tier(role: str, constraint: str = "", parent: str = "") -> Element:
        return editor.add_tier(role + ending, elan_type(role), constraint, PARENT_REF=parent, PARTICIPANT=participant)

    utterances = add_tier(DRAFT)
    name = utterances.attrib["TIER_ID"]
    words = add_tier(WORDS, "Included_In", name)
    confidences, checks = (add_tier(role, "Symbolic_Association", name) for role in (CONFIDENCE, CHECKED))
    for line in lines:
        id = editor.add_timed(utterances, line.start_s - offset_s, line.end_s - offset_s, line.text)
        for word in line.words:
            editor.add_timed(words, word.start_s - offset_s, word.end_s - offset_s, word.text)
        editor.add_dependent(confidences, id, f"{line.confidence:.2f}")
        editor.add_dependent(checks, id, "")


def _save(editor: ElanEditor, draft: Draft, path: Path) -> None:
    editor.add_property(STAMP_NAME, stamp(line.text for line in draft.lines))
    with written_whole(path) as partial:
        editor.write(partial)
