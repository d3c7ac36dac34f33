"""Token samplers: which text tokens of the selected utterances stay in the loss."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from quasr_hf.sampling.ranking import best_first
from quasr_hf.sampling.registry import TOKEN, Parameter, Params, register_sampler
from quasr_hf.weighting import count_down, count_up

if TYPE_CHECKING:
    from quasr_hf.sampling.context import Context

Masks = dict[str, np.ndarray]  # by id: True for a text token that is kept


@register_sampler(TOKEN, "Keeps every token.")
def all_tokens(context: Context, params: Params, rng: np.random.Generator) -> Masks:
    counts = context.train["tokens"].to_dict()
    return {each: np.ones(counts[each], dtype=bool) for ids in context.selected.values() for each in ids}


@register_sampler(
    TOKEN,
    "Keeps the keep_ratio of tokens with the highest score. excess (loss above a reference model's) drops tokens "
    "that are learnt and tokens that cannot be learnt; loss and entropy also favour mislabelled tokens.",
    params={
        "score": Parameter(("excess", "loss", "entropy"), requires={"excess": "ref_losses"}),
        "keep_ratio": Parameter((0.7, 0.6, 0.8, 0.9), (0.0, 1.0)),
    },
    requires=["cur_losses"],
)
def rho1(context: Context, params: Params, rng: np.random.Generator) -> Masks:
    """RHO-1 (arXiv 2404.07965), ranked over each domain's selection."""
    score = {"excess": context.excess_losses, "loss": context.cur_losses, "entropy": context.cur_entropies}
    masks: Masks = {}
    for ids in context.selected.values():
        scores = score[params["score"]](ids)
        order = best_first(np.concatenate(scores))
        masks.update(zip(ids, _keeping(order, count_up(params["keep_ratio"] * len(order)), scores), strict=True))
    return masks


@register_sampler(
    TOKEN,
    "Drops the drop_ratio of tokens most likely to be wrong. contrast: those that a model of the least reliable "
    "transcripts predicts better than a model of the most reliable. ref_loss: those a reference model finds hardest.",
    params={
        "score": Parameter(
            ("contrast", "ref_loss"), requires={"contrast": "contrast_losses", "ref_loss": "ref_losses"}
        ),
        "drop_ratio": Parameter((0.1, 0.02, 0.05, 0.2), (0.0, 1.0)),
    },
)
def toss(context: Context, params: Params, rng: np.random.Generator) -> Masks:
    """TOSS (arXiv 2603.01185), with reliable and unreliable transcripts for its useful and harmful data."""
    masks: Masks = {}
    for ids in context.selected.values():
        risks = context.contrast_losses(ids) if params["score"] == "contrast" else context.ref_losses(ids)
        joined = np.concatenate(risks)
        joined = np.where(np.isfinite(joined), joined, np.inf)
        dropped = min(count_down(params["drop_ratio"] * len(joined)), int((joined > 0).sum()))
        safest_first = np.argsort(-joined, kind="stable")[::-1]
        masks.update(zip(ids, _keeping(safest_first, len(joined) - dropped, risks), strict=True))
    return masks


def _keeping(order: np.ndarray, count: int, utterances: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Masks that keep the first `count` tokens in this order, and each utterance's best whatever its place."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    own_places = np.split(places, np.cumsum(list(map(len, utterances)))[:-1])
    return [own <= max(count - 1, own.min(initial=len(order))) for own in own_places]
