"""What lies behind the error rates: the weights, the scores and the kinds of error."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein

from quasr_hf.corpus.utterance import TEST
from quasr_hf.recognition.rubric.graphemes import letters_of
from quasr_hf.study.results import CorpusResults, Outcome
from quasr_hf.training.methods import FILTERS
from quasr_hf.training.run_folder import read_weights

SCORES = ("Q", "T", "A", "C", "trust")
_UNITS: dict[str, Callable[[str], Sequence[str]]] = {"word": str.split, "letter": letters_of}
_KINDS = ("substitutions", "deletions", "insertions")
_CONFUSIONS_KEPT = 20


def effective_share(weights: np.ndarray) -> float:
    """Kish's effective sample size over the size: 1 for even weights."""
    return float(weights.mean() ** 2 / np.square(weights).mean())


def weight_table(corpora: Sequence[CorpusResults]) -> pd.DataFrame:
    """The spread of each method's fixed weights, as means over its runs. Methods with even weights have no row."""
    rows = []
    for corpus in corpora:
        for method, outcomes in corpus.outcomes.items():
            for folder, record in (
                run for own in outcomes.values() for run in zip(own.folders, own.records, strict=True)
            ):
                weights = read_weights(folder)["weight"].to_numpy()
                if np.ptp(weights):
                    # A filter's batches hold only the rows that it keeps.
                    filters = record["variant"] in FILTERS or "filter" in record.get("parameters", {}).values()
                    batch = record["training"]["utterances_per_step"]
                    spread = (weights.std(), *np.quantile(weights, [0, 0.05, 0.95, 1]), 100 * np.mean(weights == 0))
                    rows.append(
                        (corpus.name, method, *spread, batch, batch * (1 if filters else effective_share(weights)))
                    )
    columns = ["dataset", "method", "sd", "lowest", "p5", "p95", "highest", "zero_percent", "batch", "effective_batch"]
    return pd.DataFrame(rows, columns=columns).groupby(["dataset", "method"], sort=False).mean().reset_index()


def correlation_table(corpora: Sequence[CorpusResults]) -> pd.DataFrame:
    """Spearman's correlations over each language's train rows. A score that never varies has none."""
    rows = []
    for corpus in (each for each in corpora if len(each.utterances)):
        for language, own in corpus.train_scores.groupby("language"):
            found = own.filter(items=SCORES).corr("spearman")
            rows += [(corpus.name, language, *pair, found.loc[pair]) for pair in combinations(found, 2)]
    return pd.DataFrame(rows, columns=["dataset", "language", "one", "other", "spearman"])


def count_edits(references: Iterable[Sequence[str]], hypotheses: Iterable[Sequence[str]]) -> Counter[tuple[str, str]]:
    """Each (said, heard) that is an error. A deletion has nothing heard, and an insertion nothing said."""
    return Counter(
        ("" if edit.tag == "insert" else said[edit.src_pos], "" if edit.tag == "delete" else heard[edit.dest_pos])
        for said, heard in zip(references, hypotheses, strict=True)
        for edit in Levenshtein.editops(said, heard)
    )


def error_tables(corpora: Sequence[CorpusResults]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """On test: each kind of edit per 100 units, and the commonest substitutions with their counts per seed."""
    kinds, confusions = [], []
    for corpus in corpora:
        for method, outcomes in ((method, own) for method, own in corpus.outcomes.items() if own):
            for unit in _UNITS:
                edits, size = _edits_of(outcomes.values(), unit)
                substituted = Counter({pair: count for pair, count in sorted(edits.items()) if all(pair)})
                deleted, inserted = (sum(n for pair, n in edits.items() if not pair[side]) for side in (1, 0))
                place = (corpus.name, method, unit)
                kinds.append((*place, *(100 * count / size for count in (substituted.total(), deleted, inserted))))
                confusions += [
                    (*place, *pair, n / len(outcomes)) for pair, n in substituted.most_common(_CONFUSIONS_KEPT)
                ]
    keys = ["dataset", "method", "unit"]
    return pd.DataFrame(kinds, columns=[*keys, *_KINDS]), pd.DataFrame(
        confusions, columns=[*keys, "said", "heard", "count"]
    )


def _edits_of(outcomes: Iterable[Outcome], unit: str) -> tuple[Counter[tuple[str, str]], int]:
    rows = pd.concat([outcome.rows(TEST) for outcome in outcomes])
    said, heard = (list(map(_UNITS[unit], rows[column])) for column in ("reference", "hypothesis"))
    return count_edits(said, heard), sum(map(len, said))
