"""Taking what belongs to this machine out of settings: paths and credentials."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_PLAIN_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")  # a scorer, or a Hub id
_LOCAL_KEY = re.compile(r"(.*_)?(dir|file|folder|path|auth_token|hub_token|access_token|api_key)|token")
_PATH_START = re.compile(r"[/\\]|(~|\.\.?|[A-Za-z]:)[/\\]|file:")


def is_local_model(name: str) -> bool:
    return not _PLAIN_NAME.fullmatch(name) or ("/" in name and Path(name).is_dir())


def shareable_scorer(name: str) -> str:
    return "a local model" if name and is_local_model(name) else name


def without_local_details(content: Any) -> Any:
    """JSON content without the entries that are named as a path or a credential, or that hold a path."""
    if isinstance(content, list):
        return [without_local_details(entry) for entry in content if not _is_path(entry)]
    if isinstance(content, Mapping):
        return {
            key: without_local_details(entry)
            for key, entry in content.items()
            if not _is_path(entry) and not (isinstance(entry, str) and _LOCAL_KEY.fullmatch(key))
        }
    return content


def shareable_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Training flags that are numbers, switches or known choices. Free text could be anything."""
    choices = ("lr_scheduler_type", "optim", "stand_in")
    return {
        name: value
        for name, value in flags.items()
        if isinstance(value, int | float) or name in choices or (name == "model" and not is_local_model(value))
    }


def _is_path(entry: Any) -> bool:
    return isinstance(entry, str) and bool(_PATH_START.match(entry))
