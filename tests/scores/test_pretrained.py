"""The paper's scorers run here as their real architectures with random weights, since no test may download them."""

from dataclasses import replace
from urllib.error import URLError

import numpy as np
import pytest
import torch
import torchaudio
from datasets import Dataset

from quasr_hf import QuasrError, add_scores
from quasr_hf.scores.pretrained import in_alphabet
from quasr_hf.scores.scorers import load_scorers


@pytest.fixture(autouse=True)
def fresh_scorers():
    load_scorers.cache_clear()
    yield
    load_scorers.cache_clear()


@pytest.fixture
def random_paper_models(monkeypatch):
    bundle = torchaudio.pipelines.MMS_FA
    small = {
        **bundle._params,
        "encoder_num_layers": 1,
        "encoder_embed_dim": 32,
        "encoder_ff_interm_features": 32,
    }
    monkeypatch.setattr(torchaudio.pipelines, "MMS_FA", replace(bundle, _params=small))
    torch.manual_seed(0)
    mms = torchaudio.models.wav2vec2_model(**{**small, "aux_num_out": 31})  # torchaudio removes three outputs
    monkeypatch.setattr(
        torchaudio.pipelines._wav2vec2.utils, "load_state_dict_from_url", lambda *_, **__: mms.state_dict()
    )
    squim = torchaudio.models.squim_objective_base()
    monkeypatch.setattr(type(torchaudio.pipelines.SQUIM_OBJECTIVE), "get_model", lambda _: squim)


def noise(texts, seconds):
    random = np.random.default_rng(0)
    audio = [{"array": random.normal(0, 0.1, int(each * 16_000)), "sampling_rate": 16_000} for each in seconds]
    return Dataset.from_dict({"audio": audio, "text": texts})


def test_the_paper_preset_scores_each_clip_as_it_would_alone(random_paper_models):
    dataset = noise(["P̃a-ŋa ’o 12", "mol", "a very long transcript", "42"], [0.5, 0.8, 0.1, 0.4])
    together, alone = add_scores(dataset, preset="paper"), add_scores(dataset.select([0]), preset="paper")
    assert (set(together["q_scorer"]), set(together["a_scorer"])) == ({"squim"}, {"mms"})
    assert together["a_note"][:] == [
        "",
        "",
        "transcript too long for its clip",
        "no letter that the aligner knows",
    ]
    assert 0 < together[0]["a_word"] == pytest.approx(alone[0]["a_word"])
    assert 0 < together[0]["q_raw"] == pytest.approx(alone[0]["q_raw"])


@pytest.mark.parametrize(
    ("bundle", "options"), [("SQUIM_OBJECTIVE", {"acoustic": "squim"}), ("MMS_FA", {"aligner": "mms"})]
)
def test_a_scorer_that_cannot_load_is_an_error_that_names_the_alternative(monkeypatch, bundle, options):
    def offline(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(type(getattr(torchaudio.pipelines, bundle)), "get_model", offline)
    with pytest.raises(QuasrError, match="no route.*(--acoustic whisper-stoi|--aligner fitted)"):
        add_scores(noise(["a"], [1]), **options)


def test_a_folder_that_holds_no_ctc_model(tmp_path):
    with pytest.raises(QuasrError, match="could not be loaded as a CTC model"):
        add_scores(noise(["a"], [1]), aligner=str(tmp_path))


@pytest.mark.parametrize(
    ("word", "alphabet", "expected"),
    [
        ("p̃aŋ’o-2", "abcdefghijklmnopqrstuvwxyz'", "pang'o"),
        ("мама", "abcdefghijklmnopqrstuvwxyz", "mama"),
        ("ŋāω", "ŋabcdefghijklmnopqrstuvwxyz", "ŋao"),
    ],
)
def test_only_letters_that_a_model_lacks_are_romanised(word, alphabet, expected):
    assert in_alphabet(word, alphabet) == expected


def test_english_wav2vec2_prefers_the_right_transcript(demo_splits):
    rows = demo_splits["test"].select(range(6))
    texts = rows["text"][:]
    swapped = rows.remove_columns("text").add_column("text", texts[1:] + texts[:1])
    right, wrong = (add_scores(each, aligner="facebook/wav2vec2-base-960h") for each in (rows, swapped))
    assert set(right["a_scorer"]) == {"facebook/wav2vec2-base-960h"}
    assert np.mean(right["a_raw"]) > np.mean(wrong["a_raw"]) + 0.1


@pytest.mark.parametrize("content", [b"", b"<html>Log in to use this network</html>"])
def test_damaged_weights_are_an_error_that_says_where_they_lie(monkeypatch, tmp_path, content):
    (path := tmp_path / "squim.pth").write_bytes(content)
    monkeypatch.setattr(torchaudio.utils, "_download_asset", lambda _: path)
    with pytest.raises(QuasrError, match="the file is damaged") as raised:
        add_scores(noise(["a"], [1]), acoustic="squim", aligner="none")
    assert torch.hub.get_dir() in str(raised.value)
