import shutil

import pandas as pd
import pytest

from quasr_hf.recognition.rubric import Rubric
from quasr_hf.recognition.rubric.phones import Voice

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")


def units_of(language, *texts):
    return Rubric(pd.DataFrame({"language": language, "text": texts})).train_units


@needs_espeak
@pytest.mark.parametrize("language", ["es", "spa", "spa-MX"])
def test_spanish_hola(language):
    assert units_of(language, "¡Hola!") == [("o", "l", "a")]


@needs_espeak
@pytest.mark.parametrize(
    ("language", "voice"),
    [("mri", "mi"), ("haw", "haw"), ("fra", "fr"), ("eng", "en"), ("en-US", "en-us"), ("eus", "eu")]
    # Nafsan, Bislama, a dataset's name, a family's folder in the program's data, and a voice with no ISO code.
    + [(code, None) for code in ("erk", "bis", "English", "ine", "py")],
)
def test_a_voice_is_chosen_by_the_language_s_own_code(language, voice):
    assert getattr(Voice.of(language, ["ana"]), "name", None) == voice


@needs_espeak
def test_a_voice_that_cannot_read_the_script_gives_way_to_graphemes():
    assert units_of("jpn", "漢字", "漢字です", "はな")[0] == ("漢", "字")


@needs_espeak
def test_a_few_foreign_words_keep_the_voice_and_lose_their_tags():
    units = units_of("rus", "window", *["да"] * 4)
    assert units[1] == ("d", "ɑ") and units[0][0] == "w" and "(" not in "".join(units[0])


@needs_espeak
def test_texts_read_together_sound_as_each_does_alone():
    long = "the other apple is near a river "
    texts = ["the", "apple", "", "for", "a", "'", "12 o'clock", (long * 28).strip(), "read it", (long * 40).strip()]
    assert Voice("en").phones(texts) == [Voice("en").phones([text])[0] for text in texts]


def test_without_the_program_graphemes_are_used(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert units_of("spa", "hola") == [tuple("hola")]
