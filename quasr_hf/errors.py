"""The one exception that a user is meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class QuasrError(ValueError):
    """Something the user can put right. The message says where, what was found and what to do."""


class UnsafeInput(QuasrError):
    """Input that is hostile or past a stated limit. It is refused, never worked around."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the import of a library that only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise QuasrError(
            f'This needs {error.name}, which is not installed. In the quasr_hf folder, run: pip install ".[{extra}]"'
        ) from error
