"""One split of one or more datasets, ready for a model: its rows and their features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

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

    @classmethod
    def of(cls, rows: pd.DataFrame, clips: Iterable[np.ndarray | Reason], mel_bins: int, what: str) -> Self:
        """Rows that have a reason in place of a clip are left out, and counted in a warning about `what`."""
        left_out: dict[object, Reason] = {}

        def usable_clips() -> Iterator[np.ndarray]:
            for row_id, clip in zip(rows[ID], clips, strict=True):
                if isinstance(clip, Reason):
                    left_out[row_id] = clip
                else:
                    yield clip
            report_left_out(left_out, len(rows), what)

        features = FeatureStore(usable_clips(), mel_bins)
        return cls(rows[~rows[ID].isin(left_out)].reset_index(drop=True), features)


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

    def clips() -> Iterator[np.ndarray | Reason]:
        for number, own in rows.groupby("dataset"):
            read = ClipReader(datasets[number].splits[split]).read(own["row"].tolist())
            for text, clip in zip(own["text"], read, strict=True):
                if isinstance(clip, Reason) or (text.strip() and fits_decoder(text)):
                    yield clip
                else:
                    yield Reason.LONG_TEXT if text.strip() else Reason.EMPTY_TEXT

    return Speech.of(rows, clips(), mel_bins, f"the {split} split")
