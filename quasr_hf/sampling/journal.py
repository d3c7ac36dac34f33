"""decisions.jsonl: a line for each stage of each round, and one for the round's result."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from quasr_hf.errors import QuasrError
from quasr_hf.files import write_text

DECISIONS_FILE = "decisions.jsonl"
RESULT = "result"  # the `stage` of a round's last line
_ASKED = ("llm", "retry", "fallback")

Line = dict[str, Any]


def read_decisions(folder: Path) -> list[Line]:
    path = folder / DECISIONS_FILE
    if not path.is_file():
        raise QuasrError(f"{folder} has no {DECISIONS_FILE}. Give a folder made by quasr sample.")
    try:
        lines = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        if not all(isinstance(line, dict) and {"round", "stage"} <= line.keys() for line in lines):
            raise ValueError("a line names no round and stage")
    except ValueError as error:
        raise QuasrError(f"{path} is damaged ({error}). Restore it, or train again.") from error
    return lines


class Journal:
    """The file is small, and is written whole each time, so a killed run leaves no half of a line."""

    def __init__(self, folder: Path, earlier: Iterable[Line] = ()) -> None:
        self._path = folder / DECISIONS_FILE
        self._lines = {(line["round"], line["stage"]): line for line in earlier}

    @property
    def lines(self) -> list[Line]:
        return list(self._lines.values())

    def find(self, round_number: int, stage: str) -> Line | None:
        return self._lines.get((round_number, stage))

    def write(self, line: Line) -> None:
        """In place of any line of that round and stage."""
        self._lines[line["round"], line["stage"]] = line
        text = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in self.lines)
        write_text(self._path, text.encode(errors="replace").decode())  # a reply may hold half a surrogate pair


def totals(lines: Sequence[Line]) -> dict[str, Any]:
    """Figures for a whole run. They name no domain, since metrics.json may be published."""
    results = [line for line in lines if line["stage"] == RESULT]
    seconds: Counter[str] = Counter()
    for line in lines:
        seconds.update(line["seconds"])
    sources = [line["source"] for line in lines if line.get("source") in _ASKED]
    return {
        "rounds": len(results),
        "hours_heard": sum(line["hours_heard"] for line in results),
        "steps": sum(line["steps"] for line in results),
        "seconds": {kind: seconds[kind] for kind in ("training", "choosing", "diagnosing", "agent", "reference")},
        "fallback_rate": sources.count("fallback") / len(sources) if sources else None,
    }
