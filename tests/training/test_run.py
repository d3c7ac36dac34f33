import json
import logging

import jiwer
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from quasr_hf import QuasrError, train
from quasr_hf.cli import main
from quasr_hf.training import supervision, tuning
from quasr_hf.training.evaluate_run import evaluate_run
from tests.corpora import build, write_clips
from tests.launching import on_two_processes
from tests.miniature import save_whisper

QUICK = {
    "num_train_epochs": 2,
    "per_device_train_batch_size": 4,
    "lora_rank": 4,
    "use_cpu": True,
    "bf16": False,
}


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    """Two languages with Q and T, and one without scores."""
    root = tmp_path_factory.mktemp("corpora")
    for language, count, scores in (("erk", 20, True), ("llp", 10, True), ("lpa", 10, False)):
        table = write_clips(root / f"{language}-source" / "clips.csv", range(count))
        build(root / language, table, language=language, scores=scores)
    return root


@pytest.fixture
def run(corpora, miniature_whisper, tmp_path):
    def run(name="run", datasets=("erk",), **options):
        options = {"model": miniature_whisper, "variant": "TQ", **QUICK, **options}
        return train([corpora / each for each in datasets], output_dir=tmp_path / name, **options)

    return run


def adapter(folder):
    return torch.cat([each.flatten() for _, each in sorted(load_file(folder / "adapter_model.safetensors").items())])


def test_the_command_writes_a_whole_run_for_two_languages(corpora, miniature_whisper, tmp_path, capsys):
    folder, datasets = tmp_path / "run", [str(corpora / "erk"), str(corpora / "llp")]
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    command = ["train", "--variant", "TQ", "--dataset", *datasets, "--model", miniature_whisper, *flags]
    assert main([*command, "--output-dir", str(folder), "--evaluate-untuned"]) == 0
    printed = capsys.readouterr().out
    assert all(f"\n{row} " in printed for row in ("untuned", "baseline", "TQ", "  erk", "  llp"))

    weights, losses = pd.read_csv(folder / "weights.csv"), pd.read_csv(folder / "sample_losses.csv")
    assert list(weights.columns) == ["id", "reliability", "learnability", "utility", "weight"]
    assert weights.groupby(weights["id"].str[:3])["weight"].agg(["mean", "size"]).values == pytest.approx(
        np.array([[1, 16], [1, 8]])
    )
    assert len(losses) == 2 * 24
    assert losses.equals(pd.read_csv(folder / "baseline" / "sample_losses.csv"))
    learnability = np.exp(-losses["loss"]).groupby(losses["id"]).mean()
    assert weights["learnability"].tolist() == pytest.approx(learnability[weights["id"]].tolist())
    assert not torch.equal(adapter(folder), adapter(folder / "baseline"))

    metrics = json.loads((folder / "metrics.json").read_text())
    test = pd.read_csv(folder / "predictions.csv", keep_default_na=False).query("split == 'test'")
    assert metrics["test"]["wer"] == pytest.approx(100 * jiwer.wer(list(test["reference"]), list(test["hypothesis"])))
    record = json.loads((folder / "run.json").read_text())
    assert (record["format_version"], record["trained_on"]["languages"]) == (2, {"erk": "sw", "llp": "mi"})

    moved = folder.rename(tmp_path / "moved")
    assert main(["evaluate", str(moved), "--dataset", *datasets, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["test"]["utterances"] == 3
    assert main(["evaluate", str(moved), "--dataset", str(corpora / "lpa")]) == 1
    assert "This run knows erk, llp" in capsys.readouterr().err


def test_evaluation_leaves_out_rows_that_a_new_split_took_from_train(run, tmp_path):
    table = write_clips(tmp_path / "source" / "clips.csv", range(40))
    trained = {row["id"] for row in build(tmp_path / "set", table, language="erk") if row["split"] == "train"}
    folder = run(datasets=[tmp_path / "set"], variant="baseline", max_steps=1).folder
    resplit = build(tmp_path / "set", table, {"seed": 5}, language="erk")
    held_out = {row["id"] for row in resplit if row["split"] != "train"}
    measured = evaluate_run(folder, [tmp_path / "set"])
    assert held_out & trained
    assert {row_id for each in measured.values() for row_id in each.predictions["id"]} == held_out - trained


def test_a_baseline_is_reused_only_with_the_same_data_settings_and_seed(run, caplog):
    caplog.set_level(logging.INFO, "quasr_hf")
    first = run("first")
    again = run("again", logging_steps=3)
    assert "Reusing the baseline" in caplog.text
    assert not (again.folder / "baseline").exists()
    assert torch.equal(adapter(again.folder), adapter(first.folder))
    assert (run("seed", seed=1).folder / "baseline").is_dir()
    assert (run("data", ["llp"]).folder / "baseline").is_dir()


def test_the_default_is_one_run_weighted_by_trust(demo_folder, demo_splits, miniature_whisper, tmp_path):
    finished = train(demo_folder, output_dir=tmp_path / "run", model=miniature_whisper, max_steps=2, beams=1, **QUICK)
    weights, trust = pd.read_csv(finished.folder / "weights.csv"), np.array(demo_splits["train"]["trust"])
    assert weights["reliability"][trust > 0.99].min() > 0.99
    assert weights["reliability"][trust < 0.01].max() < 0.51
    assert finished.metrics["variant"] == "auto"
    assert not (finished.folder / "baseline").exists()


def test_each_other_method_trains_a_model_of_its_own_in_the_baselines_steps(run, tmp_path):
    baseline = run("baseline", variant="baseline").folder
    ids = pd.read_csv(baseline / "weights.csv")["id"]
    pd.DataFrame({"id": ids, "weight": [0, 3] * 8}).to_csv(tmp_path / "given.csv", index=False)
    methods = {
        "filter20": {"based_on": "TQ"},
        "shuffled": {"based_on": "TQ"},
        None: {"weights": tmp_path / "given.csv"},
    }
    methods |= {variant: {} for variant in ("focal", "superloss", "curriculum", "cartography")}
    folders = {variant: run(str(variant), variant=variant, **own).folder for variant, own in methods.items()}
    assert len({adapter(folder).numpy().tobytes() for folder in (baseline, *folders.values())}) == 8
    assert {json.loads((folder / "run.json").read_text())["training"]["steps"] for folder in folders.values()} == {8}
    assert pd.read_csv(folders[None] / "weights.csv")["weight"].tolist() == [0, 2] * 8
    kept = pd.read_csv(folders["filter20"] / "weights.csv").query("weight > 0")["id"]
    assert len(kept) == 13
    assert set(pd.read_csv(folders["filter20"] / "sample_losses.csv")["id"]) == set(kept)


def test_no_run_overwrites_another(run, corpora, miniature_whisper, tmp_path, monkeypatch):
    before = adapter(run(variant="baseline").folder)
    with pytest.raises(QuasrError, match="finished run"):
        run(variant="baseline", seed=1)
    assert torch.equal(adapter(tmp_path / "run"), before)
    monkeypatch.chdir(tmp_path)
    options = {"variant": "baseline", "model": miniature_whisper, **QUICK}
    unnamed = [train(corpora / "erk", seed=seed, **options) for seed in (0, 1, 0)]
    assert [each.folder.name for each in unnamed] == ["erk-baseline", "erk-baseline-2", "erk-baseline"]


def test_an_interrupted_run_goes_on_to_the_same_end(run, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "quasr_hf")
    options = {"variant": "baseline", "num_train_epochs": 7}
    unbroken = run("unbroken", **options).folder

    class Interrupted(supervision.Supervisor):
        def on_step_begin(self, args, state, control, **_):
            if state.global_step == 23:
                raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(supervision, "_CHECKPOINT_EVERY_S", 0)
        patch.setattr(tuning, "Supervisor", Interrupted)
        run(**options)
    with pytest.raises(QuasrError, match="differs in: seed"):
        run(seed=3, **options)
    resumed = run(**options).folder
    assert "checkpoint-20" in caplog.text
    assert torch.equal(adapter(resumed), adapter(unbroken))
    assert (resumed / "sample_losses.csv").read_text() == (unbroken / "sample_losses.csv").read_text()


def test_the_paper_preset_and_flags_that_override_it(run):
    folder = run(preset="paper", accept_scores=True, num_train_epochs=1, load_best_model_at_end=True).folder
    settings, decoding = (json.loads((folder / name).read_text()) for name in ("run.json", "decoding.json"))
    assert (settings["settings"]["learning_rate"], settings["settings"]["num_train_epochs"]) == (1e-4, 1)
    assert (decoding["short_window"], decoding["by_character"], decoding["token_ids"]) == (False, False, None)
    adapted = load_file(folder / "adapter_model.safetensors")
    assert {"encoder" in name.split(".") for name in adapted if "fc1" in name} == {False}
    assert len(adapted) == 2 * (2 * 4 + 2 * 10)


@pytest.mark.parametrize("decoder_layers", [3, 1], ids=["large-v3", "turbo"])
def test_models_with_128_mel_bins(run, tmp_path, caplog, decoder_layers):
    shape = {"num_mel_bins": 128, "vocab_size": 51866, "encoder_layers": 3, "decoder_layers": decoder_layers}
    finished = run(model=save_whisper(tmp_path / "model", **shape), variant="baseline", learning_rate=0.02)
    by_epoch = pd.read_csv(finished.folder / "sample_losses.csv").groupby("epoch")["loss"].mean()
    assert by_epoch[2] < by_epoch[1]
    assert "plain training step" not in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "QQ"}, "no variant.*baseline, C, AT"),
        ({"variant": "AQ"}, "a_word, a_ctc.*TQ or C"),
        ({"datasets": ["lpa"]}, "without --no-scores"),
        ({"datasets": ["erk", "erk"]}, "each dataset once"),
        ({"datasets": ["erk-source"]}, "quasr build"),
        ({"preset": "paper"}, "from squim.*whisper-stoi.*--accept-scores"),
        ({"push_to_hub": True}, "quasr push"),
        ({"per_device_train_batch_size": 1}, "cancels"),
        ({"max_steps": 2}, "last an epoch"),
        ({"variant": "filter10"}, "--based_on AQ.*a_word"),
        ({"variant": "cartography", "num_train_epochs": 1}, "two epochs"),
        ({"variant": "superloss", "per_device_train_batch_size": 1}, "cancels"),
        ({"variant": "given"}, "--weights FILE"),
        ({"focal_gamma": 1}, "applies only to focal"),
        ({"variant": "curriculum", "curriculum_start": 0}, "above 0"),
        ({"epochs": 3}, 'no training option "epochs"'),
    ],
)
def test_mistakes_stop_before_anything_is_written(run, tmp_path, options, message):
    with pytest.raises(QuasrError, match=message):
        run(**options)
    assert not (tmp_path / "run").exists()


def test_a_mistyped_model_does_not_block_the_folder(run, tmp_path):
    with pytest.raises(QuasrError, match="Could not load the model"):
        run(model=str(tmp_path))
    assert (run().folder / "run.json").is_file()


def test_running_out_of_memory_or_diverging_gives_advice(run, monkeypatch):
    with pytest.raises(QuasrError, match="diverged.*--learning_rate"):
        run("diverged", learning_rate=1e30)

    def exhausted(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(tuning.RunTrainer, "compute_loss", exhausted)
    with pytest.raises(QuasrError, match="--per_device_train_batch_size 1 --gradient_accumulation_steps 4"):
        run()
    monkeypatch.undo()
    assert (run(per_device_train_batch_size=1, gradient_accumulation_steps=4).folder / "run.json").is_file()


def test_two_processes_give_the_logs_and_weights_of_one(run, corpora, miniature_whisper, tmp_path):
    one = run(per_device_train_batch_size=6).folder
    flags = [f"--{name}={value}" for name, value in {**QUICK, "per_device_train_batch_size": 3}.items()]
    command = ["train", "--variant=TQ", "--dataset", corpora / "erk", "--model", miniature_whisper, *flags]
    finished = on_two_processes("quasr_hf", *command, "--output-dir", tmp_path / "two")
    assert finished.stdout.count("The run is in") == 1
    for name in ("sample_losses.csv", "weights.csv", "predictions.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "two" / name), pd.read_csv(one / name), rtol=1e-4)
    torch.testing.assert_close(adapter(tmp_path / "two"), adapter(one), atol=1e-4, rtol=0)
