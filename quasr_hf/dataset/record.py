"""The build record: a description of the dataset, which may be shared, and a local part, which may not."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from quasr_hf.corpus.access import AccessSettings
from quasr_hf.corpus.settings import require_known_format
from quasr_hf.corpus.splits import Placement
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_text
from quasr_hf.text import Orthography

RECORD_FILE = "build-record.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Description:
    """What the card says beyond what the rows show. It holds no local path and no skipped text."""

    name: str
    about: str = ""
    synthetic: bool = False
    content_hash: str = ""
    data_files: Mapping[str, Sequence[str]] = field(default_factory=dict)  # split -> paths in the folder
    orthography: Orthography = Orthography()
    training: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    scorers: Mapping[str, str] = field(default_factory=dict)  # "acoustic" and "aligner", where used
    split_by: str = "utterance"
    seed: int = 0
    items: Sequence[Mapping[str, Any]] = ()  # id, title, languages, citation, conditions, access
    access: AccessSettings = AccessSettings()

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}))

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Description:
        require_known_format(content["format_version"], FORMAT_VERSION)
        known = {entry.name: content[entry.name] for entry in fields(cls) if entry.name in content}
        for name, kind in (("orthography", Orthography), ("access", AccessSettings)):
            values: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in known[name].items()}
            known[name] = kind(**values)
        return cls(**known)


@dataclass(frozen=True)
class BuildRecord:
    description: Description
    command: Mapping[str, Any]  # see BuildOptions.as_memory
    exclusions: Sequence[str]  # the entries under "exclude" in corpus.yaml that were applied
    salt: str  # mixed into the ids of a corpus whose language is not known
    placements: Mapping[str, Placement]  # by utterance key, those that have left the corpus included
    offsets_s: Mapping[str, float]  # by utterance key, what was added to the annotated times, if anything
    source_texts: Mapping[str, str]  # by utterance key, what the source says where a decision was applied


def read_record(folder: Path) -> BuildRecord | None:
    path = folder / RECORD_FILE
    if not path.is_file():
        return None
    try:
        content = json.loads(path.read_bytes())
        require_known_format(content["format_version"], FORMAT_VERSION)
        description = Description.from_json({**content["description"], "format_version": content["format_version"]})
        local = content["local"]
        placements = {key: Placement(*placement) for key, placement in local["placements"].items()}
        for_review = (local.get("offsets_s", {}), local.get("source_texts", {}))
        return BuildRecord(description, local["command"], local["exclusions"], local["salt"], placements, *for_review)
    except QuasrError as error:
        raise QuasrError(f"{path}: {error}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise QuasrError(
            f"{path} is damaged ({error!r}). "
            "Restore it, or delete it and build with --source, which splits the corpus afresh."
        ) from error


def write_record(path: Path, record: BuildRecord) -> None:
    local = dict(vars(record))
    description = local.pop("description").as_json()
    content = {
        "format_version": description.pop("format_version"),
        "description": description,
        "local": local,
    }
    write_text(path, json.dumps(content) + "\n")
