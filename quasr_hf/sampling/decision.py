"""One stage's choice of sampler, and the fixed rotation that makes it without a language model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from quasr_hf.sampling.registry import NEUTRAL, Sampler


@dataclass(frozen=True)
class Decision:
    algorithm: str
    params: dict[str, Any]
    source: str  # llm, retry, fallback, rotation or neutral
    rationale: dict[str, str] | None = None
    prompt: list[dict[str, str]] | None = None
    replies: list[str] = field(default_factory=list)  # as they came
    failures: list[str] = field(default_factory=list)  # why each failed attempt failed


def offered(pool: Sequence[Sampler], inputs: Collection[str]) -> list[Sampler]:
    return [usable for sampler in pool if (usable := sampler.given(inputs))]


def by_rotation(stage: str, pool: Sequence[Sampler], round_number: int, inputs: Collection[str]) -> Decision:
    """Round r takes entry r of the pool, or the next that is offered, with its default parameters."""
    start = (round_number - 1) % len(pool)
    for sampler in offered([*pool[start:], *pool[:start]], inputs):
        return Decision(sampler.name, sampler.defaults, "neutral" if sampler.name == NEUTRAL[stage] else "rotation")
    return Decision(NEUTRAL[stage], {}, "neutral")
