"""The model between two rounds: its errors on validation, and the passes that samplers may ask for."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from quasr_hf.recognition.evaluation import evaluate_speech
from quasr_hf.recognition.figures import count_errors
from quasr_hf.recognition.rubric import LanguageErrors
from quasr_hf.sampling.gradients import Gradients
from quasr_hf.sampling.material import Material
from quasr_hf.sampling.probe import Probe, Snapshot
from quasr_hf.training.examples import Examples
from quasr_hf.whisper.loading import Recogniser


class Diagnosis:
    """Everything is computed when it is first asked for."""

    def __init__(self, material: Material, recogniser: Recogniser, dtype: torch.dtype, optimizer: Any = None) -> None:
        self._material, self._recogniser, self._optimizer = material, recogniser, optimizer
        self._snapshot = Snapshot(recogniser, dtype)
        self.train = Probe(self._snapshot, material.examples)

    @cached_property
    def dev(self) -> Probe:
        assert self._material.dev
        recogniser = self._recogniser
        return Probe(self._snapshot, Examples.of(self._material.dev, recogniser.speller, recogniser.vocabulary))

    @cached_property
    def gradients(self) -> Gradients:
        return Gradients(self.train, self.dev, self._material.train["weight"].to_numpy(), self._optimizer)

    @cached_property
    def _predictions(self) -> pd.DataFrame:
        """The processes share this work, so all of them must ask for it."""
        assert self._material.dev
        predictions = evaluate_speech(
            self._recogniser, self._material.dev, self._snapshot.dtype, greedy=True
        ).predictions
        return predictions.assign(domain=self._material.dev.rows["domain"])

    def errors(self) -> dict[str, Any]:
        """WER and CER in percent, pooled and by domain. A domain whose references have no words is left out."""
        counts = count_errors(self._predictions["reference"], self._predictions["hypothesis"])

        def rates(rows: Any) -> dict[str, float]:
            errors, lengths = np.hsplit(counts[rows].sum(axis=0), 2)
            return dict(zip(("wer", "cer"), (100 * errors / lengths).tolist(), strict=True))

        groups = sorted(self._predictions.groupby("domain").indices.items())
        return {
            **rates(slice(None)),
            "by_domain": {name: rates(rows) for name, rows in groups if counts[rows, -1].any()},
        }

    @cached_property
    def rubric(self) -> dict[str, LanguageErrors]:
        return self._material.rubric.diagnose(self._predictions)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """By domain: cer, wer and unit_error_rate as fractions, and dev_loss."""
        self.dev.losses(range(len(self._predictions)))  # all at once, for larger batches
        table = pd.DataFrame.from_dict(self.errors()["by_domain"], orient="index") / 100
        for domain, own in self._predictions.groupby("domain"):
            # Where the domains are the languages, the rubric has counted these already.
            whole = len(own) == self._predictions["language"].isin(own["language"]).sum()
            errors = self.rubric if whole else self._material.rubric.diagnose(own)
            unigrams = [errors[language].ngrams[1] for language in set(own["language"])]
            wrong, said = (sum(getattr(each, kind).total() for each in unigrams) for kind in ("errors", "counts"))
            table.loc[domain, "unit_error_rate"] = wrong / said if said else np.nan
            table.loc[domain, "dev_loss"] = self.dev.mean_loss(own.index.tolist())
        return table
