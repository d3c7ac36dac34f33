import pytest
from transformers import WhisperProcessor

from quasr_hf import QuasrError
from quasr_hf.whisper.loading import load_whisper
from quasr_hf.whisper.vocabulary import Speller, Vocabulary, assign_language_tokens, whisper_code


@pytest.fixture(scope="module")
def tokenizer(miniature_whisper):
    return WhisperProcessor.from_pretrained(miniature_whisper, language="mi", task="transcribe").tokenizer


@pytest.fixture(scope="module")
def speller(tokenizer, miniature_whisper):
    return Speller(tokenizer, load_whisper(miniature_whisper))


def test_stock_spelling_is_the_tokenizers(speller, tokenizer):
    text = "P̃ata 'ma:l, ŋā"
    assert [*speller.prefix("mi"), *speller.spell(text, False), speller.end_id] == tokenizer(text).input_ids


@pytest.mark.parametrize("by_character", [False, True])
@pytest.mark.parametrize("text", ["p̃ata , 'ma:l", "a <|endoftext|> <|0.00|> b", "ᤕᤠᤰᤌᤢᤱ"])
def test_any_text_is_spelt_in_text_tokens_and_reads_back(speller, text, by_character):
    tokens = speller.spell(text, by_character)
    assert max(tokens) < speller.end_id
    assert speller.read(tokens) == text


def test_a_restricted_softmax_keeps_the_targets_the_bytes_and_the_end(speller):
    vocabulary = Vocabulary.fit(speller, ["the cat"], [1.0], {}, by_character=False, restricted=True)
    assert set(vocabulary.token_ids) == {*range(256), *speller.spell("the cat", False), 50257}


def test_one_transcript_that_overruns_by_character_gives_the_whole_run_stock_tokens(speller):
    options = {"by_character": True, "restricted": False}
    assert Vocabulary.fit(speller, ["a", "t" * 443], [1, 20], {}, **options).by_character
    assert not Vocabulary.fit(speller, ["a", "t" * 444], [1, 20], {}, **options).by_character


def test_each_language_gets_its_own_token():
    tokens = assign_language_tokens(["erk", "llp", "lpa", "sw"], {"lpa": "Maori"})
    assert tokens == {"erk": "id", "llp": "haw", "lpa": "mi", "sw": "sw"}
    with pytest.raises(QuasrError, match="--stand_in erk=zzz"):
        assign_language_tokens(["erk"], {"erk": "zzz"})


def test_an_archives_code_finds_whispers_own_token():
    expected = {"swh": "sw", "cmn": "zh", "jav": "jw", "nob": "no", "mri": "mi", "Welsh": "cy", "erk": None}
    assert {name: whisper_code(name) for name in expected} == expected
