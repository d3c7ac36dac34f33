"""A run folder may be damaged, or come from anyone."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from quasr_hf import QuasrError
from quasr_hf.whisper.loading import Recogniser, load_processor, load_whisper
from tests.stored_examples import copy_of_run

ADAPTER, CTC, TEXTS = "adapter_model.safetensors", "ctc_head.safetensors", "ngram_texts.json"
TEXT_NETWORK = "text_network.safetensors"
NEEDED = [
    *(ADAPTER, CTC, TEXT_NETWORK, "adapter_config.json", "decoding.json"),
    *("tokenizer.json", "tokenizer_config.json", "processor_config.json"),
]


@pytest.fixture
def run(tmp_path, miniature_whisper):
    return copy_of_run(tmp_path / "run", miniature_whisper, version=2)


def change(path, **entries):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | entries))


def assert_named(run, name, problem="is damaged"):
    with pytest.raises(QuasrError, match=f"{name} {problem}.*Restore it") as error:
        Recogniser.load(run)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("name", NEEDED)
def test_a_lost_file_is_named(run, name):
    (run / name).unlink()
    with pytest.raises(QuasrError, match=f"has lost {name}. Restore it"):
        Recogniser.load(run)


@pytest.mark.parametrize("name", [*NEEDED, TEXTS])
def test_a_file_that_is_cut_short_is_named(run, name):
    content = (run / name).read_bytes()
    (run / name).write_bytes(content[: len(content) // 2])
    assert_named(run, name)


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        ("decoding.json", {"beams": "8"}),
        ("decoding.json", {"token_ids": [1, 50257, 10**6]}),
        ("decoding.json", {"language_tokens": {"erk": "no such"}}),
        ("decoding.json", {"usual_clip_s": float("nan")}),
        ("decoding.json", {"ctc_layer": 3}),
        ("decoding.json", {"ctc_layer": "2"}),
        ("decoding.json", {"search_weights": {"ctc": "0.4"}}),
        ("decoding.json", {"search_weights": {"new_word": float("inf")}}),
        ("adapter_config.json", {"r": 10**9}),
        (TEXTS, {"sw": "not a list"}),
    ],
)
def test_an_impossible_setting_is_named(run, name, entries):
    change(run / name, **entries)
    assert_named(run, name)


@pytest.mark.parametrize("name", [ADAPTER, CTC, TEXT_NETWORK])
def test_missing_or_spoilt_weights_are_not_passed_over(run, name):
    first, *rest = ((key, tensor.clone()) for key, tensor in load_file(run / name).items())
    for weights in (rest, [(first[0], first[1] * torch.nan), *rest]):
        save_file(dict(weights), run / name)
        assert_named(run, name)


def test_a_run_without_its_texts_says_so_and_loads(run, caplog):
    for name in (TEXTS, TEXT_NETWORK):
        (run / name).unlink()
    assert Recogniser.load(run).guides.names == ["ctc"]
    assert TEXTS in caplog.text


def test_a_lost_base_model_is_named_with_where_to_put_it(run):
    shutil.rmtree(run / "base-model")
    with pytest.raises(QuasrError, match="tuned from .*miniature.* put a copy of it at .*base-model"):
        Recogniser.load(run)


def test_a_base_model_given_by_a_relative_path_is_recorded_in_full(run, monkeypatch):
    monkeypatch.chdir(run)
    assert load_whisper("base-model").name_or_path == str((run / "base-model").resolve())


@pytest.mark.parametrize(
    ("name", "pickled", "message"),
    [
        (ADAPTER, "adapter_model.bin", "has lost"),
        ("base-model/model.safetensors", "base-model/pytorch_model.bin", "Could not load the model"),
    ],
)
def test_a_pickle_does_not_stand_in_for_weights(run, name, pickled, message):
    torch.save(load_file(run / name), run / pickled)
    (run / name).rename(run / "set aside")
    with pytest.raises(QuasrError, match=message):
        Recogniser.load(run)


def test_no_code_that_a_run_names_is_run(run, tmp_path, monkeypatch):
    mark, base = tmp_path / "code was run", run / "base-model"
    (base / "custom_generate").mkdir()
    for path in (run / "planted.py", base / "planted.py", base / "custom_generate" / "generate.py"):
        path.write_text(f"open({str(mark)!r}, 'w').close()")
    monkeypatch.syspath_prepend(run)  # as for `python -m quasr_hf` within it
    monkeypatch.setattr("builtins.input", lambda prompt: "y")
    classes = dict.fromkeys(("AutoConfig", "AutoProcessor", "AutoFeatureExtractor"), "planted.Own")
    for folder in (run, base):
        own_tokenizer = {"AutoTokenizer": ["planted.Own", "planted.Own"]}
        change(folder / "tokenizer_config.json", auto_map=own_tokenizer, tokenizer_class="Own")
        change(folder / "processor_config.json", auto_map=classes, processor_class="Own")
    change(base / "config.json", auto_map=classes)
    change(
        run / "adapter_config.json",
        auto_mapping={"parent_library": "planted", "base_model_class": "Own"},
        megatron_config={"any": 1},
        megatron_core="planted",
    )
    assert Recogniser.load(run).beams == 2
    assert load_processor(base).tokenizer.eos_token_id == 50257

    for name in ("adapter_config.json", ADAPTER):  # transformers would hand these to PEFT by itself
        shutil.copy(run / name, base)
    with pytest.raises(QuasrError, match="holds an adapter"):
        Recogniser.load(run)
    change(base / "config.json", model_type="own")
    with pytest.raises(QuasrError, match="Could not load the model"):
        Recogniser.load(run)
    assert not mark.exists()
