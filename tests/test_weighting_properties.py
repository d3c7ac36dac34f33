import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quasr_hf import weighting

COLUMNS = ("q_raw", "t_raw", "a_word", "a_ctc")
ROW = st.tuples(*[st.integers(0, 20)] * len(COLUMNS), st.floats(0, 30))


def weights_of(variant, table):
    raw = dict(zip(COLUMNS, table[:, :-1].T / 20, strict=True))
    learnabilities = [weighting.learnability([loss]) for loss in table[:, -1]]
    return weighting.sample_weights(weighting.utility(weighting.reliability(variant, raw), learnabilities))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sampled_from(["C", "AT", "AQ", "TQ", "ATQ"]), st.lists(ROW, min_size=1, max_size=12).map(np.array))
def test_weights_average_one_and_follow_only_the_order_of_the_scores(variant, table):
    weights = weights_of(variant, table)
    assert weights.min() > 0 and weights.mean() == pytest.approx(1)
    assert weights_of(variant, table[::-1]) == pytest.approx(weights[::-1])
    assert weights_of(variant, np.c_[table[:, :-1] ** 2 / 20, table[:, -1]]) == pytest.approx(weights)
    merits = table * [1, 1, 1, 1, -1]
    for row, weight in zip(merits, weights, strict=True):
        assert (weights[(merits <= row).all(axis=1)] <= weight * (1 + 1e-9)).all()
