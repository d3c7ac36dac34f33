"""Copies of a corpus's ELAN files, with a tier that shows the doubts and the decisions."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from quasr_hf.corpus.decisions import CORRECTED, UNDECIDED
from quasr_hf.corpus.formats.elan import REVIEW_TIER_TYPE, parse_elan
from quasr_hf.corpus.formats.elan_editing import ElanEditor
from quasr_hf.corpus.settings import read_settings
from quasr_hf.corpus.source import open_source
from quasr_hf.dataset.options import BuildOptions
from quasr_hf.dataset.record import BuildRecord
from quasr_hf.errors import QuasrError
from quasr_hf.files import folder_written_whole

log = logging.getLogger(__name__)


def write_elan_copies(folder: Path, record: BuildRecord, clips: pd.DataFrame, out: Path) -> None:
    """Fill the new folder `out`. Earlier copies may hold someone's work, so none is ever replaced."""
    clips = clips[clips["source_file"].str.lower().str.endswith(".eaf")]
    if clips.empty:
        raise QuasrError(f"{folder} was built from no ELAN file, so there is none to copy. Leave out --elan.")
    written = read_settings(folder)
    options = BuildOptions().remembering(record.command, written, folder)
    paths, encoding = options.sources(written, folder), options.applied_to(written).encoding or None
    out = out.resolve()
    if any(out.is_relative_to(Path(path).resolve()) for path in paths.values()):
        raise QuasrError(f"{out} is inside the source, where a build would read the copies. Choose another --elan.")

    with ExitStack() as stack:
        sources = {split: stack.enter_context(open_source(Path(path))) for split, path in paths.items()}
        staging = stack.enter_context(folder_written_whole(out, "--elan"))
        given_for = [
            split if split in sources and (sources[split].root / name).is_file() else ""
            for split, name in zip(clips["split"], clips["source_file"], strict=True)
        ]
        by_file = clips.assign(given_for=given_for).groupby(["given_for", "source_file"])
        for (split, name), own in by_file:
            original, copy = sources[split].root / name, Path(split, name)
            if not original.resolve().is_file() or ".." in copy.parts or copy.is_absolute():
                raise QuasrError(f"{name} is no longer in {paths[split]}. First run: quasr build {folder}")
            editor = ElanEditor(*parse_elan(original, encoding))
            _add_review_tiers(editor, own)
            editor.relink_media(original.parent, (out / copy).parent)
            (staging / copy).parent.mkdir(parents=True, exist_ok=True)
            editor.write(staging / copy)
    log.info("Copied the ELAN files, with review tiers, to %s (%s).", out, f"{by_file.ngroups:,}")


def _add_review_tiers(editor: ElanEditor, clips: pd.DataFrame) -> None:
    """One for each transcription tier, since annotations on a tier may not overlap."""
    for name, own in clips.sort_values("start").groupby("tier"):
        tier = editor.add_tier(f"review of {name}", REVIEW_TIER_TYPE)
        for clip in own.to_dict("records"):
            if note := _note(clip):
                editor.add_timed(tier, clip["start"] - clip["offset_s"], clip["end"] - clip["offset_s"], note)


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
