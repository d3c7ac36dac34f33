"""`quasr report`: putting the page together."""

import base64
import json
import logging
from collections.abc import Mapping
from dataclasses import asdict
from datetime import date
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from quasr_hf import __version__
from quasr_hf.corpus.decisions import FORMAT_VERSION, SAME_TIME_S, decisions_in
from quasr_hf.corpus.settings import SETTINGS_FILE
from quasr_hf.dataset.folder import OpenedDataset, open_dataset
from quasr_hf.dataset.record import read_record
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_text
from quasr_hf.publishing.report.clips import clip_table, in_dataset
from quasr_hf.publishing.report.elan_copies import write_elan_copies
from quasr_hf.publishing.report.overview import compare_groups, summarise
from quasr_hf.publishing.report.run_results import describe_run
from quasr_hf.publishing.report.sound import embedded_sounds

log = logging.getLogger(__name__)

MAX_PAGE_BYTES = 24 * 10**6
_MAX_LIST_BYTES = 8 * 10**6
_SIGNATURE = '<meta name="generator" content="quasr_hf report">'
_SCRIPTS = ("elements.js", "decisions.js", "player.js", "review.js", "groups.js")
_LISTED = [
    *("id", "language", "speaker", "source_file", "tier", "recording", "start", "end", "offset_s"),
    *("text", "source_text", "trust", "trust_reason", "trust_words", "trust_heard"),
    *("q_raw", "irregularity", "a_raw", "wrong", "outdated"),
]


def write_report(
    folder: Path | str, out: Path | str, run: Path | str | None = None, elan: Path | str | None = None
) -> None:
    """`quasr report`. `run` adds a run's results, and `elan` is a new folder for annotated ELAN copies."""
    folder, out = Path(folder), Path(out)
    _require_replaceable(out)
    if not (record := read_record(folder)):
        raise QuasrError(f"{folder} holds no built dataset. Build it with: quasr build {folder} --source PATH")
    dataset = open_dataset(folder)
    if dataset.access["needs_rebuild"]:
        raise QuasrError(
            f"{folder / SETTINGS_FILE} has closed or excluded more since the build, and a report could play "
            f"it. First run: quasr build {folder}"
        )
    clips = clip_table(dataset.splits, record, decisions_in(folder))
    results = describe_run(Path(run), dataset, in_dataset(clips)) if run else None
    if elan:
        write_elan_copies(folder, record, clips, Path(elan))
    write_text(out, _render(dataset, folder, clips, results))
    log.info("Wrote %s. It holds audio, and its access level is %s.", out, dataset.access["level"])


def _require_replaceable(out: Path) -> None:
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise QuasrError(f"{out} is no name for a page. Give one such as --out {out.with_suffix('') / 'report.html'}")
    if out.exists():
        with out.open("rb") as file:
            head = file.read(1000)
        if head and _SIGNATURE.encode() not in head:
            raise QuasrError(f"{out} is not a report, so it is not overwritten. Choose another --out.")


def _render(dataset: OpenedDataset, folder: Path, clips: pd.DataFrame, run: Mapping[str, Any] | None) -> str:
    assets = files(__package__) / "assets"
    style = (assets / "report.css").read_text("utf-8")
    script = "\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    kept, listed = in_dataset(clips), _listed(clips)
    context = {
        "signature": _SIGNATURE,
        "style": style,
        "script": script,
        "style_hash": _policy_hash(style),
        "script_hash": _policy_hash(script),
        "version": __version__,
        "today": date.today(),
        "dataset": dataset,
        "corpus": summarise(kept, folder),
        "run": run,
        "data": {
            "name": dataset.name,
            "formatVersion": FORMAT_VERSION,
            "sameTime": SAME_TIME_S,
            "clips": json.loads(listed[_LISTED].to_json(orient="split", index=False, double_precision=4)),
            "unlisted": clips.index.difference(listed.index).tolist(),
            "decisions": [asdict(decision) for decision in clips["decision"].dropna()],
            "comparisons": compare_groups(kept),
        },
    }
    template = environment.get_template("report.html")
    room_bytes = MAX_PAGE_BYTES - len(template.render(context, sounds={}).encode())
    # Sound goes to what still needs a decision, so each new report reaches further down the list.
    first = [*(run["worst"] if run else ()), *in_dataset(listed).index]
    sounds = embedded_sounds(dataset.splits, kept.loc[list(dict.fromkeys(first))], room_bytes)
    return template.render(context, sounds=sounds)


def _listed(clips: pd.DataFrame) -> pd.DataFrame:
    """The least trusted clips, as many as a page opens quickly with, and all that have a decision."""
    lines = clips[_LISTED].to_json(orient="values", force_ascii=False, double_precision=4)
    room = len(clips) * _MAX_LIST_BYTES // len(lines.encode())
    return clips[clips.index.isin(clips.index[:room]) | clips["decision"].notna() | clips["outdated"]]


def _policy_hash(text: str) -> str:
    return f"sha256-{base64.b64encode(sha256(text.encode()).digest()).decode()}"
