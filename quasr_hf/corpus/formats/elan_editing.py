"""Adding tiers to an ELAN document, leaving the rest of it as it is."""

import heapq
import os
import re
from itertools import accumulate, count
from operator import itemgetter
from pathlib import Path, PureWindowsPath
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from quasr_hf.recording import VIDEO_SUFFIXES

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOT_URI = re.compile(r"[%#\[\]]")  # ELAN leaves other characters of a path as they are
# The order of the root's children, which ELAN's schema fixes.
_ORDER = ("LICENSE", "HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "LOCALE", "LANGUAGE", "CONSTRAINT")


class ElanEditor:
    def __init__(self, root: Element, units_per_s: float) -> None:
        self._root, self._units_per_s = root, units_per_s
        ids = {value for element in root.iter() for name, value in element.items() if name.endswith("_ID")}
        self._last_number = max((int(id[1:]) for id in ids if re.fullmatch("a[0-9]{1,18}", id)), default=0)
        self._slot_ids = (id for number in count(1) if (id := f"ts{number}") not in ids)
        self._slots: list[tuple[float, Element]] = []
        self._header, self._time_order = self._ensure("HEADER"), self._ensure("TIME_ORDER")

    def add_tier(self, name: str, type_name: str, constraint: str = "", **attributes: str) -> Element:
        """A tier of that name, numbered if the name is taken. Its type is defined too, unless it is already."""
        taken = {tier.get("TIER_ID") for tier in self._root.findall("TIER")}
        stem, at, speaker = _NOT_XML.sub(" ", name).partition("@")
        names = (stem + f" ({number})" * (number > 1) + at + speaker for number in count(1))
        kind = self._ensure("LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=type_name)
        kind.set("TIME_ALIGNABLE", "false" if constraint.startswith("Symbolic") else "true")
        if constraint:
            kind.set("CONSTRAINTS", constraint)
            # The schema lets a description be left out, but pympi does not.
            self._ensure("CONSTRAINT", STEREOTYPE=constraint).attrib.setdefault("DESCRIPTION", constraint)
        name = next(each for each in names if each not in taken)
        given = {key: _NOT_XML.sub(" ", value) for key, value in attributes.items() if value}
        return self._ensure("TIER", TIER_ID=name, LINGUISTIC_TYPE_REF=type_name, **given)

    def add_timed(self, tier: Element, start_s: float, end_s: float, text: str) -> str:
        """Returns the annotation's id."""
        slots = {"TIME_SLOT_REF1": self._slot(start_s), "TIME_SLOT_REF2": self._slot(end_s)}
        return self._annotate(tier, "ALIGNABLE_ANNOTATION", text, slots)

    def add_dependent(self, tier: Element, parent_id: str, text: str) -> None:
        self._annotate(tier, "REF_ANNOTATION", text, {"ANNOTATION_REF": parent_id})

    def add_property(self, name: str, text: str) -> None:
        SubElement(self._header, "PROPERTY", NAME=name).text = text

    def relink_media(self, old_folder: Path, new_folder: Path) -> None:
        """So that ELAN finds, from a copy, each recording that it finds from the original."""
        for medium in self._root.iter("MEDIA_DESCRIPTOR"):
            links = [unquote(medium.get(name, "")).replace("\\", "/") for name in ("RELATIVE_MEDIA_URL", "MEDIA_URL")]
            candidates = (old_folder / links[0].removeprefix("file:/"), old_folder / _file_name(links[1]))
            if found := next(
                filter(os.path.isfile, candidates), None
            ):  # unlike Path's, it bears a name that is too long
                _link(medium, found, new_folder)

    def ensure_link(self, medium: Path, offset_s: float, folder: Path) -> None:
        """Link a recording: in place of a stale link to a file of its name, or else before any others."""
        for descriptor in self._header.findall("MEDIA_DESCRIPTOR"):
            link = descriptor.get("RELATIVE_MEDIA_URL") or descriptor.get("MEDIA_URL", "")
            if _file_name(unquote(link)) == medium.name:
                break
        else:
            self._header.insert(0, descriptor := Element("MEDIA_DESCRIPTOR", MIME_TYPE=_mime_type(medium)))
            if offset_s:
                descriptor.set("TIME_ORIGIN", str(round(offset_s * self._units_per_s)))
        _link(descriptor, medium, folder)

    def write(self, path: Path) -> None:
        earlier = list(self._time_order)
        # A slot without a time is placed by its neighbours, so those that were there keep their order.
        values = (slot.get("TIME_VALUE", "") for slot in earlier)
        times = accumulate((float(value) if value.isdecimal() else 0 for value in values), max)
        added, self._slots = sorted(self._slots, key=itemgetter(0)), []
        merged = heapq.merge(zip(times, earlier, strict=True), added, key=itemgetter(0))
        self._time_order[:] = [slot for _, slot in merged]
        for counter in self._header.iterfind("PROPERTY[@NAME='lastUsedAnnotationId']"):
            counter.text = str(self._last_number)  # ELAN numbers new annotations from here
        indent(self._root)
        ElementTree(self._root).write(path, encoding="UTF-8", xml_declaration=True)

    def _slot(self, seconds: float) -> str:
        time, id = max(0, round(seconds * self._units_per_s)), next(self._slot_ids)
        self._slots.append((time, Element("TIME_SLOT", TIME_SLOT_ID=id, TIME_VALUE=str(time))))
        return id

    def _annotate(self, tier: Element, tag: str, text: str, references: dict[str, str]) -> str:
        self._last_number += 1
        id = f"a{self._last_number}"
        annotation = SubElement(SubElement(tier, "ANNOTATION"), tag, {"ANNOTATION_ID": id, **references})
        SubElement(annotation, "ANNOTATION_VALUE").text = _NOT_XML.sub(" ", text)
        return id

    def _ensure(self, tag: str, **attributes: str) -> Element:
        """The root's child with these attributes, added after its kind if there is none."""
        for element in self._root.findall(tag):
            if attributes.items() <= element.attrib.items():
                return element
        before = _ORDER[: _ORDER.index(tag) + 1]
        place = max((n + 1 for n, child in enumerate(self._root) if child.tag in before), default=0)
        self._root.insert(place, element := Element(tag, attributes))
        return element


def _link(descriptor: Element, medium: Path, folder: Path) -> None:
    """Link a recording by its path from the `folder` of the ELAN file. Another drive has no such path."""
    medium, folder = medium.parent.resolve() / medium.name, folder.resolve()
    absolute = f"file:///{medium.as_posix().lstrip('/')}"
    links = {} if descriptor.get("MEDIA_URL") else {"MEDIA_URL": absolute}
    if medium.anchor == folder.anchor:
        relative = Path(os.path.relpath(medium, folder)).as_posix()
        links["RELATIVE_MEDIA_URL"] = relative if relative.startswith("../") else f"./{relative}"
    for name, link in links.items():
        descriptor.set(name, _NOT_XML.sub("?", _NOT_URI.sub(lambda match: quote(match[0]), link)))


def _file_name(link: str) -> str:
    return PureWindowsPath(link).name  # which splits at either kind of slash


def _mime_type(medium: Path) -> str:
    """ELAN draws a waveform for the first, and leaves the others to its player."""
    suffix = medium.suffix.lower()
    return "audio/x-wav" if suffix == ".wav" else "video/*" if suffix in VIDEO_SUFFIXES else "audio/*"
