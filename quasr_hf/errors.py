"""The one exception that a user is meant to read."""


class QuasrError(ValueError):
    """Something the user can put right. The message says where, what was found and what to do."""


class UnsafeInput(QuasrError):
    """Input that is hostile or past a stated limit. It is refused, never worked around."""
