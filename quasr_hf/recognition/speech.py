"""One split of one or more datasets, ready for a model: its rows and their features."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quasr_hf.corpus.utterance import Reason
from quasr_hf.dataset.clips import ClipReader, report_left_out, require_audio_and_text
from quasr_hf.dataset.folder import OpenedDataset
from quasr_hf.dataset.weights import ID, require_unique
from quasr_hf.whisper.store import FeatureStore

_UNKNOWN_LANGUAGES = ("", "und")


@dataclass(frozen=True)
class Speech:
    rows: pd.DataFrame  # the datasets' columns but for the audio, and each row's `orthography`
    features: FeatureStore


def read_rows(datasets: Sequence[OpenedDataset], split: str) -> pd.DataFrame:
    """The split's rows in every dataset that has it. A corpus of unknown language counts as its own language."""
    tables = []
    for number, dataset in enumerate(datasets):
        if not len(dataset.splits.get(split, ())):
            continue
        require_audio_and_text(dataset.splits[split], f"The {split} split of {dataset.name}")
        table = dataset.splits[split].remove_columns("audio").to_pandas()
        table["dataset"], table["row"], table["orthography"] = number, table.index, dataset.orthography
        table[ID] = (table[ID] if ID in table else f"{dataset.name}-{split}-" + table["row"].astype(str)).astype(str)
        language = table["language"].fillna("").astype(str) if "language" in table else pd.Series("", table.index)
        table["language"] = language.mask(language.isin(_UNKNOWN_LANGUAGES), dataset.name)
        table["text"] = table["text"].fillna("")
        tables.append(table)
    if not tables:
        return pd.DataFrame()
    rows = pd.concat(tables, ignore_index=True)
    require_unique(rows[ID].tolist(), f"the {split} split")
    return rows


def read_speech(
    datasets: Sequence[OpenedDataset],
    split: str,
    rows: pd.DataFrame,
    mel_bins: int,
    fits_decoder: Callable[[str], bool] = lambda text: True,
) -> Speech:
    """Compute the features of `read_rows`. A dataset that we did not build may have rows that must be left out."""
    left_out: dict[object, Reason] = {}

    def usable_clips() -> Iterator[np.ndarray]:
        for number, own in rows.groupby("dataset"):
            clips = ClipReader(datasets[number].splits[split]).read(own["row"].tolist())
            for row_id, text, clip in zip(own[ID], own["text"], clips, strict=True):
                if isinstance(clip, Reason):
                    left_out[row_id] = clip
                elif not text.strip() or not fits_decoder(text):
                    left_out[row_id] = Reason.LONG_TEXT if text.strip() else Reason.EMPTY_TEXT
                else:
                    yield clip
        report_left_out(left_out, len(rows), f"the {split} split")

    features = FeatureStore(usable_clips(), mel_bins)
    return Speech(rows[~rows[ID].isin(left_out)].reset_index(drop=True), features)
