import pytest

from quasr_hf.recognition.decoding import Hypothesis
from quasr_hf.training import fitted_defaults
from quasr_hf.training.preparation import Preparation
from tests.corpora import build, write_clips


@pytest.fixture(scope="module")
def english(tmp_path_factory):
    root = tmp_path_factory.mktemp("english")
    build(root / "built", write_clips(root / "source" / "clips.csv", range(10)), language="eng", scores=False)
    return root / "built"


def test_more_speech_gets_more_steps_in_fewer_epochs_and_wider_models_a_lower_rate():
    sizes = (20, 200, 900, 3000, 12_000)
    epochs = [fitted_defaults.epochs_for(size) for size in sizes]
    assert epochs == [16, 16, 16, 11, 8]
    assert [fitted_defaults.rate_for(width, known=False) for width in (384, 768, 1280)] == [1e-3, 1e-3, 6e-4]


def test_speech_that_the_model_cannot_write_is_spelt_by_character(english, miniature_whisper):
    prepared = Preparation.of(english, "default", {"model": miniature_whisper})
    assert prepared.recipe.is_guided
    assert (prepared.settings["learning_rate"], prepared.settings["num_train_epochs"]) == (1e-3, 16)


def test_speech_that_it_already_writes_keeps_its_tokens_unless_a_flag_says_otherwise(
    english, miniature_whisper, monkeypatch
):
    texts = Preparation.of(english, "paper", {}).rows["train"]["text"]
    monkeypatch.setattr(fitted_defaults, "decode", lambda *_: [Hypothesis(f"{t.upper()}.", False, []) for t in texts])
    prepared = Preparation.of(english, "default", {"model": miniature_whisper, "num_train_epochs": 3})
    recipe, settings = prepared.recipe, prepared.settings
    assert (recipe.character_targets, recipe.restricted_softmax, recipe.stand_in) == (False, False, "eng=en")
    assert (settings["learning_rate"], settings["num_train_epochs"]) == (2e-4, 3)
    assert Preparation.of(english, "default", {"model": miniature_whisper, "character_targets": True}).recipe.is_guided
    assert Preparation.of(english, "paper", {"model": miniature_whisper}).settings["learning_rate"] == 1e-4
