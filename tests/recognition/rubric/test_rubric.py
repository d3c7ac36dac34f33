import json
import subprocess
import sys
from functools import cache

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quasr_hf.recognition.rubric import Rubric, short_form
from quasr_hf.recognition.rubric.alignment import align_units, align_words
from quasr_hf.recognition.rubric.counting import changed_affix
from quasr_hf.text import Orthography


def rubric_of(*texts, language="erk", **options):
    return Rubric(pd.DataFrame({"language": language, "text": texts}), **options)


def predictions(*pairs, language="erk"):
    return pd.DataFrame(pairs, columns=["reference", "hypothesis"]).assign(language=language)


def errors_of(*pairs, **options):
    return rubric_of("kata", **options).diagnose(predictions(*pairs))["erk"]


def wrong(errors, order):
    return {"".join(gram): count for gram, count in errors.ngrams[order].errors.items()}


def test_kata_heard_as_kada():
    errors = errors_of(("kata", "kada"))
    assert [wrong(errors, order) for order in (1, 2, 3)] == [{"t": 1}, {"at": 1, "ta": 1}, {"kat": 1, "ata": 1}]
    assert [errors.ngrams[order].counts.total() for order in (1, 2, 3)] == [4, 3, 2]
    assert (errors.unit, errors.unit_error_rate) == ("grapheme", 0.25)


def test_an_empty_hypothesis_deletes_everything():
    errors = errors_of(("ka ta", ""), ("", "ka"))
    assert [errors.ngrams[order].error_rate for order in (1, 2, 3)] == [1, 1, 1]
    assert wrong(errors, 2) == {"ka": 1, "at": 1, "ta": 1}


def test_an_insertion_counts_only_strictly_inside_an_ngram():
    errors = errors_of(("kito", "skinton"))
    assert [wrong(errors, order) for order in (1, 2, 3)] == [{}, {"it": 1}, {"kit": 1, "ito": 1}]


def test_the_french_example():
    pair = ("il voit les chats noirs de paris", "voit il les chats noir paris")
    words = errors_of(pair, function_words=["les", "de"]).words
    assert words.affixes.errors == {("suffix", "s"): 1}
    assert words.affixes.counts["suffix", "s"] == 3  # chats, noirs and paris; les is too short
    assert (words.function_words.errors, words.function_words.counts) == ({"de": 1}, {"les": 1, "de": 1})
    assert words.word_order.errors == {("il", "voit"): 1}


@pytest.mark.parametrize(
    ("said", "heard", "affix"),
    [
        ("walked", "walking", ("suffix", "ed")),
        ("walk", "walks", ("suffix", "+s")),
        ("undone", "redone", ("prefix", "un")),
        ("done", "undone", ("prefix", "+un")),
        ("nap̃a", "napa", None),  # the shared stem is na: a mark belongs to its letter
        ("tolm̃", "tolm", ("suffix", "m̃")),
        ("walk", "walkings", None),
        ("go", "gos", None),
    ],
)
def test_affixes(said, heard, affix):
    assert changed_affix(said, heard) == affix


def test_an_added_affix_could_have_hit_any_word_and_insertions_are_counted_apart():
    words = errors_of(("we walk home", "we walks to home"), function_words=["to", "we"]).words
    assert words.affixes.errors == {("suffix", "+s"): 1} and words.affixes.counts["suffix", "+s"] == 3
    assert (words.inserted, words.function_words.errors) == ({"to": 1}, {})


def test_function_words_are_the_thirty_commonest_short_train_words():
    common = [a + b for a in "bcdfgh" for b in "aeiou"]
    rubric = rubric_of(" ".join(common * 2), "zu", "longer " * 9)
    words = rubric.diagnose(predictions(("ba hu zu longer", "")))["erk"].words
    assert words.function_words.errors == {"ba": 1, "hu": 1}


def test_graphemes_keep_marks_and_apostrophes_and_match_the_longest_multigraph():
    rubric = rubric_of("P̃a'a, ʻo-e\u0301!", "ngkpa n ga ng̃", multigraphs=["NG", "ngk", "kp"])
    assert rubric.train_units == [("p̃", "a", "'", "a", "ʻ", "o", "é"), ("ngk", "p", "a", "n", "g", "a", "n", "g̃")]


def test_train_units_follow_the_rows_and_their_declared_letters():
    rows = pd.DataFrame({"language": ["lpa", "erk", "lpa"], "text": ["a:", "b", "c"]}, index=[7, 7, 2])
    assert Rubric(rows.assign(orthography=Orthography(":"))).train_units == [("a", ":"), ("b",), ("c",)]


def test_without_train_rows_the_references_decide():
    words = Rubric(pd.DataFrame()).diagnose(predictions(("ni nafsan", "nafsan")))["erk"].words
    assert words.function_words.errors == {"ni": 1}


def test_similar_words_pair_up():
    assert align_words(["noirs", "de"], ["noir"]) == [(0, 0), (1, None)]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("abc", max_size=9), st.text("abc", max_size=9))
def test_alignment_matches_the_textbook_recursion(reference, hypothesis):
    @cache
    def best(i, j):
        options = []  # min keeps the first of equals
        if i and j:
            options.append((i - 1, j - 1, reference[i - 1] != hypothesis[j - 1], (i - 1, j - 1)))
        options += [(i - 1, j, 1, (i - 1, None))] * bool(i) + [(i, j - 1, 1, (None, j - 1))] * bool(j)
        paths = [(best(a, b)[0] + cost, [*best(a, b)[1], step]) for a, b, cost, step in options]
        return min(paths, key=lambda path: path[0], default=(0, []))

    assert align_units(list(reference), list(hypothesis)) == best(len(reference), len(hypothesis))[1]


def test_the_short_form_has_the_five_most_wrong_of_those_seen_five_times():
    said = "a" * 11 + "b" * 10 + "c" * 9 + "d" * 8 + "e" * 7 + "f" * 6
    table = pd.concat([predictions((said, "")), predictions(("ffffff", "fff"), ("zzzz", ""), language="lpa")])
    errors = rubric_of("a").diagnose(table)
    form = json.loads(json.dumps(short_form(errors)))
    entries = form["phonology"]["uniphone_errors"]
    assert [entry["phone"] for entry in entries] == list("abcfd")
    expected = {"unit": "grapheme", "languages": ["erk", "lpa"], "error_rate": 0.75, "errors": 9, "count": 12}
    assert entries[3] == {"phone": "f", **expected}
    assert "lpa: 7 of 10 graphemes wrong (70.0%)." in form["phonology"]["summary"]
    assert [entry["phone"] for entry in short_form({"lpa": errors["lpa"]})["phonology"]["uniphone_errors"]] == ["f"]


def test_the_short_form_lists_affixes_function_words_and_word_order():
    pair = ("il voit les chats noirs de paris", "voit il les chats noir paris")
    form = short_form({"erk": errors_of(*[pair] * 5, function_words=["les", "de"])})
    assert form["morphology"]["inflection_errors"] == [
        {"language": "erk", "marker": "s", "position": "suffix", "error_rate": 0.333, "errors": 5, "count": 15}
    ]
    assert form["syntax"]["prep_errors"] == [
        {"language": "erk", "prep": "de", "error_rate": 1, "errors": 5, "count": 5}
    ]
    assert form["syntax"]["word_order_errors"] == [{"language": "erk", "error_rate": 0.167, "errors": 5, "count": 30}]


def test_word_rules_do_not_apply_to_a_script_without_spaces():
    errors = rubric_of("今天天气很好", language="wuu").diagnose(predictions(("天气很好", "天很好"), language="wuu"))
    form = short_form(errors)
    assert wrong(errors["wuu"], 1) == {"气": 1}
    assert form["morphology"]["summary"] == form["syntax"]["summary"] == "not_applicable"


def test_the_rubric_loads_no_torch():
    check = "import sys, quasr_hf.recognition.rubric; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
