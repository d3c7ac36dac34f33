"""What metrics.json says of one split's predictions. No torch."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein

from quasr_hf.corpus.utterance import SPEAKER_JOINER
from quasr_hf.errors import QuasrError
from quasr_hf.recognition.intervals import bootstrap_intervals

NORMALISATION = (
    "NFC, lower case, punctuation removed, white space collapsed; combining marks, declared letters, "
    "and apostrophes and hyphens attached to a word are kept; CER counts spaces"
)
NO_REFERENCES = "There are no reference words to measure errors against. Check the text column."
BY_SPEAKER = "by_speaker"  # the one entry that holds people's names
COUNTS = ["word_errors", "character_errors", "words", "characters"]


def count_errors(references: Iterable[str], hypotheses: Iterable[str]) -> np.ndarray:
    """A row of `COUNTS` for each pair of normalised texts."""
    counts = [
        (
            Levenshtein.distance(said.split(), heard.split()),
            Levenshtein.distance(said, heard),
            len(said.split()),
            len(said),
        )
        for said, heard in zip(references, hypotheses, strict=True)
    ]
    return np.array(counts, dtype=np.int64).reshape(-1, len(COUNTS))


def pooled_rates(counts: np.ndarray) -> dict[str, Any]:
    """WER and CER in percent, with their 95% intervals, for rows of `COUNTS` that hold some words."""
    errors, lengths = np.hsplit(counts, 2)
    wer, cer = (100 * errors.sum(axis=0) / lengths.sum(axis=0)).tolist()
    wer_interval, cer_interval = bootstrap_intervals(errors, lengths)
    return {"wer": wer, "cer": cer, "wer_interval": wer_interval, "cer_interval": cer_interval}


def measure(predictions: pd.DataFrame) -> dict[str, Any]:
    """For `language`, `speaker`, `reference`, `hypothesis` and `looped`. A group without words has no entry."""
    counts = count_errors(predictions["reference"], predictions["hypothesis"])
    looped, characters = predictions["looped"].to_numpy(dtype=bool), counts[:, COUNTS.index("characters")]
    if not characters.any():
        raise QuasrError(NO_REFERENCES)

    def of_rows(rows: Any) -> dict[str, Any]:
        loop_errors = counts[rows][looped[rows], COUNTS.index("character_errors")]
        return {
            **pooled_rates(counts[rows]),
            "utterances": len(rows),
            "looped": len(loop_errors),
            "cer_from_loops": float(100 * loop_errors.sum() / characters[rows].sum()),
        }

    def by(labels: pd.Series) -> dict[str, Any]:
        groups = sorted(labels.groupby(labels).indices.items())
        return {str(label): of_rows(rows) for label, rows in groups if label and characters[rows].any()}

    languages, speakers = predictions["language"], predictions["speaker"]
    if languages.nunique() > 1:  # two corpora may each have a speaker A
        speakers = speakers.mask(speakers != "", speakers + " (" + languages + ")")
    return {**of_rows(np.arange(len(counts))), "by_language": by(languages), BY_SPEAKER: by(speakers)}


def names_in(rows: pd.DataFrame, column: str) -> pd.Series:
    """Empty where a dataset gives no name, as one that we did not build may not."""
    return rows.reindex(columns=[column])[column].astype("string").fillna("").astype(str)


def also_in_train(rows: pd.DataFrame, trained_on: pd.DataFrame) -> dict[str, dict[str, int]]:
    """For speakers and for recordings: how many `rows` name, how many of those train has, and their utterances.

    Names are matched within a language.
    """
    clashes = _whole_files(rows) & _whole_files(trained_on)
    return {
        "speakers": _shared(_speakers(rows), set().union(*_speakers(trained_on))),
        "recordings": _shared(_recordings(rows), set().union(*_recordings(trained_on)) - clashes),
    }


def _speakers(rows: pd.DataFrame) -> list[set[tuple[str, ...]]]:
    cells = zip(names_in(rows, "language"), names_in(rows, "speaker"), strict=True)
    return [{(language, name) for name in cell.split(SPEAKER_JOINER) if name} for language, cell in cells]


def _recordings(rows: pd.DataFrame) -> list[set[tuple[str, ...]]]:
    keys = zip(*(names_in(rows, column) for column in ("language", "item", "recording")), strict=True)
    return [{key} if key[-1] else set() for key in keys]


def _whole_files(rows: pd.DataFrame) -> set[tuple[str, ...]]:
    """Splits share no audio, so a name that starts at 0 s in two of them is two files: train/1.wav and test/1.wav."""
    return set().union(*_recordings(rows[rows["start"] == 0])) if "start" in rows else set()


def _shared(of_each_row: list[set[tuple[str, ...]]], trained: set[tuple[str, ...]]) -> dict[str, int]:
    named = set().union(*of_each_row)
    utterances = sum(not own.isdisjoint(trained) for own in of_each_row)
    return {"named": len(named), "shared": len(named & trained), "utterances": utterances}
