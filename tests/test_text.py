import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quasr_hf import Orthography, transcript_stability
from quasr_hf.text import normalise, spoken_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p̃ata m̃ol", 1),
        ("ab 12", 0.5),
        ("abcdefg xxx", 0.9),
        ("abcd #", 0.8),
        ("", 0),
        (" \t", 0),
        ("12 # 3", 0),
        ("abcdefg ...", 0.9),  # a marker, and not an isolated symbol as well
        ("abcdefghi…", 0.9),
        ("abcdefgh ??", 0.9),
        ("abcdefg (?)", 0.9),
        ("abcdefghijk [Unclear]", 0.95),
        ("abcdef XXX,", 0.9),
        ("[inaudible 12] abcdefg", 0.95),  # its digits are not counted again
        ("taxxi xa x nam?", 1),
        ("xx̃", 1),
        ("ab, cd. 'ef' ŋā", 1),
    ],
)
def test_eq_1(text, expected):
    assert transcript_stability(text) == pytest.approx(expected)


def test_declared_letters_and_markers():
    assert transcript_stability("p$a7a $") == pytest.approx(1 - 2 / 6)
    assert transcript_stability("p$a7a $", Orthography(letters="$7")) == 1
    marked = Orthography(markers=("***", "zz"))
    assert transcript_stability("ab*** zz azz", marked) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  P̃ata,  m̃ol!\n", "p̃ata m̃ol"),
        ("'ana - na-fa ka’ \"ia\" '", "'ana na-fa ka’ ia"),
        ("[a] (b) c;d", "a b c d"),
        ("a\u0304 ʔaː", "ā ʔaː"),
        ("देवनागरी।", "देवनागरी"),
    ],
)
def test_normalising_keeps_the_orthography(text, expected):
    assert normalise(text) == expected


def test_declared_punctuation_survives_normalising():
    assert normalise("ta:ma !o.", Orthography(letters=":!")) == "ta:ma !o"


def test_spoken_words_keep_their_places_without_markers():
    assert spoken_words("P̃ata, xxx [unclear 2] - m̃ol...") == ["p̃ata", "", "", "", "", "m̃ol"]


@settings(derandomize=True, max_examples=150)
@given(st.text())
def test_composed_and_decomposed_text_are_alike(text):
    decomposed = unicodedata.normalize("NFD", text)
    assert 0 <= transcript_stability(text) == transcript_stability(decomposed) <= 1
    assert normalise(text) == normalise(decomposed)
