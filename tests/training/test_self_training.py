import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from datasets import load_dataset

from quasr_hf import QuasrError, load_audio, push, train
from quasr_hf.dataset.demo import DEMO_CORPUS
from quasr_hf.recognition.decoding import Hypothesis
from quasr_hf.training import self_training, tuning
from tests.corpora import build, write_sound, write_table, write_text

QUICK = {"num_train_epochs": 1, "lora_rank": 4, "use_cpu": True, "bf16": False, "beams": 2, "variant": "baseline"}
PAUSE = np.zeros(24000, np.float32)


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    build(folder, DEMO_CORPUS, language="qaa", scores=False)
    rows = load_dataset(str(folder))["train"].select_columns("audio").with_format("arrow")[:16]["audio"].to_pylist()
    return [load_audio({"audio": each}) for each in rows]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, voices):
    root = tmp_path_factory.mktemp("transcribed")
    names = [*(f"c{number}" for number in range(10)), "withdrawn"]
    for name, samples in zip(names, [*voices[:10], voices[13]], strict=True):
        write_sound(root / "source" / f"{name}.wav", samples=samples)
    table = write_table(
        root / "source" / "clips.csv", [{"path": f"{name}.wav", "text": f"na {name}"} for name in names]
    )
    write_text(root / "built" / "corpus.yaml", "exclude:\n  - recording: withdrawn\n")
    build(root / "built", table, language="erk", scores=False)
    return root / "built"


@pytest.fixture
def audio(tmp_path, corpus, voices):
    """Three new utterances, and as many that must not be used."""
    folder, held_out = tmp_path / "archive", load_dataset(str(corpus))["test"].with_format("arrow")[:1].to_pylist()[0]
    write_sound(folder / "story.flac", samples=np.concatenate([voices[10], PAUSE, load_audio(held_out) / 2]))
    write_sound(folder / "secret.wav", samples=voices[11])
    write_sound(folder / "doubted.wav", samples=voices[12])
    write_sound(folder / "withdrawn.wav", samples=voices[13])
    write_sound(folder / f"{held_out['recording']}.wav", samples=voices[14])  # as from another microphone
    write_text(folder / "corpus.yaml", "access:\n  level: open\n  closed: [secret]\n")
    return folder


@pytest.fixture(autouse=True)
def labelling(monkeypatch):
    """A random model writes nothing useful, so its labels and their trust are planted."""

    def trust(pieces, *_):
        return np.array([{"story": 0.9, "secret": 0.4}.get(name, 0.01) for name in pieces["recording"]])

    monkeypatch.setattr(self_training, "decode", lambda _, clips, *__: [Hypothesis("lebel", False, [])] * len(clips))
    monkeypatch.setattr(self_training, "_trust", trust)


def test_new_speech_is_trained_on_by_its_trust_and_its_access_binds_the_model(
    corpus, audio, voices, miniature_whisper, tmp_path, monkeypatch
):
    trained, tune = [], tuning.Tuning.tune

    def fail_once_in_the_second_training(self, args, examples, *rest):
        trained.append(examples)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return tune(self, args, examples, *rest)

    monkeypatch.setattr(tuning.Tuning, "tune", fail_once_in_the_second_training)
    words = write_text(tmp_path / "words.txt", "tesa ito")
    options = {"model": miniature_whisper, "output_dir": tmp_path / "run", "text": words, **QUICK}
    with pytest.raises(KeyboardInterrupt):
        train(corpus, untranscribed=audio, **options)
    with pytest.raises(QuasrError, match="differs in: untranscribed"):
        train(corpus, untranscribed=audio / "story.flac", **options)
    run = train(corpus, untranscribed=audio, **options)

    assert len(trained) == 3  # the teacher was not trained again
    labels = pd.read_csv(run.folder / "model_labels.csv")
    assert set(labels["source_file"]) == {"story.flac", "secret.wav"}
    assert labels["end"][labels["source_file"] == "story.flac"].max() < len(voices[10]) / 16000 + 1
    assert trained[2].weights == pytest.approx([1] * 8 + labels["trust"].tolist())
    record = json.loads((run.folder / "run.json").read_text())
    used = {each["name"]: each["access"] for each in record["untranscribed"]["files"]}
    assert used == {"story.flac": "open", "secret.wav": "closed"}
    [guiding] = json.loads((run.folder / "ngram_texts.json").read_text()).values()
    assert "tesa ito" in guiding and "lebel" not in guiding
    assert run.metrics["teacher"]["test"]["utterances"] == 1
    assert not (run.folder / "labelling").exists()
    with pytest.raises(QuasrError, match="closed material: secret"):
        push(run.folder, "someone/model")


def test_audio_without_new_speech_is_refused_before_training(corpus, miniature_whisper, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", PAUSE, 16000)
    with pytest.raises(QuasrError, match="no speech that is new"):
        train(corpus, untranscribed=tmp_path / "quiet.wav", model=miniature_whisper, output_dir=tmp_path / "r", **QUICK)
    assert not (tmp_path / "r" / "teacher").exists()
