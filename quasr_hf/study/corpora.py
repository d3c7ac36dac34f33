"""What a study trains on: one dataset, or several joined, in each of its splits."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from quasr_hf.corpus.splits import SPLIT_UNITS
from quasr_hf.corpus.utterance import SPEAKER_JOINER, SPLITS, TEST, TRAIN
from quasr_hf.dataset.weights import ID
from quasr_hf.errors import QuasrError
from quasr_hf.processes import is_main_process, on_main_process
from quasr_hf.recognition.figures import names_in
from quasr_hf.study.folder import UTTERANCES_FILE, StudyFolder
from quasr_hf.study.resplitting import fresh_scores, resplit
from quasr_hf.text import normalise
from quasr_hf.training.preparation import Preparation, read_splits
from quasr_hf.training.run_folder import read_table, write_table

logger = logging.getLogger(__name__)

_SCORES = r"^(trust|[qta]_(raw|word|ctc|score|scorer))$"


@dataclass(frozen=True)
class Corpus:
    name: str
    as_built: Preparation
    split_by: str | None
    folds: int | None

    @property
    def is_resplit(self) -> bool:
        return bool(self.split_by or self.folds)

    @property
    def fold_numbers(self) -> Sequence[int]:
        return range(1, self.folds + 1) if self.folds else [0]

    @cached_property
    def unscored(self) -> dict[int, Preparation]:
        """By fold. Those that are split afresh lack their scores."""
        if not self.is_resplit:
            return {0: self.as_built}
        by_fold = zip(*(resplit(each, self.split_by, self.folds) for each in self.as_built.datasets), strict=True)
        return {
            fold: replace(self.as_built, datasets=datasets, rows=read_splits(datasets))
            for fold, datasets in zip(self.fold_numbers, by_fold, strict=True)
        }

    @property
    def trainable_rows(self) -> pd.DataFrame:
        rows = self.as_built.rows
        return pd.concat(rows.values(), ignore_index=True) if self.is_resplit else rows[TRAIN]

    def require_test_rows(self) -> None:
        if not all(TEST in prepared.rows for prepared in self.unscored.values()):
            raise QuasrError(f"{self.name} has no test split to compare methods on. Add speech, and build it again.")

    def prepare(self, fold: int, study: StudyFolder) -> Preparation:
        """The first process to need a split scores it, and keeps its rows' scores for the others and the tables."""
        prepared, path = self.unscored[fold], study.of_split(self.name, fold) / UTTERANCES_FILE
        with study.lock("scores", self.name, fold) if is_main_process() else nullcontext():
            if not on_main_process(path.is_file):
                table = self._utterances(prepared, path.with_name(f".scoring-{prepared.args.process_index}"))
                on_main_process(lambda: write_table(path, table.astype(object).where(table.notna(), None)))
        if not self.is_resplit:
            return prepared
        scores = on_main_process(lambda: read_table(path)).set_index(ID).filter(regex=_SCORES)
        return replace(prepared, rows={split: rows.join(scores, on=ID) for split, rows in prepared.rows.items()})

    def _utterances(self, prepared: Preparation, scratch: Path) -> pd.DataFrame:
        rows = scored = _all_rows(prepared)
        if self.is_resplit:
            logger.info("Scoring a fresh split of %s.", self.name)
            scored = pd.concat(fresh_scores(dataset, scratch) for dataset in prepared.datasets)
        return rows[[ID, "split", "language"]].join(scored.set_index(ID).filter(regex=_SCORES), on=ID)

    def describe(self) -> dict[str, Any]:
        """Its entry in the study's record."""
        settings = {name: value for name, value in self.as_built.request.items() if name != "seed"}
        datasets = self.as_built.record["datasets"]
        return {
            "settings": settings,
            "datasets": [
                {key: each[key] for key in ("name", "folder", "synthetic", "content_hash")} for each in datasets
            ],
            "statistics": [_statistics(str(code), own) for code, own in _all_rows(self.as_built).groupby("language")],
        }


def read_corpora(
    names: Sequence[str | Path],
    join: bool,
    split_by: str | None,
    folds: int | None,
    preset: str,
    flags: Mapping[str, Any],
) -> list[Corpus]:
    if split_by not in (None, *SPLIT_UNITS):
        raise QuasrError(f'--split-by is "{split_by}". Choose from {", ".join(SPLIT_UNITS)}.')
    if folds is not None and folds < 2:
        raise QuasrError(f"--folds must be 2 or more, not {folds}. Leave it out for a single split.")
    if flags.get("text") and (split_by or folds):
        raise QuasrError(
            "--text is cleared only of the built split's test transcripts, so it could give away those of a fresh "
            "split. Leave it out, or leave out --folds and --split-by."
        )
    prepared = [Preparation.of(own, preset, flags) for own in ([names] if join or not names else names)]
    if len({tuple(each.request["data"]) for each in prepared}) < len(prepared):
        raise QuasrError("Two of the datasets have the same content. Give each dataset once.")
    labels = ["+".join(dataset.name for dataset in each.datasets) for each in prepared]
    uses = Counter(label.casefold() for label in labels)
    return [
        Corpus(
            label if uses[label.casefold()] == 1 else f"{label}-{each.request['data'][0][:6]}", each, split_by, folds
        )
        for label, each in zip(labels, prepared, strict=True)
    ]


def _all_rows(prepared: Preparation) -> pd.DataFrame:
    return pd.concat([rows.assign(split=split) for split, rows in prepared.rows.items()], ignore_index=True)


def _statistics(language: str, rows: pd.DataFrame) -> dict[str, Any]:
    words = [word for text in map(normalise, rows["text"], rows["orthography"], strict=True) for word in text.split()]
    speakers = {name for cell in names_in(rows, "speaker") for name in cell.split(SPEAKER_JOINER) if name}
    seconds = float(rows["duration"].sum()) if "duration" in rows else 0
    return {
        "language": language,
        "utterances": len(rows),
        **{split: int((rows["split"] == split).sum()) for split in SPLITS},
        "hours": seconds / 3600 or None,
        "mean_seconds": seconds / len(rows) or None,
        "speakers": len(speakers) or None,
        "words": len(words),
        "distinct_words": len(set(words)),
    }
