import csv
import datetime
import io

import openpyxl
import pytest

from quasr_hf.corpus.formats import format_of, read_document
from quasr_hf.errors import QuasrError

TIMED_ROWS = [("a.wav", 0.5, 62.25, "ŋa ti")]
QUOTATIONS = ['"mati kelo', 'sulu "pare" lo', '"nako"', 'lemi, tu"']


def rows(document):
    return [(s.audio, s.start, s.end, s.text) for s in document.tiers[0].segments]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "audio,start,end,text\na.wav,0.5,62.25,ŋa ti"),
        (
            "a.CSV",
            '\ufeffTapes, "1998\r\n\r\nFile Name;Begin (s);End (s);Text\r\n;;;\r\na.wav;0,5;62,25;ŋa ti',
        ),
        ("a.csv", "sep=;\npath;start_ms;end_ms;sentence\na.wav;500;62.250;ŋa ti"),
        ("a.tsv", "wav\tstart time\tend time\traw_text\ttext\na.wav\t00:00:00.5\t1:02.25\tŊa ti!\tŋa ti"),
        ("a.txt", "audio\tonset\toffset\ttext\r\na.wav\t0.5\t62.25\tŋa ti".encode("utf-16")),
        ("a.json", '{"audio_filepath": "a.wav", "offset": 0.5, "duration": 61.75, "text": "ŋa ti"}\n'),
        ("a.json", '[{"audio": {"path": "a.wav"}, "start": 0.5, "end": "62.25", "text": "\\u014ba ti"}]'),
    ],
)
def test_one_row_in_many_spellings(write, name, content):
    path = write(name, content)
    assert format_of(path) == "table"
    assert rows(read_document(path)) == TIMED_ROWS


def test_workbook_with_a_cover_sheet_a_title_and_time_cells(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this corpus"])
    sheet = workbook.create_sheet()
    for row in (["Tapes"], [], ["Audio", "Start", "End", "Text"]):
        sheet.append(row)
    sheet.append(["a.wav", datetime.time(0, 0, 0, 500000), datetime.timedelta(seconds=62.25), "ŋa ti", "note"])
    workbook.save(tmp_path / "a.xlsx")
    assert format_of(tmp_path / "a.xlsx") == "table"
    assert rows(read_document(tmp_path / "a.xlsx")) == TIMED_ROWS


@pytest.mark.parametrize("texts", [QUOTATIONS, ['"mati', 'kelo"'], ['"nako"', "lo"]])
def test_quotes_in_an_unquoted_tsv_belong_to_the_transcript(read, texts):
    content = "path\tsentence\n" + "".join(f"{n}.mp3\t{text}\n" for n, text in enumerate(texts))
    assert [row[3] for row in rows(read("a.tsv", content))] == texts


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
def test_quoting_by_a_writer_is_undone(read, delimiter, quoting):
    texts, file = [*QUOTATIONS, "two\nlines"], io.StringIO()
    table = [("path", "text"), *((f"{n}.wav", text) for n, text in enumerate(texts))]
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(table)
    assert [row[3] for row in rows(read("a.tsv", file.getvalue()))] == texts


def test_a_duration_alone_is_a_whole_clip(read):
    document = read("a.jsonl", '{"audio_filepath": "a.wav", "duration": 3.2, "text": "ma"}')
    assert document.holds_clips
    assert rows(document) == [("a.wav", None, None, "ma")]


def test_times_without_an_audio_column_annotate_one_recording(read):
    document = read("a.csv", "start,end,text\n1,2,ma")
    assert not document.holds_clips
    assert rows(document) == [("", 1, 2, "ma")]


def test_speaker_language_and_split_are_read(read):
    content = "client_id\tpath\tsentence_id\tsentence\tlocale\tsplit\nc7\ta.mp3\ts1\tma\ttw\tDev"
    (row,) = read("a.tsv", content).tiers[0].segments
    assert (row.id, row.speaker, row.language, row.split) == ("a.mp3", "c7", "tw", "validation")


def test_ids_survive_new_rows_another_order_and_corrections(read):
    before = read("a.csv", "audio,start,end,text\na.wav,1,2,ma\na.wav,3,4,lo").tiers[0].segments
    after = read("a.csv", "audio,start,end,text\nb.wav,1,2,su\na.wav,3,4,lō\na.wav,1.0,2,ma").tiers[0].segments
    assert [after[2].id, after[1].id] == [segment.id for segment in before]
    assert len({segment.id for segment in after}) == 3


def test_the_user_can_name_the_columns(write):
    path, columns = write("a.csv", "Tape,Nafsan,text\na.wav,ma,it fell"), {"audio": "Tape", "text": "nafsan"}
    assert format_of(path) is None
    assert format_of(path, columns=columns) == "table"
    assert rows(read_document(path, columns=columns)) == [("a.wav", None, None, "ma")]


@pytest.mark.parametrize("row", ["a.wav,soon,4,lo", "a.wav,3,,lo", "a.wav,,,lo", ",3,4,lo", "a.wav,3,4,#NAME?"])
def test_a_bad_row_is_marked_and_the_rest_is_kept(read, row):
    good, bad = read("a.csv", f"audio,start,end,text\na.wav,1,2,ma\n{row}").tiers[0].segments
    assert not good.problem
    assert bad.problem


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("audio,gloss\na.wav,ma", 'no "text" column; it holds "audio", "gloss"'),
        ("audio,sentence,transcript\na.wav,ma,lo", '"sentence", "transcript" could each be the text'),
        ("audio,text\na.wav,ma, lo", "line 2: the row has 3 cells"),
        ('audio,text\na.wav,"ma\nb.wav,lo', "line 2: the row cannot be read"),
        ('audio,text\na.wav,"ma\nb.wav,lo"', "line 2: a quote opens here"),
        ("audio,start,text\na.wav,1,ma", "no end or duration"),
        ('audio,start,end,text\na.wav,0.5,"1,250",ma', 'line 2: "1,250" could be'),
        ("audio,start,end,text\na.wav,500,2250,ma", "start_ms"),
        ("audio,text,split\na.wav,ma,tset", 'line 2: "tset" is not a split'),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(read, content, message):
    with pytest.raises(QuasrError, match=message):
        read("a.csv", content)
