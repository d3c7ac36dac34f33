"""Drafts are written, changed as their editors would change them, and built."""

import shutil
import unicodedata

import pympi
import pytest
from praatio import textgrid

from quasr_hf.corpus.loading import read_corpus
from quasr_hf.corpus.settings import CorpusSettings
from quasr_hf.drafting.draft import Draft, Line, Word
from quasr_hf.drafting.drafter import fit_words
from quasr_hf.drafting.elan import write_filled_elan, write_new_elan
from quasr_hf.drafting.jobs import SUFFIXES
from quasr_hf.drafting.segmented import read_segmented
from quasr_hf.drafting.text_formats import TEXT_FORMATS
from quasr_hf.errors import QuasrError
from tests.corpora import build, skipped, write_sound, write_story, write_text
from tests.drafting.segmented import write_segmented

TEXTS = ["ipi nafsán iskei", 'me "ru" <i>to</i> &amp; {\\b} --> \\N', "kin imal", "12"]
UNCHECKED = "unchecked draft"


def line(start, end, text, tier=""):
    return Line(start, end, fit_words([Word(start, start, word) for word in text.split()], start, end), 0.875, tier)


def drafted(folder, format, texts=TEXTS):
    medium = write_sound(folder / "audio" / "stóry 100% [a].wav", 9)
    draft = Draft(tuple(line(2 * n + 0.5, 2 * n + 2, text) for n, text in enumerate(texts)), 9)
    path = folder / "drafts" / medium.with_suffix(SUFFIXES[format]).name
    if format == "eaf":
        write_new_elan(path, draft, medium)
        return path
    return write_text(path, TEXT_FORMATS[format](draft))


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    write_text(path, text.replace(old, new, 1))


def read(folder, **settings):
    """The texts that enter, and the reasons for those left out."""
    with read_corpus({"": str(folder)}, CorpusSettings(**settings)) as (corpus, _):
        assert not corpus.unclear
        reasons = [skip.reason for skip in corpus.skips if skip.text]
        return [utterance.raw_text for utterance in corpus.utterances], reasons


def through_pympi(path, change):
    eaf = pympi.Eaf(str(path))
    change(eaf)
    path.unlink()
    eaf.to_file(str(path))


@pytest.mark.parametrize("format", ["eaf", "textgrid", "srt"])
def test_only_edited_or_approved_lines_enter_wherever_the_file_is_moved(tmp_path, format):
    path = drafted(tmp_path, format)
    path = path.rename(tmp_path / "audio" / path.name)
    saved_again = unicodedata.normalize("NFD", path.read_text(encoding="utf-8")).replace("kin imal", "kin  imal ")
    path.write_text(saved_again, encoding="utf-16", newline="\r\n")
    assert read(tmp_path) == ([], [UNCHECKED] * 4)

    write_text(path, unicodedata.normalize("NFC", saved_again))
    edit(path, "ipi nafsán iskei", "ipi nafsan iskei")
    edit(path, "kin  imal", "kin imal [OK]")
    assert read(tmp_path) == (["ipi nafsan iskei", "kin imal"], [UNCHECKED] * 2)


def test_merging_two_lines_is_no_edit(tmp_path):
    edit(drafted(tmp_path, "srt"), "kin imal", "kin imal ipi nafsán iskei")
    assert read(tmp_path) == ([], [UNCHECKED] * 4)


def test_a_text_draft_enters_once_it_is_edited(tmp_path):
    path = drafted(tmp_path, "txt", ["ipi nafsan", "kin imal"])
    assert read(tmp_path) == ([], [UNCHECKED])
    edit(path, "kin", "ki")
    assert read(tmp_path) == (["ipi nafsan\nki imal"], [])


def test_elan_has_the_words_and_confidences_and_a_relative_link(tmp_path):
    eaf = pympi.Eaf(str(drafted(tmp_path, "eaf")))
    assert eaf.get_annotation_data_for_tier("draft") == [(2000 * n + 500, 2000 * n + 2000, TEXTS[n]) for n in range(4)]
    assert [word[2] for word in eaf.get_annotation_data_for_tier("draft words")] == " ".join(TEXTS).split()
    assert eaf.get_annotation_data_for_tier("draft confidence")[2][:3] == (4500, 6000, "0.88")
    assert eaf.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../audio/stóry 100%25 %5Ba%5D.wav"


def test_a_mark_on_the_checked_tier_of_elan_lets_a_line_in(tmp_path):
    def check(eaf):
        marks = eaf.tiers["draft checked"][1]
        for id, mark in zip(list(marks), ("x", "yes", "no"), strict=False):
            marks[id] = (marks[id][0], mark, *marks[id][2:])

    through_pympi(drafted(tmp_path, "eaf"), check)
    assert read(tmp_path) == (TEXTS[:2], [UNCHECKED] * 2)


def test_a_mark_on_the_checked_tier_of_praat_lets_a_line_in(tmp_path):
    path = drafted(tmp_path, "textgrid")
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False)
    assert [tuple(entry) for entry in grid.getTier("draft").entries][1] == (2.5, 4.0, TEXTS[1])
    grid.getTier("draft checked").insertEntry((2.5, 4.0, "x"))
    grid.save(str(path), "short_textgrid", includeBlankSpaces=True)
    assert read(tmp_path) == ([TEXTS[1]], [UNCHECKED] * 3)


def test_text_copied_to_another_tier_is_still_a_draft_and_a_translation_is_not_taken(tmp_path):
    def work(eaf):
        eaf.add_linguistic_type("own")
        eaf.add_tier("tx", "own")
        eaf.add_annotation("tx", 500, 2000, TEXTS[0])
        eaf.add_annotation("tx", 4500, 6000, "kin imal pur")
        eaf.add_linguistic_type("under", "Symbolic_Association", timealignable=False)
        eaf.add_tier("Tok Ples", "under", parent="draft")
        eaf.add_ref_annotation("Tok Ples", "draft", 1000, "wanpela stori i stap")

    through_pympi(drafted(tmp_path, "eaf"), work)
    assert read(tmp_path) == (["kin imal pur"], [UNCHECKED] * 5)


def test_no_pattern_takes_words_or_confidences(tmp_path):
    edit(drafted(tmp_path, "eaf"), "kin imal", "kin mal")
    assert read(tmp_path, tiers=("draft*",)) == (["kin mal"], [UNCHECKED] * 3)


def test_a_build_lists_the_unchecked_lines(tmp_path):
    source = tmp_path / "source"
    write_story(source)
    edit(drafted(source, "eaf"), "kin imal", "kin mal")
    rows = [row for row in build(tmp_path / "built", source) if row["tier"] == "draft"]
    assert [(row["text"], row["start"], row["end"]) for row in rows] == [("kin mal", 4.5, 6.0)]
    assert [row["reason"] for row in skipped(tmp_path / "built")] == [UNCHECKED] * 3


@pytest.fixture
def segmented(tmp_path):
    write_sound(tmp_path / "in" / "tape.wav", 12)
    tiers = {
        "tx@Ana": [(0, 1, "ipi nafsan iskei"), (1, 2, ""), (6, 7, " ")],
        "tx@Bo": [(3, 4, "")],
        "gesture@Bo": [(3, 5, "")],
    }
    return write_segmented(tmp_path / "in" / "story.eaf", tiers, [("file:///gone/tape.wav", 2000)])


def test_only_the_empty_segments_of_speech_tiers_are_to_be_filled(segmented):
    assert read_segmented(segmented, ()).spans == {"tx@Ana": [(3, 4), (8, 9)], "tx@Bo": [(5, 6)]}
    assert read_segmented(segmented, ["gest*"]).spans == {"gesture@Bo": [(5, 7)]}
    with pytest.raises(QuasrError, match='Its tiers: "tx@Ana", "tx@Bo"'):
        read_segmented(segmented, ["phrase"])


@pytest.mark.parametrize(("name", "labels"), [("default", "  "), ("Channel 1", "xx"), ("ref", ["a.001", "a.002"])])
def test_segments_may_be_blank_labelled_or_numbered(tmp_path, name, labels):
    write_sound(tmp_path / "a.wav", 4)
    path = write_segmented(tmp_path / "a.eaf", {name: [(0, 1, labels[0]), (2, 3, labels[1])], "notes": [(0, 4, "")]})
    assert read_segmented(path, ()).spans == {name: [(0, 1), (2, 3)]}


def test_a_filled_copy_keeps_all_else_and_builds_with_its_speakers(segmented, tmp_path):
    copy = tmp_path / "out" / "story.eaf"
    lines = (line(3, 4, "me ru", "tx@Ana"), line(8, 9, "", "tx@Ana"), line(5, 6, "kin imal", "tx@Bo"))
    write_filled_elan(copy, Draft(lines, 3), read_segmented(segmented, ()))
    before, after = pympi.Eaf(str(segmented)), pympi.Eaf(str(copy))
    assert len(before.tiers) == 3 and before.timeslots.items() <= after.timeslots.items()
    assert all(after.tiers[name][:3] == tier[:3] for name, tier in before.tiers.items())
    assert after.get_annotation_data_for_tier("draft@Ana") == [(1000, 2000, "me ru"), (6000, 7000, "")]
    assert [(m["RELATIVE_MEDIA_URL"], m["TIME_ORIGIN"]) for m in after.media_descriptors] == [
        ("../in/tape.wav", "2000")
    ]

    edit(copy, "kin imal", "kin mal")
    with read_corpus({"": str(copy)}, CorpusSettings()) as (corpus, _):
        found = [(each.speaker, each.start, each.text) for each in corpus.utterances]
    assert found == [("Ana", 2, "ipi nafsan iskei"), ("Bo", 5, "kin mal")]


def test_a_segmented_file_without_its_recording_is_refused(segmented, tmp_path):
    (tmp_path / "alone").mkdir()
    with pytest.raises(QuasrError, match="recording of story.eaf was not found"):
        read_segmented(shutil.copy(segmented, tmp_path / "alone" / "story.eaf"), ())


def test_words_keep_their_times_unless_they_leave_the_span_or_have_no_length():
    words = [Word(0.5, 1.3, "a"), Word(1.5, 1.5, "b"), Word(1.5, 2.6, "c"), Word(2.6, 2.9, "d")]
    times = [(word.start_s, word.end_s) for word in fit_words(words, 1, 2)]
    assert times == [(1, 1.3), (1.5, 1.52), (1.52, 1.98), (1.98, 2)]
