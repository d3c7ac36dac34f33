import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pympi
import pytest
import soundfile
from filelock import FileLock
from transformers import WhisperProcessor

import quasr_hf
from quasr_hf.cli import main
from quasr_hf.dataset.demo import DEMO_CORPUS
from quasr_hf.drafting import tasks
from quasr_hf.drafting import transcribe as transcribing
from quasr_hf.drafting.transcribe import transcribe
from quasr_hf.errors import QuasrError
from quasr_hf.recognition.decoding import decode
from quasr_hf.recognition.segmentation import cut_file
from quasr_hf.whisper.loading import Recogniser, load_whisper
from quasr_hf.whisper.store import FeatureStore
from quasr_hf.whisper.vocabulary import Vocabulary
from tests.corpora import write_sound, write_text
from tests.drafting.segmented import write_segmented
from tests.miniature import save_whisper, with_lora
from tests.stored_examples import run_record

LETTERS_SPACE_AND_END = [*range(64, 70), 220, 50257]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_whisper(tmp_path_factory.mktemp("lively"), init_std=0.5)
    vocabulary = Vocabulary({"erk": "mi"}, True, LETTERS_SPACE_AND_END, 2.0, usual_clip_s=3, longest_clip_s=6)
    return Recogniser(with_lora(load_whisper(folder)), WhisperProcessor.from_pretrained(folder), vocabulary, True)


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    model.save(folder)
    write_text(folder / "run.json", json.dumps(run_record()))
    return folder


@pytest.fixture
def audio(tmp_path):
    for number, name in enumerate(["a.wav", "día 2/a.flac", "z.wav"], 1):
        samples, rate = soundfile.read(DEMO_CORPUS / f"synthetic-{number}.ogg", frames=12 * 16_000)
        write_sound(tmp_path / "audio" / name, samples=samples, rate=rate)
    return tmp_path / "audio"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_each_piece_gets_its_own_words_across_files_and_parts(model, audio, tmp_path, monkeypatch):
    monkeypatch.setattr(transcribing, "_FIRST_PART_S", 4)
    monkeypatch.setattr("quasr_hf.drafting.drafter.compute_dtype", lambda device: model.model.dtype)
    outcome = quasr_hf.transcribe(model, audio, tmp_path / "out")
    assert outcome.written == [tmp_path / "out" / name for name in ("a.eaf", "día 2/a.eaf", "z.eaf")]
    texts = set()
    for source, path in zip(["a.wav", "día 2/a.flac", "z.wav"], outcome.written, strict=True):
        expected = []
        for piece in cut_file(audio / source, 3, 6):
            [alone] = decode(model, FeatureStore([piece.samples], 80), ["erk"], model.model.dtype)
            times = round(piece.speech_start_s * 1000), round(piece.speech_end_s * 1000)
            expected += [(*times, " ".join(alone.text.split()))] * bool(alone.text)
        eaf = pympi.Eaf(str(path))
        assert eaf.get_annotation_data_for_tier("draft") == expected
        words = eaf.get_annotation_data_for_tier("draft words")
        for start, end, text in expected:
            assert [word for first, last, word in words if start <= first < last <= end] == text.split()
            texts.add(text)
    assert len(texts) > 3


def test_an_interrupted_batch_ends_as_an_unbroken_one(model, audio, tmp_path, monkeypatch):
    transcribe(model, audio, tmp_path / "whole", format="textgrid")
    write = tasks.write_text

    def write_until_z(path, text):
        if path.stem == "z":
            raise KeyboardInterrupt
        write(path, text)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tasks, "write_text", write_until_z)
        transcribe(model, audio, tmp_path / "out", format="textgrid")
    with pytest.raises(QuasrError, match="differs in: --greedy"):
        transcribe(model, audio, tmp_path / "out", format="textgrid", greedy=True)
    outcome = transcribe(model, audio, tmp_path / "out", format="textgrid")
    assert [path.name for path in outcome.written] == ["z.TextGrid"] and len(outcome.existing) == 2
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_no_file_is_overwritten_and_a_changed_source_or_model_is_named(model, audio, tmp_path):
    own = write_text(tmp_path / "out" / "z.srt", "mine")
    transcribe(model, audio, own.parent, format="srt")
    write_text(own.parent / "a.srt", "corrected")
    before = contents(own.parent)
    assert not transcribe(model, audio, own.parent, format="srt").written
    other = replace(model, model=with_lora(load_whisper(model.model.name_or_path), r=4))
    with pytest.raises(QuasrError, match="differs in: model"):
        transcribe(other, audio, own.parent, format="srt")
    shutil.copy(audio / "z.wav", audio / "a.wav")
    with pytest.raises(QuasrError, match="differs in: source file"):
        transcribe(model, audio, own.parent, format="srt")
    assert contents(own.parent) == before and before["z.srt"] == b"mine"


def test_the_command_goes_past_bad_files_and_then_fails(run, audio, tmp_path, capsys):
    write_text(audio / "b.wav", "not sound")
    speech = np.tile(soundfile.read(audio / "a.wav")[0], 6)
    write_sound(audio / "c.wav", samples=np.append(speech, np.nan), subtype="FLOAT")
    write_sound(audio / "quiet.wav", samples=np.zeros(32_000))
    assert main(["transcribe", str(run), str(audio), "--out", str(tmp_path / "out"), "--format", "txt"]) == 1
    said, written = capsys.readouterr().err, contents(tmp_path / "out")
    assert sorted(written) == ["a.txt", "día 2/a.txt", "quiet.txt", "z.txt"]
    assert written["z.txt"] and not written["quiet.txt"]
    assert "b.wav" in said and "not numbers" in said and "2 of the files" in said
    assert said.index("Estimated time") < said.index("Wrote")


def test_a_segmented_file_keeps_its_segments_however_long(model, tmp_path):
    shutil.copy(DEMO_CORPUS / "synthetic-1.ogg", tmp_path / "tape.ogg")
    source = write_segmented(tmp_path / "tape.eaf", {"tx": [(1, 4, ""), (5, 45, ""), (9000, 9001, "")]})
    before = source.read_bytes()
    eaf = pympi.Eaf(str(transcribe(model, source, tmp_path / "out").written[0]))
    lines = [(start, end, bool(text)) for start, end, text in eaf.get_annotation_data_for_tier("draft")]
    assert lines == [(1000, 4000, True), (5000, 45_000, True), (9_000_000, 9_001_000, False)]
    assert 40_000 < eaf.get_annotation_data_for_tier("draft words")[-1][1] <= 45_000
    assert source.read_bytes() == before
    with pytest.raises(QuasrError, match="would replace it"):
        transcribe(model, source, tmp_path)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="no FFmpeg")
def test_a_format_that_needs_ffmpeg_is_drafted(model, audio, tmp_path, caplog):
    caplog.set_level("INFO", "quasr_hf")
    subprocess.run(["ffmpeg", "-loglevel", "error", "-i", audio / "a.wav", tmp_path / "a.m4a"], check=True)
    [path] = transcribe(model, tmp_path / "a.m4a", tmp_path, format="srt").written
    assert "Drafting 12 s" in caplog.text and path.read_text().count("-->") > 2


def test_a_hub_id_is_fetched(run, audio, tmp_path, monkeypatch):
    monkeypatch.setattr("quasr_hf.drafting.drafter.snapshot_download", {"someone/nafsan": str(run)}.__getitem__)
    assert transcribe("someone/nafsan", audio / "a.wav", tmp_path / "out").written
    with pytest.raises(QuasrError, match="could not be fetched"):
        transcribe("someone/other", audio / "a.wav", tmp_path / "out")


def test_mistakes_are_refused_before_any_work(model, audio, tmp_path):
    out = tmp_path / "out"
    bilingual = replace(model, vocabulary=replace(model.vocabulary, language_tokens={"erk": "mi", "lpa": "sw"}))
    for message, run, paths, options in [
        ("would both be drafted", model, [audio / "a.wav", audio / "día 2/a.flac"], {}),
        ("is not a format", model, audio, {"format": "doc"}),
        ("none is given", model, audio, {"tiers": ["tx"]}),
        ("only be filled as an ELAN", model, write_segmented(tmp_path / "a.eaf", {}), {"format": "srt"}),
        ("not a finished run", tmp_path, audio, {}),
        ("Say which is spoken", bilingual, audio, {}),
        ("not bis", bilingual, audio, {"language": "bis"}),
    ]:
        with pytest.raises(QuasrError, match=message):
            transcribe(run, paths, out, **options)
    assert not out.exists()
    out.mkdir()
    with FileLock(out / ".quasr-drafts.lock"), pytest.raises(QuasrError, match="Another command"):
        transcribe(model, audio, out)
