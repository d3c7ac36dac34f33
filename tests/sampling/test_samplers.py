"""The samplers on planted inputs. Most answers are the worked examples of the method's specification."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array

from quasr_hf.recognition.rubric import LanguageErrors
from quasr_hf.recognition.rubric.counting import Tally
from quasr_hf.sampling import domains, tokens, utterances
from quasr_hf.sampling.gradients import AdamStep, cosines
from quasr_hf.sampling.ngrams import TrainNgrams

DEFAULT_TILT, PLAIN_TILT = {"reweight_eta": 1, "alpha": 0.8}, {"reweight_eta": 1, "alpha": 1}


def close(expected):
    return pytest.approx(expected, abs=1e-4)


def run(sampler, params, **context):
    return sampler(SimpleNamespace(**context), params, np.random.default_rng(0))


def by_id(**values):
    return lambda ids: [np.array(values[each], dtype=float) for each in ids]


def without_eps(shares):
    return [(share - domains.EPS / len(shares)) / (1 - domains.EPS) for share in shares.values()]


def doremi(excess, weights=1.0, one=("u1",)):
    train = pd.DataFrame({"weight": weights}, [*one, "u2"])
    members, shares = {"a": list(one), "b": ["u2"]}, {"a": 0.5, "b": 0.5}
    return list(
        run(domains.doremi, DEFAULT_TILT, train=train, domains=members, shares=shares, excess_losses=excess).values()
    )


def test_doremi_clips_each_token_before_averaging():
    assert doremi(by_id(u1=np.subtract((2, 1), (1, 2)), u2=np.subtract((3, 2), (1, 1)))) == close([0.3102, 0.6898])


def test_doremi_does_not_chase_a_transcript_without_weight_or_a_loss_that_is_no_number():
    excess = by_id(u1=(1, -1, np.nan), wrong=(9, 9), u2=(2, 1))
    assert doremi(excess, [1, 0, 1], one=("u1", "wrong")) == close([0.3102, 0.6898])


def test_a_domain_without_a_score_gets_the_mean_and_no_scores_change_nothing():
    even = dict.fromkeys("abc", 1 / 3)
    assert domains.tilt(even, {"a": 0, "b": 2}, 1, 1) == close(domains.tilt(even, {"a": 0, "b": 2, "c": 1}, 1, 1))
    assert domains.tilt({"a": 0.9, "b": 0.1}, {"a": np.nan}, 1, 0.5) == {"a": 0.9, "b": 0.1}


@pytest.mark.parametrize(
    ("measured", "score", "direction", "expected"),
    [
        ((0.1, 0.3), "cer", "hard", 0.5954),
        ((0.1, 0.3), "cer", "easy", 0.8 / (0.8 + 0.2 / np.e)),
        ((1 / 3, 7.0), "cer", "hard", 0.5954),  # rates are capped at 1
        ((2.0, 6.0), "dev_loss", "hard", 0.5954),  # losses are not
        ((0.0, 0.0), "cer", "hard", 0.8),
    ],
)
def test_exp_reweight(measured, score, direction, expected):
    shares = run(
        domains.exp_reweight,
        {**PLAIN_TILT, "score": score, "direction": direction},
        dev_metrics=pd.DataFrame({score: [*measured, 0.9]}, ["a", "b", "not in train"]),
        domains={"a": [], "b": []},
        shares={"a": 0.8, "b": 0.2},
    )
    assert without_eps(shares) == close([expected, 1 - expected])


def test_doge_favours_gradients_that_help_the_target(caplog):
    vectors = {"a": (1, 0), "b": (0, 1), "c": (-1, 0), "t1": (6, 0), "t2": (0, 8)}

    def gradient(ids):
        return torch.tensor(vectors[ids[0]], dtype=torch.float32)

    shares = run(
        domains.doge,
        PLAIN_TILT,
        domains={name: [name] for name in "abc"},
        targets={"a": ["t1"], "b": ["t2"] * 8},
        shares=dict.fromkeys("abc", 1 / 3),
        gradients=SimpleNamespace(mean=gradient, dev_mean=gradient),
    )
    assert without_eps(shares) == close([0.3610, 0.4409, 0.1981])
    assert "under 8 validation utterances in a." in caplog.text


def test_less_scores_adams_step_against_the_mean_dev_direction():
    gradients, target = torch.tensor([[1.0, 0], [1, 1], [-1, 0], [0, 0]]), torch.tensor([0.5, 0.5])
    steps = AdamStep(torch.tensor([0.1, 0]), torch.tensor([0.01, 0.04]))(gradients[:3].clone())
    assert steps[1].tolist() == close([1.8124, 0.4941])
    assert cosines(steps.split(1, dim=1), target.split(1)).tolist() == close([0.5, 0.6139, -0.5])
    assert cosines(gradients.split(1, dim=1), target.split(1)).tolist() == close([0.5, 0.7071, -0.5, 0])


def test_less_lends_dev_directions_and_refreshes_part_of_a_large_domain(monkeypatch):
    vectors = {"a1": (0, 1), "a2": (1, 0), "c1": (1, -1), "c2": (1, 1), "c3": (np.nan, 0), "x": (1, 0), "y": (0, 1)}
    gradients = SimpleNamespace(
        dev_direction=lambda ids: np.array(vectors[ids[0]]),
        alignments=lambda ids, target, adam: [np.dot(vectors[each], target) for each in ids],
    )
    context = {
        "train": pd.DataFrame(index=["c3", "c2", "c1", "a2", "a1"]),
        "domains": {"a": ["a1", "a2"], "c": ["c1", "c2", "c3"]},
        "dev_domains": {"a": ["x"], "b": ["y"]},
        "gradients": gradients,
    }
    params = {"gradient": "plain", "dev_examples": 32}
    assert run(utterances.less, params, memory={}, **context) == {"a": ["a2", "a1"], "c": ["c2", "c1", "c3"]}

    monkeypatch.setattr(utterances, "_MOST_REFRESHED", 1)
    memory = {"less": np.full(5, 7.0)}
    run(utterances.less, params, memory=memory, **context)
    assert (memory["less"] == 7).sum() == 3


def errors_of(**by_order):
    wrong = {n: Counter({tuple(gram): count for gram, count in by_order.get(f"n{n}", {}).items()}) for n in (1, 2, 3)}
    return {"erk": LanguageErrors("grapheme", {order: Tally(own) for order, own in wrong.items()}, None)}


def pe_dstb(texts, errors, durations=1.0, max_order=3):
    ids = [f"u{n}" for n in range(1, len(texts) + 1)]
    grams = TrainNgrams(["erk"] * len(texts), list(map(tuple, texts)))
    context = {"train": pd.DataFrame({"duration": durations}, ids), "domains": {"erk": ids}}
    return run(utterances.pe_dstb, {"max_order": max_order}, ngrams=grams, rubric=errors, **context)["erk"]


def test_pe_dstb_follows_the_mix_of_errors_and_not_the_worst_alone():
    texts, errors = ["aa", "aa", "ab"], errors_of(n1={"a": 3, "b": 1})
    assert pe_dstb(texts, errors, max_order=1) == ["u1", "u3", "u2"]
    grams = TrainNgrams(["erk"] * 3, list(map(tuple, texts)))
    # Orders without errors are skipped, so they do not dilute the gains.
    taken = utterances.greedy_cover(grams.counts, grams.error_shares(errors, 3), np.ones(3))
    assert [gain for _, gain in taken] == close([0.8240, 0.3890, 0.3041])


def test_pe_dstb_edges():
    assert pe_dstb(["ba", "ab"], errors_of(n1={"a": 1}, n2={"ab": 1})) == ["u2", "u1"]
    assert pe_dstb(["ba", "ab"], errors_of(n1={"a": 1}, n2={"ab": 1}), max_order=1) == ["u1", "u2"]
    assert pe_dstb(["a" * 40, "ab", "ab", "cc"], errors_of(n1={"a": 1}))[::3] == ["u2", "u4"]
    shuffled = pe_dstb(["ab"] * 9, errors_of())
    assert sorted(shuffled) == [f"u{n}" for n in range(1, 10)] != shuffled


def test_the_short_list_gives_the_order_of_a_plain_greedy_search():
    rng = np.random.default_rng(0)
    counts, targets, costs = rng.poisson(0.15, (300, 20)), rng.dirichlet(np.ones(20)), rng.uniform(1, 3, 300)
    counts[150:200], costs[150:200] = counts[:50], costs[:50]  # ties
    covered, expected, left = np.zeros(20), [], np.flatnonzero(counts.any(axis=1)).tolist()
    while left:
        gains = (np.log((1 + covered + counts[left]) / (1 + covered)) * targets).sum(axis=1)
        expected.append(left.pop(np.argmax(gains / costs[left])))
        covered += counts[expected[-1]]
    assert [row for row, _ in utterances.greedy_cover(csr_array(counts), targets, costs)] == expected


def masks(sampler, params, selected, **inputs):
    context = dict.fromkeys(["excess_losses", "cur_losses", "cur_entropies"]) | inputs
    return {
        each: mask.astype(int).tolist() for each, mask in run(sampler, params, selected=selected, **context).items()
    }


@pytest.mark.parametrize(("keep_ratio", "expected"), [(0.5, [1, 0, 0, 1]), (0.51, [1, 0, 1, 1]), (1, [1, 1, 1, 1])])
def test_rho1_keeps_the_highest_excess(keep_ratio, expected):
    excess = by_id(u=np.subtract((2, 0.5, 3, 1), (0.5, 0.4, 2.8, 0.2)))
    params = {"score": "excess", "keep_ratio": keep_ratio}
    assert masks(tokens.rho1, params, {"a": ["u"]}, excess_losses=excess) == {"u": expected}


def test_rho1_ranks_within_a_domain_and_leaves_each_utterance_a_token():
    losses = by_id(u1=(5, 5, np.inf, 5), u2=(0.1, 0.2), u3=(0.01, 0.02))
    params, selected = {"score": "loss", "keep_ratio": 1 / 3}, {"a": ["u1", "u2"], "b": ["u3"]}
    assert masks(tokens.rho1, params, selected, cur_losses=losses) == {"u1": [1, 1, 0, 0], "u2": [0, 1], "u3": [0, 1]}


@pytest.mark.parametrize(("drop_ratio", "expected"), [(0.2, [1, 0, 1, 1, 1]), (0.19, [1] * 5), (1, [1, 0, 1, 1, 0])])
def test_toss_drops_the_riskiest_and_never_a_token_without_risk(drop_ratio, expected):
    risks = by_id(u=np.subtract((0.2, 3, 1, 0.5, 2), (0.4, 0.5, 1, 1.5, 1.8)))
    params = {"score": "contrast", "drop_ratio": drop_ratio}
    assert masks(tokens.toss, params, {"a": ["u"]}, contrast_losses=risks) == {"u": expected}


def test_toss_by_reference_loss_spares_an_utterances_safest_token():
    losses, params = by_id(u1=(9, 8), u2=(1, np.nan, 2, 3)), {"score": "ref_loss", "drop_ratio": 0.5}
    assert masks(tokens.toss, params, {"a": ["u1", "u2"]}, ref_losses=losses) == {"u1": [0, 1], "u2": [1, 0, 1, 1]}
