import numpy as np
import pytest

from quasr_hf import QuasrError
from quasr_hf.sampling.budget import Budget, fill, quotas


@pytest.mark.parametrize(
    ("shares", "sizes", "hours", "expected"),
    [
        ((0.5, 0.5), (1, 9), 5, (2, 3)),
        ((0.6, 0.2, 0.1, 0.1), (1, 1.5, 9, 9), 10, (2, 3, 2.5, 2.5)),  # the first one's excess caps the second
        ((1, 0, 0), (1, 3, 6), 5, (2, 1, 2)),
    ],
)
def test_a_quota_is_capped_at_twice_its_domain(shares, sizes, hours, expected):
    assert quotas(np.array(shares, float), np.array(sizes, float), hours) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("quota", "explore", "expected"),
    [
        (2.5, 0, [0, 1, 2]),
        (3, 0, [0, 1, 2]),
        (4, 0.5, [4, 0, 1, 2]),
        (5, 0.2, [0, 1, 2, 3, 4]),
        (7, 0.2, [0, 1, 2, 3, 4, 4, 0]),
        (0, 0.2, []),
    ],
)
def test_a_quota_is_filled_from_the_least_used_and_then_the_ranking(quota, explore, expected):
    assert fill(np.arange(5), np.array([4, 0, 3, 2, 1]), np.ones(5), quota, explore).tolist() == expected


def test_a_round_selects_half_of_the_data_by_default():
    paper, default = Budget.of(2, 600, 4, None), Budget.of(16, 3, 8, None)
    assert (paper.hours, paper.round_hours, paper.passes) == (1200, 300, 1)
    assert (default.hours, default.round_hours, default.passes) == (48, 1.5, 4)
    assert paper.due(3, selected_hours=610) == 290
    with pytest.raises(QuasrError, match="Raise --rounds or --passes"):
        Budget.of(16, 3, 8, 1)
