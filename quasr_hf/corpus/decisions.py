"""Review decisions: the files that a report saves, and the one in which a dataset folder keeps them all."""

import json
import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from quasr_hf.corpus.settings import require_known_format
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_json

FORMAT_VERSION = 1
DECISIONS_FILE = "review-decisions.json"
_SAVED_FILES = "review-*.json"  # also fits a second download, "review-NAME (1).json"
VERDICTS = RIGHT, CORRECTED, DROPPED, UNDECIDED = ("right", "corrected", "dropped", "undecided")
SAME_TIME_S = 0.1  # one clip's length differs by less between audio formats


@dataclass(frozen=True)
class Decision:
    """What a reviewer said of one clip, with the clip as it stood in its source."""

    id: str
    verdict: str  # "undecided" takes an earlier decision back
    correction: str
    reviewer: str
    decided_at: str  # ISO 8601, with its time zone
    source_text: str
    source_file: str
    tier: str
    recording: str
    start: float
    end: float

    @property
    def key(self) -> str:
        return key_of(self.id)

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.decided_at)

    def fits(self, source_text: str, recording: str, start: float, end: float) -> bool:
        """False once the source has other text or audio here. Typing in this very correction is no change."""
        known = (self.source_text, self.correction) if self.verdict == CORRECTED else (self.source_text,)
        return (
            _comparable(source_text) in map(_comparable, known)
            and _comparable(recording) == _comparable(self.recording)
            and max(abs(start - self.start), abs(end - self.end)) <= SAME_TIME_S
        )

    def __str__(self) -> str:
        return f'{self.source_file}, "{self.source_text}" ({self.verdict})'


class Standing(NamedTuple):
    holding: Decision | None  # the latest about the clip as its source now has it
    outdated: Decision | None  # the latest of all, if the source has been edited since


def key_of(utterance_id: str) -> str:
    """The part of an id that outlasts a change of language."""
    return utterance_id.rpartition("-")[2]


def read_decisions(path: Path) -> list[Decision]:
    fix = "Save the decisions again from the report, and give that file."
    if not path.is_file():
        raise QuasrError(f"{path} is not a file. Give the review-….json that the report saved.")
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or not isinstance(content.get("decisions"), list):
            raise ValueError("it lists no decisions")
        if not isinstance(content.get("format_version"), int):
            raise ValueError("it has no format_version")
        require_known_format(content["format_version"], FORMAT_VERSION)
        return [_decision(entry, number) for number, entry in enumerate(content["decisions"], 1)]
    except QuasrError as error:
        raise QuasrError(f"{path}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise QuasrError(f"{path} cannot be read as review decisions: {error}. {fix}") from error


def decisions_in(folder: Path) -> list[Decision]:
    """Those that the dataset folder keeps, and those of any saved file that has been put there."""
    return [decision for path in sorted(folder.glob(_SAVED_FILES)) for decision in read_decisions(path)]


def in_order(decisions: Iterable[Decision]) -> list[Decision]:
    """Each decision once, oldest first, whatever the order of the files."""
    return sorted(set(decisions), key=lambda decision: (decision.time, repr(decision)))


def by_key(decisions: Iterable[Decision]) -> dict[str, list[Decision]]:
    """Each utterance's history, oldest first."""
    histories: dict[str, list[Decision]] = {}
    for decision in in_order(decisions):
        histories.setdefault(decision.key, []).append(decision)
    return histories


def standing(history: Sequence[Decision], source_text: str, recording: str, start: float, end: float) -> Standing:
    """Someone working from an old report does not cancel a decision about the clip as it is now."""
    fitting = [decision for decision in history if decision.fits(source_text, recording, start, end)]
    is_outdated = history and history[-1] not in fitting and history[-1].verdict != UNDECIDED
    return Standing(fitting[-1] if fitting else None, history[-1] if is_outdated else None)


def write_decisions(path: Path, decisions: Iterable[Decision]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, "decisions": list(map(asdict, in_order(decisions)))})


def _decision(entry: Any, number: int) -> Decision:
    values = entry if isinstance(entry, Mapping) else {}
    for field in fields(Decision):
        value = values.get(field.name)
        if field.type is str and not (isinstance(value, str) and _is_unicode(value)):
            raise ValueError(f'decision {number} has no text under "{field.name}"')
        if field.type is float and not (isinstance(value, int | float) and math.isfinite(value)):
            raise ValueError(f'decision {number} has no number under "{field.name}"')
    decision = Decision(**{field.name: values[field.name] for field in fields(Decision)})
    if decision.verdict not in VERDICTS:
        raise ValueError(f'decision {number} is "{decision.verdict}", not one of {", ".join(VERDICTS)}')
    if decision.verdict == CORRECTED and not decision.correction.strip():
        raise ValueError(f"decision {number} is a correction with no text")
    if decision.time.tzinfo is None:
        raise ValueError(f'decision {number} has no time zone in "{decision.decided_at}"')
    return decision


def _is_unicode(text: str) -> bool:
    """JSON can spell half a surrogate pair, which no file can then hold."""
    return not any("\ud800" <= character <= "\udfff" for character in text)


def _comparable(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
