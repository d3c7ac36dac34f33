"""Reading what a study's runs have left, which is all that its tables are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.dataset.weights import ID
from quasr_hf.errors import QuasrError
from quasr_hf.recognition.figures import COUNTS, count_errors
from quasr_hf.study.folder import UTTERANCES_FILE, StudyFolder, Trial, differences
from quasr_hf.study.significance import rates
from quasr_hf.training import run_folder
from quasr_hf.training.callback import learnability_by_id
from quasr_hf.training.methods import BASELINE

METRICS = {"wer": ("word_errors", "words"), "cer": ("character_errors", "characters")}
NOT_RUN = "It has not been trained yet."


@dataclass(frozen=True)
class Outcome:
    """One method with one seed, over all the folds."""

    folders: Sequence[Path]
    records: Sequence[Mapping[str, Any]]  # each fold's run.json
    predictions: pd.DataFrame  # with `language` and `COUNTS`, in the same order in every outcome of a corpus

    def rows(self, split: str) -> pd.DataFrame:
        return self.predictions[self.predictions["split"] == split]

    def effort(self, name: str) -> float:
        """The mean over the folds of a figure under "training" in run.json."""
        return float(np.array([record["training"].get(name) for record in self.records], dtype=float).mean())


@dataclass(frozen=True)
class CorpusResults:
    name: str
    record: Mapping[str, Any]  # its entry in study.json
    utterances: pd.DataFrame  # the first fold's, with their scores; empty before its first run
    outcomes: Mapping[str, Mapping[int, Outcome]]  # by method and seed
    problems: Mapping[str, Mapping[int, str]]  # why each other seed has no outcome

    @property
    def joined(self) -> bool:
        return len(self.record["datasets"]) > 1

    def groups(self, rows: pd.DataFrame) -> np.ndarray:
        """The errors of joined datasets are the mean of their languages', so that a large one does not decide."""
        return pd.factorize(rows["language"])[0] if self.joined else np.zeros(len(rows), dtype=int)

    def rate(self, rows: pd.DataFrame, metric: str) -> float:
        errors, lengths = (rows[column].to_numpy() for column in METRICS[metric])
        return float(rates(errors[None], lengths, self.groups(rows))[0]) if lengths.any() else np.nan

    @cached_property
    def train_scores(self) -> pd.DataFrame:
        """id, language and those of Q, T, A, trust and C that there are. C is the mean over the baseline's seeds."""
        names = {"q_raw": "Q", "t_raw": "T", "a_raw": "A", "trust": "trust"}
        rows = self.utterances[self.utterances["split"] == TRAIN].rename(columns=names)
        logs = [run_folder.read_losses(own.folders[0]) for own in self.outcomes.get(BASELINE, {}).values()]
        if logs:
            rows = rows.assign(C=rows[ID].map(learnability_by_id(pd.concat(logs))))
        return rows.dropna(axis="columns", how="all")


def read_results(study: StudyFolder, record: Mapping[str, Any]) -> list[CorpusResults]:
    return [
        _read_corpus(study, name, entry, [trial for trial in record["trials"] if trial.corpus == name])
        for name, entry in record["corpora"].items()
    ]


def _read_corpus(study: StudyFolder, name: str, entry: Mapping[str, Any], trials: Sequence[Trial]) -> CorpusResults:
    paths = {fold: study.of_split(name, fold) / UTTERANCES_FILE for fold in sorted({trial.fold for trial in trials})}
    first = next(iter(paths.values()))
    utterances = run_folder.read_table(first) if first.is_file() else pd.DataFrame(columns=[ID, "split", "language"])
    languages = dict(zip(utterances[ID], utterances["language"], strict=True))
    outcomes: dict[str, dict[int, Outcome]] = {trial.method: {} for trial in trials}
    problems: dict[str, dict[int, str]] = {trial.method: {} for trial in trials}
    for method, seed in dict.fromkeys((trial.method, trial.seed) for trial in trials):
        folds = [Trial(name, fold, seed, method) for fold in paths]
        if lacking := [trial for trial in folds if not study.is_finished(trial)]:
            problems[method][seed] = next(filter(None, map(study.failure, lacking)), NOT_RUN)
        else:
            outcomes[method][seed] = _read_outcome([study.of_run(trial) for trial in folds], languages)
    _require_alike([outcome for own in outcomes.values() for outcome in own.values()])
    return CorpusResults(name, entry, utterances, outcomes, problems)


def _read_outcome(folders: Sequence[Path], languages: Mapping[str, str]) -> Outcome:
    predictions = pd.concat(map(run_folder.read_predictions, folders), ignore_index=True)
    predictions["language"] = predictions[ID].map(languages)
    if predictions["language"].isna().any():
        raise QuasrError(f"{folders[0]} has utterances that its study's {UTTERANCES_FILE} lacks. Restore that file.")
    predictions[COUNTS] = count_errors(predictions["reference"], predictions["hypothesis"])
    return Outcome(folders, list(map(run_folder.read_run, folders)), predictions)


def _require_alike(outcomes: Sequence[Outcome]) -> None:
    """A run that was copied in from elsewhere must not pass for one of this study's."""

    def basis(outcome: Outcome) -> dict[str, Any]:
        hashes = [each["content_hash"] for record in outcome.records for each in record["datasets"]]
        return {**outcome.records[0]["settings"], "data": [hashes, outcome.predictions[ID].tolist()]}

    for outcome in outcomes[1:]:
        if changed := differences(basis(outcomes[0]), basis(outcome), overlooked=["seed"]):
            raise QuasrError(
                f"{outcomes[0].folders[0]} and {outcome.folders[0]} cannot be compared: {'; '.join(changed)}. "
                "Delete the one that does not belong, and repeat the study's command."
            )
