"""Domain samplers: each one's share of a round's hours."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from quasr_hf.sampling.ranking import drawn
from quasr_hf.sampling.registry import DOMAIN, Parameter, Params, register_sampler

if TYPE_CHECKING:
    from quasr_hf.sampling.context import Context

logger = logging.getLogger(__name__)

Shares = dict[str, float]
EPS = 0.001  # of the hours, shared equally
_DOREMI_UTTERANCES, _DOGE_UTTERANCES, _FEW_DEV_UTTERANCES = 256, 32, 8
_DOGE_CLIP = 5.0
_TILT = {"reweight_eta": Parameter((1, 0.25, 0.5, 2), (0.0, 100.0)), "alpha": Parameter((0.8, 0.5, 1), (0.0, 1.0))}


def tilt(
    shares: Mapping[str, float], scores: Mapping[str, float], reweight_eta: float, alpha: float, eps: float = EPS
) -> Shares:
    """(1 - eps) * softmax(alpha * (ln p + reweight_eta * s)) + eps / K.

    A domain without a finite score gets the mean of the others. If none has one, the shares stay.
    """
    s = np.array([scores.get(domain, np.nan) for domain in shares])
    if not (known := np.isfinite(s)).any():
        return dict(shares)
    s[~known] = s[known].mean()
    p = np.maximum(list(shares.values()), np.finfo(float).tiny)  # a user's sampler may have left a 0
    z = alpha * (np.log(p) + reweight_eta * s)
    q = np.exp(z - z.max())
    return dict(zip(shares, ((1 - eps) * q / q.sum() + eps / len(p)).tolist(), strict=True))


@register_sampler(DOMAIN, "Each domain's share of the train hours.")
def proportional(context: Context, params: Params, rng: np.random.Generator) -> Shares:
    durations = context.train.groupby("domain")["duration"].sum()
    return (durations / durations.sum()).to_dict()


@register_sampler(DOMAIN, "The same share for every domain.")
def equal(context: Context, params: Params, rng: np.random.Generator) -> Shares:
    return dict.fromkeys(context.domains, 1 / len(context.domains))


@register_sampler(
    DOMAIN,
    "Favours the domains with most left to learn: where the model's loss most exceeds a reference model's. "
    "reweight_eta is the step size; an alpha below 1 evens out the shares, which helps small domains.",
    params=_TILT,
    requires=["cur_losses", "ref_losses"],
)
def doremi(context: Context, params: Params, rng: np.random.Generator) -> Shares:
    """DoReMi (arXiv 2305.10429), on the live run. Tokens count by their utterance's weight, as in training."""
    scores = {}
    for domain, ids in context.domains.items():
        some = drawn(ids, _DOREMI_UTTERANCES, rng)
        excess = context.excess_losses(some)
        weights = np.repeat(context.train.loc[some, "weight"].to_numpy(), list(map(len, excess)))
        joined = np.concatenate(excess)
        if weights[known := np.isfinite(joined)].any():
            scores[domain] = float(np.average(joined[known].clip(min=0), weights=weights[known]))
    return tilt(context.shares, scores, **params)


@register_sampler(
    DOMAIN,
    "Favours the domains with the worst validation score (direction hard), or the best (easy, which avoids noisy "
    "data). reweight_eta is the step size; an alpha below 1 evens out the shares.",
    params={**_TILT, "score": ("cer", "wer", "dev_loss", "unit_error_rate"), "direction": ("hard", "easy")},
    requires=["dev_metrics"],
)
def exp_reweight(context: Context, params: Params, rng: np.random.Generator) -> Shares:
    """Exponentiated-gradient reweighting (after arXiv 2104.01493), of domains."""
    measured = context.dev_metrics[params["score"]]
    measured = measured[np.isfinite(measured) & measured.index.isin(context.domains)]
    if params["score"] != "dev_loss":
        measured = measured.clip(upper=1)  # a repetition loop can push a rate far higher
    relative = measured / measured.mean() - 1 if measured.any() else measured
    sign = 1 if params["direction"] == "hard" else -1
    return tilt(context.shares, (sign * relative).to_dict(), params["reweight_eta"], params["alpha"])


@register_sampler(
    DOMAIN,
    "Favours the domains whose gradient also lowers the validation loss of the target domains. "
    "reweight_eta is the step size; an alpha below 1 evens out the shares.",
    params=_TILT,
    requires=["gradients"],
)
def doge(context: Context, params: Params, rng: np.random.Generator) -> Shares:
    """DoGE (arXiv 2310.15393), divided by the target's norm too, which makes the score scale-free."""
    if few := [domain for domain, ids in context.targets.items() if len(ids) < _FEW_DEV_UTTERANCES]:
        logger.warning(
            "doge's shares will be noisy: under %d validation utterances in %s.", _FEW_DEV_UTTERANCES, ", ".join(few)
        )
    gradients = context.gradients
    target: Any = sum(gradients.dev_mean(drawn(ids, _DOGE_UTTERANCES, rng)) for ids in context.targets.values())
    products, norms = np.empty((2, len(context.domains)))
    for place, ids in enumerate(context.domains.values()):
        gradient = gradients.mean(drawn(ids, _DOGE_UTTERANCES, rng))
        products[place], norms[place] = float(gradient @ target), float(gradient @ gradient) ** 0.5
    scale = np.ma.masked_invalid(norms).mean() * float(target @ target) ** 0.5 + 1e-12
    scores = np.clip(products / np.ma.filled(scale, np.nan), 0, _DOGE_CLIP)
    return tilt(context.shares, dict(zip(context.domains, scores, strict=True)), **params)
