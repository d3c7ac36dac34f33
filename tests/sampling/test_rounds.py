import json
import math
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from quasr_hf import QuasrError, register_sampler, train_in_rounds
from quasr_hf.cli import main
from quasr_hf.publishing.run_upload import stage_run
from quasr_hf.sampling import reference, tokens
from quasr_hf.sampling.journal import read_decisions
from quasr_hf.sampling.material import Material
from quasr_hf.sampling.run import run_rounds
from quasr_hf.sampling.settings import Sampling
from quasr_hf.sampling.trainer import RoundTrainer, Selection
from quasr_hf.training import supervision
from quasr_hf.training.examples import Examples
from quasr_hf.training.methods import Method
from quasr_hf.training.preparation import Preparation
from quasr_hf.training.run_folder import find_baseline
from quasr_hf.training.stages import Stages
from tests.miniature import NEEDS_GPU
from tests.sampling.conftest import write_corpus
from tests.sampling.mock_endpoint import decision

QUICK = {"per_device_train_batch_size": 8, "lora_rank": 4, "beams": 1, "num_train_epochs": 2, "disable_tqdm": True}
ON_CPU = {"use_cpu": True, "bf16": False}


@pytest.fixture(scope="module")
def run(two_languages, miniature_whisper):
    def run(folder, datasets=two_languages, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reference, "_FEWEST_CONTRASTED", 5)
            options = {"model": miniature_whisper, "rounds": 4, **QUICK, **ON_CPU, **options}
            return train_in_rounds(datasets, output_dir=folder, **options)

    return run


@pytest.fixture(scope="module")
def rotation(run, tmp_path_factory):
    return run(tmp_path_factory.mktemp("runs") / "rotation")


@pytest.fixture(scope="module")
def stages(two_languages, miniature_whisper):
    prepared = Preparation.of(two_languages, "default", {"model": miniature_whisper, **QUICK, **ON_CPU})
    return Stages(prepared, prepared.tuning(), keep_model=False)


def adapter(folder):
    return torch.cat([each.flatten() for _, each in sorted(load_file(folder / "adapter_model.safetensors").items())])


def lines_of(folder, stage):
    return [line for line in read_decisions(folder) if line["stage"] == stage]


def untimed(folder):
    return [line | {"seconds": None} for line in read_decisions(folder)]


def check_rotation(folder):
    chosen = [line["decision"]["algorithm"] for line in read_decisions(folder) if "decision" in line]
    assert " ".join(chosen) == "doremi less rho1 exp_reweight pe_dstb toss doge pe_dstb rho1 doremi less toss"
    assert all(
        math.isfinite(share) for line in lines_of(folder, "domain") for share in line["outcome"]["shares"].values()
    )
    masked = [line["outcome"]["masked_fraction"] for line in lines_of(folder, "token")]
    assert masked[::2] == pytest.approx([0.3, 0.3], abs=0.04)
    assert all(0 < fraction <= 0.1 for fraction in masked[1::2])
    losses = [loss for line in lines_of(folder, "result") for loss in line["train_losses"]]
    assert losses[-1] < losses[0]


def test_the_rotation_spends_its_budget_and_leaves_an_ordinary_run(rotation):
    folder = rotation.folder
    check_rotation(folder)
    record = json.loads((folder / "run.json").read_text())
    overshoot = record["training"]["hours_heard"] - 2 * record["trained_on"]["hours"]
    assert 0 <= overshoot < 2 * 1 / 3600  # a clip for each language
    assert rotation.metrics["variant"] == "rotation+auto"
    assert rotation.metrics["baseline"]["test"]["utterances"] == rotation.metrics["test"]["utterances"] == 6
    assert find_baseline(folder, record["baseline_key"]) == folder / "baseline"
    losses = pd.read_csv(folder / "sample_losses.csv")
    assert set(losses["epoch"]) == {1, 2, 3, 4}
    assert set(losses["id"]) <= set(pd.read_csv(folder / "weights.csv")["id"])
    assert (folder / "rounds.png").read_bytes().startswith(b"\x89PNG")
    assert not (folder / "checkpoints").exists()


@NEEDS_GPU
@pytest.mark.parametrize("graphs", [False, True])
def test_the_rotation_runs_on_a_gpu(run, tmp_path, graphs):
    check_rotation(run(tmp_path / "run", use_cpu=False, bf16=True, cuda_graphs=graphs, num_train_epochs=4).folder)


def test_a_run_stopped_again_and_again_ends_as_an_unbroken_one_whatever_the_test_split(
    run, rotation, tmp_path, monkeypatch
):
    """It stops in the reference run, in a round's training, and in a sampler."""
    datasets = [write_corpus(tmp_path, language, count, "ni go") for language, count in (("erk", 24), ("llp", 8))]
    folder, stops = tmp_path / "runs" / "run", [("reference", 4), ("round-2", 1)]

    def save_and_stop(self, args, state, control, **kwargs):
        control.should_save = True

    def stop(self, args, state, control, **kwargs):
        if stops and args.output_dir.endswith(stops[0][0]) and state.global_step == stops[0][1]:
            del stops[0]
            raise KeyboardInterrupt

    monkeypatch.setattr(supervision.Supervisor, "on_step_end", save_and_stop)
    monkeypatch.setattr(supervision.Supervisor, "on_step_begin", stop, raising=False)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run(folder, datasets)
    with pytest.raises(QuasrError, match="differs in: explore"):
        run(folder, datasets, explore=0.5)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tokens, "count_up", lambda _: 1 / 0)
        run(folder, datasets)
    assert read_decisions(folder)[-1]["round"] == 3
    run(folder, datasets)
    assert torch.equal(adapter(folder), adapter(rotation.folder))
    assert untimed(folder) == untimed(rotation.folder)
    assert (folder / "sample_losses.csv").read_text() == (rotation.folder / "sample_losses.csv").read_text()


def test_the_controls_hear_equal_hours_and_need_no_reference(stages, tmp_path):
    hours = {}
    for policy in ("none", "random", "balanced"):
        run_rounds(stages, tmp_path / policy, Sampling(policy, rounds=4), Method("baseline"))
        hours[policy] = pd.DataFrame([line["outcome"]["hours"] for line in lines_of(tmp_path / policy, "sample")]).sum()
        assert hours[policy].sum() == pytest.approx(2 * stages.tuning.train.features.hours, abs=2 / 3600)
    assert hours["balanced"]["llp"] / hours["balanced"].sum() == pytest.approx(0.5, abs=0.04)
    assert hours["random"]["llp"] / hours["random"].sum() == pytest.approx(0.25, abs=0.12)
    times_heard = pd.read_csv(tmp_path / "none" / "sample_losses.csv")["id"].value_counts()
    assert (len(times_heard), (times_heard == 2).sum() >= 30) == (32, True)
    assert not [*tmp_path.glob("*/baseline"), *tmp_path.glob("*/*.safetensors")]


def test_one_optimiser_follows_one_schedule_through_the_rounds(stages, tmp_path, monkeypatch):
    rates, optimizers, step = [], set(), RoundTrainer.training_step

    def noting(self, *args):
        rates.append(self.optimizer.param_groups[0]["lr"])
        optimizers.add(self.optimizer.optimizer)
        return step(self, *args)

    monkeypatch.setattr(RoundTrainer, "training_step", noting)
    run_rounds(stages, tmp_path / "run", Sampling("none", rounds=2), Method("baseline"))
    assert rates == pytest.approx([0, *(1e-3 * (1 + math.cos(math.pi * n / 7)) / 2 for n in range(7))], abs=1e-9)
    [optimizer] = optimizers
    assert {int(state["step"]) for state in optimizer.state.values()} == {8}


def test_a_mask_takes_a_token_from_the_loss_and_not_from_the_decoder():
    whole = Examples(["a", "b"], [torch.zeros(4, 8)] * 2, [[1, 2, 5, 6, 7, 9], [1, 2, 8, 9]], 2, weights=[0.5, 2])
    selection = Selection(whole, np.array([1, 0, 1]), [np.array([False, True, False]), np.array([True])])
    batch = selection.collate([selection[0], selection[1]])
    assert batch["labels"].tolist() == [[-100, 8, 9, -100, -100], [-100, -100, 6, -100, 9]]
    assert batch["decoder_input_ids"][1].tolist() == [1, 2, 5, 6, 7]
    assert selection.columns["sample_weight"] == [2, 0.5, 2]


def test_the_reference_is_the_epoch_of_lowest_validation_loss(stages, tmp_path, monkeypatch):
    found = []
    for losses in ([1.0, 2.0], [2.0, 1.0]):
        monkeypatch.setattr("quasr_hf.sampling.probe.Probe.mean_loss", lambda *_, own=losses: own.pop(0))
        material = Material(stages.tuning, Sampling(), 0)
        found.append(np.concatenate(reference.reference_losses(stages, material, tmp_path / str(len(found)) / "run")))
    first_epoch, second_epoch = found
    assert first_epoch.mean() > second_epoch.mean()
    assert np.array_equal(
        np.concatenate(reference.reference_losses(stages, material, tmp_path / "0" / "beside")), found[0]
    )


def test_a_users_sampler_ranks_and_utterances_without_weight_go_last(stages, own_registry, tmp_path):
    @register_sampler("sample", "The longest first.", params={"sign": [-1, 1]})
    def by_length(context, params, rng):
        durations = params["sign"] * context.train["duration"]
        return {domain: sorted(ids, key=durations.get) for domain, ids in context.domains.items()}

    rows = stages.tuning.train.rows
    doubtful = rows["duration"] > 0.8
    rows[["id"]].assign(weight=np.where(doubtful, 0.01, 1)).to_csv(tmp_path / "weights.csv", index=False)
    [method], _ = Method.of(["given"], {"weights": str(tmp_path / "weights.csv")})
    lists = {"domain_samplers": ["proportional"], "sample_samplers": ["by_length"], "token_samplers": ["all_tokens"]}
    run_rounds(stages, tmp_path / "run", Sampling(rounds=1, hours=5 / 3600, explore=0, **lists), method)
    heard = rows[rows["id"].isin(pd.read_csv(tmp_path / "run" / "sample_losses.csv")["id"])]
    assert set(heard["duration"].round(1)) == {0.7}


def test_an_endpoint_decides_hears_no_names_and_its_log_is_never_published(
    two_languages, miniature_whisper, server, tmp_path, capsys, monkeypatch
):
    replies = {
        "domain": decision("doge", reweight_eta=2, alpha=0.5),
        "sample": decision("pe_dstb", max_order=1),
        "token": decision("rho1", score="entropy", keep_ratio=0.9),
    }
    server.answers.append("OK")
    server.otherwise = lambda body: replies[body["messages"][1]["content"].split()[-2]]
    folder, options = tmp_path / "run", {"model": miniature_whisper, **QUICK, **ON_CPU, "num_train_epochs": 1}
    command = ["sample", "--dataset", *map(str, two_languages), "--output-dir", str(folder), "--rounds", "2"]
    command += ["--policy", "agent", "--agent-endpoint", server.url, "--agent-model", "m", "--domain", "speaker"]
    command += ["--sampler-params", "toss.score=ref_loss", *(f"--{name}={value}" for name, value in options.items())]
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        assert main(command) == 0
    printed = capsys.readouterr()
    assert "It will be sent error rates" in printed.err
    assert 'pip install ".[plots]"' in printed.err
    assert "failed at 17% of its decisions" in printed.out
    # pe_dstb is not offered before there are errors to go by.
    assert [line["source"] for line in lines_of(folder, "sample")] == ["fallback", "llm"]
    assert [line["outcome"]["masked_fraction"] for line in lines_of(folder, "token")] == pytest.approx(
        [0.1] * 2, abs=0.02
    )
    sent = json.dumps(server.requests)
    assert "uniphone_errors" in sent
    assert not any(word in sent for word in ("Kalsarap", "Toukelau", "natamol", "tesa", str(tmp_path)))

    staging = tmp_path / "staging"
    stage_run(folder, staging, "lab/model", public=False, moved=(), base_model=None)
    published = "".join(path.read_text(errors="ignore") for path in staging.iterdir())
    assert not any(word in published for word in ("uniphone_errors", "Kalsarap", "127.0.0.1"))
    assert not (staging / "decisions.jsonl").exists()

    shutil.copy(folder / "decisions.jsonl", staging)
    assert main(["sample", "--plot", str(staging)]) == 0
    assert (staging / "rounds.png").is_file()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domain": "dialect"}, "Choose a column from: .*speaker"),
        ({"target_domains": ["bis"]}, "These have some: erk, llp"),
        ({"max_steps": 5}, "not --max_steps"),
        ({"variant": "focal"}, "Choose from baseline"),
        ({"rounds": 1, "passes": 1}, "Raise --rounds or --passes"),
        ({"lr_scheduler_type": "greedy"}, "--lr_scheduler_type|eval"),
    ],
)
def test_bad_requests_stop_before_a_folder_is_made(run, tmp_path, options, message):
    with pytest.raises(QuasrError, match=message):
        run(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
