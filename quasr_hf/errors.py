"""The one exception that a user is meant to read."""


class QuasrError(ValueError):
    """Something the user can put right. The message says where, what was found and what to do."""
