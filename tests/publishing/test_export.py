"""A miniature is taught one sentence for each language, in symbols that stock Whisper runtimes ban."""

import json
import logging
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from faster_whisper import WhisperModel
from filelock import FileLock
from transformers import WhisperProcessor, pipeline

from quasr_hf import QuasrError, export, load_audio
from quasr_hf.cli import main
from quasr_hf.dataset.demo import DEMO_CORPUS
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.files import write_json
from quasr_hf.publishing.export import checking, ct2, merged, writing
from quasr_hf.publishing.export.card import piece_length_s
from quasr_hf.publishing.push import push
from quasr_hf.training.run_folder import finish
from quasr_hf.whisper.loading import Recogniser, load_whisper
from quasr_hf.whisper.vocabulary import Speller, Vocabulary
from tests.corpora import build, write_clips, write_sound, write_text
from tests.miniature import with_lora

CODES = {"erk": "sw", "llp": "mi"}
SENTENCES = {"erk": "a: (ŋ) .", "llp": "@u 'o"}
SPEECH = load_audio({"path": DEMO_CORPUS / "synthetic-1.ogg"})[: 35 * 16_000]
CLIP = SPEECH[: 3 * 16_000]
FORMATS = pytest.mark.parametrize("format", writing.FORMATS)


@pytest.fixture(scope="module")
def taught(miniature_whisper, tmp_path_factory):
    """Under a restricted softmax, so that a runtime which allows other tokens writes those."""
    base, folder = load_whisper(miniature_whisper), tmp_path_factory.mktemp("base")
    base.get_decoder().layer_norm.weight.data *= 10  # or it could never be sure of a token
    base.save_pretrained(folder)
    model, processor = with_lora(load_whisper(str(folder))), WhisperProcessor.from_pretrained(miniature_whisper)
    speller = Speller(processor.tokenizer, model)
    rows = [[*speller.prefix(CODES[name]), *speller.spell(SENTENCES[name], True), speller.end_id] for name in CODES]
    used = sorted({token for row in rows for token in row[4:]})
    clips = [CLIP, SPEECH[: 30 * 16_000], torch.rand(3200).numpy() - 0.5]
    with torch.no_grad():
        heard = model.get_encoder()(processor(clips, sampling_rate=16_000, return_tensors="pt").input_features)[0]
    optimiser = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], 5e-3)
    for step in range(300):
        row = rows[step % 2]
        some = heard[step % 3, torch.randperm(1500)[:100]]
        states = model.get_decoder()(torch.tensor([row[:-1]]), encoder_hidden_states=some[None])[0][0, 3:]
        logits = states @ model.get_output_embeddings().weight[used].T
        torch.nn.functional.cross_entropy(logits, torch.tensor(list(map(used.index, row[4:])))).backward()
        optimiser.step()
        optimiser.zero_grad()
    return Recogniser(model, processor, Vocabulary(CODES, True, used, 20.0, 2.0, 4.0), False)


def write_run(folder, taught, languages=("erk",), settings=None):
    """A finished run on a corpus in the first language alone, so that a second is checked on the demo's audio."""
    corpus, run = folder / "corpus", folder / "my rún"
    clips = write_clips(folder / "source" / "clips.csv", range(10), speaker=lambda n: "Zorvath")
    build(corpus, clips, {"name": "zorvath-2019", **(settings or {})}, language="erk")
    dataset, codes = open_dataset(corpus), {name: CODES[name] for name in languages}
    replace(taught, vocabulary=replace(taught.vocabulary, language_tokens=codes)).save(run)
    write_json(run / "metrics.json", {})
    write_text(run / "weights.csv", "\n".join(["id", *dataset.splits["train"]["id"]]))
    entry = {"name": dataset.name, "folder": str(corpus), "synthetic": False, "access": dataset.access}
    record = {"variant": "AQ", "settings": {"model": str(folder)}, "trained_on": {"utterances": 8, "hours": 1}}
    finish(run, record | {"datasets": [entry | {"content_hash": dataset.content_hash}]})
    return run


@pytest.fixture(scope="module")
def home(tmp_path_factory, taught):
    folder = tmp_path_factory.mktemp("exports")
    run = write_run(folder, taught, settings={"access": {"licence": "CC BY-NC 4.0"}})
    for format in writing.FORMATS:
        assert main(["export", str(run), "--out", str(folder / format), "--format", format]) == 0
    return folder


@pytest.fixture
def run(home):
    return home / "my rún"


def run_card(folder, monkeypatch, scratch):
    """What each call on the card prints."""
    write_sound(scratch / "clip.wav", samples=CLIP)
    write_sound(scratch / "recording.wav", samples=SPEECH[: 12 * 16_000])
    monkeypatch.chdir(scratch)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)  # it would outlast the test
    for code in re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"), re.S):
        lines = []
        exec(code.replace("'.'", repr(str(folder))), {"print": lambda *words, lines=lines: lines.append(words)})
        yield lines


def test_the_plainest_pipeline_call_writes_what_was_taught(home):
    recognise = pipeline("automatic-speech-recognition", str(home / "merged"))
    assert recognise(CLIP)["text"] == recognise(CLIP, return_timestamps=True)["text"] == SENTENCES["erk"]
    assert recognise(SPEECH)["text"] == 2 * SENTENCES["erk"]  # a window of 30 s, and the rest


def test_the_plainest_faster_whisper_call_writes_what_was_taught(home):
    model = WhisperModel(str(home / "ct2"))
    for options in ({}, {"without_timestamps": True}):
        segments, info = model.transcribe(CLIP, **options)
        assert ([each.text for each in segments], info.language) == ([SENTENCES["erk"]], "sw")


@FORMATS
def test_the_calls_on_the_card_work(home, format, monkeypatch, tmp_path):
    if format == "merged" and not shutil.which("ffmpeg"):
        pytest.skip("transformers reads files with FFmpeg")
    clip, recording = run_card(home / format, monkeypatch, tmp_path)
    assert clip == [(SENTENCES["erk"],)]
    assert len(recording) >= 3
    assert all(0 < end - start <= 4 and text == SENTENCES["erk"] for start, end, text in recording)


@FORMATS
def test_an_export_has_the_terms_and_nothing_private(home, format):
    content = b"".join(path.read_bytes() for path in (home / format).iterdir())
    assert b"Licence: CC BY-NC 4.0" in content
    for private in (str(home.parent), "zorvath", "Zorvath", "nafsan "):
        assert private.encode() not in content


@FORMATS
def test_each_language_of_a_run_keeps_its_token(taught, format, monkeypatch, tmp_path):
    folder = export(write_run(tmp_path, taught, CODES), tmp_path / "out", format)
    transcribe = writing.runtime_for(format).load(folder)
    assert {name: transcribe(CLIP, code) for name, code in CODES.items()} == SENTENCES
    assert "| llp | mi |" in (folder / "README.md").read_text(encoding="utf-8")
    if format == "ct2" or shutil.which("ffmpeg"):
        assert {line[-1] for lines in run_card(folder, monkeypatch, tmp_path) for line in lines} == {SENTENCES["erk"]}


@pytest.mark.parametrize("fault", ["the adapter is lost", "every token is allowed"])
def test_a_faulty_export_fails_its_check_and_leaves_nothing(run, fault, monkeypatch, tmp_path):
    if fault == "the adapter is lost":
        monkeypatch.setattr("peft.LoraModel.merge_and_unload", lambda self: self.unload())
    else:
        monkeypatch.setattr(ct2, "NEVER", 0)
    with pytest.raises(QuasrError, match="differs from the run on 5 of 5 clips in erk"):
        export(run, tmp_path / "out", "ct2")
    assert not list(tmp_path.iterdir())


def test_a_run_that_writes_nothing_cannot_pass_the_check(taught):
    silent = replace(taught, vocabulary=replace(taught.vocabulary, token_ids=[taught.speller.end_id]))
    with pytest.raises(QuasrError, match="writes nothing"):
        checking.take_probes(silent, [])


def test_a_run_that_the_long_window_changes_gets_a_warning(caplog):
    checking._warn_of_window("erk", ["ipi nafsan"], ["ipi nafsen"])
    assert not caplog.text
    checking._warn_of_window("erk", ["ipi nafsan"], ["ipi n"])
    assert "changes 50%" in caplog.text


def test_pieces_are_as_long_as_training_and_the_token_limit_allow(taught):
    long_clips = replace(taught.vocabulary, tokens_per_s=2 * 14, longest_clip_s=28)
    assert [piece_length_s(long_clips, each.RUNTIME) for each in (merged, ct2)] == [28, 224 / 14]


def test_bad_requests_are_refused_and_a_killed_export_is_cleared(run, tmp_path):
    out, workshop = tmp_path / "out", tmp_path / ".out.partial"
    with pytest.raises(QuasrError, match="Choose merged or ct2"):
        export(run, out, "onnx")
    with pytest.raises(QuasrError, match="not a finished run"):
        export(tmp_path, out)
    with pytest.raises(QuasrError, match="not an empty folder"):
        export(run, run)
    damaged = shutil.copytree(run, tmp_path / "damaged", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(QuasrError, match="has lost adapter_model"):
        export(damaged, out)
    shutil.rmtree(damaged)
    write_text(workshop / "model" / "stale.json", "{")
    with FileLock(workshop / ".lock"), pytest.raises(QuasrError, match="Another command"):
        export(run, out)
    out.mkdir()
    export(run, out)
    assert list(tmp_path.iterdir()) == [out] and not (out / "stale.json").exists()


def test_a_path_typed_in_the_terms_stops_an_export(taught, tmp_path):
    run = write_run(tmp_path, taught, settings={"access": {"rights": "See /home/kalsarap/consent.pdf"}})
    with pytest.raises(QuasrError, match="Nothing was exported: .* a local path"):
        export(run, tmp_path / "out")


def test_closed_data_is_exported_for_use_at_home_but_never_pushed(hub, taught, tmp_path, caplog):
    run = write_run(tmp_path, taught)
    write_text(tmp_path / "corpus" / "corpus.yaml", json.dumps({"access": {"level": "closed"}}))
    with caplog.at_level(logging.WARNING):
        folder = export(run, tmp_path / "out", "ct2")
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert "not for sharing" in caplog.text and "Do not pass this model on" in card and "zorvath" not in card
    with pytest.raises(QuasrError, match="is an export"):
        push(folder, "lab/model")
    with pytest.raises(QuasrError, match="closed material"):
        push(run, "lab/model", format="ct2")
    assert not hub.requests


def test_a_run_is_pushed_as_an_export_under_the_same_terms(hub, run, home, tmp_path):
    with pytest.raises(QuasrError, match="access: rights"):
        push(run, "lab/model", format="ct2", public=True)
    push(run, "lab/model", format="ct2")
    received = hub.download("models/lab/model", tmp_path / "received")
    assert hub.repos["models/lab/model"].private and not hub.leaked(home)
    assert "WhisperModel('lab/model'" in Path(received, "README.md").read_text(encoding="utf-8")
    assert ct2.RUNTIME.load(received)(CLIP, None) == SENTENCES["erk"]
