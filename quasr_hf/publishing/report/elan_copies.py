"""Copies of a corpus's ELAN files, with a tier that shows the doubts and the decisions."""

import logging
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import pandas as pd

from quasr_hf.corpus.decisions import CORRECTED, UNDECIDED
from quasr_hf.corpus.formats.elan import REVIEW_TIER_TYPE, parse_elan
from quasr_hf.corpus.settings import read_settings
from quasr_hf.corpus.source import open_source
from quasr_hf.dataset.options import BuildOptions
from quasr_hf.dataset.record import BuildRecord
from quasr_hf.errors import QuasrError

log = logging.getLogger(__name__)

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_elan_copies(folder: Path, record: BuildRecord, clips: pd.DataFrame, out: Path) -> None:
    """Fill the new folder `out`. Earlier copies may hold someone's work, so none is ever replaced."""
    if out.is_file() or any(out.glob("*")):
        raise QuasrError(f"{out} is not empty, and what is there may have been edited. Give --elan a new folder.")
    clips = clips[clips["source_file"].str.lower().str.endswith(".eaf")]
    if clips.empty:
        raise QuasrError(f"{folder} was built from no ELAN file, so there is none to copy. Leave out --elan.")
    written = read_settings(folder)
    options = BuildOptions().remembering(record.command, written, folder)
    paths, encoding = options.sources(written, folder), options.applied_to(written).encoding or None
    out = out.resolve()
    if any(out.is_relative_to(Path(path).resolve()) for path in paths.values()):
        raise QuasrError(f"{out} is inside the source, where a build would read the copies. Choose another --elan.")

    out.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        sources = {split: stack.enter_context(open_source(Path(path))) for split, path in paths.items()}
        staging = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".", dir=out.parent))) / "copies"
        given_for = [
            split if split in sources and (sources[split].root / name).is_file() else ""
            for split, name in zip(clips["split"], clips["source_file"], strict=True)
        ]
        by_file = clips.assign(given_for=given_for).groupby(["given_for", "source_file"])
        for (split, name), own in by_file:
            original, copy = sources[split].root / name, Path(split, name)
            if not original.resolve().is_file() or ".." in copy.parts or copy.is_absolute():
                raise QuasrError(f"{name} is no longer in {paths[split]}. First run: quasr build {folder}")
            root, units_per_s = parse_elan(original, encoding)
            _add_review_tiers(root, units_per_s, own)
            _relink_media(root, original.parent, (out / copy).parent)
            (staging / copy).parent.mkdir(parents=True, exist_ok=True)
            indent(root)
            ElementTree(root).write(staging / copy, encoding="UTF-8", xml_declaration=True)
        if out.exists():
            out.rmdir()
        staging.rename(out)
    log.info("Copied the ELAN files, with review tiers, to %s (%s).", out, f"{by_file.ngroups:,}")


def _add_review_tiers(root: Element, units_per_s: float, clips: pd.DataFrame) -> None:
    """One for each transcription tier, since annotations on a tier may not overlap."""
    taken = {value for element in root.iter() for name, value in element.items() if name.endswith("_ID")}
    last_number = max((int(id[1:]) for id in taken if re.fullmatch(r"a\d+", id)), default=0)
    slot_ids = (id for number in count(1) if (id := f"ts{number}") not in taken)
    time_order = next(root.iter("TIME_ORDER"))
    for name, own in clips.sort_values("start").groupby("tier"):
        names = (f"review of {name}" + f" ({number})" * (number > 1) for number in count(1))
        tier = Element("TIER", TIER_ID=next(n for n in names if n not in taken), LINGUISTIC_TYPE_REF=REVIEW_TIER_TYPE)
        _insert_after_its_kind(root, tier)
        for clip in own.to_dict("records"):
            if not (note := _note(clip)):
                continue
            last_number += 1
            annotation = SubElement(
                SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{last_number}"
            )
            for reference, seconds in (("TIME_SLOT_REF1", clip["start"]), ("TIME_SLOT_REF2", clip["end"])):
                time = str(round((seconds - clip["offset_s"]) * units_per_s))
                annotation.set(reference, slot_id := next(slot_ids))
                SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot_id, TIME_VALUE=time)
            SubElement(annotation, "ANNOTATION_VALUE").text = _NOT_XML.sub(" ", note)
    if REVIEW_TIER_TYPE not in taken:
        kind = Element("LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=REVIEW_TIER_TYPE, TIME_ALIGNABLE="true")
        _insert_after_its_kind(root, kind)
    for counter in root.iterfind("HEADER/PROPERTY[@NAME='lastUsedAnnotationId']"):
        counter.text = str(last_number)  # ELAN numbers new annotations from here


def _note(clip: Mapping[str, Any]) -> str:
    decision = clip["decision"]
    if decision and decision.verdict != UNDECIDED:
        return f"corrected: {decision.correction}" if decision.verdict == CORRECTED else decision.verdict
    if not clip["doubted"]:
        return ""
    positions = clip["trust_words"].split()
    words = " ".join(word for number, word in enumerate(clip["text"].split()) if str(number) in positions)
    details = {"trust": f"{clip['trust']:.2f}", "doubtful": words, "heard": clip["trust_heard"]}
    parts = [f"{label}: {value}" for label, value in details.items() if value]
    return " | ".join([f"check: {clip['trust_reason'] or 'probably wrong'}", *parts])


def _insert_after_its_kind(root: Element, element: Element) -> None:
    """ELAN's schema fixes the order: tiers, then their types."""
    before = (root.findall(element.tag) or root.findall("TIER") or list(root))[-1]
    root.insert(list(root).index(before) + 1, element)


def _relink_media(root: Element, old_folder: Path, new_folder: Path) -> None:
    """So that ELAN finds, from the copy, each recording that it finds from the original."""
    for medium in root.iter("MEDIA_DESCRIPTOR"):
        links = [unquote(medium.get(name, "")) for name in ("RELATIVE_MEDIA_URL", "MEDIA_URL")]
        candidates = (old_folder / links[0].removeprefix("file:/"), old_folder / Path(links[1]).name)
        found = next((path.resolve() for path in candidates if path.is_file()), None)
        if found and found.anchor == new_folder.anchor:
            medium.set("RELATIVE_MEDIA_URL", Path(os.path.relpath(found, new_folder)).as_posix())
