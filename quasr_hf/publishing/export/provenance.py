"""What an export says of where it came from: no more than a push of the run would."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from quasr_hf.corpus.access import CLOSED
from quasr_hf.dataset.folder import is_built, open_dataset
from quasr_hf.errors import QuasrError
from quasr_hf.publishing.run_access import TrainingInput, permitted_inputs
from quasr_hf.publishing.run_upload import (
    local_paths,
    names_to_hide,
    renamed,
    require_files,
    shared_base,
    shared_record,
)
from quasr_hf.training.run_folder import read_metrics, read_run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Provenance:
    inputs: Sequence[TrainingInput]
    record: Mapping[str, Any]  # run.json, cleaned
    metrics: Mapping[str, Any]  # metrics.json, of which the card takes only rates by language
    new_names: Mapping[str, str]  # for datasets, and so languages, that are named after a speaker
    local_paths: Sequence[str]

    @classmethod
    def of(cls, run: Path, inputs: Sequence[TrainingInput], base_model: str | None = None) -> Self:
        require_files(run, "generation_config.json")
        record, names = shared_record(read_run(run), inputs, shared_base(run, base_model)), names_to_hide(inputs)
        return cls(inputs, renamed(record, names), renamed(read_metrics(run), names), names, local_paths(run, inputs))


def inputs_for_own_use(run: Path, moved: Sequence[Path]) -> list[TrainingInput]:
    """A model that may not be pushed can still be exported for use at home, marked as closed."""
    entries = read_run(run)["datasets"]
    try:
        return permitted_inputs(run, entries, moved, public=False)
    except QuasrError as refusal:
        if moved:  # they may be the wrong folders
            raise
        logger.warning("This export is not for sharing, and its card says so. %s", refusal)
    return list(map(_as_closed, entries))


def _as_closed(entry: Mapping[str, Any]) -> TrainingInput:
    access = {**entry["access"], "level": CLOSED, "closed": [entry["name"]], "rights": "", "licence": ""}
    folder = Path(entry["folder"]) if entry.get("folder") and is_built(entry["folder"]) else None
    return TrainingInput(entry, access, folder, open_dataset(folder) if folder else None)
