"""Carries each row's id and weight past a collator and a column filter that know nothing of them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import datasets
import numpy as np
import torch

from quasr_hf.dataset.weights import ID, WEIGHT, require_unique
from quasr_hf.errors import QuasrError
from quasr_hf.training.examples import Examples
from quasr_hf.training.loss import IGNORED

ROWS = "rows"  # the key under which a training batch holds its BatchRows


def read_ids_and_weights(dataset: Any) -> tuple[list[Any], np.ndarray | None]:
    """Each row's id (its number, without that column), and the weights if there are any."""
    if not hasattr(dataset, "__len__") or isinstance(dataset, torch.utils.data.IterableDataset):
        raise QuasrError(
            "QuaSR weights and logs each row by its id, so it needs a dataset of known length, not a stream. "
            "Load it without streaming=True."
        )
    if not len(dataset):
        raise QuasrError("The train dataset has no rows. Check the split and any filter applied to it.")
    columns = _read_columns(dataset)
    ids = columns.get(ID, list(range(len(dataset))))
    require_unique(ids, "the train dataset")
    if WEIGHT not in columns:
        return ids, None
    weights = np.array(columns[WEIGHT], dtype=float)
    unusable = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(unusable):
        raise QuasrError(
            f"{len(unusable)} rows have a negative, missing or infinite {WEIGHT}, such as "
            f"{ids[unusable[0]]!r} ({weights[unusable[0]]}). Weights must be finite and 0 or more."
        )
    if not weights.any():
        raise QuasrError(f"Every {WEIGHT} is 0, so nothing would be learnt. Compute them with add_weights.")
    return ids, weights


def _read_columns(dataset: Any) -> dict[str, list[Any]]:
    if isinstance(dataset, datasets.Dataset):
        stored = dataset.with_format(None)
        return {name: stored[name][:] for name in (ID, WEIGHT) if name in stored.column_names}
    if isinstance(dataset, Examples):
        return dataset.columns
    first = dataset[0]
    columns: dict[str, list[Any]] = {n: [] for n in (ID, WEIGHT) if isinstance(first, Mapping) and n in first}
    for index in range(len(dataset) if columns else 0):
        row = dataset[index]
        for name, values in columns.items():
            values.append(row[name].item() if isinstance(row[name], torch.Tensor) else row[name])
    return columns


class NumberedRow(NamedTuple):
    number: int
    features: Any


class NumberedRows(torch.utils.data.Dataset):
    """The user's dataset, giving each row as their collator expects it, with its number beside it.

    With `model_inputs`, other columns are removed as the stock trainer removes them, but after any
    transform has read them.
    """

    def __init__(self, dataset: Any, model_inputs: Collection[str] | None) -> None:
        stored_as_read = isinstance(dataset, datasets.Dataset) and dataset.format["type"] != "custom"
        if model_inputs is not None and stored_as_read and "labels" in dataset.column_names:
            dataset = dataset.remove_columns([c for c in dataset.column_names if c not in model_inputs])
        self.dataset, self.model_inputs = dataset, model_inputs

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, number: int) -> NumberedRow:
        row = self.dataset[number]
        if isinstance(row, Mapping):
            # A row without labels is raw material, from which the collator makes the inputs.
            wanted = self.model_inputs if self.model_inputs is not None and "labels" in row else row
            row = {key: value for key, value in row.items() if key in wanted and key not in (ID, WEIGHT)}
        return NumberedRow(number, row)


@dataclass(frozen=True)
class BatchRows:
    """Which rows a batch holds. Not tensors, so that they stay on the host and reading them never waits."""

    numbers: list[int]
    token_counts: list[int]


@dataclass(frozen=True)
class NumberedCollator:
    collate: Callable[[list[Any]], Mapping[str, Any]]
    # For training batches: a last step, given the batch and its row numbers.
    finish: Callable[[dict[str, Any], Sequence[int]], dict[str, Any]] | None = None

    def __call__(self, rows: Sequence[NumberedRow]) -> dict[str, Any]:
        batch = dict(self.collate([row.features for row in rows]))
        if self.finish is None:
            return batch
        if "labels" not in batch or len(batch["labels"]) != len(rows):
            raise QuasrError("The data collator must return `labels`, with one row for each example, in order.")
        numbers = [row.number for row in rows]
        token_counts = (batch["labels"] != IGNORED).sum(dim=1).tolist()
        return {**self.finish(batch, numbers), ROWS: BatchRows(numbers, token_counts)}
