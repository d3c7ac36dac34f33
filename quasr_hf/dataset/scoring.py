"""Adding the Q, T, A and trust columns to any dataset with audio and text."""

from collections.abc import Sequence
from importlib.util import find_spec
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets import Audio, Dataset, DatasetDict

from quasr_hf import weighting
from quasr_hf.corpus.cleaning import without_notes
from quasr_hf.corpus.utterance import TRAIN, Reason, short_hash
from quasr_hf.dataset.clips import ClipReader, report_left_out, require_audio_and_text
from quasr_hf.dataset.weights import ID, WEIGHT, require_unique
from quasr_hf.errors import QuasrError
from quasr_hf.scores.language import LanguageScoring
from quasr_hf.scores.scorers import load_scorers
from quasr_hf.scores.trust import Transcript
from quasr_hf.text import PLAIN, Orthography, spoken_words, transcript_stability

SCORE_COLUMNS = {
    **dict.fromkeys(("q_raw", "t_raw", "a_word", "a_ctc", "a_raw"), pa.float64()),
    **dict.fromkeys(("q_score", "t_score", "a_score"), pa.float64()),
    **dict.fromkeys(("q_scorer", "a_scorer", "a_note"), pa.string()),
    "trust": pa.float64(),
    **dict.fromkeys(("trust_reason", "trust_words", "trust_heard"), pa.string()),
}


def check_scorers(preset: str, acoustic: str | None, aligner: str | None) -> None:
    """Raise now if they cannot load."""
    load_scorers(preset, acoustic, aligner)


def add_scores(
    dataset: Dataset | DatasetDict,
    *,
    preset: str = "default",
    acoustic: str | None = None,
    aligner: str | None = None,
    orthography: Orthography = PLAIN,
    seed: int = 0,
) -> Any:
    """The dataset with `id` and the score columns. A lone Dataset is taken as the train split.

    `acoustic` is whisper-stoi or squim; `aligner` is fitted, mms, none or a Hugging Face CTC model.
    Rows with unusable audio or no text are left out, and counted in a warning. Where the train split
    is too small to fit an aligner on, the A and trust columns are absent.
    """
    if not isinstance(dataset, Dataset | DatasetDict):
        raise QuasrError("add_scores needs a Dataset or a DatasetDict. Load it without streaming=True.")
    splits = {TRAIN: dataset} if isinstance(dataset, Dataset) else dict(dataset)
    if not len(splits.get(TRAIN, ())):
        raise QuasrError(
            f'Scores are fitted and ranked on the "{TRAIN}" split, which is missing or empty. '
            f"The splits are: {', '.join(splits)}."
        )
    table = pd.concat([_describe_rows(split, name) for name, split in splits.items()], ignore_index=True)
    scorers = load_scorers(preset, acoustic, aligner)
    readers = {name: ClipReader(split) for name, split in splits.items()}
    places = list(zip(table["split"], table["row"], strict=True))

    def read(numbers: Sequence[int]) -> dict[int, Any]:
        clips: dict[int, Any] = {}
        for name, run in groupby(numbers, key=lambda number: places[number][0]):
            members = list(run)
            clips.update(zip(members, readers[name].read([places[n][1] for n in members]), strict=True))
        return clips

    def read_usable(numbers: Sequence[int]) -> dict[int, np.ndarray]:
        return {number: clip for number, clip in read(numbers).items() if not isinstance(clip, Reason)}

    has_text = table["text"].str.strip() != ""
    raw: dict[int, dict[str, Any]] = {}
    for language, rows in table[has_text].groupby("language"):
        transcripts = {
            number: Transcript(spoken_words(row.text, orthography), row.recording, row.overlap, row.reviewed)
            for number, row in zip(rows.index, rows.itertuples(), strict=True)
        }
        train_rows = rows.index[rows["split"] == TRAIN].tolist()
        raw |= LanguageScoring(scorers, read_usable, transcripts, train_rows, str(language), seed).run()
    reasons = dict.fromkeys(table.index[~has_text], Reason.EMPTY_TEXT)
    reasons |= read([number for number in table.index[has_text] if number not in raw])
    report_left_out({table[ID][number]: reason for number, reason in reasons.items()}, len(table), "the dataset")

    table = table.join(pd.DataFrame.from_dict(raw, orient="index"), how="inner").sort_index()
    table["t_raw"] = [transcript_stability(without_notes(text), orthography) for text in table["raw_text"]]
    _add_ranks(table)
    scored = {name: _with_scores(split, table[table["split"] == name]) for name, split in splits.items()}
    return scored[TRAIN] if isinstance(dataset, Dataset) else DatasetDict(scored)


def _describe_rows(split: Dataset, name: str) -> pd.DataFrame:
    require_audio_and_text(split, f"The {name} split")
    stored = split.with_format(None)

    def column(key: str, default: Sequence[Any]) -> Sequence[Any]:
        return stored[key][:] if key in stored.column_names else default

    texts = [text or "" for text in stored["text"][:]]
    corpus = short_hash(*texts)[:8]  # so that ids stay unique when scored datasets are joined
    ids = column(ID, [f"{corpus}-{name}-{row}" for row in range(len(split))])
    require_unique(ids, f"the {name} split")
    nothing = [None] * len(split)
    recordings = zip(column("recording", nothing), column("source_file", nothing), strict=True)
    return pd.DataFrame(
        {
            "split": name,
            "row": range(len(split)),
            ID: pd.Series(ids, dtype=object),
            "language": ["" if each is None else str(each) for each in column("language", nothing)],
            "text": pd.Series(texts, dtype=object),
            "raw_text": [raw or text for raw, text in zip(column("raw_text", texts), texts, strict=True)],
            "recording": pd.Series([pair if pair[0] else None for pair in recordings], dtype=object),
            "overlap": [each or 0.0 for each in column("overlap", nothing)],
            "reviewed": [each is True for each in column("reviewed", nothing)],
        }
    )


def _add_ranks(table: pd.DataFrame) -> None:
    """Eq. 5, within each language. Other splits are placed on the train distribution."""
    for _, rows in table.groupby("language"):
        train = rows[rows["split"] == TRAIN]
        for component, columns in weighting.RAW_COLUMNS.items():
            if len(train) and all(name in rows and rows[name].notna().all() for name in columns):
                table.loc[rows.index, f"{component.lower()}_score"] = weighting.component_score(component, rows, train)


def _with_scores(split: Dataset, rows: pd.DataFrame) -> Dataset:
    columns = {} if ID in split.column_names else {ID: pa.array(rows[ID], pa.string())}
    columns |= {n: pa.array(rows[n], kind, from_pandas=True) for n, kind in SCORE_COLUMNS.items() if n in rows}
    kept = split.remove_columns([name for name in (*SCORE_COLUMNS, WEIGHT) if name in split.column_names])
    if len(rows) < len(kept):
        kept = kept.select(rows["row"].tolist())
    audio = kept.features["audio"]
    if isinstance(audio, Audio) and audio.decode and not find_spec("torchcodec"):
        kept = kept.cast_column("audio", Audio(audio.sampling_rate, decode=False))  # or no row could be read
    for name, values in columns.items():
        kept = kept.add_column(name, values)
    return kept
