"""Loading models from the Hub's cache, with no request once they are there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from transformers.utils.logging import set_tqdm_hook


def load_pretrained(load: Callable[..., Any], name: str | Path, *files: str, **options: Any) -> Any:
    """Call a `from_pretrained`, which by itself asks the Hub about each file every time, and retries when offline.

    `files` must be cached too: it would do without them in silence, after a download that was cut short.
    """
    with passing_bars():
        if not Path(name).is_dir() and all(try_to_load_from_cache(str(name), file) for file in files):
            with suppress(OSError):
                return load(name, local_files_only=True, **options)
        return load(name, **options)


@contextmanager
def passing_bars() -> Iterator[None]:
    """transformers' progress bars are shown on a terminal alone, and gone once they are full."""
    earlier = set_tqdm_hook(lambda bar, values, options: bar(*values, **{**options, "leave": False, "disable": None}))
    try:
        yield
    finally:
        set_tqdm_hook(earlier)


def load_auto_model(auto_class: Any, name: str, **options: Any) -> Any:
    """An AutoModel class looks for an adapter first, and heeds `local_files_only` there only in `adapter_kwargs`."""

    def load(name: str, **where: Any) -> Any:
        return auto_class.from_pretrained(name, adapter_kwargs=where, **where, **options)

    return load_pretrained(load, name)
