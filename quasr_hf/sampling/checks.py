"""What each stage's sampler must return. Anyone can write one, so none is taken on trust."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from quasr_hf.errors import QuasrError
from quasr_hf.sampling.context import Context
from quasr_hf.sampling.registry import DOMAIN, SAMPLE, Sampler

_SUM_TOLERANCE = 1e-6


def check_output(sampler: Sampler, output: Any, context: Context) -> None:
    find_fault = {DOMAIN: _fault_in_shares, SAMPLE: _fault_in_rankings}.get(sampler.stage, _fault_in_masks)
    try:
        fault = find_fault(output, context)
    except (TypeError, ValueError) as error:
        fault = f"values that its stage can use ({error})"
    if fault:
        raise QuasrError(f"The sampler {sampler.name} must return {fault}. Correct it, and repeat the command.")


def _has_keys(output: Any, keys: Collection[str]) -> bool:
    return isinstance(output, Mapping) and output.keys() == set(keys)


def _fault_in_shares(shares: Any, context: Context) -> str | None:
    if not _has_keys(shares, context.domains):
        return f"a dict with a share for each of {', '.join(context.domains)}"
    values = np.array(list(shares.values()), dtype=float)
    if values.ndim != 1 or not (values >= 0).all() or abs(values.sum() - 1) > _SUM_TOLERANCE:
        return f"shares of 0 or more that sum to 1, not {values.tolist()}"
    return None


def _fault_in_rankings(rankings: Any, context: Context) -> str | None:
    if not _has_keys(rankings, context.domains):
        return f"a dict with a ranking for each of {', '.join(context.domains)}"
    for domain, ids in context.domains.items():
        if len(rankings[domain]) != len(ids) or set(rankings[domain]) != set(ids):
            return f"each of the {len(ids):,} ids of {domain} exactly once"
    return None


def _fault_in_masks(masks: Any, context: Context) -> str | None:
    ids = [each for own in context.selected.values() for each in own]
    if not _has_keys(masks, ids):
        return "a dict with a mask for each selected id"
    for each, tokens in zip(ids, context.train.loc[ids, "tokens"], strict=True):
        mask = np.asarray(masks[each])
        if mask.shape != (tokens,) or (mask != mask.astype(bool)).any():
            return f"True or False for each of the {tokens} text tokens of {each}"
    return None
