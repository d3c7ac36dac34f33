"""ELAN annotation files (.eaf)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from quasr_hf.corpus.document import Document, MediaLink, Tier, require_few_tiers
from quasr_hf.corpus.drafts import with_drafts_marked
from quasr_hf.corpus.formats.segments import Span, language_code, parse_seconds, read_span, with_unique_ids
from quasr_hf.corpus.formats.xml import parse_xml, require_root
from quasr_hf.errors import QuasrError

REVIEW_TIER_TYPE = "quasr-review"  # of the tiers that a report adds to its copies
_UNITS_PER_S = {"milliseconds": 1000, "PAL-frames": 25, "NTSC-frames": 30000 / 1001}
_UNNAMED_PARTICIPANTS = {"", "unknown", "unspecified", "?"}


class _Place(NamedTuple):
    """Where an annotation lies. Those of one tier that share an anchor are one segment."""

    anchor: Element  # the time-aligned annotation that gives the times
    span: Span
    order: tuple[int, ...] = ()  # its position under each ancestor in turn


def parse_elan(path: Path, encoding: str | None) -> tuple[Element, float]:
    """The root element, and how many of the file's time units make a second."""
    root = parse_xml(path, encoding)
    require_root(root, "ANNOTATION_DOCUMENT", path, "an ELAN")
    units = next((header.get("TIME_UNITS") for header in root.findall("HEADER")), None) or "milliseconds"
    if units not in _UNITS_PER_S:
        raise QuasrError(f'{path.name} has TIME_UNITS="{units}". Use one of {", ".join(_UNITS_PER_S)}.')
    return root, _UNITS_PER_S[units]


def read_elan(path: Path, encoding: str | None) -> Document:
    root, units_per_s = parse_elan(path, encoding)
    slots = {slot.get("TIME_SLOT_ID", ""): slot.get("TIME_VALUE", "") for slot in root.iter("TIME_SLOT")}
    elements = [tier for tier in root.findall("TIER") if tier.get("LINGUISTIC_TYPE_REF") != REVIEW_TIER_TYPE]
    require_few_tiers(len(elements), path.name)
    places: dict[Element, _Place] = {}
    for element in elements:
        places.update(_aligned_places(element, slots, units_per_s))
    _place_dependents(elements, places)
    types = {kind.get("LINGUISTIC_TYPE_ID"): kind.attrib for kind in root.findall("LINGUISTIC_TYPE")}
    speakers = _speakers(elements)
    tiers = tuple(
        _tier(element, places, types.get(element.get("LINGUISTIC_TYPE_REF"), {}), speakers) for element in elements
    )
    properties = " ".join(entry.text or "" for entry in root.iterfind("HEADER/PROPERTY"))
    return with_drafts_marked(Document("elan", tiers, tuple(_media(root, units_per_s, path))), properties)


def _media(root: Element, units_per_s: float, path: Path) -> Iterator[MediaLink]:
    for header in root.findall("HEADER"):
        for medium in header.findall("MEDIA_DESCRIPTOR"):
            origin = medium.get("TIME_ORIGIN", "").strip() or "0"
            offset_s = parse_seconds(origin, units_per_s)
            if offset_s is None:
                raise QuasrError(f'{path.name} has TIME_ORIGIN="{origin}". Make it a number of milliseconds.')
            for attribute in ("RELATIVE_MEDIA_URL", "MEDIA_URL"):
                if link := medium.get(attribute):
                    yield MediaLink(link, offset_s)
        if header.find("MEDIA_DESCRIPTOR") is None and (link := header.get("MEDIA_FILE")):
            yield MediaLink(link)


def _aligned_places(tier: Element, slots: dict[str, str], units_per_s: float) -> Iterator[tuple[Element, _Place]]:
    """Annotations that meet at a slot with no time share one span: a guessed cut would split a word."""
    annotations = [
        (annotation, annotation.get("TIME_SLOT_REF1", ""), annotation.get("TIME_SLOT_REF2", ""))
        for annotation in tier.iter("ALIGNABLE_ANNOTATION")
    ]
    unaligned_ends = {last for _, _, last in annotations if not slots.get(last)}
    continuations = {first: (a, last) for a, first, last in annotations if first in unaligned_ends}
    for annotation, first, last in annotations:
        if first in unaligned_ends:
            continue
        run = [annotation]
        while last in continuations:
            following, last = continuations.pop(last)
            run.append(following)
        start, end = slots.get(first), slots.get(last)
        span = read_span(start, end, units_per_s) if start and end else Span()
        for position, member in enumerate(run):
            yield member, _Place(annotation, span, (position,))


def _place_dependents(tiers: list[Element], places: dict[Element, _Place]) -> None:
    """Work down from the aligned annotations, so that a loop of references is never entered."""
    # Scripts that write ELAN files may number each tier from 1, so the parent tier is searched first.
    by_tier = {tier.get("TIER_ID"): {_id(a): a for a in tier.iterfind("ANNOTATION/*")} for tier in tiers}
    by_id = {id: annotation for annotations in by_tier.values() for id, annotation in annotations.items()}
    children = defaultdict(list)
    for tier in tiers:
        parents = by_tier.get(tier.get("PARENT_REF"), {})
        siblings = defaultdict(list)
        for annotation in tier.iter("REF_ANNOTATION"):
            siblings[annotation.get("ANNOTATION_REF", "")].append(annotation)
        for id, group in siblings.items():
            children[parents.get(id, by_id.get(id))].append(_in_sequence(group))
    waiting = list(places)
    while waiting:
        parent = waiting.pop()
        anchor, span, order = place = places[parent]
        for group in children.pop(parent, ()):
            for position, child in enumerate(group):
                places[child] = _Place(anchor, span, (*order, position)) if len(group) > 1 else place
            waiting += group


def _in_sequence(siblings: list[Element]) -> list[Element]:
    """In the order that PREVIOUS_ANNOTATION gives, or the file's if that chain is broken."""
    if len(siblings) == 1:
        return siblings
    after = {annotation.get("PREVIOUS_ANNOTATION", ""): annotation for annotation in siblings}
    chain, previous = [], ""
    while previous in after:
        chain.append(after.pop(previous))
        previous = _id(chain[-1])
    return chain if len(chain) == len(siblings) else siblings


def _id(annotation: Element) -> str:
    return annotation.get("ANNOTATION_ID", "")


def _speakers(tiers: list[Element]) -> dict[str, str]:
    """Each tier's participant, else its @suffix, else its parent's speaker."""
    labels = {}
    suffixes = defaultdict(set)
    for tier in tiers:
        name, participant = tier.get("TIER_ID", ""), tier.get("PARTICIPANT", "").strip()
        suffix = name.partition("@")[2].strip()
        labels[name] = ("" if participant.lower() in _UNNAMED_PARTICIPANTS else participant, suffix)
        if suffix:
            suffixes[participant].add(suffix)
    # Copying a tier in ELAN copies its participant, so one name under two suffixes is two people.
    own = {
        name: suffix if suffix and len(suffixes[participant]) > 1 else participant or suffix
        for name, (participant, suffix) in labels.items()
    }
    parents = {tier.get("TIER_ID", ""): tier.get("PARENT_REF", "") for tier in tiers}
    speakers = {}
    for name in own:
        source, visited = name, set()
        while source in own and not own[source] and source not in visited:
            visited.add(source)
            source = parents[source]
        speakers[name] = own.get(source, "")
    return speakers


def _tier(tier: Element, places: dict[Element, _Place], kind: Mapping[str, str], speakers: dict[str, str]) -> Tier:
    name = tier.get("TIER_ID", "")
    groups = defaultdict(list)
    for annotation in tier.iterfind("ANNOTATION/*"):
        anchor, span, order = places.get(annotation) or _Place(annotation, Span())
        groups[anchor, span].append((order, _id(annotation), annotation.findtext("ANNOTATION_VALUE", "")))
    subdivided = kind.get("CONSTRAINTS") == "Symbolic_Subdivision"
    segments = []
    for (anchor, span), parts in groups.items():
        if len(parts) == 1 and not subdivided:
            _, id, text = parts[0]
        else:
            id, text = _id(anchor), " ".join(word.strip() for _, _, word in sorted(parts) if word.strip())
        segments.append(span.segment(id, text, speakers[name]))
    segments.sort(key=lambda segment: (segment.start is None, segment.start or 0))
    return Tier(
        name,
        with_unique_ids(segments),
        transcribes=False if kind.get("CONTROLLED_VOCABULARY_REF") else None,
        type_name=tier.get("LINGUISTIC_TYPE_REF", ""),
        parent=tier.get("PARENT_REF", ""),
        language=language_code(tier.get("LANG_REF", "")),
        joined=2 * sum(len(parts) > 1 for parts in groups.values()) > len(groups),
    )
