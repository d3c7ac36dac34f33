"""The study's tables of error rates, and the comparisons among its methods."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from quasr_hf.corpus.utterance import TEST, VALIDATION
from quasr_hf.study.results import METRICS, NOT_RUN, CorpusResults, Outcome
from quasr_hf.study.significance import Difference, compare

_VALIDATION_RATES = [f"{VALIDATION}_{metric}" for metric in METRICS]
_EFFORTS = {"training_seconds": "seconds", "steps": "steps", "hours_heard": "hours_heard"}


def corpus_table(corpora: Sequence[CorpusResults]) -> pd.DataFrame:
    return pd.DataFrame([{"dataset": each.name, **row} for each in corpora for row in each.record["statistics"]])


def results_table(corpora: Sequence[CorpusResults]) -> pd.DataFrame:
    """A row for each dataset, method and seed, those that failed included."""

    def figures(corpus: CorpusResults, outcome: Outcome) -> dict[str, Any]:
        return {
            **{metric: corpus.rate(outcome.rows(TEST), metric) for metric in METRICS},
            **{f"{VALIDATION}_{metric}": corpus.rate(outcome.rows(VALIDATION), metric) for metric in METRICS},
            **{column: outcome.effort(name) for column, name in _EFFORTS.items()},
        }

    rows = []
    for corpus in corpora:
        for method, outcomes in corpus.outcomes.items():
            own = {seed: {**figures(corpus, outcome), "status": "finished"} for seed, outcome in outcomes.items()}
            for seed, problem in corpus.problems[method].items():
                own[seed] = {"status": "not run"} if problem == NOT_RUN else {"status": "failed", "error": problem}
            rows += [{"dataset": corpus.name, "method": method, "seed": seed, **own[seed]} for seed in sorted(own)]
    columns = ["dataset", "method", "seed", *METRICS, *_VALIDATION_RATES, *_EFFORTS, "status", "error"]
    return pd.DataFrame(rows, columns=columns)


def language_table(corpora: Sequence[CorpusResults]) -> pd.DataFrame:
    rows = [
        (corpus.name, language, method, seed, *(corpus.rate(own, metric) for metric in METRICS))
        for corpus in corpora
        for method, outcomes in corpus.outcomes.items()
        for seed, outcome in outcomes.items()
        for language, own in outcome.rows(TEST).groupby("language")
    ]
    return pd.DataFrame(rows, columns=["dataset", "language", "method", "seed", *METRICS])


def summary_table(results: pd.DataFrame, reference: str, metric: str) -> pd.DataFrame:
    """Means over the seeds. `chosen` marks each dataset's best on validation, of the methods with no seed missing."""
    means = {name: (name, "mean") for name in (*_VALIDATION_RATES, *_EFFORTS)}
    spreads = {name + suffix: (name, how) for name in METRICS for suffix, how in (("", "mean"), ("_sd", "std"))}
    counts = {"seeds": (metric, "count"), "seeds_planned": ("seed", "count")}
    table = results.groupby(["dataset", "method"], sort=False).agg(**counts, **spreads, **means).reset_index()
    references = table[table["method"] == reference].set_index("dataset")
    for name in METRICS:
        before = table["dataset"].map(references[name]).astype(float)
        table[f"{name}_change"] = table[name] - before
        table[f"{name}_change_percent"] = 100 * table[f"{name}_change"] / before.where(before > 0)
    whole = table[table["seeds"] == table["seeds_planned"]].dropna(subset=f"{VALIDATION}_{metric}")
    return table.assign(chosen=table.index.isin(whole.groupby("dataset")[f"{VALIDATION}_{metric}"].idxmin()))


def comparison_table(corpora: Sequence[CorpusResults], reference: str) -> pd.DataFrame:
    """Each method against the reference on test. `low` and `high` hold for all of a metric's rows at once."""
    rows = []
    for metric in METRICS:
        found = [(each.name, *pair) for each in corpora for pair in _differences(each, reference, metric)]
        rows += [
            (dataset, method, reference, metric, gap.points, *gap.interval(len(found)), gap.verdict(len(found)))
            + (*gap.interval(), gap.test_variance**0.5, gap.seed_variance**0.5)
            for dataset, method, gap in found
        ]
    columns = ["dataset", "method", "reference", "metric", "difference", "low", "high", "verdict"]
    return pd.DataFrame(rows, columns=[*columns, "uncorrected_low", "uncorrected_high", "test_se", "seed_se"])


def _differences(corpus: CorpusResults, reference: str, metric: str) -> Iterator[tuple[str, Difference]]:
    tested = {method: [each.rows(TEST) for each in own.values()] for method, own in corpus.outcomes.items() if own}
    if reference not in tested or len(tested) == 1:
        return
    (errors_column, lengths_column), rows = METRICS[metric], tested[reference][0]
    errors = {method: np.stack([each[errors_column] for each in own]) for method, own in tested.items()}
    before = errors.pop(reference)
    found = compare(before, list(errors.values()), rows[lengths_column].to_numpy(), corpus.groups(rows))
    yield from zip(errors, found, strict=True)
