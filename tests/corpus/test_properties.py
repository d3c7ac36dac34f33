"""What holds of any input: text comes through as typed, and damage gives a message or a sound result."""

import csv
import io
import json
import math
import random
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quasr_hf.corpus.cleaning import Cleaner
from quasr_hf.corpus.document import Document, Segment, Tier
from quasr_hf.corpus.drafts import stamp, with_drafts_marked
from quasr_hf.corpus.formats import read_document
from quasr_hf.corpus.formats.elan import parse_elan
from quasr_hf.corpus.formats.elan_editing import ElanEditor
from quasr_hf.corpus.settings import read_settings
from quasr_hf.corpus.tiers import choose_tiers
from quasr_hf.errors import QuasrError
from quasr_hf.text import PLAIN, normalise, spoken_words, transcript_stability
from tests.corpus.samples import SAMPLES, damaged
from tests.stored_examples import STORED

SEEDED = settings(derandomize=True, max_examples=40, deadline=None, database=None)
ROUNDS = 150
SIGNS = st.sampled_from("\"'\\,;|<>&=[](){}!#- \u0303")
LINES = st.text(SIGNS | st.characters(categories=["L", "M", "N", "P", "S"]), max_size=20).map(lambda t: f"a{t}z")
TEXTS = st.lists(LINES, min_size=1, max_size=4)


def as_table(texts):
    csv.writer(table := io.StringIO()).writerows([("audio", "text"), *((f"{n}.wav", t) for n, t in enumerate(texts))])
    return table.getvalue()


def as_textgrid(texts):
    intervals = "".join(f'{n}\n{n + 1}\n"' + text.replace('"', '""') + '"\n' for n, text in enumerate(texts))
    return f'"ooTextFile"\n"TextGrid"\n0\n9\n<exists>\n1\n"IntervalTier"\n"tx"\n0\n9\n{len(texts)}\n{intervals}'


def as_transcriber(texts):
    lines = "".join(f'<Sync time="{n}"/>{escape(text)}' for n, text in enumerate(texts))
    return f'<Trans><Turn startTime="0" endTime="9">{lines}</Turn></Trans>'


WRITERS = {
    "a.csv": as_table,
    "a.TextGrid": as_textgrid,
    "a.trs": as_transcriber,
    "a.jsonl": lambda texts: "\n".join(json.dumps({"audio": f"{n}.wav", "text": t}) for n, t in enumerate(texts)),
    "a.tbt": lambda texts: "".join(f"\\ref {n}\n\\aud a.wav {n} {n + 1}\n\\tx {t}\n" for n, t in enumerate(texts)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("name", WRITERS)
@SEEDED
@given(texts=TEXTS, encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_text_is_read_as_it_was_written(folder, name, texts, encoding):
    tier = read_document(saved(folder / name, WRITERS[name](texts), encoding)).tiers[-1]
    assert [segment.text.split() for segment in tier.segments] == [text.split() for text in texts]


@SEEDED
@given(texts=TEXTS, name=LINES)
def test_any_tier_added_to_an_elan_file_is_read_back_beside_its_own(folder, texts, name):
    before = read_document(path := saved(folder / "a.eaf", SAMPLES["a.eaf"]))
    editor = ElanEditor(*parse_elan(path, None))
    tier = editor.add_tier(f"{name}\x0b", "added")
    for number, text in enumerate(texts):
        editor.add_timed(tier, number, number + 1, f"{text}\x01")
    editor.write(path)
    *kept, added = read_document(path).tiers
    assert (tuple(kept), added.name) == (before.tiers, f"{name} ")
    assert [(s.start, s.end, s.text) for s in added.segments] == [(n, n + 1, text) for n, text in enumerate(texts)]


@SEEDED
@given(lines=TEXTS, place=st.integers(0))
def test_merging_drafts_is_no_correction_but_adding_a_word_is(lines, place):
    words = " ".join(lines).split()
    corrected = [*words[: place % len(words)], "ŋ" * 30, *words[place % len(words) :]]
    tier = Tier("draft", (Segment("merged", "  ".join(words)), Segment("corrected", " ".join(corrected))))
    segments = with_drafts_marked(Document("textgrid", (tier,)), stamp(lines)).tiers[0].segments
    assert [segment.unchecked for segment in segments] == [True, False]


@SEEDED
@given(checks=st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9))))
def test_a_draft_is_checked_where_a_check_holds_its_middle(checks):
    drafts = Tier("draft", tuple(Segment(str(n), "ma", n - 1, n + 1) for n in range(10)))
    marks = Tier("draft checked", tuple(Segment("", "x", start, end) for start, end in checks))
    segments = with_drafts_marked(Document("textgrid", (drafts, marks)), stamp(["ma"])).tiers[0].segments
    assert [not s.unchecked for s in segments] == [any(a <= n <= b for a, b in checks) for n in range(10)]


@SEEDED
@given(st.text(SIGNS | st.characters(codec="utf-8")))
def test_text_handling_keeps_its_promises(text):
    assert normalise(normalise(text)) == normalise(text)
    assert len(spoken_words(text)) == len(text.split())
    assert transcript_stability(f" {text}\n") == transcript_stability(text)


@SEEDED
@given(st.lists(st.text(st.characters(categories=["Ll", "Lo", "Lm", "Mn"]), min_size=1), min_size=1))
def test_words_of_any_script_lose_nothing_to_cleaning(words):
    text = " ".join(f"a{word}" for word in words)
    cleaned, marks = Cleaner(PLAIN, {}, {}).clean(f"[cough] {text}")
    assert (normalise(cleaned), marks) == (normalise(text), ())
    assert transcript_stability(text) == 1


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_a_message_or_sound_segments(folder, name):
    generator, read = random.Random(0), 0
    for _ in range(ROUNDS):
        try:
            document = read_document(saved(folder / name, damaged(SAMPLES[name], generator)))
            tiers = choose_tiers(document, name)
        except QuasrError as error:
            assert name in str(error)
            continue
        read += 1
        for tier in tiers:
            assert len({segment.id for segment in tier.segments}) == len(tier.segments)
            for segment in tier.segments:
                assert math.isfinite(segment.start or 0) and math.isfinite(segment.end or 0)
                segment.text.encode()
    assert 0 < read < ROUNDS


def test_whatever_elan_file_can_be_read_can_be_edited(folder):
    generator = random.Random(0)
    for _ in range(ROUNDS):
        try:
            before = read_document(path := saved(folder / "a.eaf", damaged(SAMPLES["a.eaf"], generator)))
        except QuasrError:
            continue
        editor = ElanEditor(*parse_elan(path, None))
        editor.add_timed(editor.add_tier("new", "new"), 1, 2, "ma")
        editor.relink_media(folder, folder / "copies")
        editor.ensure_link(folder / "a.wav", 0, folder / "copies")
        editor.write(path)
        assert len(read_document(path).tiers) == len(before.tiers) + 1


def test_a_damaged_corpus_yaml_gives_a_message_or_usable_settings(folder):
    generator, whole = random.Random(0), (STORED / "1" / "corpus.yaml").read_text(encoding="utf-8")
    for _ in range(ROUNDS):
        saved(folder / "corpus.yaml", damaged(whole, generator))
        with suppress(QuasrError):
            cleaner = read_settings(folder).overridden(None, None, None).cleaner
            assert "ma" in cleaner.clean("ma [sings] p$a zz")[0] or cleaner.characters != {"p$": "p̃"}
