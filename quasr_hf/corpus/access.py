"""Who may have a recording: the archive's word and the user's, of which the stricter holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from quasr_hf.corpus.selection import matches_name

LEVELS = OPEN, CONDITIONS, UNKNOWN, CLOSED = ("open", "conditions", "unknown", "closed")  # strictest last


def strictest(levels: Iterable[str]) -> str:
    """The strictest of the levels that are stated. With none stated, access is unknown."""
    return max(filter(None, levels), key=LEVELS.index, default=UNKNOWN)


def names_of(item: str, recording: str, source_file: str) -> tuple[str, ...]:
    """The names by which corpus.yaml's access section can refer to an utterance's origin."""
    file = PurePosixPath(source_file)
    return tuple(filter(None, (item, recording, source_file, file.name, file.stem)))


@dataclass(frozen=True)
class AccessSettings:
    """The `access` section of corpus.yaml."""

    level: str = ""
    closed: tuple[str, ...] = ()
    allow_closed: tuple[str, ...] = ()
    rights: str = ""
    licence: str = ""
    citation: str = ""
    keep_speaker_names: bool = False

    def level_of(self, names: tuple[str, ...], archive_level: str) -> str:
        return CLOSED if matches_name(self.closed, names) else strictest([self.level, archive_level])
