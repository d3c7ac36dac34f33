"""The table behind a report: each clip with its scores and its review, least trusted first."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd
from datasets import DatasetDict

from quasr_hf.corpus.decisions import Decision, by_key, key_of, standing
from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.dataset.record import BuildRecord
from quasr_hf.scores.verdicts import DOUBTED, OVERLAP

_SCORES = ["trust", "a_raw", "q_raw", "t_raw"]
_TEXTS = ["id", "language", "speaker", "item", "source_file", "tier", "recording", "raw_text", "text"]
_EXPLANATIONS = ["trust_reason", "trust_words", "trust_heard"]
_COLUMNS = [*_TEXTS, "start", "end", "duration", "reviewed", *_SCORES, *_EXPLANATIONS]


def clip_table(splits: DatasetDict, record: BuildRecord, decisions: Sequence[Decision]) -> pd.DataFrame:
    """Indexed by utterance key. A score that the dataset lacks is NaN.

    A clip that a review took out is here too, with `row` -1, so that the decision can be taken back.
    """
    tables = [
        split.select_columns([name for name in _COLUMNS if name in split.column_names])
        .to_pandas()
        .assign(split=name, row=range(len(split)))
        for name, split in splits.items()
    ]
    histories = by_key(decisions)
    kept = {key_of(id) for table in tables for id in table["id"]}
    dropped = [
        _dropped_row(history[-1], record)
        for key, history in histories.items()
        if key in record.source_texts and key not in kept
    ]
    tables += [pd.DataFrame(dropped)] * bool(dropped)
    clips = pd.concat(tables, ignore_index=True).reindex(columns=[*_COLUMNS, "split", "row"])
    clips.index = pd.Index(map(key_of, clips["id"]))
    clips[_SCORES] = clips[_SCORES].astype(float)
    clips[_TEXTS + _EXPLANATIONS] = clips[_TEXTS + _EXPLANATIONS].astype(object).fillna("")
    clips["irregularity"] = 1 - clips["t_raw"]
    clips["doubted"] = clips["trust"] < DOUBTED
    clips["wrong"] = clips["doubted"] & (clips["trust_reason"] != OVERLAP)
    clips["offset_s"] = [record.offsets_s.get(key, 0.0) for key in clips.index]
    clips["source_text"] = [record.source_texts.get(key, text) for key, text in clips["raw_text"].items()]

    places = clips[["source_text", "recording", "start", "end"]].itertuples()
    standings = [standing(histories.get(key, ()), *place) for key, *place in places]
    clips["decision"] = [each.holding for each in standings]
    clips["outdated"] = [each.outdated is not None for each in standings]
    return _least_trusted_first(clips)


def in_dataset(clips: pd.DataFrame) -> pd.DataFrame:
    return clips[clips["row"] >= 0]


def _dropped_row(decision: Decision, record: BuildRecord) -> dict[str, object]:
    placement = record.placements.get(decision.key)
    return asdict(decision) | {
        "raw_text": decision.source_text,
        "text": decision.source_text,
        "split": placement.split if placement else TRAIN,
        "row": -1,
    }


def _least_trusted_first(clips: pd.DataFrame) -> pd.DataFrame:
    """A clip with no trust goes by its A. With neither, T and Q are all that there is to go by."""
    doubt = clips["trust"].fillna(clips["a_raw"]).fillna(1)
    is_settled = (clips["row"] < 0) | clips["reviewed"].eq(True)
    keys = [is_settled, doubt, clips["a_raw"], clips["t_raw"], clips["q_raw"]]
    keys += [clips["source_file"].rank(), clips["start"]]
    return clips.iloc[np.lexsort(keys[::-1])]
