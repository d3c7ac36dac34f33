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
from quasr_hf.publishing.run_upload import REQUIRED_FILES, names_to_hide, read_json, renamed, shared_base, shared_record
from quasr_hf.training.run_folder import METRICS_FILE, RUN_FILE, read_run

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
        if missing := [name for name in (*REQUIRED_FILES, "generation_config.json") if not (run / name).is_file()]:
            raise QuasrError(f"{run} has lost {', '.join(missing)}. Restore it, or train again.")
        trained_from = read_json(run / "adapter_config.json")["base_model_name_or_path"]
        record = shared_record(read_run(run), inputs, shared_base(trained_from, base_model))
        metrics, names = read_json(run / METRICS_FILE), names_to_hide(inputs)
        places = [run.resolve(), Path(trained_from), *(each.folder.resolve() for each in inputs if each.folder)]
        local_paths = [str(place) for place in places if place.is_absolute()]
        return cls(inputs, renamed(record, names), renamed(metrics, names), names, local_paths)


def recorded_datasets(run: Path) -> list[Mapping[str, Any]]:
    entries = read_run(run).get("datasets")
    if not entries or not all("access" in entry for entry in entries):
        raise QuasrError(f"{run / RUN_FILE} does not record the access to its data. Restore it, or train again.")
    return entries


def inputs_for_own_use(run: Path, moved: Sequence[Path]) -> list[TrainingInput]:
    """A model that may not be pushed can still be exported for use at home, marked as closed."""
    entries = recorded_datasets(run)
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
