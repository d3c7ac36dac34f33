"""Staging a run: the adapter and what decoding needs, with cleaned copies of its settings."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from quasr_hf.corpus.access import CLOSED
from quasr_hf.dataset.storage import CARD_FILE
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_json, write_text
from quasr_hf.publishing.dataset_upload import credited_items
from quasr_hf.publishing.hub import require_repo_id
from quasr_hf.publishing.local_details import (
    is_local_model,
    shareable_flags,
    shareable_scorer,
    without_local_details,
)
from quasr_hf.publishing.model_card import UNNAMED_BASE, render_model_card
from quasr_hf.publishing.permission import describe_permission, own_words
from quasr_hf.publishing.pseudonyms import Pseudonyms
from quasr_hf.publishing.run_access import TrainingInput, permitted_inputs
from quasr_hf.publishing.upload import Upload
from quasr_hf.recognition.figures import BY_SPEAKER
from quasr_hf.training.run_folder import METRICS_FILE, RUN_FILE, read_run
from quasr_hf.whisper.file_names import ADAPTER_CONFIG_FILE, ADAPTER_FILE, CTC_FILE, DECODING_FILE, TEXTS_FILE
from quasr_hf.whisper.saved_files import read_object, reading

_BASE_KEY = "base_model_name_or_path"
_REQUIRED = (ADAPTER_CONFIG_FILE, ADAPTER_FILE, DECODING_FILE, METRICS_FILE)
_COPIED = (ADAPTER_FILE, CTC_FILE, "tokenizer.json", "vocab.json", "merges.txt", "added_tokens.json", "normalizer.json")
_CLEANED = (
    *(ADAPTER_CONFIG_FILE, DECODING_FILE, METRICS_FILE, "generation_config.json", "processor_config.json"),
    *("preprocessor_config.json", "tokenizer_config.json", "special_tokens_map.json"),
)
_RUN_KEYS = ("format_version", "variant", "preset", "versions", "trained_on")
_PRIVATE_KEYS = (BY_SPEAKER, "rubric")  # people's names, and words from the transcripts
_CACHED_MODEL = re.compile(r"models--([\w.-]+?)--([\w.-]+)[/\\]snapshots[/\\]")


def stage_run(
    run: Path, staging: Path, repo_id: str, public: bool, moved: Sequence[Path], base_model: str | None
) -> Upload:
    record = read_run(run)
    require_files(run)
    inputs = permitted_inputs(run, record["datasets"], moved, public)

    configs = {name: _read_config(run / name) for name in _CLEANED if (run / name).is_file()}
    base = shared_base(run, base_model)
    shared = _without_private(without_local_details(configs)) | {RUN_FILE: shared_record(record, inputs, base)}
    shared[ADAPTER_CONFIG_FILE][_BASE_KEY] = base
    shared = renamed(shared, names_to_hide(inputs))
    for name, content in shared.items():
        write_json(staging / name, content)
    for name in _COPIED:
        if (run / name).is_file():
            shutil.copyfile(run / name, staging / name)
    languages = list(shared[DECODING_FILE]["language_tokens"])
    write_text(staging / CARD_FILE, render_model_card(repo_id, shared[RUN_FILE], shared[METRICS_FILE], languages))

    return Upload(
        repo_type="model",
        staging=staging,
        notes=_notes(inputs, base, has_texts=(run / TEXTS_FILE).is_file()),
        local_paths=local_paths(run, inputs),
        own_words=[words for each in inputs for words in own_words(each.access)],
    )


def require_files(run: Path, *further: str) -> None:
    if missing := [name for name in (*_REQUIRED, *further) if not (run / name).is_file()]:
        raise QuasrError(f"{run} has lost {', '.join(missing)}. Restore it, or train again.")


def _trained_from(run: Path) -> str:
    """The base model's Hub id or folder."""
    return _read_config(run / ADAPTER_CONFIG_FILE).get(_BASE_KEY) or ""


def local_paths(run: Path, inputs: Sequence[TrainingInput]) -> list[str]:
    places = [run.resolve(), Path(_trained_from(run)), *(each.folder.resolve() for each in inputs if each.folder)]
    return [str(place) for place in places if place.is_absolute()]


def _read_config(path: Path) -> dict[str, Any]:
    with reading(path):
        return read_object(path)


def _without_private(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _without_private(entry) for key, entry in content.items() if key not in _PRIVATE_KEYS}
    return list(map(_without_private, content)) if isinstance(content, list) else content


def shared_base(run: Path, given: str | None) -> str:
    if given:
        require_repo_id(given)
        return given
    name = _trained_from(run)
    if cached := _CACHED_MODEL.search(name):
        return "/".join(cached.groups())
    return UNNAMED_BASE if is_local_model(name) else name


def shared_record(record: Mapping[str, Any], inputs: Sequence[TrainingInput], base: str) -> dict[str, Any]:
    return {
        **without_local_details({key: record[key] for key in _RUN_KEYS if key in record}),
        "settings": shareable_flags(record["settings"]) | {"model": base},
        "datasets": list(map(_shared_input, inputs)),
    }


def _shared_input(source: TrainingInput) -> dict[str, Any]:
    """It stays closed for whoever pushes a downloaded copy, without naming a recording or a speaker."""
    items = credited_items(source.access["items"])
    closed = ["some of its recordings"] * bool(source.access["closed"])
    items = [item | {"access": CLOSED} if item["id"] in source.access["closed"] else item for item in items]
    return {
        **{key: source.recorded[key] for key in ("name", "synthetic", "content_hash")},
        "scorers": {role: shareable_scorer(name) for role, name in source.recorded.get("scorers", {}).items()},
        "access": {**source.access, "closed": closed, "blocked": closed, "items": items},
    }


def names_to_hide(inputs: Sequence[TrainingInput]) -> dict[str, str]:
    """A dataset is named after its folder, which may be named after a speaker."""
    return {
        name: f"corpus-{number}"
        for number, each in enumerate(inputs, 1)
        if each.dataset and not each.access["keep_speaker_names"]
        if Pseudonyms(each.dataset.splits).names_someone(name := each.recorded["name"])
    }


def renamed(content: Any, names: Mapping[str, str]) -> Any:
    """Keys too: a corpus of unknown language lends its name to the language."""
    if isinstance(content, dict):
        return {names.get(key, key): renamed(entry, names) for key, entry in content.items()}
    if isinstance(content, list):
        return [renamed(entry, names) for entry in content]
    return names.get(content, content)


def _notes(inputs: Sequence[TrainingInput], base: str, has_texts: bool) -> list[str]:
    unnamed = (
        "The base model was a folder on this machine, and does not go. Pass --base-model with its Hub id, or "
        f'else whoever loads this run needs a copy of it in a folder named "{UNNAMED_BASE}".'
    )
    without_texts = (
        f"The train transcripts in {TEXTS_FILE} do not go, nor does the text model that was fitted on them. A "
        "downloaded copy decodes without them, so it may make more errors than were measured."
    )
    return [
        unnamed if base == UNNAMED_BASE else f"Base model: {base}.",
        *(describe_permission(each.recorded["name"], each.access) for each in inputs),
        "No transcripts, predictions, figures by speaker or checkpoints go. Not hidden: the datasets' names, the "
        "archive's citations, which are owed as credit, and whatever the model has memorised, names included.",
        *[without_texts] * has_texts,
    ]
