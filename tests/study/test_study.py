import json
import shutil
import threading

import pandas as pd
import pytest

from quasr_hf import QuasrError, run_study, train
from quasr_hf.cli import main
from quasr_hf.cli import study as command
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.study import worker
from quasr_hf.study.entries import Entry, read_entries
from quasr_hf.study.folder import StudyFolder, Trial
from quasr_hf.study.resplitting import resplit
from quasr_hf.training import tuning
from tests.corpora import build, write_clips
from tests.launching import ROOT

QUICK = {"num_train_epochs": 1, "per_device_train_batch_size": 8, "lora_rank": 4, "beams": 1, "bf16": False}


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpora")
    for language, count, scores in (("erk", 20, True), ("llp", 10, False)):
        table = write_clips(root / f"{language}-source" / "clips.csv", range(count), speaker=lambda n: f"s{n % 4}")
        build(root / language, table, language=language, scores=scores)
    return root


@pytest.fixture
def study(corpora, miniature_whisper, tmp_path):
    def study(datasets=("erk",), **options):
        shared = {"model": miniature_whisper, "output_dir": tmp_path / "study", "no_figures": True, "seeds": 1}
        return run_study([corpora / each for each in datasets], **{**shared, **QUICK, **options})

    return study


@pytest.fixture
def trained(monkeypatch):
    """The runs that were started, each with the tuning that it used."""
    started, real = [], Entry.train

    def spy(self, stages, folder):
        started.append((self.label, stages.prepared.args.seed, stages.tuning))
        real(self, stages, folder)

    monkeypatch.setattr(Entry, "train", spy)
    return started


def test_a_study_gives_the_runs_of_quasr_train_and_its_tables_again_elsewhere(
    corpora, miniature_whisper, tmp_path, trained, capsys
):
    folder, flags = tmp_path / "study", [f"--{name}={value}" for name, value in QUICK.items()]
    arguments = ["study", "--methods", "TQ", "--seeds", "2", "--model", miniature_whisper, *flags]
    assert main([*arguments, "--dataset", str(corpora / "erk"), "--output-dir", str(folder), "--no-figures"]) == 0
    printed = capsys.readouterr()
    assert "4 of 4 runs are left: about" in printed.err
    assert "TQ is not distinguishable from baseline on erk" in printed.out
    assert [run[:2] for run in trained] == [("baseline", 42), ("baseline", 43), ("TQ", 42), ("TQ", 43)]
    assert len({id(run[2]) for run in trained}) == 1
    assert len(list(folder.rglob("run.json"))) == 4
    assert not list(folder.rglob("adapter_model.*"))

    alone = train(corpora / "erk", variant="TQ", seed=43, model=miniature_whisper, output_dir=tmp_path / "run", **QUICK)
    for name in ("weights.csv", "predictions.csv"):
        assert (folder / "runs/erk/seed-43/TQ" / name).read_bytes() == (alone.folder / name).read_bytes()
    results = pd.read_csv(folder / "results.csv")
    assert results.iloc[-1][["wer", "cer"]].tolist() == pytest.approx(
        [alone.metrics["test"][m] for m in ("wer", "cer")]
    )

    moved, data = folder.rename(tmp_path / "moved"), shutil.copytree(corpora / "erk", tmp_path / "other" / "erk")
    record = json.loads((moved / "study.json").read_text())
    record["corpora"]["erk"]["datasets"][0]["folder"] = str(tmp_path / "gone")
    record["corpora"]["erk"]["settings"]["use_cpu"] ^= True
    (moved / "study.json").write_text(json.dumps(record))
    assert main([*arguments, "--dataset", str(data), "--output-dir", str(moved)]) == 0
    assert len(trained) == 4
    assert pd.read_csv(moved / "results.csv").equals(results)
    assert len(pd.read_csv(moved / "figures" / "map-erk.csv")) == 16
    assert "figures/map-erk.png" in (moved / "report.md").read_text(encoding="utf-8")


def test_a_failure_loses_no_other_run_and_only_it_is_tried_again(study, trained, monkeypatch):
    real = tuning.RunTrainer.train

    def fragile(self, *args):
        if self.focal_gamma:
            raise RuntimeError("it broke")
        return real(self, *args)

    with monkeypatch.context() as patch:
        patch.setattr(tuning.RunTrainer, "train", fragile)
        results = study(methods="focal,superloss").results
    assert results["status"].tolist() == ["finished", "failed", "finished"]
    assert results["error"][1] == "RuntimeError: it broke"
    trained.clear()
    assert study(methods="focal,superloss").results["cer"].notna().all()
    assert [run[0] for run in trained] == ["focal"]
    for change, message in (
        ({"learning_rate": 0.5}, "learning_rate was 0.001, not 0.5"),
        ({"focal_gamma": 1}, "focal on erk differs: focal_gamma was 2.0, not 1"),
        ({"folds": 2}, "folds was None, not 2"),
    ):
        with pytest.raises(QuasrError, match=message):
            study(methods="focal", **change)


def test_a_process_leaves_claimed_runs_alone_and_waits_for_a_baseline(study, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_WAIT_S", 0.01)
    folder, baseline = StudyFolder(tmp_path / "study"), Trial("erk", 0, 42, "baseline")
    other_process = folder.try_claim(baseline)
    assert study(methods="focal") is None
    assert [run[0] for run in trained] == ["focal"]
    assert not (folder.path / "results.csv").exists()

    found = []
    waiting = threading.Thread(target=lambda: found.append(study(methods="TQ")))
    slept, sleep = threading.Event(), worker.time.sleep
    monkeypatch.setattr(worker.time, "sleep", lambda seconds: (seconds == 0.01 and slept.set(), sleep(seconds)))
    waiting.start()
    assert slept.wait(60)
    folder.record_failure(baseline, "It diverged.")
    other_process.release()
    waiting.join()
    assert found[0].results["error"].fillna("").tolist() == ["It diverged.", "", "It needs the baseline, which failed."]
    assert len(trained) == 1


def test_folds_by_speaker_test_each_row_once_and_are_ranked_on_their_own_train_rows(study, corpora, tmp_path):
    dataset = open_dataset(corpora / "erk")
    for fold in resplit(dataset, "speaker", 4):
        speakers = [set(split["speaker"]) for split in fold.splits.values()]
        assert (list(map(len, speakers)), len(set().union(*speakers))) == ([2, 1, 1], 4)
    with pytest.raises(QuasrError, match='5 speakers.*"erk" has 4'):
        resplit(dataset, "speaker", 5)

    assert study(methods="TQ", folds=2).results["cer"].notna().all()
    tested = []
    for fold in (tmp_path / "study" / "runs" / "erk").iterdir():
        rows = pd.read_csv(fold / "utterances.csv").query("split == 'train'")
        assert rows["q_score"].tolist() == pytest.approx((rows["q_raw"].rank() / len(rows)).tolist())
        weights = pd.read_csv(fold / "seed-42" / "TQ" / "weights.csv")
        assert weights["reliability"].tolist() == pytest.approx(((rows["q_score"] + rows["t_score"]) / 2).tolist())
        tested += pd.read_csv(fold / "seed-42" / "TQ" / "predictions.csv").query("split == 'test'")["id"].tolist()
    assert sorted(tested) == sorted(row_id for split in dataset.splits.values() for row_id in split["id"])


def test_policies_train_on_joined_datasets(study, tmp_path):
    found = study(["erk", "llp"], join=True, methods="balanced", reference="random", rounds=2, keep_models=True)
    assert found.results[["dataset", "method"]].values.tolist() == [["erk+llp", "random"], ["erk+llp", "balanced"]]
    by_language = found.tables["results_by_language"]
    assert found.results["cer"].tolist() == pytest.approx(
        by_language.groupby("method", sort=False)["cer"].mean().tolist()
    )
    run = tmp_path / "study" / "runs" / "erk+llp" / "seed-42" / "balanced"
    assert (run / "decisions.jsonl").is_file()
    assert (run / "adapter_model.safetensors").is_file()


def test_a_method_takes_its_own_options_before_the_studys():
    methods = "AQ:normalisation=rank,TQ,rotation+auto:rounds=3:rho1.keep_ratio=0.9:token_samplers=rho1/toss,random"
    entries, flags = read_entries(methods, None, "default", {"normalisation": "zscore", "rounds": 5, "seed": 1})
    _, own, shared, rotation, random = entries
    assert (own.method.parameters.normalisation, shared.method.parameters.normalisation) == ("rank", "zscore")
    assert (rotation.method.variant, rotation.sampling.rounds, random.sampling.rounds) == ("auto", 3, 5)
    assert rotation.sampling.sampler_params == {"rho1": {"keep_ratio": 0.9}}
    assert (rotation.sampling.token_samplers, flags) == (["rho1", "toss"], {"seed": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "QQ"}, 'no method "QQ".*rotation'),
        ({"methods": "rotation+focal"}, "no method"),
        ({"methods": "focal:gamma=1"}, "It has: focal_gamma"),
        ({"methods": "random:rounds=many"}, "should be a number"),
        ({"methods": "TQ", "rounds": 2}, "--rounds applies only to none"),
        ({"methods": "TQ", "datasets": ["erk", "llp"]}, "TQ cannot be trained on llp"),
        ({"methods": "TQ", "datasets": ["erk", "erk"]}, "each dataset once"),
        ({"methods": "TQ", "model": str(ROOT)}, "Could not load the model"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 2, "text": "words.txt"}, "could give away"),
        ({"seeds": 0}, "1 or more"),
        ({"tables_only": True}, "holds no study"),
    ],
)
def test_mistakes_stop_before_anything_is_written(study, tmp_path, options, message):
    with pytest.raises(QuasrError, match=message):
        study(**options)
    assert not (tmp_path / "study").exists()


def test_the_papers_config_is_read_and_flags_override_it(monkeypatch):
    asked = {}
    monkeypatch.setattr(command, "run_study", lambda **flags: asked.update(flags))
    assert main(["study", "--config", str(ROOT / "recipes" / "paper_study.yaml"), "--seeds", "5"]) == 0
    assert (asked["seeds"], asked["preset"], asked["methods"]) == (
        5,
        "paper",
        "baseline,C,AT,AQ,TQ,ATQ,filter10,filter20",
    )
    assert [(ROOT / folder / "corpus.yaml").is_file() for folder in asked["dataset"]] == [True] * 4
