"""What is staged for one push."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Upload:
    repo_type: str  # "dataset" or "model"
    staging: Path  # every file under it goes, and no other
    notes: Sequence[str]  # for the user: what is in it, what is hidden and what is not
    local_paths: Sequence[str]  # places on this machine that it was made from
    own_words: Sequence[str]  # what the user wrote for the card, which may give an address

    @property
    def files(self) -> dict[str, Path]:
        """By path in the repository."""
        paths = sorted(path for path in self.staging.rglob("*") if path.is_file())
        return {path.relative_to(self.staging).as_posix(): path for path in paths}
