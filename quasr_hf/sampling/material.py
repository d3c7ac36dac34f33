"""All the data that sampling may see: the train split and part of the validation split. The test split is not here."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from torch import Tensor

from quasr_hf.corpus.utterance import TRAIN, VALIDATION
from quasr_hf.dataset.weights import ID
from quasr_hf.errors import QuasrError
from quasr_hf.recognition.figures import names_in
from quasr_hf.recognition.rubric import Rubric
from quasr_hf.recognition.speech import Speech
from quasr_hf.sampling.ngrams import TrainNgrams
from quasr_hf.sampling.probe import text_lengths
from quasr_hf.sampling.settings import Sampling
from quasr_hf.training.tuning import Tuning
from quasr_hf.weighting import RAW_COLUMNS, components_of, reliability
from quasr_hf.whisper.store import FeatureStore

_MOST_DEV_UTTERANCES = 256  # of a domain
_UNNAMED = "unknown"
_NOT_DOMAINS = ("text", "raw_text", "orthography", "row", ID)


class Material:
    def __init__(self, tuning: Tuning, sampling: Sampling, seed: int) -> None:
        self.examples = tuning.examples()  # never augmented
        rows = tuning.train.rows
        self.train = rows.assign(
            domain=domains_in(rows, sampling.domain),
            duration=tuning.train.features.durations_s,
            tokens=text_lengths(self.examples),
            weight=1.0,
        ).set_index(ID)
        self.domains = _ids_by_domain(rows[ID], self.train["domain"])
        self.hours = self.train["duration"].to_numpy() / 3600
        self._token_ends = self.train["tokens"].to_numpy().cumsum()
        self.dev = (
            _some_of(tuning.held_out[VALIDATION], sampling.domain, seed) if VALIDATION in tuning.held_out else None
        )
        self.dev_domains = _ids_by_domain(self.dev.rows[ID], self.dev.rows["domain"]) if self.dev else {}

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        if ((rows := self.train.index.get_indexer(ids)) < 0).any():
            raise QuasrError(f"A sampler asked about {ids[rows.argmin()]!r}, which is no train utterance's id.")
        return rows

    def by_row(self, values: np.ndarray) -> list[np.ndarray]:
        """Views of an array with a value for each text token of the train split."""
        if len(values) != self._token_ends[-1]:
            raise QuasrError(
                f"Saved scores cover {len(values):,} tokens, and the train split has {self._token_ends[-1]:,}. "
                "Choose an --output-dir in another folder."
            )
        return np.split(values, self._token_ends[:-1])

    @cached_property
    def rubric(self) -> Rubric:
        return Rubric(self.train)

    @cached_property
    def ngrams(self) -> TrainNgrams:
        return TrainNgrams(self.train["language"].tolist(), self.rubric.train_units)

    @cached_property
    def reliability(self) -> pd.Series | None:
        """By id, from the best scores that each language has: trust, or else ATQ or TQ. None if one has none."""
        by_language = [_reliability_of(own) for _, own in self.train.groupby("language")]
        known = [each for each in by_language if each is not None]
        return pd.concat(known)[self.train.index] if len(known) == len(by_language) else None


def check_domains(rows: Mapping[str, pd.DataFrame], sampling: Sampling) -> None:
    columns = [name for name in rows[TRAIN] if name not in _NOT_DOMAINS and rows[TRAIN][name].dtype.kind != "f"]
    if sampling.domain not in columns:
        raise QuasrError(f'--domain cannot be "{sampling.domain}". Choose a column from: {", ".join(columns)}.')
    targets = sorted(set(domains_in(rows[VALIDATION], sampling.domain))) if VALIDATION in rows else []
    for name in sampling.target_domains:
        if name not in targets:
            raise QuasrError(
                f'--target-domains names "{name}", which has no validation utterances. '
                f"These have some: {', '.join(targets) or 'none'}."
            )


def domains_in(rows: pd.DataFrame, column: str) -> pd.Series:
    return names_in(rows, column).replace("", _UNNAMED)


def _ids_by_domain(ids: pd.Series, domains: pd.Series) -> dict[str, list[str]]:
    return {str(domain): sorted(own) for domain, own in ids.groupby(domains.to_numpy())}


def _reliability_of(rows: pd.DataFrame) -> pd.Series | None:
    scores = rows.reindex(columns=["trust", *(name for each in RAW_COLUMNS.values() for name in each)]).astype(float)
    if scores["trust"].notna().all():
        return scores["trust"]
    for variant in ("ATQ", "TQ"):
        if scores[[name for each in components_of(variant) for name in RAW_COLUMNS[each]]].notna().all(axis=None):
            return pd.Series(reliability(variant, scores), rows.index)
    return None


def _some_of(speech: Speech, column: str, seed: int) -> Speech:
    """The same utterances every round, and few enough that diagnosis does not grow with the corpus."""
    rows = speech.rows.assign(domain=domains_in(speech.rows, column))
    some = rows.sample(frac=1, random_state=seed).groupby("domain").head(_MOST_DEV_UTTERANCES).sort_index()
    return Speech(some.reset_index(drop=True), _SomeFeatures(speech.features, some.index.tolist()))


class _SomeFeatures(FeatureStore):
    def __init__(self, whole: FeatureStore, rows: Sequence[int]) -> None:
        self._whole, self._rows = whole, rows
        self.frame_counts = [whole.frame_counts[row] for row in rows]

    def __getitem__(self, index: int) -> Tensor:
        return self._whole[self._rows[index]]
