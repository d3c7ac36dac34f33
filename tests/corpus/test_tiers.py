import pytest

from quasr_hf.corpus.document import Document, Segment, Tier
from quasr_hf.corpus.tiers import TierChoiceError, choose_tiers

SPEECH = ["mati kelo sulu pare", "nako lemi tu", "ngalu ti marese ko", "isa pelu nakwa"]
OTHER_SPEECH = ["wenu sa kiri", "tabo ele muni fa", "rongo vei", "oli kasa temu"]
ENGLISH = ["they went to the garden", "and she was there", "then it rained", "that is the end"]
FRENCH = ["ils sont dans le jardin", "et elle est là", "il pleut sur nous", "c'est une histoire"]
IDS = ["story.001", "story.002", "story.003", "story.004"]
GLOSSES = ["3SG-go garden-LOC", "3PL be.PST", "rain-PFV fall", "DEM end-POSS"]


def tier(name, texts, speaker="", start=0, **facts):
    """A line of 2 s every 10 s from `start`."""
    segments = (Segment(str(n), t, start + 10 * n, start + 10 * n + 2, speaker) for n, t in enumerate(texts))
    return Tier(name, tuple(segments), **facts)


def timed_words(name):
    words = [(10 * n + k / 2, word) for n, line in enumerate(SPEECH) for k, word in enumerate(line.split())]
    return Tier(name, tuple(Segment(str(start), word, start, start + 0.5) for start, word in words))


def choose(tiers, *patterns):
    return choose_tiers(Document("elan", tuple(tiers)), "story.eaf", patterns)


REF = tier("ref", IDS)
CLEAR = {
    "named under identifiers": (
        ["tx"],
        [REF, tier("ft", ENGLISH, parent="ref"), tier("tx", SPEECH, parent="ref")],
    ),
    "alone": (["default"], [tier("default", SPEECH)]),
    "alone in English": (["default"], [tier("default", ENGLISH)]),
    "named, in English": (["text"], [tier("text", ENGLISH), tier("notes", SPEECH)]),
    "named after the language": (["Lelepa"], [tier("English", ENGLISH), tier("Lelepa", SPEECH)]),
    "a contact language under study": (["Bislama"], [tier("Bislama", SPEECH), tier("English", ENGLISH)]),
    "the parent of a contact language": (
        ["Nguna"],
        [tier("Nguna", SPEECH), tier("Bislama", OTHER_SPEECH, parent="Nguna")],
    ),
    "by content alone": (["c"], [tier("a", IDS), tier("b", FRENCH), tier("c", SPEECH), tier("d", GLOSSES)]),
    "by type": (
        ["b"],
        [tier("a", SPEECH, type_name="Translation"), tier("b", OTHER_SPEECH, type_name="Transcription")],
    ),
    "by language": (
        ["text2"],
        [tier("text1", OTHER_SPEECH, language="tpi"), tier("text2", SPEECH, language="erk")],
    ),
    "by a language in the name": (["text_erk"], [tier("text_en", ENGLISH), tier("text_erk", SPEECH)]),
    "identifiers called utterances": (["x"], [tier("utterance", IDS), tier("x", SPEECH, parent="utterance")]),
    "orthography over phonetics": (
        ["Orth"],
        [tier("Phonetic transcription", OTHER_SPEECH), tier("Orth", SPEECH)],
    ),
    "utterances over words": (["x"], [timed_words("words"), tier("x", SPEECH), timed_words("phones")]),
    "utterances over unnamed words": (["y"], [timed_words("x"), tier("y", SPEECH)]),
    "words when there is nothing longer": (["words"], [timed_words("phones"), timed_words("words")]),
    "words in Indonesian": (["Maria"], [tier("Maria", SPEECH), timed_words("Kata")]),
    "a few notes in the pauses": (["Maria"], [tier("Maria", SPEECH * 5), tier("Notes", OTHER_SPEECH, start=5)]),
    "in French": (["Transcription"], [tier("Traduction", FRENCH), tier("Transcription", SPEECH)]),
    "a sparse extra tier": (["x"], [tier("x", SPEECH * 5), tier("y", OTHER_SPEECH[:1])]),
    "tone digits": (["x"], [tier("x", ["ma55", "lo21", "su33", "ki35"])]),
    "FLEx names": (
        ["A_phrase-txt-pos"],
        [tier("A_phrase-txt-pos", SPEECH), tier("A_phrase-gls-en", ENGLISH)],
    ),
    "a controlled vocabulary": (["x"], [tier("x", SPEECH), tier("y", OTHER_SPEECH, transcribes=False)]),
}
TWO_SPEAKERS = {
    "suffixes, speaking at once": [tier("tx@A", SPEECH, "A"), tier("tx@B", OTHER_SPEECH, "B")],
    "one speaks English": [tier("tx@A", SPEECH, "A"), tier("tx@B", ENGLISH, "B", 5)],
    "one says only a word": [tier("x@A", SPEECH, "A"), tier("x@B", ["mm", "mm"], "B", 5)],
    "participants": [tier("one", SPEECH, "A"), tier("two", OTHER_SPEECH, "B", 1)],
    "initials that are also abbreviations": [
        tier("PS transcription", SPEECH),
        tier("GE transcription", OTHER_SPEECH, start=5),
    ],
    "numbered speakers": [tier("Speaker 1", SPEECH), tier("Speaker 2", OTHER_SPEECH, start=5)],
    "numbered speakers, speaking at once": [
        tier("Speaker 1", SPEECH),
        tier("Speaker 2", OTHER_SPEECH[:2], start=0.5),
    ],
    "prefixes, speaking at once": [tier("A_text", SPEECH), tier("B_text", OTHER_SPEECH[:2], start=0.5)],
    "named after people": [tier("Mother", SPEECH), tier("Child", OTHER_SPEECH, start=5)],
    "one named after its speaker": [tier("tx@A", SPEECH, "A"), tier("B", OTHER_SPEECH, "B", 5)],
}
UNCLEAR = {
    "a source and its target": [tier("Source", SPEECH), tier("Target", ENGLISH)],
    "initials like an abbreviation": [tier("JK", SPEECH), tier("MB", OTHER_SPEECH, start=5)],
    "a name that means words": [tier("Maria", SPEECH), tier("Kata", OTHER_SPEECH, start=5)],
    "such a name, who says little": [tier("Maria", SPEECH), tier("Kata", ["mm"], start=5)],
    "such a name, speaking English": [tier("Maria", ENGLISH), tier("Tobi", ENGLISH[::-1], start=5)],
    "two such names": [tier("Tobi", SPEECH), tier("Kata", OTHER_SPEECH, start=5)],
    "a longer such name": [tier("Maria", SPEECH), tier("Gramma", OTHER_SPEECH, start=5)],
    "a name that means a transcription": [tier("Maria", SPEECH), tier("Ort", OTHER_SPEECH, start=5)],
    "such a name beside a keyword": [tier("Maria_tx", SPEECH), tier("Kata_tx", OTHER_SPEECH, start=5)],
    "such a name with a participant": [tier("tx@M", SPEECH, "M"), tier("Kata", OTHER_SPEECH, "Katalin", 5)],
    "only a translation": [REF, tier("Free translation", ENGLISH, parent="ref")],
    "only identifiers": [tier("text", IDS)],
    "only an unnamed translation": [REF, tier("x", ENGLISH, parent="ref")],
    "only a tier called English": [tier("English", ENGLISH)],
    "only a translation by type": [tier("text", ENGLISH, type_name="translation")],
    "a translation beside an empty transcription": [tier("tx", [""] * 4), tier("x", ENGLISH, parent="tx")],
    "English beside an empty transcription": [tier("tx", [""] * 4), tier("x", ENGLISH)],
    "a translation called text": [tier("text", ENGLISH), tier("x", SPEECH)],
    "a translation called text, under the speech": [tier("x", SPEECH), tier("text", ENGLISH, parent="x")],
    "a translation and two unnamed tiers": [
        tier("translation", ENGLISH),
        tier("x", SPEECH),
        tier("y", OTHER_SPEECH),
    ],
    "a translation and a stray line": [tier("translation", ENGLISH), tier("x", SPEECH[:1])],
    "a title called text": [tier("text", ["Rongo vei"]), tier("x", SPEECH)],
    "two unnamed": [tier("Tier 1", SPEECH), tier("Tier 2", OTHER_SPEECH)],
    "two unnamed, at other times": [tier("Tier 1", SPEECH), tier("Tier 2", OTHER_SPEECH, start=5)],
    "two letters at the same times": [tier("A", SPEECH), tier("B", OTHER_SPEECH)],
    "two versions": [tier("transcription 1", SPEECH), tier("transcription 2", OTHER_SPEECH)],
    "two for one speaker": [tier("tx@A", SPEECH, "A"), tier("orth@A", OTHER_SPEECH, "A", 5)],
    "two siblings": [REF, tier("x", SPEECH, parent="ref"), tier("y", OTHER_SPEECH, parent="ref")],
    "a speaker who might be left out": [tier("tx@A", SPEECH, "A"), tier("x@B", OTHER_SPEECH, "B", 5)],
}


@pytest.mark.parametrize("case", CLEAR)
def test_a_clear_file_gives_its_transcription(case):
    names, tiers = CLEAR[case]
    assert [tier.name for tier in choose(tiers)] == names


@pytest.mark.parametrize("case", TWO_SPEAKERS)
def test_each_speaker_gets_a_tier_and_a_name(case):
    first, second = choose([*TWO_SPEAKERS[case], tier("translation", ENGLISH)])
    assert "" != first.segments[0].speaker != second.segments[0].speaker != ""


@pytest.mark.parametrize("case", UNCLEAR)
def test_an_unclear_file_stops(case):
    with pytest.raises(TierChoiceError):
        choose(UNCLEAR[case])


def test_stopping_lists_each_tier_with_a_count_and_a_sample():
    with pytest.raises(TierChoiceError) as error:
        choose([tier("x", ["ma  ti", ""]), REF], "tx@*")
    for part in (
        "story.eaf",
        'no tier matches "tx@*"',
        "--tier",
        '"x" (1 with text): ma ti',
        '"ref" (4 with text)',
    ):
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("tx@a", ["tx@a"]),
        ("TX@*", ["tx@A", "tx@a"]),
        ("tv", ["\\tv"]),
        ("\\tv", ["\\tv"]),
        ("Item[txt]", ["item[txt]"]),
    ],
)
def test_an_exact_name_comes_before_a_pattern(pattern, names):
    tiers = [tier(name, SPEECH) for name in ("tx@A", "tx@a", "\\tv", "item[txt]", "itemt")]
    assert [tier.name for tier in choose(tiers, pattern)] == names


def test_a_file_with_no_text_gives_nothing():
    assert choose([tier("tx", ["", " "])]) == choose([], "tx") == []


def test_empty_segments_stay_in_the_tier():
    assert len(choose([tier("tx", ["ma ti", ""])])[0].segments) == 2
