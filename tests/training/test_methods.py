"""The methods that QuaSR is compared with. Worked examples are rounded to 1e-4."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import lambertw

from quasr_hf import QuasrError, WeightedSeq2SeqTrainer, weighting
from quasr_hf.training.given_weights import read_given_weights
from quasr_hf.training.loss import focal_factors, weighted_loss
from quasr_hf.training.methods import Method, Parameters
from quasr_hf.training.orders import Curriculum, Only, Schedule, amount_heard
from quasr_hf.training.superloss import SuperLoss, confidences, lambert_w
from quasr_hf.training.treatment import treat
from tests.miniature import NEEDS_GPU, arguments, collate, examples, relative_error, trainable, with_lora

FAST_AT_30_S = {"fast": True, "short_window": False}


def close(expected):
    return pytest.approx(expected, abs=1e-4)


def test_superloss_worked_example():
    assert confidences(torch.tensor([0.1, 1, 3]), 1.0, 1.0).tolist() == close([2.7183, 1, 0.5671])


def test_lambert_w_agrees_with_scipy_from_the_branch_point_up():
    x = np.concatenate([-1 / math.e + np.logspace(-12, 0, 400), np.logspace(-3, 6, 200)])
    assert lambert_w(torch.tensor(x)).numpy() == pytest.approx(lambertw(x).real, abs=1e-6)
    assert lambert_w(torch.tensor(x).float()).numpy() == pytest.approx(lambertw(x).real, abs=1e-3)
    assert lambert_w(torch.tensor([-1 / math.e, -5.0])).tolist() == pytest.approx([-1, -1], abs=1e-3)


def test_the_threshold_starts_at_the_first_mean_and_ignores_fillers_and_overflows():
    superloss, counted = SuperLoss(1.0, torch.device("cpu")), torch.tensor([True, True, False])
    thresholds = []
    for losses in ([1.0, 3.0, 0.0], [math.inf, 1.0, 0.0], [12.0, 12.0, 0.0]):
        superloss.step(torch.tensor(losses), counted)
        thresholds.append(superloss.threshold.item())
    assert thresholds == close([2, 2, 3])


def test_focal_worked_example_and_its_slope_at_certainty():
    plain = -torch.tensor([0.9, 0.5]).log()
    focal = plain * focal_factors(plain, 2)
    assert focal.tolist() == close([0.00105, 0.17329])
    assert weighted_loss(focal, torch.ones(2), torch.tensor(2.0)).item() == close(0.08717)
    assert focal_factors(plain, 0).tolist() == [1, 1]
    certain = torch.zeros(1, requires_grad=True)
    assert torch.autograd.grad((certain * focal_factors(certain, 0.5)).sum(), certain)[0].isfinite().all()


def rows_of(count, **columns):
    return pd.DataFrame({"id": [f"u{n}" for n in range(count)], "language": "erk", **columns})


def losses_of(probabilities):
    cells = [(f"u{n}", e, -math.log(p)) for n, own in enumerate(probabilities) for e, p in enumerate(own, 1)]
    return pd.DataFrame(cells, columns=["id", "epoch", "loss"])


def treated(variant, rows, losses=None, seed=0, **parameters):
    return treat(Method(variant, Parameters(**parameters)), rows, losses, seed)


def test_curriculum_worked_example():
    order = treated("curriculum", rows_of(4, duration=[3, 1, 4, 2])).options["order"]
    assert order.competence(0.25) == close(0.5292)
    assert sorted(order.pool(0.25, at_least=2)) == [0, 1, 3]
    assert sorted(order.pool(0, at_least=2)) == [1, 3]  # widened to a batch
    by_loss = treated("curriculum", rows_of(3), losses_of([[0.5], [0.1], [0.9]]), curriculum_difficulty="loss")
    assert by_loss.options["order"].easiest_first == [[2, 0, 1]]


def test_a_curriculum_opens_each_language_alike_and_ends_in_whole_epochs():
    order, schedule = Curriculum([range(100), range(100, 110)]), Schedule(110, 10, 11, 44, seed=0)
    assert sorted(order.pool(0, 10)) == [*range(20), 100, 101]
    for step, batch in enumerate(np.concatenate([order(schedule, 0), order(schedule, 1)]).reshape(22, 10)):
        assert len(set(batch)) == 10
        assert batch[batch < 100].max() < 100 * math.sqrt(0.04 + 0.96 * step / 22)
    assert sorted(order(schedule, 2)) == list(range(110))
    durations = np.r_[1:101, 1:11]
    assert amount_heard(order, schedule, durations) < amount_heard(None, schedule, durations) == 4 * 5105


def test_cartography_worked_example():
    losses = losses_of([(0.9, 0.9, 0.9), (0.1, 0.5, 0.9), (0.1, 0.1, 0.4)])
    table = treated("cartography", rows_of(3), losses).table
    assert table["learnability"].tolist() == close([0.9, 0.5, 0.2])
    assert table["utility"].tolist() == close([0, 0.3266, 0.1414])
    assert table["weight"].tolist() == close([0.5, 1.5, 1])
    for region, kept in (("ambiguous", 1), ("easy", 0), ("hard", 2)):
        found = treated("cartography", rows_of(3), losses, cartography_region=region, cartography_mode="filter")
        assert found.options["order"].kept == [kept]


def test_filters_drop_each_languages_lowest_and_shuffling_keeps_its_weights():
    rows = rows_of(30, language=["erk"] * 20 + ["llp"] * 10, trust=np.linspace(0.1, 1, 30), q_raw=1.0)
    for variant, dropped in (("filter10", [0, 1, 20]), ("filter20", [0, 1, 2, 3, 20, 21])):
        found = treated(variant, rows, based_on="auto")
        assert np.flatnonzero(found.table["weight"] == 0).tolist() == dropped
        assert sorted({*range(30)} - set(found.options["order"].kept)) == dropped
    true = treated("auto", rows).table["weight"].tolist()
    first, second = (treated("shuffled", rows, seed=seed, based_on="auto").table["weight"].tolist() for seed in (1, 2))
    assert sorted(first[:20]) + sorted(first[20:]) == true
    assert len({tuple(true), tuple(first), tuple(second)}) == 3


def test_a_filter_fills_every_epoch_and_uses_the_kept_rows_equally():
    epochs = [Only([1, 2, 4])(Schedule(5, 2, 3, 9, seed=0), epoch) for epoch in range(3)]
    assert np.bincount(np.stack(epochs).flatten()).tolist() == [0, 5, 5, 0, 5]


def test_z_scores_keep_gaps_that_ranks_lose():
    assert weighting.squashed_z_score([1, 2, 3], [1, 3]).tolist() == close([0.1587, 0.5, 0.8413])
    assert weighting.squashed_z_score([0.1] * 3, [0.1] * 3).tolist() == [0.5] * 3
    rows, losses = rows_of(4, q_raw=[0.1, 0.9, 0.9, 0.9], t_raw=1.0), losses_of([[1]] * 4)
    found = treated("TQ", rows, losses, normalisation="zscore").table["reliability"]
    assert found.tolist() == close([(0.0416 + 0.5) / 2, *[(0.7181 + 0.5) / 2] * 3])  # z is -1.732 and 0.577


def train(tmp_path, options, device="cpu", resume=None, **changes):
    model, args = with_lora(), arguments(tmp_path, device, **changes)
    trainer = WeightedSeq2SeqTrainer(model, args, collate, examples(), **options)
    trainer.train(resume)
    return trainable(with_lora()) - trainable(model)


def by_hand(name, steps, rate):
    """Steps of SGD on all the rows, from the stock model's logits for one utterance at a time."""
    model, tau = with_lora(), None
    optimiser = torch.optim.SGD(model.parameters(), rate)
    for _ in range(steps):
        batches = [collate([row]) for row in examples()]
        tokens = [
            torch.nn.functional.cross_entropy(model(**b).logits[0], b["labels"][0], reduction="none") for b in batches
        ]
        if name == "focal_gamma":
            loss = torch.cat([(1 - (-each).exp()) ** 30 * each for each in tokens]).mean()
        else:
            means = np.array([each.mean().item() for each in tokens])
            tau = means.mean() if tau is None else 0.9 * tau + 0.1 * means.mean()
            betas = (means - tau) / 0.5
            sigmas = [math.e if beta <= -2 / math.e else math.exp(-lambertw(beta / 2).real) for beta in betas]
            pairs = list(zip(sigmas, tokens, strict=True))
            loss = sum(sigma * each.sum() for sigma, each in pairs) / sum(sigma * len(each) for sigma, each in pairs)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return trainable(with_lora()) - trainable(model)


@pytest.mark.parametrize(("name", "value"), [("focal_gamma", 30), ("superloss_lambda", 0.5)])
def test_both_steps_follow_the_methods_gradient_with_and_without_accumulation(tmp_path, name, value):
    expected, shared = by_hand(name, 2, 0.02), {"num_train_epochs": 2, "learning_rate": 0.02}
    assert relative_error(train(tmp_path, {"unweighted": True}, **shared), expected) > 0.05
    for step in ({}, FAST_AT_30_S):
        for batch, accumulation in ((8, 1), (3, 3)):
            sizes = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
            assert relative_error(train(tmp_path, {name: value, **step}, **shared, **sizes), expected) < 2e-3


@pytest.mark.parametrize("options", [{"superloss_lambda": 1.0}, {"order": Curriculum([range(8)], ramp=1)}])
def test_a_resumed_method_ends_where_an_unbroken_one_does(tmp_path, options):
    changes = {"per_device_train_batch_size": 3, "num_train_epochs": 3, "learning_rate": 0.02}
    changes |= {"save_strategy": "steps", "save_steps": 4}
    unbroken = train(tmp_path / "a", {**options, "fast": True}, **changes)
    resumed = train(tmp_path / "b", {**options, "fast": True}, resume=str(tmp_path / "a" / "checkpoint-4"), **changes)
    assert torch.equal(unbroken, resumed)


def test_the_trainer_sees_only_the_rows_of_its_order(tmp_path):
    kept = WeightedSeq2SeqTrainer(with_lora(), arguments(tmp_path), collate, examples().select([1, 6]), unweighted=True)
    kept.train()
    expected = trainable(with_lora()) - trainable(kept.model)
    assert relative_error(train(tmp_path, {"order": Only([1, 6])}), expected) < 1e-4


@NEEDS_GPU
@pytest.mark.parametrize("options", [{"superloss_lambda": 1.0}, {"focal_gamma": 30}])
def test_graphs_replay_the_methods(tmp_path, options):
    changes = {"per_device_train_batch_size": 4, "num_train_epochs": 4, "learning_rate": 0.01, "bf16": True}
    eager, replayed = (
        train(tmp_path, {**options, "fast": True, "cuda_graphs": graphs}, "cuda", **changes) for graphs in (False, True)
    )
    assert relative_error(replayed, eager) < 0.1


def test_given_weights_are_read_by_id_or_recording(tmp_path):
    rows, path = rows_of(3, recording=["a", "é", "a"]), tmp_path / "weights.tsv"
    path.write_text("\ufeffMy weights\r\nWeight\tID\r\n2\tu2\r\n\r\n0\tu0\r\n0.5\tu1\r\n9\theld-out\r\n", "utf-8")
    assert read_given_weights(path, rows).tolist() == [0, 0.5, 2]
    path.write_text("recording;weight\na;1\ne\u0301;0\n", "utf-8")
    assert read_given_weights(path, rows).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,fault\na,1", "needs a header"),
        ("id,weight\nu0,1", 'no weight for 1 of the 2.*"u1"'),
        ("id,weight\nu0,1\nu1,-1", 'line 3: the weight is "-1"'),
        ("id,weight\nu0,1\nu1,0,5", "line 3 has more cells"),
        ("id,weight\n,1", "line 2 has no id"),
        ("id,weight\nu0,1\nu0,2", "line 3.*already has"),
        ("id,weight\nu0,0\nu1,0", "every utterance of erk"),
    ],
)
def test_unusable_given_weights_are_refused(tmp_path, text, message):
    (tmp_path / "weights.csv").write_text(text)
    with pytest.raises(QuasrError, match=message):
        read_given_weights(tmp_path / "weights.csv", rows_of(2))
