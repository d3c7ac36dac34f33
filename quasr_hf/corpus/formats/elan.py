"""ELAN annotation files (.eaf)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from quasr_hf.corpus.document import Document, MediaLink, Tier
from quasr_hf.corpus.formats.segments import Span, language_code, parse_seconds, read_span, with_unique_ids
from quasr_hf.corpus.formats.xml import parse_xml, require_root
from quasr_hf.errors import QuasrError

_UNITS_PER_S = {"milliseconds": 1000, "PAL-frames": 25, "NTSC-frames": 30000 / 1001}
_UNNAMED_PARTICIPANTS = {"", "unknown", "unspecified", "?"}


class _Place(NamedTuple):
    """Where an annotation lies. Those of one tier that share an anchor are one segment."""

    anchor: str  # the id of the time-aligned annotation that gives the times
    span: Span
    order: tuple[int, ...] = ()  # its position under each ancestor in turn


def read_elan(path: Path, encoding: str | None) -> Document:
    root = parse_xml(path, encoding)
    require_root(root, "ANNOTATION_DOCUMENT", path, "an ELAN")
    units = next((header.get("TIME_UNITS") for header in root.findall("HEADER")), None) or "milliseconds"
    if units not in _UNITS_PER_S:
        raise QuasrError(f'{path.name} has TIME_UNITS="{units}". Use one of {", ".join(_UNITS_PER_S)}.')
    slots = {slot.get("TIME_SLOT_ID", ""): slot.get("TIME_VALUE", "") for slot in root.iter("TIME_SLOT")}
    elements = root.findall("TIER")
    places: dict[str, _Place] = {}
    for element in elements:
        places.update(_aligned_places(element, slots, _UNITS_PER_S[units]))
    _place_dependents(elements, places)
    types = {kind.get("LINGUISTIC_TYPE_ID"): kind.attrib for kind in root.findall("LINGUISTIC_TYPE")}
    speakers = _speakers(elements)
    tiers = tuple(
        _tier(element, places, types.get(element.get("LINGUISTIC_TYPE_REF"), {}), speakers)
        for element in elements
    )
    return Document("elan", tiers, tuple(_media(root, _UNITS_PER_S[units], path)))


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


def _aligned_places(tier: Element, slots: dict[str, str], units_per_s: float) -> Iterator[tuple[str, _Place]]:
    """Annotations that meet at a slot with no time share one span: a guessed cut would split a word."""
    annotations = [
        (a.get("ANNOTATION_ID", ""), a.get("TIME_SLOT_REF1", ""), a.get("TIME_SLOT_REF2", ""))
        for a in tier.iter("ALIGNABLE_ANNOTATION")
    ]
    unaligned_ends = {last for _, _, last in annotations if not slots.get(last)}
    continuations = {first: (id, last) for id, first, last in annotations if first in unaligned_ends}
    for id, first, last in annotations:
        if first in unaligned_ends:
            continue
        run = [id]
        while last in continuations:
            following, last = continuations.pop(last)
            run.append(following)
        start, end = slots.get(first), slots.get(last)
        span = read_span(start, end, units_per_s) if start and end else Span()
        for position, member in enumerate(run):
            yield member, _Place(id, span, (position,))


def _place_dependents(tiers: list[Element], places: dict[str, _Place]) -> None:
    """Work down from the aligned annotations, so that a loop of references is never entered."""
    children = defaultdict(list)
    for tier in tiers:
        siblings = defaultdict(list)
        for annotation in tier.iter("REF_ANNOTATION"):
            siblings[annotation.get("ANNOTATION_REF", "")].append(annotation)
        for parent, group in siblings.items():
            children[parent].append(_in_sequence(group))
    waiting = list(places)
    while waiting:
        parent = waiting.pop()
        anchor, span, order = places[parent]
        for ids in children.pop(parent, ()):
            for position, id in enumerate(ids):
                places[id] = _Place(anchor, span, (*order, position) if len(ids) > 1 else order)
            waiting += ids


def _in_sequence(siblings: list[Element]) -> list[str]:
    """Ids in the order that PREVIOUS_ANNOTATION gives, or the file's if that chain is broken."""
    ids = [annotation.get("ANNOTATION_ID", "") for annotation in siblings]
    if len(ids) == 1:
        return ids
    after = {a.get("PREVIOUS_ANNOTATION", ""): id for a, id in zip(siblings, ids, strict=True)}
    chain = [""]
    while chain[-1] in after:
        chain.append(after.pop(chain[-1]))
    return chain[1:] if len(chain) > len(ids) else ids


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


def _tier(
    tier: Element, places: dict[str, _Place], kind: Mapping[str, str], speakers: dict[str, str]
) -> Tier:
    name = tier.get("TIER_ID", "")
    groups = defaultdict(list)
    for annotation in tier.iterfind("ANNOTATION/*"):
        id = annotation.get("ANNOTATION_ID", "")
        anchor, span, order = places.get(id) or _Place(id, Span())
        groups[anchor, span].append((order, id, annotation.findtext("ANNOTATION_VALUE", "")))
    subdivided = kind.get("CONSTRAINTS") == "Symbolic_Subdivision"
    segments = []
    for (anchor, span), parts in groups.items():
        if len(parts) == 1 and not subdivided:
            _, id, text = parts[0]
        else:
            id, text = anchor, " ".join(word.strip() for _, _, word in sorted(parts) if word.strip())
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
