"""Sources of each layout, built all the way to a dataset."""

import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest
from datasets import load_dataset

from quasr_hf.audio import load_audio
from quasr_hf.errors import QuasrError, UnsafeInput
from tests.corpora import (
    build,
    find_tone,
    skipped,
    tones,
    write_catalogue,
    write_clips,
    write_elan,
    write_sound,
    write_story,
    write_table,
    write_text,
)

# Each holds "ipi nafsan" from 2.25 s to 3.25 s of a.wav.
TRANSCRIPTS = {
    "a.trs": '<Trans audio_filename="a"><Episode><Section startTime="0" endTime="3.25"><Turn startTime="0" '
    'endTime="3.25"><Sync time="0"/><Sync time="2.25"/>ipi nafsan</Turn></Section></Episode></Trans>',
    "a.TextGrid": 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n5\n<exists>\n1\n"IntervalTier"\n'
    '"text"\n0\n5\n3\n0\n2.25\n""\n2.25\n3.25\n"ipi nafsan"\n3.25\n5\n""\n',
    "a.flextext": "<document><interlinear-text><paragraphs><paragraph><phrases><phrase "
    'begin-time-offset="2250" end-time-offset="3250"><item type="txt" lang="erk">ipi nafsan</item>'
    "</phrase></phrases></paragraph></paragraphs></interlinear-text></document>",
    "a.txt": "\\_sh v3.0 400 Text\n\n\\ref a.1\n\\ELANBegin 2.250\n\\ELANEnd 3.250\n\\tx ipi nafsan\n",
    "a.xml": '<TEXT id="a"><HEADER><SOUNDFILE href="a.wav"/></HEADER><S id="s1">'
    '<AUDIO start="2.25" end="3.25"/><FORM>ipi nafsan</FORM></S></TEXT>',
    "a.srt": "1\n00:00:02,250 --> 00:00:03,250\nipi nafsan\n",
    "a.vtt": "WEBVTT\n\n00:02.250 --> 00:03.250\nipi nafsan\n",
    "a.csv": "path,start,end,text\na.wav,2.25,3.25,ipi nafsan\n",
    "a.jsonl": '{"audio_filepath": "a.wav", "offset": 2.25, "duration": 1.0, "text": "ipi nafsan"}\n',
}


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("name", [*TRANSCRIPTS, "a.eaf"])
def test_every_format_cuts_the_tone_to_10_ms(source, out, name):
    write_sound(source / "a.wav", rate=44_100, samples=tones([(1, 2, 300), (2.5, 3, 440)], 5, 44_100))
    if name == "a.eaf":
        write_elan(source / name, {"tx": [(0.75, 1.75, "ipi nafsan")]}, [("file:///gone/a.wav", 1500)])
    else:
        write_text(source / name, TRANSCRIPTS[name])
    [row] = build(out, source)
    assert (row["text"], row["recording"], row["start"], row["end"]) == ("ipi nafsan", "a", 2.25, 3.25)
    assert find_tone(load_audio(row)) == pytest.approx((0.25, 0.75, 440), abs=0.01)


def test_a_recording_in_two_formats_with_two_transcripts_enters_once(source, out):
    write_story(source, "a", 4)
    write_sound(source / "a.mp3", 4)
    write_text(source / "a.trs", TRANSCRIPTS["a.trs"])
    write_text(source / "a.txt", "the whole story, untimed")
    shutil.copy(source / "a.eaf", source / "a_backup.eaf")
    assert [row["source_file"] for row in build(out, source)] == ["a.eaf"] * 4


@pytest.mark.parametrize("packed", [False, True])
def test_an_archive_download_gives_the_items_of_one_language(source, out, tmp_path, packed):
    for number, languages in (("001", ["erk"]), ("002", ["bis"]), ("003", ["erk", "bis"])):
        write_story(source / "NT1" / number, f"NT1-{number}-A")
        write_catalogue(source / "NT1" / number, f"NT1-{number}", languages)
    given = shutil.make_archive(tmp_path / "download", "zip", source) if packed else source

    rows = build(out, given, language="erk")
    assert {(r["item"], r["language"], r["access"], r["source_file"]) for r in rows} == {
        ("NT1-001", "erk", "conditions", "NT1/001/NT1-001-A.eaf")
    }
    assert Counter(row["reason"] for row in skipped(out)) == {"another language": 3, "ambiguous language": 3}
    for name in ("README.md", "build-record.json"):
        assert "Cite NT1-001" in (out / name).read_text() and "example.org" not in (out / name).read_text()

    rows = build(out, settings={"languages": [{"item": "NT1-003", "language": "erk"}]})
    assert Counter(row["item"] for row in rows) == {"NT1-001": 3, "NT1-003": 3}


@pytest.mark.parametrize("entry", ["../evil.eaf", "/tmp/evil.eaf", "a\\..\\..\\evil.eaf", "C:/evil.eaf"])
def test_a_zip_entry_that_escapes_is_refused(tmp_path, out, entry):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(entry, "")
    with pytest.raises(UnsafeInput, match="leads out"):
        build(out, tmp_path / "a.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_zip_past_the_size_limit_is_refused(tmp_path, out):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.eaf", "")
        archive.getinfo("a.eaf").file_size = 2 * 10**9
    with pytest.raises(UnsafeInput, match="2,000,000,000 bytes"):
        build(out, tmp_path / "a.zip")


def test_one_unreadable_file_is_skipped_but_an_entity_bomb_stops_the_build(source, out):
    write_story(source)
    write_text(source / "broken.eaf", "<ANNOTATION_DOCUMENT><TIER>")
    assert len(build(out, source)) == 3
    assert [(row["file"], row["reason"]) for row in skipped(out)] == [("broken.eaf", "unreadable file")]
    entities = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    write_text(source / "broken.eaf", f"<!DOCTYPE a [{entities}]><ANNOTATION_DOCUMENT>&e9;</ANNOTATION_DOCUMENT>")
    with pytest.raises(UnsafeInput):
        build(out)


def test_clips_with_a_text_file_beside_each(source, out):
    for name, encoding in (("a", "utf-8"), ("b", "utf-8-sig"), ("c", "utf-16")):
        write_sound(source / f"{name}.wav")
        (source / f"{name}.txt").write_text(f"p̃ata,\r\nm̃ol {name}\r\n", encoding=encoding)
    write_text(source / "d.txt", "its clip is lost")
    assert [row["text"] for row in build(out, source)] == [f"p̃ata, m̃ol {name}" for name in "abc"]
    assert [(row["file"], row["reason"]) for row in skipped(out)] == [("d.txt", "missing audio")]


def test_the_language_flag_renames_one_language_but_never_merges_two(source, out):
    write_clips(source / "tw" / "a.csv", [1], locale=lambda n: "tw")
    assert [row["language"] for row in build(out, source, language="twi")] == ["twi"]
    write_clips(source / "ig" / "a.csv", [2], locale=lambda n: "ig")
    assert [row["language"] for row in build(out)] == ["tw", "ig"]


def test_a_published_dataset_is_a_source_that_keeps_its_splits_and_access(source, out, tmp_path):
    first = build(tmp_path / "first", write_clips(source / "t.csv", range(10)), "access: {closed: c3}")
    columns = ("recording", "text", "split", "access", "duration")
    assert [[r[c] for c in columns] for r in build(out, tmp_path / "first")] == [[r[c] for c in columns] for r in first]


def test_a_hub_id_is_a_source(source, out, tmp_path, monkeypatch):
    build(tmp_path / "first", write_clips(source / "t.csv", range(5)))
    hub = {("someone/speech", "erk"): load_dataset(str(tmp_path / "first")).rename_column("text", "sentence")}
    monkeypatch.setattr("datasets.load_dataset", lambda *name: hub[name])
    assert [row["text"] for row in build(out, "someone/speech:erk")] == [f"nafsan {n}" for n in range(5)]


def test_conversation(source, out):
    left, right = tones([(0, 2, 300), (4, 5, 300)], 6), tones([(1.5, 2.1, 700)], 6)
    write_sound(source / "talk.wav", samples=np.stack([left, right], axis=1))
    write_elan(
        source / "talk.eaf",
        {"tx@A": [(0, 2, "ipi nafsan"), (4, 5, "ore go")], "tx@B": [(1.5, 2.1, "itik a")]},
    )
    assert [(row["speaker"], row["overlap"]) for row in build(out, source)] == [("A", 0.25), ("A", 0)]
    assert [row["reason"] for row in skipped(out)] == ["overlapping speech"]
    assert [row["overlap"] for row in build(out, source, tiers=["tx@A"])] == [0.25, 0]

    rows = build(out, source, {"channels": [{"speaker": "A", "channel": 1}, {"speaker": "B", "channel": 2}]})
    assert [find_tone(load_audio(row))[2] for row in rows] == [300, 700, 300]
    assert rows[0]["split"] == rows[1]["split"]


def test_tags_exclusions_and_languages(source, out):
    texts = [
        "{SPEAKER=N} ore go",
        "itik a",
        "{SPEAKER=J} kulru go",
        "{SPEAKER=K} mi go",
        "{SPEAKER=N} tok a",
        "ale go",
    ]
    write_sound(source / "a.wav", 6)
    write_elan(source / "a.eaf", {"tx": [(n, n + 1, text) for n, text in enumerate(texts)]})
    write_story(source, "secret")
    settings = {
        "language": "erk",
        "exclude": [{"speaker": "J"}, {"recording": "secret"}, {"recording": "a", "start": 4.2, "end": 4.4}],
        "languages": [{"speaker": "K", "language": "bis"}],
    }
    assert [(r["speaker"], r["text"], r["language"]) for r in build(out, source, settings)] == [
        ("N", "ore go", "erk"),
        ("N", "itik a", "erk"),
        ("K", "mi go", "bis"),
        ("N", "ale go", "erk"),
    ]


@pytest.mark.parametrize("settings", ["exclude: [{recording: stroy}]", "access: {closed: [stroy]}"])
def test_a_mistyped_name_to_hold_back_stops_the_build(source, out, settings):
    with pytest.raises(QuasrError, match="nothing in the source matches.*stroy"):
        build(out, write_story(source), settings)


def test_corpus_yaml_can_pair_what_no_rule_would(source, out):
    write_story(source, "NT1-001-A", links=[("NT1-002-A.wav", 0)])
    with pytest.raises(QuasrError, match="another archive item"):
        build(out, source)
    assert len(build(out, source, "pair: {NT1-001-A.eaf: NT1-001-A.wav}")) == 3


def test_tables_named_for_splits_give_them(source, out):
    write_clips(source / "train.tsv", range(10))
    write_table(source / "test.tsv", [{"path": "clips/c0.wav", "text": "again"}])
    rows = build(out, source)
    assert [(row["split"], row["text"]) for row in rows if row["recording"] == "c0"] == [("test", "again")]
    assert Counter(row["split"] for row in rows) == {"train": 8, "validation": 1, "test": 1}


def test_ids_and_splits_last_when_the_source_becomes_a_wider_folder(source, out):
    write_story(source / "2019", "a", 20)
    before = [(row["id"], row["split"]) for row in build(out, source / "2019")]
    write_story(source / "2020", "b", 10)
    rows = build(out, source)
    assert [(row["id"], row["split"]) for row in rows[:20]] == before and len({row["id"] for row in rows}) == 30


def test_a_build_names_what_it_did_not_read_and_what_has_no_language(source, out, tmp_path, caplog):
    write_story(source)
    write_clips(source / "t.csv", [1], language=lambda n: "erk")
    write_sound(source / "lone.wav")
    write_table(source / "own.csv", [{"Tape": "lone.wav", "Lelepa": "ipi"}])
    shutil.make_archive(source / "more", "zip", write_story(tmp_path / "more").parent)
    assert len(build(out, source)) == 4
    for words in ("1, such as lone.wav", "own.csv is not read", "more.zip is not read", "stated for 3 utterances"):
        assert words in caplog.text


def test_an_older_version_adds_neither_its_near_copies_nor_what_is_excluded(source, out):
    write_story(source, "a", 4)
    old = [(0, 0.85, "ipi nafsen"), (1, 1.8, "ipi nafsan 1"), (3.8, 4, "ore go")]
    write_elan(source / "a_old.eaf", {"tx": old}, [("a.wav", 0)])
    rows = build(out, source, {"exclude": [{"file": "a.eaf", "start": 1, "end": 2}]})
    assert [(row["source_file"], row["start"]) for row in rows] == [
        ("a.eaf", 0),
        ("a.eaf", 2),
        ("a.eaf", 3),
        ("a_old.eaf", 3.8),
    ]


def test_common_voice(shared_data, out):
    rows = build(out, shared_data / "twi-commonvoice")
    assert Counter(row["split"] for row in rows) == {"train": 185, "validation": 20, "test": 20}
    assert len({row["recording"] for row in rows}) == 225 and {row["language"] for row in rows} == {"tw"}
    assert Counter(row["file"] for row in skipped(out)) == {"other.tsv": 46, "invalidated.tsv": 1}


def test_limbu_loses_what_is_past_the_end_of_its_truncated_mp3(shared_data, out):
    rows = build(out, shared_data / "limbu-pangloss")
    assert len(rows) + len(skipped(out)) == 620
    past_end = [row["file"] for row in skipped(out) if row["reason"] == "past the end of the recording"]
    # Of the 290 sentences past the end, one has no words and one is talked over.
    assert past_end == ["annotations/crdo-LIF_DANCE.xml"] * 288 and len(rows) == 330


def test_abui_pairs_by_base_name(shared_data, out):
    rows = build(out, shared_data / "formats" / "elan")
    assert [row["recording"] for row in rows] == ["abui_1", "abui_2", "abui_3", "abui_4", "abui_4"]
