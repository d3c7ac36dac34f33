import pytest

from quasr_hf.corpus.cleaning import Cleaner, take_speaker
from quasr_hf.text import PLAIN, Orthography


@pytest.mark.parametrize(
    "typed, target",
    [
        ("Kipe mat. [cough]Mes nen", "Kipe mat. Mes nen"),
        ("a [pause of 14 secs] b (4.8 secs) <silence> ((laughs))", "a b"),
        ("{SPEAKER=John M}: Ore.{SPEAKER=J} Itik", "Ore. Itik"),
        ("ipi [unclear] nafsan (?) xxx", "ipi nafsan xxx"),
        ("(o)do [Etago] [long]", "(o)do [Etago] [long]"),
        ("P̃ata 'a:  7a\nm$a a\u0304", "P̃ata 'a: 7a m$a ā"),
    ],
)
def test_only_known_notes_leave_the_text_by_default(typed, target):
    assert Cleaner(PLAIN, {}, {}).clean(typed) == (target, ())


def test_each_kind_of_bracket_is_treated_as_the_corpus_says():
    brackets = {"()": "unwrap", "(())": "drop", "[]": "incomplete", "[sings*]": "drop"}
    typed = "(o)do pot ((boat)) [im.i.] [Sings loudly] [cough] (laughs)"
    assert Cleaner(PLAIN, brackets, {}).clean(typed) == ("odo pot", ("[im.i.]",))


def test_a_bracket_declared_a_letter_is_left_alone():
    assert Cleaner(Orthography("<>"), {"<>": "drop"}, {}).clean("a<b c>d")[0] == "a<b c>d"


def test_the_character_map_takes_the_longest_match_and_maps_once():
    assert Cleaner(PLAIN, {}, {"p$": "p̃", "$": "", "a": "b", "b": "a"}).clean("p$ab $")[0] == "p̃ba"


def test_a_speaker_tag_holds_until_the_next():
    assert take_speaker("ore", "N") == ("N", "N")
    assert take_speaker("{SPEAKER=J} ore", "N") == ("J", "J")
    assert take_speaker("elak {SPEAKER=J} ore", "N") == ("N + J", "J")
