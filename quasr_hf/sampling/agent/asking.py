"""Asking for a decision, asking again, and falling back on the rotation."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from quasr_hf.sampling.agent.schema import FailedAttempt, parse_reply
from quasr_hf.sampling.decision import Decision
from quasr_hf.sampling.registry import Sampler

logger = logging.getLogger(__name__)

ATTEMPTS = 3
Messages = list[dict[str, str]]


class LanguageModel(Protocol):
    def reply(self, messages: Messages, offer: Sequence[Sampler]) -> str:
        """Raises FailedAttempt if there is none."""


def without_habit(offer: Sequence[Sampler], earlier: Sequence[str]) -> list[Sampler]:
    """The offer, less an algorithm that ran in both of the last two rounds, if another remains."""
    others = [each for each in offer if list(earlier[-2:]) != [each.name] * 2]
    return others or list(offer)


def ask(model: LanguageModel, prompt: Messages, offer: Sequence[Sampler], fallback: Decision) -> Decision:
    messages = prompt
    replies: list[str] = []
    failures: list[str] = []
    while len(failures) < ATTEMPTS:
        reply = None
        try:
            replies.append(reply := model.reply(messages, offer))
            chosen = parse_reply(reply, offer)
        except FailedAttempt as failure:
            failures.append(str(failure))
            if reply is not None:
                correction = {"role": "user", "content": f"That cannot be used: {failure}. Answer again."}
                messages = [*messages, {"role": "assistant", "content": reply}, correction]
        else:
            source = "retry" if failures else "llm"
            return Decision(**chosen, source=source, prompt=prompt, replies=replies, failures=failures)
    logger.warning("The agent failed %d times (%s). Using %s instead.", ATTEMPTS, failures[-1], fallback.algorithm)
    return replace(fallback, source="fallback", prompt=prompt, replies=replies, failures=failures)
