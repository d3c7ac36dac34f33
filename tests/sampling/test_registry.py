import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from quasr_hf import QuasrError, register_sampler
from quasr_hf.sampling import registry
from quasr_hf.sampling.checks import check_output
from quasr_hf.sampling.decision import by_rotation
from quasr_hf.sampling.registry import INPUTS, STAGES, Parameter, registered
from quasr_hf.sampling.settings import Sampling

FIRST_ROUND = set(INPUTS) - {"dev_metrics", "rubric"}


def decide(stage, round_number, inputs, **settings):
    return by_rotation(stage, Sampling(**settings).pool(stage), round_number, inputs)


def test_the_rotation_repeats_the_papers_four_rounds():
    rounds = [[decide(stage, n, INPUTS if n > 1 else FIRST_ROUND).algorithm for stage in STAGES] for n in (1, 2, 3, 4)]
    assert list(map("/".join, rounds)) == [
        *("doremi/less/rho1", "exp_reweight/pe_dstb/toss", "doge/pe_dstb/rho1", "doremi/less/toss")
    ]


def test_what_is_not_offered_gives_way_to_the_next_or_to_the_neutral_sampler():
    assert decide("sample", 2, FIRST_ROUND).algorithm == "less"
    neutral = decide("sample", 1, FIRST_ROUND, sample_samplers=["pe_dstb"])
    assert (neutral.algorithm, neutral.source) == ("random", "neutral")
    assert decide("token", 2, INPUTS).params == {"score": "contrast", "drop_ratio": 0.1}
    assert decide("token", 2, {"ref_losses"}).params["score"] == "ref_loss"


def test_a_user_may_set_values_that_the_agent_may_not():
    assert decide("token", 1, INPUTS, sampler_params={"rho1": {"keep_ratio": 0.55}}).params["keep_ratio"] == 0.55


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "rotate"}, "Choose from none, random, balanced, rotation, agent"),
        ({"rounds": 0}, "1 or more"),
        ({"hours": float("nan")}, "more than 0"),
        ({"explore": 20}, "from 0 to 1"),
        ({"token_samplers": ["less"]}, 'no token sampler "less". Choose from all_tokens, rho1, toss'),
        ({"sampler_params": {"rho1": {"keep_ratio": 70}}}, "a number from 0.0 to 1.0"),
        ({"sampler_params": {"less": {"dev_examples": 2.5}}}, "cannot be 2.5"),
        ({"sampler_params": {"rho1": {"keep": 1}}}, "It has: score, keep_ratio"),
        ({"policy": "random", "token_samplers": ["rho1"]}, "no use for --token-samplers"),
        ({"agent_endpoint": "http://127.0.0.1/v1", "agent_model": "m"}, "Add --policy agent"),
        ({"policy": "agent", "agent_endpoint": "http://127.0.0.1/v1"}, "--agent-model"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(QuasrError, match=message):
        Sampling(**settings)


def test_the_paper_preset_brings_its_schedule_under_the_users_flags():
    sampling, flags = Sampling.split_from({"rounds": 12, "seed": 1}, "paper")
    assert (sampling.rounds, sampling.explore, flags) == (12, 0, {"num_train_epochs": 2, "seed": 1})
    with pytest.raises(QuasrError, match="both set the budget"):
        Sampling.split_from({"hours": 3, "num_train_epochs": 2}, "default")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"name": "less"}, "name is taken"),
        ({"stage": "word"}, 'no stage "word"'),
        ({"description": "x" * 301}, "300 characters"),
        ({"requires": ["test_losses"]}, 'no input "test_losses"'),
        ({"params": {"size": []}}, "list of choices"),
        ({"params": {"size": 3}}, "list of choices"),
        ({"params": {"size": Parameter([3], (0, 1))}}, "a number from 0 to 1"),
    ],
)
def test_a_faulty_entry_is_refused(own_registry, entry, message):
    with pytest.raises(QuasrError, match=message):
        register_sampler(**{"stage": "sample", "description": "Mine.", "name": "mine", **entry})(lambda *_: {})


def test_an_installed_package_adds_to_the_agents_pool(own_registry, tmp_path, monkeypatch):
    metadata = tmp_path / "plug-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plug\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[quasr_hf.samplers]\nplug = plug\n")
    source = "import quasr_hf\n@quasr_hf.register_sampler('token', 'Mine.')\ndef mine(*_): ...\n"
    (tmp_path / "plug.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    registry._load_installed.cache_clear()
    assert [each.name for each in Sampling("agent").pool("token")] == ["mine", "rho1", "toss"]
    del sys.modules["plug"]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("doremi", {"a": 1, "b": 0}, [{"a": 1}, {"a": 0.6, "b": 0.6}, {"a": 2, "b": -1}, {"a": 1, "b": float("nan")}]),
        ("less", {"a": ["u2", "u1"], "b": ["u3"]}, [None, {"a": ["u1", "u1"], "b": ["u3"]}, {"a": 1, "b": 2}]),
        ("rho1", {"u1": [True, False]}, [{}, {"u1": [True] * 3}, {"u1": [0.5, 1]}, {"u1": ["a", "b"]}]),
    ],
)
def test_outputs_are_checked(name, good, bad):
    train = pd.DataFrame({"tokens": 2}, ["u1", "u2", "u3"])
    context = SimpleNamespace(domains={"a": ["u1", "u2"], "b": ["u3"]}, selected={"a": ["u1"]}, train=train)
    check_output(registered()[name], good, context)
    for output in bad:
        with pytest.raises(QuasrError, match=f"The sampler {name} must return"):
            check_output(registered()[name], output, context)
