import numpy as np
import pytest

from quasr_hf.whisper.lexicon import Lexicon
from quasr_hf.whisper.loading import load_processor, load_whisper
from quasr_hf.whisper.ngrams import NGrams
from quasr_hf.whisper.search_weights import SearchWeights
from quasr_hf.whisper.text_model import TextModel
from quasr_hf.whisper.vocabulary import Speller
from tests.miniature import save_whisper

GAP = 9
STORY = ["Nafsan p̃ata, naot.", "naot nafsan p̃ata", "naot kano"]  # one word in eight is seen just once
WEIGHTS = SearchWeights(long_ngrams=0.9, short_ngrams=-0.3, new_word=-1.2)
COST = 1.2 * 7 / 8


@pytest.fixture(scope="module")
def speller(tmp_path_factory):
    folder = save_whisper(tmp_path_factory.mktemp("whisper"))
    return Speller(load_processor(folder).tokenizer, load_whisper(folder))


def paid_for_words(speller, texts, text):
    """The text's score, less the part that two separately counted sets of n-grams explain."""
    token_ids = sorted({speller.end_id, *speller.byte_ids, *speller.spell("".join([*texts, text]), True)})

    def spelt(text):
        return [token_ids.index(token) for token in (*speller.spell(text, True), speller.end_id)]

    model, total = TextModel(texts, speller, token_ids, WEIGHTS), 0
    state = model.start
    for token in spelt(text):
        total, state = total + model.scores(state)[token], model.after(state, token)
    for order, weight in ((10, 0.9), (3, -0.3)):
        ngrams = NGrams(list(map(spelt, texts)), len(token_ids), order)
        tokens = (*ngrams.start, *spelt(text))
        for place in range(order - 1, len(tokens)):
            total -= weight * np.log(ngrams.probabilities(tokens[place - order + 1 : place])[tokens[place]])
    return -total


@pytest.mark.parametrize(
    ("text", "new_words"),
    [
        ("kano p̃ata nafsan", 0),
        ("Kano, (naot) P̃ata?", 0),
        ("", 0),
        ("naf", 1),
        ("naotkano", 1),
        ("pata naot", 1),
        ("ŋŋŋŋ naot zzzz, nao", 3),
    ],
)
def test_each_new_word_pays_once_whatever_its_length_case_or_punctuation(speller, text, new_words):
    assert paid_for_words(speller, STORY, text) == pytest.approx(new_words * COST, abs=1e-3)


@pytest.mark.parametrize("texts", [["ราชา", "ปลา", "นก"], ["naot", "kano", "nafsan"] * 3, ["?"]])
def test_new_words_are_free_where_no_word_comes_twice(speller, texts):
    assert paid_for_words(speller, texts, "ปลานก mita") == pytest.approx(0, abs=1e-3)


def test_the_lexicon_agrees_with_a_look_at_every_word():
    random = np.random.default_rng(0)
    words = {tuple(random.integers(0, 4, random.integers(1, 5)).tolist()) for _ in range(40)}
    beginnings = {word[:length] for word in words for length in range(len(word) + 1)}
    lexicon = Lexicon(words, {GAP})
    for beginning in beginnings:
        going_on = {token for token in range(GAP) if (*beginning, token) in beginnings}
        may_end = not beginning or beginning in words
        assert set(lexicon.keeping_known(beginning)) == going_on | ({GAP} if may_end else set())
        for token in range(GAP):
            assert lexicon.after(beginning, token) == ((*beginning, token) if token in going_on else None)
    assert (lexicon.after(None, 0), lexicon.after(None, GAP)) == (None, ())
