import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from quasr_hf import weighting

RAW = {
    "q_raw": [0.9, 0.5, 0.7, 0.6],  # ranks 4, 1, 3, 2
    "t_raw": [1.0, 1.0, 0.8, 1.0],  # 3, 3, 1, 3
    "a_word": [0.2, 0.4, 0.6, 0.8],  # 1, 2, 3, 4
    "a_ctc": [0.9, 0.0, 0.0, 0.5],  # 4, 1.5, 1.5, 3
}


@pytest.mark.parametrize(
    ("component", "quarters"), [("Q", [4, 1, 3, 2]), ("T", [3, 3, 1, 3]), ("A", [2.5, 1.75, 2.25, 3.5])]
)
def test_eq_5_is_average_rank_over_n(component, quarters):
    assert weighting.component_score(component, RAW, RAW) * 4 == pytest.approx(quarters)


def test_other_splits_are_placed_on_the_train_distribution():
    placed = weighting.rank([0.0, 0.5, 0.65, 2.0], RAW["q_raw"])
    assert placed.tolist() == [0.5 / 4, 1 / 4, 2.5 / 4, 1.0]


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(0, 5), min_size=1))
def test_ranks_agree_with_scipy(values):
    assert weighting.rank(values, values) == pytest.approx(rankdata(values) / len(values))


@pytest.mark.parametrize(
    ("variant", "first"), [("AT", 5.5 / 8), ("AQ", 6.5 / 8), ("TQ", 7 / 8), ("ATQ", 9.5 / 12), ("C", 1.0)]
)
def test_eq_6_averages_the_variants_components(variant, first):
    assert np.ravel(weighting.reliability(variant, RAW))[0] == pytest.approx(first)


def test_eq_8_is_the_mean_of_exponentials_not_the_exponential_of_the_mean():
    assert weighting.learnability([math.log(2), math.log(4), 0.0]) == pytest.approx((0.5 + 0.25 + 1) / 3)


def test_eq_9_and_10():
    utilities = weighting.utility([1.0, 0.5, 0.25], [0.6, 0.4, 0.4])
    assert utilities == pytest.approx([0.6, 0.2, 0.1])
    assert weighting.sample_weights(utilities) == pytest.approx([2, 2 / 3, 1 / 3])
