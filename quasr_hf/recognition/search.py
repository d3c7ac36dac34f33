"""Beam search over many clips at once, in which several opinions score each next token."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

IMPOSSIBLE = -1e9  # not infinity, which gives NaN when subtracted from itself


class Opinion(Protocol):
    """Tokens are numbered by their place in the softmax."""

    def next_scores(self) -> Tensor:
        """[clips, beams, tokens]: the log-probability of each token after each beam's text."""

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        """Each new beam is one of its clip's old beams and a token. Both are [clips, beams]."""

    def keep(self, clips: Tensor) -> None:
        """Forget the other clips, which are finished."""


def search(opinions: Sequence[tuple[float, Opinion]], limits: Tensor, beams: int, end: int) -> list[list[int]]:
    """For each clip, the tokens with the best weighted sum of scores, cut off at its limit. One beam is greedy."""
    clips = list(range(len(limits)))
    scores = torch.zeros(len(clips), beams, device=limits.device)
    scores[:, 1:] = IMPOSSIBLE  # or all beams would begin alike
    texts, ended = limits.new_zeros(len(clips), beams, 0), torch.zeros_like(scores, dtype=torch.bool)
    written: dict[int, list[int]] = {}
    while True:
        step = sum(weight * opinion.next_scores() for weight, opinion in opinions)
        assert isinstance(step, Tensor)
        size = step.shape[2]
        # A beam that has ended keeps its score, by writing the end token again.
        step = step.masked_fill(ended[..., None], IMPOSSIBLE)
        step[..., end].masked_fill_(ended, 0)
        scores, best = (scores[..., None] + step).flatten(1).topk(beams)
        parents, tokens = best // size, best % size
        texts, ended = torch.cat([inherit(texts, parents), tokens[..., None]], dim=2), tokens == end

        # A score hardly ever rises, so once the best beam has ended no other will pass it.
        finished = (ended[:, 0] | (limits <= texts.shape[2])).tolist()
        if fresh := [row for row, clip in enumerate(clips) if finished[row] and clip not in written]:
            for row, text in zip(fresh, texts[fresh, 0].tolist(), strict=True):
                written[clips[row]] = [token for token in text if token != end]
        going_on = [row for row, clip in enumerate(clips) if clip not in written]
        if not going_on:
            return [written[clip] for clip in sorted(written)]
        if len(going_on) <= len(clips) * 2 // 3:
            kept, clips = torch.tensor(going_on, device=limits.device), [clips[row] for row in going_on]
            scores, texts, ended, limits, parents, tokens = (
                each[kept] for each in (scores, texts, ended, limits, parents, tokens)
            )
            for _, opinion in opinions:
                opinion.keep(kept)
        for _, opinion in opinions:
            opinion.extend(parents, tokens)


def inherit(values: Tensor, parents: Tensor) -> Tensor:
    """[clips, beams, ...]: the values of each new beam's parent."""
    return values[torch.arange(len(values), device=values.device)[:, None], parents]
