"""How much of each segment another speaker talks over."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Turn(NamedTuple):
    start: float
    end: float
    voice: Hashable  # turns of one voice never count against each other


def overlap_shares(turns: Sequence[Turn]) -> list[float]:
    """For each turn in one recording, the share of its time in which another voice has a turn too."""
    covered = [0.0] * len(turns)
    running: set[int] = set()
    previous = 0.0
    for time, index in sorted((time, i) for i, turn in enumerate(turns) for time in (turn.start, turn.end)):
        if time > previous and len({turns[i].voice for i in running}) > 1:
            for i in running:
                covered[i] += time - previous
        running ^= {index}
        previous = time
    return [round(seconds / (turn.end - turn.start), 6) for seconds, turn in zip(covered, turns, strict=True)]
