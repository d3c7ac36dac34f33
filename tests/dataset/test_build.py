import json
import shutil
from collections import Counter

import numpy as np
import pytest
from filelock import FileLock

from quasr_hf.audio import load_audio
from quasr_hf.dataset.build import BuildOptions, build_dataset, publish, stage
from quasr_hf.dataset.folder import is_built, open_dataset
from quasr_hf.errors import QuasrError
from quasr_hf.text import transcript_stability
from tests.corpora import (
    build,
    rows_of,
    skipped,
    write_catalogue,
    write_clips,
    write_elan,
    write_sound,
    write_story,
    write_table,
    write_text,
)


@pytest.fixture
def table(tmp_path):
    return write_clips(tmp_path / "source" / "clips.csv", range(10))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out é"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def placed(rows):
    return {row["id"]: (row["recording"], row["split"]) for row in rows}


def test_a_row_has_every_column_and_no_local_path(tmp_path, out):
    clip = write_sound(tmp_path / "elsewhere" / "c.wav", 0.5, rate=44_100)
    typed = "P̃a\u0304ta  [cough] m̃ol."
    table = write_table(tmp_path / "source" / "t.csv", [{"path": clip, "text": typed, "speaker": "Ana"}])
    [row] = build(out, table, language="erk")
    assert len(load_audio(row)) == 8000 and row.pop("audio")["path"] == f"{row['id']}.flac"
    assert row.pop("id").startswith("erk-") and isinstance(row.pop("tier"), str)
    assert row == {
        **{"language": "erk", "speaker": "Ana", "item": "", "access": "unknown", "source_file": "t.csv"},
        **{"recording": "c", "start": 0, "end": 0.5, "duration": 0.5, "overlap": 0},
        **{"raw_text": typed, "text": "P̃āta m̃ol.", "reviewed": False, "split": "train"},
    }
    leaking = [name.name for name, content in contents(out).items() if tmp_path.name.encode() in content]
    assert leaking == ["build-record.json"]
    assert tmp_path.name not in json.dumps(json.loads((out / leaking[0]).read_text())["description"])


def test_bad_input_is_skipped_with_its_reason(tmp_path, out, caplog):
    source = tmp_path / "source"
    for name, seconds in (("good", 1), ("short", 0.05), ("long", 31), ("cut", 2), ("wordy", 1)):
        write_sound(source / f"{name}.wav", seconds)
    write_sound(source / "silent.wav", samples=np.zeros(8000))
    write_sound(source / "nan.wav", samples=np.full(8000, np.nan), subtype="FLOAT")
    write_text(source / "broken.wav", "not sound")
    for name in ("cut.wav", write_sound(source / "cut3.mp3", 3).name):
        (source / name).write_bytes((source / name).read_bytes()[: (source / name).stat().st_size // 2])
    cases = [
        ("gone.wav", "", "", "=1+1", "missing audio"),
        ("silent.wav", "", "", "a", "silent"),
        ("broken.wav", "", "", "a", "unreadable audio"),
        ("nan.wav", "", "", "a", "unreadable audio"),
        ("short.wav", "", "", "a", "too short"),
        ("long.wav", "", "", "a", "over 30 s"),
        ("cut.wav", "", "", "a", "truncated audio"),
        ("cut3.mp3", "", "", "a", "truncated audio"),
        ("good.wav", "0.5", "1.5", "a", "past the end of the recording"),
        ("good.wav", "0.1", "0.3", " ", "empty text"),
        ("good.wav", "0.2", "0.4", "[cough] ...", "no words in the text"),
        ("wordy.wav", "", "", "p̃" * 200, "text too long for the decoder"),
        ("good.wav", "", "", "the " * 400, None),
    ]
    rows = [dict(zip(("path", "start", "end", "text"), case, strict=False)) for case in cases]
    caplog.set_level("INFO", "quasr_hf")
    write_table(source / "timed.csv", [row for row in rows if row["start"]])
    write_table(source / "clips.csv", [{"path": r["path"], "text": r["text"]} for r in rows if not r["start"]])
    assert len(build(out, source)) == 1
    expected = [(case[0].split(".")[0], case[-1]) for case in cases[:-1]]
    assert sorted((row["recording"], row["reason"]) for row in skipped(out)) == sorted(expected)
    assert "'=1+1" in [row["text"] for row in skipped(out)]
    assert "Kept 1 of 13 utterances (2 " in caplog.text


def test_a_rebuild_returns_the_correction_and_keeps_ids_and_splits(table, out):
    before = build(out, table)
    write_clips(table, range(39, -1, -1), text=lambda n: f"corrected {n}")
    sources = contents(table.parent)
    build_dataset(out)
    after = rows_of(out)
    assert placed(before).items() <= placed(after).items()
    assert Counter(row["split"] for row in after) == {"train": 32, "validation": 4, "test": 4}
    assert after[0]["text"] == "corrected 0" and open_dataset(out).splits["test"][0]["text"].startswith("corr")
    assert len(list((out / "data").iterdir())) == 3 and contents(table.parent) == sources


def test_ids_survive_moved_boundaries_a_renamed_tier_and_a_spell_away(tmp_path, out):
    story = write_story(tmp_path / "source", count=20)
    before = build(out, story.parent)
    write_elan(story, {"tx@Ana": [(n + 0.1, n + 0.9, "ipi nafsan") for n in range(10, 20)]})
    build(out)
    write_elan(story, {"tx@Ana": [(n + 0.1, n + 0.9, "ipi nafsan") for n in range(20)]})
    assert [(r["id"], r["split"]) for r in build(out)] == [(r["id"], r["split"]) for r in before]


def test_ids_survive_renumbered_annotations_and_a_corrected_offset(tmp_path, out):
    story = write_story(tmp_path / "source", count=22)
    rows = [(n, n + 0.8, f"ipi nafsan {n}") for n in range(21)]

    def places(rows, offset_ms=0):
        write_elan(story, {"tx": rows}, [("story.wav", offset_ms)])
        return {row["text"]: (row["id"], row["split"]) for row in build(out, story)}

    before = places(rows[1:])
    grown = places(rows)
    assert before.items() < grown.items() and len({id for id, _ in grown.values()}) == 21
    assert places(rows) == grown
    shutil.rmtree(out)
    assert places(rows) == places(rows, offset_ms=1000)


def test_builds_repeat_exactly_and_corpora_with_no_language_share_no_id(table, tmp_path):
    other = write_clips(tmp_path / "other" / "clips.csv", range(10), text=lambda n: f"tok {n}")
    one, again = build(tmp_path / "one", table), build(tmp_path / "again", table)
    assert one == again and open_dataset(tmp_path / "one").content_hash == open_dataset(tmp_path / "again").content_hash
    assert not placed(one).keys() & placed(build(tmp_path / "two", other)).keys()


def test_a_clip_given_in_two_splits_stays_only_in_the_held_out_one(table, out):
    dev, test = write_clips(table.parent / "d.csv", [8, 20]), write_clips(table.parent / "t.csv", [9, 20, 21])
    rows = build(out, table, dev_source=dev, test_source=test)
    held_out = [(row["recording"], row["split"]) for row in rows if row["split"] != "train"]
    assert held_out == [("c20", "test"), ("c21", "test"), ("c8", "validation"), ("c9", "test")]
    assert len(rows) == 12 and build(out) == rows


@pytest.mark.parametrize("step", ["dataset.builder.assign_splits", "dataset.storage.write_record"])
def test_an_interrupted_build_leaves_the_folder_as_it_was(table, out, monkeypatch, step):
    build(out, table)
    before = contents(out)
    write_clips(table, range(20))

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(f"quasr_hf.{step}", interrupt)
    with pytest.raises(KeyboardInterrupt):
        build_dataset(out)
    assert contents(out) == before


@pytest.mark.parametrize("moves", range(6))
def test_a_build_killed_while_publishing_leaves_a_whole_dataset(table, out, monkeypatch, moves):
    build(out, table)
    write_clips(table, range(20))
    allowed = iter(range(moves))
    monkeypatch.setattr("quasr_hf.dataset.storage.move_into_place", lambda a, b: (next(allowed), a.replace(b)))
    with pytest.raises(StopIteration):
        build_dataset(out)
    assert len(rows_of(out)) == 10 and sum(map(len, open_dataset(out).splits.values())) in (10, 20)


def test_the_users_own_files_survive(table, out):
    own = {"README.md": "# My notes", "corpus.yaml": "language: erk # mine", "data/train-notes.parquet": "x"}
    for name, text in own.items():
        write_text(out / name, text)
    build(out, table)
    write_clips(table, range(12))
    assert len(build(out)) == 12 and {name: (out / name).read_text() for name in own} == own


def test_an_edited_card_is_kept_and_serves_no_stale_rows(table, out):
    build(out, table)
    edited = write_text(out / "README.md", (out / "README.md").read_text() + "Thanks to all.").read_text()
    write_clips(table, range(12))
    assert len(build(out)) == 12 and (out / "README.md").read_text() == edited


def test_a_folder_can_be_its_own_source_and_be_moved(table, tmp_path):
    before = build(table.parent, table.parent)
    shutil.move(table.parent, tmp_path / "moved é")
    assert build(tmp_path / "moved é") == before and not skipped(tmp_path / "moved é")


def test_corpus_yaml_names_the_source_and_an_edit_there_beats_an_old_flag(table, out):
    before = build(out, settings="source: ../source/clips.csv", language="erk")
    after = build(out, settings="source: ../source/clips.csv\nlanguage: bis")
    assert {row["language"] for row in after} == {"bis"}
    assert [row["split"] for row in after] == [row["split"] for row in before]


def test_two_builds_of_one_folder_do_not_mix(table, out):
    out.mkdir()
    with FileLock(out / ".build.lock"), pytest.raises(QuasrError, match="Another build"):
        build(out, table)


def test_whatever_scoring_adds_is_published(table, out):
    with stage(out, BuildOptions(table, scores=False)) as staged:
        publish(staged, staged.splits.map(lambda text: {"trust": 0.5, "q_scorer": "ears"}, input_columns="text"))
    assert {row["trust"] for row in rows_of(out)} == {0.5}
    assert "acoustic: ears" in (out / "README.md").read_text()


def test_an_unbuilt_folder_gives_the_command_and_a_newer_one_is_refused(table, out):
    assert not is_built(out)
    with pytest.raises(QuasrError, match="quasr build .*out é --source"):
        open_dataset(out)
    build(out, table)
    record = out / "build-record.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 2}))
    for use in (open_dataset, build_dataset):
        with pytest.raises(QuasrError, match="Upgrade"):
            use(out)


def test_the_description_travels_in_the_card(tmp_path, out):
    table = write_clips(tmp_path / "source" / "t.csv", range(3), text=lambda n: "ab7de [fg]")
    settings = {
        **{"synthetic": True, "orthography": {"letters": "7"}, "brackets": {"[]": "incomplete"}},
        "description": "<script>",
        "training": {"all": {"warmup_steps": 1, "seed": 2}, "paper": {"warmup_steps": 45}},
    }
    build(out, table, settings)
    copy = shutil.copytree(out, tmp_path / "copy", ignore=shutil.ignore_patterns("*.json", "*.yaml"))
    for opened in (open_dataset(out), open_dataset(copy)):
        assert opened.synthetic and opened.training_defaults("paper") == {"warmup_steps": 45, "seed": 2}
        assert transcript_stability("ab7de [fg]", opened.orthography) == pytest.approx(8 / 9)
    body = (out / "README.md").read_text().split("\n---\n")[1]
    assert "**Synthetic.**" in body and "<script>" not in body


def test_closing_an_item_needs_no_rebuild_and_opening_one_cannot_override_the_archive(tmp_path, out):
    for item, access in (("AB1-001", "Open"), ("AB1-002", "Closed")):
        write_story(tmp_path / "source" / item, f"{item}-A")
        write_catalogue(tmp_path / "source" / item, item, access=access)
    write_story(tmp_path / "source", "mine")
    rows = build(out, tmp_path / "source", "access: {level: open}")
    assert {row["item"]: row["access"] for row in rows} == {
        "AB1-001": "conditions",
        "AB1-002": "closed",
        "": "open",
    }
    write_text(out / "corpus.yaml", "access: {private: [mine], allow_closed: [AB1-002], rights: ours}")
    access = json.loads(json.dumps(open_dataset(out).access))
    assert (access["closed"], access["blocked"], access["rights"]) == (["AB1-002", "mine"], ["mine"], "ours")
    assert not access["needs_rebuild"]
    for settings in ("exclude: [{item: AB1-001}]", "access: {closed: [mien]}"):
        write_text(out / "corpus.yaml", settings)
        assert open_dataset(out).access["needs_rebuild"]
