from types import SimpleNamespace

import pytest

from quasr_hf.benchmark import comparison, measuring
from tests.corpora import build, write_clips


def test_the_stopwatch_sets_the_warm_up_apart_and_counts_the_steps_not_taken(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(measuring, "time", SimpleNamespace(time=lambda: clock.seconds))
    stopwatch, control = measuring.Stopwatch(seconds=12), SimpleNamespace(should_training_stop=False)
    state = SimpleNamespace(global_step=0, max_steps=100)
    stopwatch.on_train_begin(None, state, control)
    while not control.should_training_stop:
        clock.seconds += 2 if state.global_step else 9
        state.global_step += 1
        stopwatch.on_step_end(None, state, control)
    stopwatch.on_train_end(None, state, control)
    expected = {"step_s": 2, "timed_steps": 6, "speech_s_per_s": 25, "warm_up_s": 7, "untrained_s": 92 * 2}
    assert stopwatch.figures(speech_s_per_step=50) == expected


def test_every_trainer_gets_the_same_clips_and_steps(tmp_path, miniature_whisper):
    build(tmp_path / "set", write_clips(tmp_path / "source" / "clips.csv", range(10)))
    options = {"model": miniature_whisper, "num_train_epochs": 2, "per_device_train_batch_size": 4, "lora_rank": 2}
    results = comparison.run_benchmark(
        str(tmp_path / "set"),
        ["stock", "unpadded", "ours"],
        seconds=None,
        random_weights=True,
        aligner="",
        preset="default",
        **options,
    )
    for figures in results["figures"].values():
        assert figures["speech_s_per_s"] * figures["step_s"] == pytest.approx(4 * 0.2)
        assert (figures["timed_steps"], figures["untrained_s"]) == (2, 0)
    steps = {name: figures["step_s"] for name, figures in results["figures"].items()}
    assert results["ratios"]["Training step against stock"] == steps["stock"] / steps["ours"]
    assert "Whole job against stock" in comparison.format_results(results)
