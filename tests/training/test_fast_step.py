import pytest
import torch
from peft import PeftModel

from quasr_hf import SampleLossCallback, WeightedSeq2SeqTrainer
from quasr_hf.training import batches
from quasr_hf.training.fast import FastWhisper
from tests.miniature import (
    ALL_PROJECTIONS,
    DEVICES,
    END,
    NEEDS_GPU,
    arguments,
    collate,
    examples,
    relative_error,
    trainable,
    whisper,
    with_lora,
)

WEIGHTS = [0.2, 3.0, 0.0, 1.0, 0.5, 2.0, 0.1, 1.2] * 3
STEPS = [("cpu", False), *(pytest.param("cuda", graphs, marks=NEEDS_GPU) for graphs in (False, True))]


def movement(folder, device, make=with_lora, changes=None, **options):
    """How the adapter moves over several steps, and the losses logged on the way."""
    model, log = make(), SampleLossCallback()
    before = trainable(model)
    settings = {
        "learning_rate": 0.02,
        "per_device_train_batch_size": 5,
        "num_train_epochs": 2,
        **(changes or {}),
    }
    trainer = WeightedSeq2SeqTrainer(
        model,
        arguments(folder, device, **settings),
        collate,
        examples(24, WEIGHTS),
        callbacks=[log],
        **options,
    )
    trainer.train()
    assert trainer.fast == options.get("fast", False)
    return trainable(model) - before, torch.tensor(log.losses["loss"].tolist())


@pytest.fixture(autouse=True)
def exact_arithmetic_and_frequent_full_windows(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(batches, "FULL_WINDOW_SHARE", 0.2)


@pytest.mark.parametrize(("device", "graphs"), STEPS)
@pytest.mark.parametrize(
    ("make", "changes", "options"),
    [
        (with_lora, {}, {"short_window": False}),
        (with_lora, {"gradient_accumulation_steps": 2}, {"short_window": True}),
        (with_lora, {"label_smoothing_factor": 0.1}, {"short_window": True, "token_ids": range(END, 32)}),
        (lambda: with_lora(targets=["q_proj", "v_proj"], use_rslora=True), {}, {"short_window": True}),
        (with_lora, {"per_device_train_batch_size": 3}, {"short_window": True}),  # some have one long clip
        (lambda: with_lora(targets=r".*decoder.*\.fc1"), {}, {"short_window": True}),
        (lambda: with_lora(whisper(encoder_layers=3, decoder_layers=1)), {}, {"short_window": True}),
    ],
)
def test_losses_and_gradients_agree_with_the_plain_step(tmp_path, device, graphs, make, changes, options):
    plain = movement(tmp_path, device, make, changes, **options)
    fast = movement(tmp_path, device, make, changes, fast=True, cuda_graphs=graphs, **options)
    assert relative_error(fast[0], plain[0]) < 1e-3
    assert relative_error(fast[1], plain[1]) < 1e-4


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "flash"), [("bf16", True), ("fp16", True), ("fp16", False)])
def test_half_precision_stays_near_the_exact_gradients(tmp_path, monkeypatch, device, precision, flash):
    if (device, precision) == ("cpu", "fp16"):
        pytest.skip("fp16 is for GPUs")
    monkeypatch.setattr(torch.backends.cuda, "flash_sdp_enabled", lambda: flash)  # older cards have none
    changes = {"learning_rate": 1e-3}
    exact = movement(tmp_path, device, changes=changes, short_window=True)
    half = movement(tmp_path, device, changes={precision: True, **changes}, fast=True, cuda_graphs=True)
    assert relative_error(half[0], exact[0]) < 0.1
    assert relative_error(half[1], exact[1]) < 0.02


def test_a_clip_is_heard_as_a_stock_model_with_its_window_would_hear_it(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "FULL_WINDOW_SHARE", 0)
    dataset, log = examples(4), SampleLossCallback()
    args = arguments(tmp_path, learning_rate=0.0)
    WeightedSeq2SeqTrainer(with_lora(), args, collate, dataset, callbacks=[log], fast=True).train()
    for row, window, logged in zip(dataset, (64, 128, 128, 192), log.losses["loss"], strict=True):
        model, batch = with_lora(), collate([row])
        encoder = model.get_encoder()
        encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[: window // 2])
        model.config.max_source_positions = window // 2
        expected = model(input_features=batch["input_features"][..., :window], labels=batch["labels"]).loss
        assert logged == pytest.approx(expected.item(), rel=1e-4)


def test_the_filler_that_rounds_a_batch_up_for_a_cuda_graph_changes_nothing():
    model = with_lora()
    finish = batches.BatchFinisher(model.config, True, True, batches.EpochRandom(0), None)
    batch = finish(collate(examples()), range(8))[batches.PACKED]
    filled = batch.filled_to(len(batch.clips.positions) + 37, len(batch.tokens) + 5)
    fast = FastWhisper(model, torch.float32, None)
    torch.testing.assert_close(fast(filled)[:-5], fast(batch))
    assert filled.labels[-5:].tolist() == [-100] * 5


def test_activation_checkpointing_keeps_the_short_window(tmp_path):
    checkpointed = movement(tmp_path, "cpu", changes={"activation_checkpointing": True}, short_window=True)
    assert relative_error(checkpointed[0], movement(tmp_path, "cpu", short_window=True)[0]) < 1e-4


def test_the_peft_model_saves_what_was_learnt(tmp_path):
    model = with_lora()
    trainer = WeightedSeq2SeqTrainer(model, arguments(tmp_path), collate, examples(), unweighted=True, fast=True)
    trainer.train()
    trainer.save_model()
    loaded = PeftModel.from_pretrained(whisper(), tmp_path, is_trainable=True)
    assert torch.equal(trainable(loaded), trainable(model))
    assert not torch.equal(trainable(loaded), trainable(with_lora()))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (whisper, "one LoRA adapter"),
        (lambda: with_lora(lora_dropout=0.05), "lora_dropout=0"),
        (lambda: with_lora(use_dora=True), "variant of LoRA"),
        (lambda: with_lora(bias="all"), "nothing else"),
        (lambda: with_lora(rank_pattern={"fc1": 4}), "differ in rank"),
        (lambda: with_lora(targets=[*ALL_PROJECTIONS, "proj_out"]), "outside attention"),
        (lambda: with_lora(whisper(dropout=0.1)), "dropout"),
    ],
)
def test_where_it_does_not_apply_the_plain_step_runs_and_says_why(tmp_path, caplog, make, reason):
    model = make()
    before = trainable(model)
    WeightedSeq2SeqTrainer(model, arguments(tmp_path), collate, examples(), unweighted=True, fast=True).train()
    assert reason in caplog.text
    assert not torch.equal(trainable(model), before)
    assert model.config.max_source_positions == 128
