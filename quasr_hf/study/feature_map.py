"""The data of the paper's Figure 2: a t-SNE map of the train utterances, and their thirds by C and by U."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from quasr_hf import weighting
from quasr_hf.corpus.utterance import SPLITS
from quasr_hf.dataset.folder import OpenedDataset, is_built, open_dataset
from quasr_hf.dataset.weights import ID
from quasr_hf.errors import QuasrError, needing_extra
from quasr_hf.processes import own_device
from quasr_hf.recognition.speech import read_rows, read_speech
from quasr_hf.study.results import CorpusResults
from quasr_hf.training.run_folder import read_table, write_table
from quasr_hf.whisper.features import FRAMES_PER_POSITION, short_window
from quasr_hf.whisper.hardware import compute_dtype
from quasr_hf.whisper.loading import load_whisper
from quasr_hf.whisper.network import Encoder

logger = logging.getLogger(__name__)

THIRDS = ("low", "medium", "high")
_MOST_POINTS, _FEWEST_POINTS = 1000, 4  # of a language


def thirds(values: pd.Series) -> np.ndarray:
    """0, 1 or 2 by rank. Ties share a third."""
    return np.minimum((3 * weighting.rank(values, values) - 1e-9).astype(int), 2)


def buckets(corpus: CorpusResults, summary: pd.DataFrame, metric: str) -> tuple[str, pd.DataFrame] | None:
    """The variant that gives U, and each train row's thirds. None without a baseline or scores.

    It is the best on validation of the paper's variants with a reliability, or else all the scores that there are.
    """
    rows = corpus.train_scores if len(corpus.utterances) else pd.DataFrame()
    present = "".join(part for part in "ATQ" if f"{part.lower()}_score" in rows and rows[part].notna().all())
    if "C" not in rows or not present:
        return None
    own = summary[(summary["dataset"] == corpus.name) & summary["method"].map(weighting.COMPONENTS.get).notna()]
    ranked = own[own["method"] != "C"].dropna(subset=f"validation_{metric}").sort_values(f"validation_{metric}")
    variant = next(iter(ranked["method"]), present)
    rows = rows.dropna(subset="C")
    rows = rows.assign(U=weighting.utility(rows[[f"{part.lower()}_score" for part in variant]].mean(axis=1), rows["C"]))
    return variant, rows[[ID, "language"]].join(rows.groupby("language")[["C", "U"]].transform(thirds).astype(int))


def map_points(corpus: CorpusResults, rows: pd.DataFrame, stored: Path, datasets: Sequence[str | Path]) -> pd.DataFrame:
    """id, x and y for a sample of each language's rows. Once `stored`, they need neither dataset nor model."""
    if stored.is_file():
        return read_table(stored)
    with needing_extra("plots"):
        from sklearn.manifold import TSNE

    opened = _find_datasets(corpus, datasets)
    logger.info("Mapping the utterances of %s.", corpus.name)
    sample = rows.sample(frac=1, random_state=0).groupby("language").head(_MOST_POINTS)
    features = _encoded(opened, set(sample[ID]), corpus.record["settings"]["model"])
    tables = [pd.DataFrame(columns=[ID, "x", "y"])]
    for _, own in sample[sample[ID].isin(features.keys())].groupby("language"):
        if len(own) >= _FEWEST_POINTS:
            embedding = TSNE(perplexity=min(30, (len(own) - 1) / 3), random_state=0)
            points = embedding.fit_transform(np.stack([features[row_id] for row_id in own[ID]])).astype(float).round(3)
            tables.append(own[[ID]].assign(x=points[:, 0], y=points[:, 1]))
    write_table(stored, pd.concat(tables))
    return read_table(stored)


def _find_datasets(corpus: CorpusResults, named: Sequence[str | Path]) -> list[OpenedDataset]:
    """By content, among those named now and the folders that were trained from."""
    wanted = corpus.record["datasets"]
    recorded = [each["folder"] for each in wanted if each["folder"] and is_built(each["folder"])]
    known = {dataset.content_hash: dataset for dataset in map(open_dataset, [*recorded, *named])}
    if missing := [each["name"] for each in wanted if each["content_hash"] not in known]:
        raise QuasrError(f"It needs the sound of {missing[0]}, as it was in training. Give its folder with --dataset.")
    return [known[each["content_hash"]] for each in wanted]


def _encoded(datasets: Sequence[OpenedDataset], ids: set[str], model_name: str) -> dict[str, np.ndarray]:
    """By id, the mean of the encoder's last states over the clip's own frames."""
    model, device = load_whisper(model_name), own_device()
    encoder = Encoder(model.get_encoder().to(device), compute_dtype(device))
    features: dict[str, np.ndarray] = {}
    for split in SPLITS:  # a fresh split trains on rows from each
        rows = read_rows(datasets, split)
        if len(rows) and len(rows := rows[rows[ID].isin(ids)]):
            speech = read_speech(datasets, split, rows, model.config.num_mel_bins)
            counts = speech.features.frame_counts
            for number, states in encoder.hear_each(speech.features, list(map(short_window, counts))):
                own = states[: counts[number] // FRAMES_PER_POSITION]
                features[speech.rows[ID][number]] = own.float().mean(dim=0).cpu().numpy()
    return features
