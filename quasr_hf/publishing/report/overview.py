"""What a report says of the corpus as a whole, and of each language, speaker and recording."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quasr_hf.corpus.utterance import SPEAKER_JOINER
from quasr_hf.dataset.folder import read_skipped
from quasr_hf.publishing.report.charts import histogram

MEASURES = ("q_raw", "irregularity", "a_raw")
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MAX_GROUPS = 2000
_RECORDINGS_NAMED = 5


def summarise(clips: pd.DataFrame, folder: Path) -> dict[str, Any]:
    speakers = {name for label in clips["speaker"].unique() for name in label.split(SPEAKER_JOINER) if name}
    languages = clips.groupby("language")
    recordings = _totals(clips, "recording")
    suspect = recordings[(recordings["wrong"] > 0) & (recordings["clips"] > 1)]
    return {
        "clips": len(clips),
        "seconds": clips["duration"].sum(),
        "speakers": len(speakers),
        "recordings": len(recordings),
        "languages": list(languages.groups),
        "has_scores": clips["t_raw"].notna().any(),
        "has_trust": clips["trust"].notna().any(),
        "without_trust": [code for code, own in languages if own["trust"].isna().any() and own["a_raw"].notna().any()],
        "without_alignment": [code for code, own in languages if own["a_raw"].isna().all()],
        "wrong": int(clips["wrong"].sum()),
        "overlapped": int((clips["doubted"] & ~clips["wrong"]).sum()),
        "reasons": Counter(clips["trust_reason"][clips["wrong"]]).most_common(),
        "reviewed": int(clips["reviewed"].eq(True).sum()),
        "outdated": int(clips["outdated"].sum()),
        "suspect_recordings": suspect.head(_RECORDINGS_NAMED).to_dict("index"),
        "skipped": _skipped_by_reason(folder),
        "histograms": {
            code: {name: histogram(own[name], 1, own["wrong"]) for name in MEASURES} for code, own in languages
        },
    }


def compare_groups(clips: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """For each way of grouping, the groups that are worst off, with each measure's quantiles.

    A recording that is one clip has no distribution, and is left to the review list.
    """
    compared = {}
    for column in ("speaker", "recording", "language"):
        totals = _totals(clips, column)
        shown = (totals[totals["clips"] > 1] if column == "recording" else totals).head(_MAX_GROUPS)
        grouped = clips.groupby(column)[list(MEASURES)]
        quantiles = np.stack([grouped.quantile(q).loc[shown.index].to_numpy() for q in _QUANTILES], axis=-1)
        groups = [
            {
                "name": name,
                "clips": own["clips"],
                "wrong": own["wrong"] if own["calibrated"] else None,
                "spreads": [None if np.isnan(each).any() else each.round(3).tolist() for each in spreads],
            }
            for (name, own), spreads in zip(shown.to_dict("index").items(), quantiles, strict=True)
        ]
        compared[column] = {"groups": groups, "left_out": len(totals) - len(shown)}
    return compared


def _totals(clips: pd.DataFrame, column: str) -> pd.DataFrame:
    totals = clips.groupby(column).agg(
        clips=("id", "size"), wrong=("wrong", "sum"), calibrated=("trust", "count"), a_raw=("a_raw", "median")
    )
    return totals.sort_values(["wrong", "a_raw"], ascending=[False, True])


def _skipped_by_reason(folder: Path) -> list[tuple[str, int]]:
    """Counts alone: the other cells can hold excluded text and local paths."""
    return Counter(row.get("reason") or "no reason given" for row in read_skipped(folder)).most_common()
