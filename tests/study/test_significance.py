import numpy as np
import pytest
from scipy.stats import ttest_ind

from quasr_hf.study import significance
from quasr_hf.study.significance import BETTER, UNCLEAR, WORSE, compare

SIZE = 60
LENGTHS, ONE_GROUP = np.full(SIZE, 100), np.zeros(SIZE)


def simulated(random, methods, by_seed, by_utterance, by_both):
    """[methods, 3 seeds, utterances] errors. No method is truly better than another."""
    return (
        random.gamma(4, 8, SIZE)  # some utterances are hard for all
        + random.normal(0, by_seed, (methods, 3, 1))
        + random.normal(0, by_utterance, (methods, 1, SIZE))
        + random.normal(0, by_both, (methods, 3, SIZE))
    )


@pytest.mark.parametrize("methods", [2, 14])
@pytest.mark.parametrize("noise", [(1, 0, 0), (0, 5, 0), (0, 0, 5), (1, 2, 2)], ids=["seeds", "test", "each", "all"])
def test_with_no_true_difference_a_study_finds_one_about_5_percent_of_the_time_or_less(monkeypatch, methods, noise):
    monkeypatch.setattr(significance, "RESAMPLES", 200)
    random, studies, found = np.random.default_rng(0), 300, 0
    for _ in range(studies):
        reference, *others = simulated(random, methods, *noise)
        gaps = compare(reference, others, LENGTHS, ONE_GROUP)
        found += any(gap.verdict(len(gaps)) != UNCLEAR for gap in gaps)
    assert found / studies <= 0.075  # 5%, and two standard errors of this simulation


def test_a_planted_gain_and_loss_are_found_though_utterances_differ_far_more():
    reference, same, better, worse = simulated(np.random.default_rng(1), 4, 0.2, 1, 1)
    gaps = compare(reference, [same, better - 2, worse + 2], LENGTHS, ONE_GROUP)
    assert [gap.verdict(3) for gap in gaps] == [UNCLEAR, BETTER, WORSE]
    assert gaps[1].points == pytest.approx(better.mean() - 2 - reference.mean())


def test_an_erratic_method_gets_a_wide_interval_and_does_not_blur_the_others():
    reference, *others = simulated(np.random.default_rng(3), 8, 0.3, 0, 0)
    others[0] += np.array([[1], [20], [60]])
    erratic, planted, *_ = compare(reference, [others[0], others[1] - 4, *others[2:]], LENGTHS, ONE_GROUP)
    assert (erratic.verdict(7), planted.verdict(7)) == (UNCLEAR, BETTER)


def test_noise_from_seeds_alone_gives_welchs_interval():
    before, after = np.array([30.0, 31, 33]), np.array([25.0, 29, 26, 24])
    [gap] = compare(np.outer(before, np.ones(SIZE)), [np.outer(after, np.ones(SIZE))], LENGTHS, ONE_GROUP)
    welch = ttest_ind(after, before, equal_var=False)
    assert gap.interval() == pytest.approx(tuple(welch.confidence_interval(0.95)))
    assert gap.interval(5) == pytest.approx(tuple(welch.confidence_interval(0.99)))


def test_noise_from_the_test_set_alone_gives_the_paired_standard_error():
    before, after = np.random.default_rng(2).normal(30, 5, (2, SIZE))
    [gap] = compare(np.stack([before] * 2), [np.stack([after] * 2)], LENGTHS, ONE_GROUP)
    assert gap.test_variance == pytest.approx((after - before).var(ddof=1) / SIZE, rel=0.1)


def test_groups_count_equally_and_one_seed_decides_nothing():
    groups = np.repeat([0, 1], [50, 10])
    [gap] = compare(np.full((1, SIZE), 50), [np.where(groups, 10, 50)[None]], LENGTHS, groups)
    assert (gap.points, gap.verdict(1)) == (-20, UNCLEAR)
