import json

import pytest

from quasr_hf.cli import main
from quasr_hf.corpus.decisions import read_decisions
from quasr_hf.errors import QuasrError
from tests.corpora import build, rows_of, skipped, write_elan, write_story, write_text
from tests.reviewing import decision, save


@pytest.fixture
def story(tmp_path):
    return write_story(tmp_path / "source", count=40)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def rows(out, story):
    return build(out, story.parent, language="erk")


def retype(story, old, new):
    write_text(story, story.read_text(encoding="utf-8").replace(old, new))


def test_decisions_apply_now_and_in_later_builds(tmp_path, out, story, rows):
    original = story.read_bytes()
    download = save(
        tmp_path / "Downloads" / "anything (1).json",
        decision(rows[0], "right"),
        decision(rows[1], "corrected", "pa\u0304ta [cough] m̃ol"),
        decision(rows[2], "dropped", reviewer="AB"),
    )
    assert main(["build", str(out), "--review", str(download)]) == 0
    first = rows_of(out)
    download.unlink()

    assert build(out) == first
    assert [(r["id"], r["split"]) for r in first] == [(r["id"], r["split"]) for r in rows[:2] + rows[3:]]
    assert [row["reviewed"] for row in first] == [True, True] + [False] * 37
    assert (first[1]["raw_text"], first[1]["text"]) == ("pa\u0304ta [cough] m̃ol", "pāta m̃ol")
    assert [(s["reason"], s["detail"], s["text"]) for s in skipped(out)] == [
        ("dropped in review", "by AB", "ipi nafsan 2")
    ]
    assert story.read_bytes() == original


def test_a_later_edit_of_the_source_wins_and_is_reported(out, story, rows, caplog):
    save(
        out / "review-first (2).json",
        decision(rows[0], "corrected", "from the review"),
        decision(rows[1], "dropped"),
        decision(rows[2], "right"),
        decision(rows[3], "corrected", "typed in both"),
    )
    retype(story, "ipi nafsan 0", "from ELAN")
    retype(story, "ipi nafsan 1", "mended")
    retype(story, 'TIME_VALUE="2800"', 'TIME_VALUE="2600"')
    retype(story, "ipi nafsan 3", "typed in both")
    assert [(row["text"], row["reviewed"]) for row in build(out)[:4]] == [
        ("from ELAN", False),
        ("mended", False),
        ("ipi nafsan 2", False),
        ("typed in both", True),
    ]
    assert caplog.text.count("edited since the review") == 3


def test_the_latest_decision_holds_whatever_the_order_of_files(tmp_path, out, rows, caplog):
    later = save(
        tmp_path / "a.json",
        decision(rows[0], "corrected", "later", "AB", "2027-01-02T09:00:00Z"),
        decision(rows[1], "undecided", "", "AB", "2027-01-02T09:00:00Z"),
    )
    earlier = save(
        tmp_path / "b.json",
        *(decision(row, "dropped", "", "CD", "2027-01-02T19:00:00+11:00") for row in rows[:2]),
    )
    assert len(build(out, review=earlier)) == 38
    merged = build(out, review=[later, earlier])
    assert [(row["text"], row["reviewed"]) for row in merged[:2]] == [
        ("later", True),
        ("ipi nafsan 1", False),
    ]
    assert [(r["id"], r["split"]) for r in merged] == [(r["id"], r["split"]) for r in rows]
    assert len(read_decisions(out / "review-decisions.json")) == 4
    assert caplog.text.count("Reviewers disagree") == 1


def test_a_decision_from_an_old_report_cancels_none_about_the_present_text(tmp_path, out, story, rows):
    retype(story, "ipi nafsan 0", "from ELAN")
    current = decision(build(out)[0], "corrected", "mended")
    from_old_report = decision(rows[0], "dropped", at="2027-02-01T00:00:00Z")
    assert build(out, review=save(tmp_path / "r.json", current, from_old_report))[0]["text"] == "mended"


def test_a_decision_follows_its_clip_through_renumbering_and_a_new_language(tmp_path, out, story, rows):
    build(out, review=save(tmp_path / "r.json", decision(rows[5], "corrected", "mended")))
    write_elan(story, {"tx": [(n, n + 0.8, f"ipi nafsan {n}") for n in range(2, 40)]})
    assert [row["start"] for row in build(out, language="llp") if row["text"] == "mended"] == [5]


def test_a_correction_that_cannot_be_trained_on_is_skipped(tmp_path, out, rows):
    build(out, review=save(tmp_path / "r.json", decision(rows[0], "corrected", "[laughs]")))
    assert [skip["reason"] for skip in skipped(out)] == ["no words in the text"]


def test_decisions_kept_inside_the_source_are_no_transcript(story):
    folder = story.parent / "dataset"
    rows = build(folder, story.parent, language="erk")
    save(folder / "review-a.json", decision(rows[0], "right"))
    build(folder)
    assert len(build(folder)) == 40 and not skipped(folder)


def test_another_corpus_s_decisions_are_refused_and_not_kept(tmp_path, out, rows):
    foreign = save(tmp_path / "r.json", decision(rows[0] | {"id": "erk-0123456789abcdef"}, "dropped"))
    with pytest.raises(QuasrError, match="r.json is about none"):
        build(out, review=foreign)
    assert rows_of(out) == rows and not list(out.glob("review-*"))


ROW = {
    "id": "erk-1",
    "source_file": "a.eaf",
    "tier": "tx",
    "recording": "a",
    "start": 0,
    "end": 1,
    "raw_text": "a",
}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<html>", "cannot be read as review decisions"),
        ([], "lists no decisions"),
        ({"decisions": []}, "no format_version"),
        ({"format_version": 2, "decisions": []}, "Upgrade"),
        ({"verdict": "fine"}, 'decision 1 is "fine"'),
        ({"verdict": "corrected"}, "correction with no text"),
        ({"correction": "\ud800"}, 'no text under "correction"'),
        ({"start": "0:01"}, 'no number under "start"'),
        ({"decided_at": "2027-01-02T10:00"}, "no time zone"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    if isinstance(content, dict) and "decisions" not in content:
        content = {"format_version": 1, "decisions": [decision(ROW, "right") | content]}
    path = write_text(tmp_path / "bad.json", content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(QuasrError, match=f"bad.json.*{message}"):
        read_decisions(path)
