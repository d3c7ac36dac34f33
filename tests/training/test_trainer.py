import math

import pytest
import torch
from transformers import Seq2SeqTrainer, TrainingArguments

from quasr_hf import QuasrError, SampleLossCallback, WeightedSeq2SeqTrainer
from tests.miniature import (
    arguments,
    collate,
    eq_11_alone,
    examples,
    relative_error,
    trainable,
    whisper,
    with_lora,
)

WEIGHTS = [0.2, 3.0, 0.0, 1.0, 0.5, 2.0, 0.1, 1.2]
FAST_AT_30_S = {"fast": True, "short_window": False}


def train(model, args, dataset, **options):
    trainer = WeightedSeq2SeqTrainer(model=model, args=args, train_dataset=dataset, data_collator=collate, **options)
    trainer.train()
    return trainer


@pytest.mark.parametrize(("make", "options"), [(whisper, {}), (with_lora, {}), (with_lora, FAST_AT_30_S)])
@pytest.mark.parametrize(("batch", "accumulation"), [(8, 1), (2, 4), (3, 4), (1, 8)])
def test_one_step_follows_the_gradient_of_eq_11(tmp_path, make, options, batch, accumulation):
    dataset, model = examples(weights=WEIGHTS), make()
    loss, gradient, _ = eq_11_alone(make(), dataset, WEIGHTS)
    before = trainable(model)
    args = arguments(tmp_path, per_device_train_batch_size=batch, gradient_accumulation_steps=accumulation)
    trainer = train(model, args, dataset, **options)
    assert trainer.fast == bool(options)
    assert relative_error(before - trainable(model), gradient) < 1e-4
    assert trainer.state.log_history[0]["loss"] == pytest.approx(loss, rel=1e-4)


def test_compute_loss_alone_is_eq_11_on_a_hand_made_batch_and_on_the_loaders(tmp_path):
    dataset, model = examples(weights=WEIGHTS), whisper()
    trainer = WeightedSeq2SeqTrainer(model, arguments(tmp_path), collate, dataset)
    hand_made = {**collate(dataset), "sample_weight": torch.tensor(WEIGHTS)}
    for batch in (hand_made, next(iter(trainer.get_train_dataloader()))):
        assert trainer.compute_loss(model, batch).item() == pytest.approx(eq_11_alone(model, dataset, WEIGHTS)[0])


def test_equal_weights_equal_the_stock_trainer(tmp_path):
    args = arguments(tmp_path, per_device_train_batch_size=4, num_train_epochs=2, learning_rate=0.05)
    stock, equal, unweighted = with_lora(), with_lora(), with_lora()
    Seq2SeqTrainer(stock, args, collate, examples()).train()
    train(equal, args, examples(weights=[2.5] * 8))
    train(unweighted, args, examples(), unweighted=True)
    moved = trainable(stock) - trainable(with_lora())
    for model in (equal, unweighted):
        assert relative_error(trainable(model) - trainable(with_lora()), moved) < 1e-4


@pytest.mark.parametrize("options", [{}, FAST_AT_30_S])
def test_every_utterance_is_logged_once_an_epoch_with_its_plain_loss(tmp_path, options):
    dataset, log = examples(7), SampleLossCallback()
    *_, expected = eq_11_alone(with_lora(), dataset, [1] * 7)
    changes = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 3, "num_train_epochs": 3}
    args = arguments(tmp_path, learning_rate=0.0, label_smoothing_factor=0.2, **changes)
    train(with_lora(), args, dataset, callbacks=[log], **options)
    assert list(log.losses.columns) == ["id", "epoch", "loss"]
    assert log.losses[["epoch", "id"]].values.tolist() == [[e, f"u{n}"] for e in (1, 2, 3) for n in range(7)]
    assert log.losses["loss"].tolist() == pytest.approx(expected * 3, rel=1e-4)
    assert log.learnability()["u3"] == pytest.approx(math.exp(-expected[3]), rel=1e-3)


@pytest.mark.parametrize("fast", [False, True])
def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, fast):
    def run(folder, resume):
        changes = {"optim": "adamw_torch", "learning_rate": 0.01, "lr_scheduler_type": "cosine"}
        changes |= {"per_device_train_batch_size": 3, "num_train_epochs": 3, "save_strategy": "steps"}
        model, log = with_lora(), SampleLossCallback()
        args = arguments(tmp_path / folder, save_steps=4, **changes)
        dataset = examples(weights=WEIGHTS)
        WeightedSeq2SeqTrainer(model, args, collate, dataset, callbacks=[log], fast=fast).train(resume)
        return trainable(model), log.losses

    unbroken, resumed = run("a", None), run("b", str(tmp_path / "a" / "checkpoint-4"))
    assert torch.equal(unbroken[0], resumed[0])
    assert unbroken[1].equals(resumed[1])


def test_default_training_arguments_a_transform_and_row_numbers(tmp_path):
    dataset = examples().remove_columns("id").rename_columns({"input_features": "sound", "labels": "words"})
    dataset.set_transform(lambda rows: {"input_features": rows["sound"], "labels": rows["words"]})
    log = SampleLossCallback()
    train(whisper(), TrainingArguments(str(tmp_path), use_cpu=True, report_to="none"), dataset, callbacks=[log])
    assert sorted(log.learnability()) == list(range(8))


def test_a_list_of_rows_and_a_collator_that_would_choke_on_ids(tmp_path):
    def strict(rows):
        assert set(rows[0]) == {"input_features", "labels"}
        return collate(rows)

    rows, model = examples(weights=WEIGHTS).to_list(), with_lora()
    _, gradient, _ = eq_11_alone(with_lora(), rows, WEIGHTS)
    WeightedSeq2SeqTrainer(model, arguments(tmp_path, remove_unused_columns=False), strict, rows).train()
    assert relative_error(trainable(with_lora()) - trainable(model), gradient) < 1e-4


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("generate", [False, True])
def test_evaluation_is_unweighted_and_can_generate(tmp_path, generate, fast):
    dataset = examples(weights=WEIGHTS)
    changes = {"predict_with_generate": generate, "generation_max_length": 6, "eval_strategy": "epoch"}
    args = arguments(tmp_path, learning_rate=0.0, num_train_epochs=2, **changes)
    count = (lambda predicted: {"rows": len(predicted.predictions)}) if generate else None
    trainer = train(with_lora(), args, dataset, eval_dataset=dataset, compute_metrics=count, fast=fast)
    metrics = trainer.evaluate()
    assert metrics["eval_loss"] == pytest.approx(eq_11_alone(with_lora(), dataset, [1] * 8)[0], rel=1e-4)
    assert metrics.get("eval_rows") == (8 if generate else None)


@pytest.mark.parametrize(
    ("dataset", "changes", "message"),
    [
        (lambda: examples(2), {}, "no sample_weight column.*add_weights"),
        (lambda: examples(2, [1, -1]), {}, "negative.*'u1'"),
        (lambda: examples(2, [math.nan, 1]), {}, "'u0'.*finite"),
        (lambda: examples(2, [math.inf, 1]), {}, "'u0'.*finite"),
        (lambda: examples(2, [0, 0]), {}, "Every sample_weight is 0"),
        (lambda: examples(2, [1, 2]).select([0, 1, 0]), {}, "more than once.*'u0'"),
        (lambda: examples(2, [1, 2]).select([]), {}, "no rows"),
        (lambda: examples(2, [1, 2]), {"per_device_train_batch_size": 1}, "cancels"),
        (lambda: examples(2, [1, 2]).to_iterable_dataset(), {"max_steps": 1}, "streaming"),
    ],
)
def test_unusable_weights_stop_before_the_first_step(tmp_path, dataset, changes, message):
    model = whisper()
    with pytest.raises(QuasrError, match=message):
        train(model, arguments(tmp_path, **changes), dataset())
    assert torch.equal(trainable(model), trainable(whisper()))
