"""The n-grams of phones or graphemes in each train transcript, counted once for a run."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from quasr_hf.recognition.rubric import LanguageErrors
from quasr_hf.recognition.rubric.counting import ORDERS, ngrams
from quasr_hf.recognition.rubric.graphemes import Units


class TrainNgrams:
    def __init__(self, languages: Sequence[str], units: Sequence[Units]) -> None:
        self._columns: dict[tuple[str, Units], int] = {}
        found, ends = [], [0]
        for language, own in zip(languages, units, strict=True):
            grams = (gram for order in ORDERS for gram in ngrams(own, order))
            found += [self._columns.setdefault((language, gram), len(self._columns)) for gram in grams]
            ends.append(len(found))
        parts = np.ones(len(found), dtype=np.int32), np.array(found, dtype=np.int32), ends
        self.counts = csr_array(parts, shape=(len(units), len(self._columns)))  # [utterances, n-grams]
        self.counts.sum_duplicates()
        self.unit_counts = np.array(list(map(len, units)))

    def error_shares(self, errors: Mapping[str, LanguageErrors], max_order: int) -> np.ndarray:
        """Each n-gram's share of its language's errors of that order, over the number of orders with errors."""
        shares = np.zeros(len(self._columns))
        for language, own in errors.items():
            by_order = [own.ngrams[order].errors for order in ORDERS[:max_order] if own.ngrams[order].errors.total()]
            for wrong in by_order:
                total = wrong.total() * len(by_order)
                for gram, count in wrong.items():
                    if (column := self._columns.get((language, gram))) is not None:
                        shares[column] = count / total
        return shares
