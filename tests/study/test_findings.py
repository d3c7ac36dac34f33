"""The tables, from run folders that are written by hand."""

import math
import sys

import pandas as pd
import pytest

import quasr_hf.study
from quasr_hf import QuasrError, run_study
from quasr_hf.study.analysis import count_edits
from quasr_hf.study.folder import StudyFolder, Trial
from quasr_hf.training.run_folder import finish, write_table
from tests.stored_examples import run_record

SETTINGS = {"model": "some/whisper", "num_train_epochs": 2}
ENTRY = run_record()["datasets"][0] | {"folder": None, "synthetic": False}
DATASETS = [ENTRY | {"name": name, "content_hash": name} for name in ("big", "small")]
LANGUAGES = {"train": ["erk"] * 6, "validation": ["erk"] * 10, "test": ["erk"] * 30 + ["llp"] * 10}
# Of the ten letters of each utterance, how many are wrong: on validation, and on test in erk and in llp.
WRONG = {"baseline": (5, 4, 8), "AQ": (2, 3, 5), "lucky|<b>": (3, 1, 1)}


def write_run(study, trial, rows, settings=SETTINGS):
    folder, (validation, erk, llp) = study.of_run(trial), WRONG[trial.method]
    held_out, ids = rows[rows["split"] != "train"], rows.loc[rows["split"] == "train", ["id"]]
    wrong = held_out["language"].map({"erk": erk, "llp": llp}).mask(held_out["split"] == "validation", validation)
    heard = ["-" * count + "a" * (10 - count) for count in wrong]  # a spreadsheet would take these for formulas
    write_table(folder / "predictions.csv", held_out[["id", "split"]].assign(reference="a" * 10, hypothesis=heard))
    write_table(folder / "weights.csv", ids.assign(weight=[0, 2] * 3 if trial.method == "AQ" else 1))
    write_table(
        folder / "sample_losses.csv", ids.assign(epoch=1, loss=-pd.Series([0.4, 0.5, 0.6, 0.7, 0.8, 0.9]).map(math.log))
    )
    training = {"steps": 4, "utterances_per_step": 16, "hours_heard": 1.0, "seconds": trial.seed}
    record = {"variant": trial.method, "settings": settings, "datasets": DATASETS, "training": training}
    finish(folder, run_record() | record)


@pytest.fixture
def rows():
    table = pd.DataFrame(
        [(split, code) for split, codes in LANGUAGES.items() for code in codes], columns=["split", "language"]
    )
    quality = pd.Series([1.0, 0.9, 0.8, 0.3, 0.2, 0.1])
    return table.assign(
        id=[f"{n:03}" for n in table.index], q_raw=quality, q_score=quality, a_raw=quality, a_score=quality
    )


@pytest.fixture
def study(tmp_path, rows):
    study, trials = (
        StudyFolder(tmp_path / "étude 1"),
        [Trial("both", 0, seed, name) for name in WRONG for seed in (1, 2, 3)],
    )
    corpus = {"settings": SETTINGS, "datasets": DATASETS, "statistics": [{"language": "erk", "utterances": 46}]}
    shared = {"preset": "default", "folds": None, "split_by": None}
    study.register({"shared": shared, "corpora": {"both": corpus}, "methods": {}, "trials": trials}, {"both": []})
    write_table(study.of_split("both", 0) / "utterances.csv", rows)
    for trial in trials[:-1]:
        write_run(study, trial, rows)
    study.record_failure(trials[-1], "Training diverged.")
    return study


def tables_of(study, **options):
    return run_study(output_dir=study.path, tables_only=True, **{"no_figures": True, **options}).tables


def test_joined_datasets_are_judged_by_the_mean_of_their_languages(study):
    tables = tables_of(study)
    results = pd.read_csv(study.path / "results.csv")
    assert list(results.columns[:5]) == ["dataset", "method", "seed", "wer", "cer"]
    assert results["cer"].tolist() == pytest.approx([60] * 3 + [40] * 3 + [10, 10, math.nan], nan_ok=True)
    assert results.iloc[-1][["status", "error"]].tolist() == ["failed", "Training diverged."]
    assert tables["results_by_language"].query("method == 'AQ' and seed == 1")["cer"].tolist() == [30, 50]
    summary = tables["summary"].set_index("method")
    assert summary.loc["AQ", ["cer_change", "cer_change_percent", "training_seconds"]].tolist() == pytest.approx(
        [-20, -100 / 3, 2]
    )


def test_the_winner_is_picked_on_validation_and_any_method_can_be_the_reference(study):
    tables = tables_of(study, reference="AQ")
    assert tables["summary"].query("chosen")["method"].tolist() == ["AQ"]  # another is better on test
    assert tables["comparisons"].query("metric == 'cer'")["verdict"].tolist() == ["worse", "better"]
    report = (study.path / "report.md").read_text(encoding="utf-8")
    assert "\n- baseline is worse than AQ on both (+20.00, from +20.00 to +20.00)." in report
    assert "| +20.00 (" in report and "\n\\-" not in report
    assert "\n- lucky\\|&lt;b&gt; on both, seed 3: Training diverged." in report
    assert "2 of 3" in report


def test_weights_scores_and_errors_are_described(study):
    tables = tables_of(study)
    assert tables["weights"][["method", "sd", "effective_batch"]].values.tolist() == [["AQ", 1, 8]]
    assert tables["correlations"].set_index(["one", "other"])["spearman"].to_dict() == pytest.approx(
        {("Q", "A"): 1, ("Q", "C"): -1, ("A", "C"): -1}
    )
    # C rises, and U is .4, .45, .48, .21, .16, .09: thirds 0 0 1 1 2 2 become 1 2 2 1 0 0.
    assert tables["thirds"][["variant", "moved_percent"]].values.tolist() == [["AQ", pytest.approx(500 / 6)]]
    letters = "method == 'baseline' and unit == 'letter'"
    assert tables["errors"].query(letters).values[0, 3:].tolist() == [50, 0, 0]
    assert tables["confusions"].query(letters).values[0, 3:].tolist() == ["a", "-", 200]


def test_each_kind_of_edit_is_told_apart():
    edits = count_edits([["a", "b", "c"], ["d"], ["e"]], [["a", "x", "c"], [], ["e", "f"]])
    assert edits == {("b", "x"): 1, ("d", ""): 1, ("", "f"): 1}


def test_a_run_with_other_settings_is_never_mixed_in(study, rows):
    write_run(study, Trial("both", 0, 2, "AQ"), rows, {**SETTINGS, "num_train_epochs": 3})
    with pytest.raises(QuasrError, match="num_train_epochs was 2, not 3"):
        tables_of(study)


def test_tables_need_neither_matplotlib_nor_the_sound(study, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib.figure", None)
        patch.delitem(sys.modules, "quasr_hf.study.figures", raising=False)
        patch.delattr(quasr_hf.study, "figures", raising=False)
        tables_of(study, no_figures=False)
    assert 'pip install ".[plots]"' in caplog.text
    assert "![" not in (study.path / "report.md").read_text(encoding="utf-8")
    tables_of(study, no_figures=False)
    assert "Give its folder with --dataset" in caplog.text
    assert sorted(path.name for path in (study.path / "figures").iterdir()) == ["differences.png", "scores.png"]
