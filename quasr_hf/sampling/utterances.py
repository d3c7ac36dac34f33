"""Sample samplers: a ranking of each domain's utterances, best first."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quasr_hf.sampling.ranking import best_first, drawn
from quasr_hf.sampling.registry import SAMPLE, Parameter, Params, register_sampler

if TYPE_CHECKING:
    from quasr_hf.sampling.context import Context

Rankings = dict[str, list[str]]
_MOST_REFRESHED = 4000  # utterances of a domain that LESS scores in a round
_SHORTEST_LIST = 64


@register_sampler(SAMPLE, "A random order.")
def random(context: Context, params: Params, rng: np.random.Generator) -> Rankings:
    return {domain: drawn(ids, len(ids), rng) for domain, ids in context.domains.items()}


@register_sampler(
    SAMPLE,
    "Picks the utterances whose gradient points the same way as those of dev_examples validation utterances. "
    "gradient adam uses the optimiser's actual step. The slowest sampler.",
    params={"gradient": ("adam", "plain"), "dev_examples": Parameter((32, 16, 64), (1, 10_000))},
    requires=["gradients"],
)
def less(context: Context, params: Params, rng: np.random.Generator) -> Rankings:
    """LESS (arXiv 2402.04333), with the current model alone and no projection."""
    scores = context.memory.setdefault("less", np.zeros(len(context.train)))

    def ranked(domain: str, target: Any) -> list[str]:
        ids = context.domains[domain]
        fresh = drawn(ids, _MOST_REFRESHED, rng)
        adam = params["gradient"] == "adam"
        scores[context.train.index.get_indexer(fresh)] = context.gradients.alignments(fresh, target, adam)
        return [ids[place] for place in best_first(scores[context.train.index.get_indexer(ids)])]

    rankings = {}
    total: Any = 0.0
    for domain, dev_ids in context.dev_domains.items():
        target = context.gradients.dev_direction(drawn(dev_ids, params["dev_examples"], rng))
        total = total + target
        if domain in context.domains:
            rankings[domain] = ranked(domain, target)
    others = total / len(context.dev_domains)
    return {domain: rankings.get(domain) or ranked(domain, others) for domain in context.domains}


@register_sampler(
    SAMPLE,
    "Picks utterances that between them hold the sounds, and runs of up to max_order sounds, that the model gets "
    "wrong on validation, in proportion to those errors. Fast.",
    params={"max_order": (3, 1, 2)},
    requires=["rubric"],
)
def pe_dstb(context: Context, params: Params, rng: np.random.Generator) -> Rankings:
    """The phone error distribution (arXiv 2610.36538), as a greedy cover of the wrong n-grams."""
    grams, rankings = context.ngrams, {}
    targets = grams.error_shares(context.rubric, params["max_order"])
    for domain, ids in context.domains.items():
        rows = context.train.index.get_indexer(ids)
        costs = costs_of(context.train["duration"].to_numpy()[rows], grams.unit_counts[rows])
        order = [place for place, _ in greedy_cover(grams.counts[rows], targets, costs)]
        useless = rng.permutation(np.setdiff1d(np.arange(len(ids)), order))
        rankings[domain] = [ids[place] for place in (*order, *useless)]
    return rankings


def costs_of(durations_s: np.ndarray, unit_counts: np.ndarray) -> np.ndarray:
    """Seconds, or as many as the text would usually take, so that a transcript too long for its audio wins nothing."""
    usual_rate = np.median(unit_counts / durations_s)
    return np.maximum(durations_s, unit_counts / usual_rate) if usual_rate else durations_s


def greedy_cover(counts: Any, targets: np.ndarray, costs: Sequence[float] | np.ndarray) -> list[tuple[int, float]]:
    """Rows of a sparse [utterances, n-grams] array of counts, each with its gain, in order of gain for cost.

    The gain is sum(target * ln((1 + c + count) / (1 + c))), where c is the count in the rows taken so far.
    Rows that gain nothing are left out.
    """
    counts, targets, costs = counts[:, targets > 0], targets[targets > 0], np.asarray(costs)
    if not counts.nnz:
        return []
    # With a column for each (n-gram, count) that occurs, all gains are one sparse product.
    base = int(counts.data.max()) + 1
    pairs, columns = np.unique(counts.indices.astype(np.int64) * base + counts.data, return_inverse=True)
    gram_of, count_of = np.divmod(pairs, base)
    holds = type(counts)((np.ones(len(columns)), columns, counts.indptr), shape=(len(costs), len(pairs)))
    covered, weights = np.ones(len(targets)), targets[gram_of]

    def worth() -> np.ndarray:
        return weights * np.log1p(count_of / covered[gram_of])

    taken: list[tuple[int, float]] = []
    waiting = np.diff(counts.indptr) > 0
    size = max(_SHORTEST_LIST, 2 * math.isqrt(len(costs)))
    while waiting.any():
        # Gains only fall, so the best of a short list is the best of all while it beats the first one left off.
        rates = holds @ worth() / costs * waiting
        order = best_first(rates)
        listed, bar = np.sort(order[:size]), rates[order[size]] if len(order) > size else 0.0
        shortlist, listed_costs = holds[listed], costs[listed]
        for turn in range(size):
            gains = shortlist @ worth() * waiting[listed]
            best = np.argmax(gains / listed_costs)
            if turn and gains[best] / listed_costs[best] <= bar:
                break
            row = int(listed[best])
            own = slice(*counts.indptr[row : row + 2])
            covered[counts.indices[own]] += counts.data[own]
            waiting[row] = False
            taken.append((row, float(gains[best])))
    return taken
