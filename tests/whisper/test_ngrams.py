import numpy as np
import pytest

from quasr_hf.whisper.ngrams import NGrams

SAN, FRANCISCO, END = 0, 1, 9


def test_every_context_has_a_distribution_that_rules_nothing_out():
    random = np.random.default_rng(0)
    model = NGrams([[*random.integers(0, 5, 12), END] for _ in range(50)], size=10, order=4)
    for context in [model.start, *map(tuple, random.integers(0, 10, (100, 3)).tolist())]:
        assert model.probabilities(context).sum() == pytest.approx(1, abs=1e-5)
        assert model.probabilities(context).min() > 0


def test_the_longest_matching_context_decides():
    model = NGrams([[2, 3, 4, END], [5, 3, 6, END]] * 10, size=10, order=3)
    assert model.probabilities((2, 3)).argmax() == 4
    assert model.probabilities((5, 3)).argmax() == 6
    assert model.probabilities((7, 3))[4] == pytest.approx(model.probabilities((7, 3))[6])


def test_a_token_that_is_common_in_one_context_only_is_unlikely_in_a_new_one():
    versatile = 2
    texts = [[SAN, FRANCISCO, END]] * 30 + [[before, versatile, END] for before in (3, 4, 5, 6)]
    after_unseen = NGrams(texts, size=10, order=2).probabilities((8,))
    assert after_unseen[versatile] > after_unseen[FRANCISCO]
