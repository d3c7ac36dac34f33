"""What a sampler is given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from quasr_hf.errors import QuasrError
from quasr_hf.recognition.rubric import LanguageErrors
from quasr_hf.sampling.diagnosis import Diagnosis
from quasr_hf.sampling.gradients import Gradients
from quasr_hf.sampling.material import Material
from quasr_hf.sampling.ngrams import TrainNgrams


@dataclass(frozen=True)
class Context:
    """Inputs are computed when first read, and shared by a round's stages.

    Losses come as an array for each id, with a value for each text token. Lists of ids are sorted.
    """

    _material: Material
    _diagnosis: Diagnosis
    _references: Mapping[str, Sequence[np.ndarray]]  # by input, then by row
    domains: Mapping[str, list[str]]  # train ids
    targets: Mapping[str, list[str]]  # the validation ids of the domains to be helped
    shares: Mapping[str, float]  # as the last domain stage left them
    memory: dict[str, np.ndarray]  # kept from round to round, and through an interruption
    selected: Mapping[str, list[str]] = field(default_factory=dict)  # at the token stage: each domain's ids, once
    _declared: Collection[str] = ()

    @property
    def train(self) -> pd.DataFrame:
        """By id: the dataset's columns, `domain`, `duration` in seconds, `weight`, and the number of text `tokens`."""
        return self._material.train

    @property
    def dev_domains(self) -> Mapping[str, list[str]]:
        return self._material.dev_domains

    @property
    def ngrams(self) -> TrainNgrams:
        return self._material.ngrams

    def cur_losses(self, ids: Sequence[str]) -> list[np.ndarray]:
        self._require("cur_losses")
        return self._diagnosis.train.losses(self._material.rows_of(ids).tolist())

    def cur_entropies(self, ids: Sequence[str]) -> list[np.ndarray]:
        self._require("cur_losses")
        return self._diagnosis.train.entropies(self._material.rows_of(ids).tolist())

    def ref_losses(self, ids: Sequence[str]) -> list[np.ndarray]:
        return self._saved("ref_losses", ids)

    def excess_losses(self, ids: Sequence[str]) -> list[np.ndarray]:
        """The current model's, less the reference's."""
        return [cur - ref for cur, ref in zip(self.cur_losses(ids), self.ref_losses(ids), strict=True)]

    def contrast_losses(self, ids: Sequence[str]) -> list[np.ndarray]:
        """Those of a model of the most reliable transcripts, less those of a model of the least reliable."""
        return self._saved("contrast_losses", ids)

    @property
    def gradients(self) -> Gradients:
        self._require("gradients")
        return self._diagnosis.gradients

    @property
    def dev_metrics(self) -> pd.DataFrame:
        self._require("dev_metrics")
        return self._diagnosis.metrics

    @property
    def rubric(self) -> Mapping[str, LanguageErrors]:
        self._require("rubric")
        return self._diagnosis.rubric

    @property
    def reliability(self) -> pd.Series:
        self._require("reliability")
        return self._material.reliability

    def _saved(self, name: str, ids: Sequence[str]) -> list[np.ndarray]:
        self._require(name)
        return [self._references[name][row] for row in self._material.rows_of(ids)]

    def _require(self, name: str) -> None:
        if name not in self._declared:
            raise QuasrError(f'A sampler reads {name} without declaring it. Add "{name}" to its requires.')
