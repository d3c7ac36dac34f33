import zipfile

import pytest

from quasr_hf.corpus.formats import format_of, read_document
from quasr_hf.corpus.formats.decoding import MAX_FILE_BYTES
from quasr_hf.corpus.formats.xml import MAX_DEPTH, MAX_XML_BYTES, parse_xml
from quasr_hf.errors import QuasrError, UnsafeInput

TABLE = "audio,text\na.wav,máti\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_one_encoding_option_serves_a_mixed_folder(read, encoding):
    assert read("a.csv", TABLE.encode(encoding), encoding="cp1252").tiers[0].segments[0].text == "máti"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_unmarked_encoding_is_asked_for_and_never_guessed(write, encoding):
    path = write("a.csv", TABLE.encode(encoding))
    assert format_of(path) == "table"
    with pytest.raises(QuasrError, match=r"a\.csv.*--encoding"):
        read_document(path)
    assert read_document(path, encoding=encoding).tiers[0].segments[0].text == "máti"


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_xml_declared_as_latin_1_reads_alike_after_saving_as_utf_8(write, encoding):
    content = '<?xml version="1.0" encoding="ISO-8859-1"?><a>máti</a>'
    assert parse_xml(write("a.xml", content.encode(encoding))).text == "máti"


@pytest.mark.parametrize(
    "content",
    [
        '<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a>&y;</a>',
        '<!DOCTYPE a [<!ENTITY x SYSTEM "beside.txt">]><a>&x;</a>',
        "<a>" * (MAX_DEPTH + 1),
    ],
)
def test_hostile_xml_is_refused(write, content):
    with pytest.raises(UnsafeInput, match="a.xml"):
        parse_xml(write("a.xml", content))


@pytest.mark.parametrize(("name", "limit"), [("a.eaf", MAX_XML_BYTES), ("a.srt", MAX_FILE_BYTES)])
def test_a_file_past_the_limit_is_refused(tmp_path, name, limit):
    with (tmp_path / name).open("wb") as file:
        file.truncate(limit + 1)
    with pytest.raises(UnsafeInput, match="limit"):
        read_document(tmp_path / name)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.getinfo("sheet.xml").file_size = MAX_FILE_BYTES + 1
    with pytest.raises(UnsafeInput, match="unpacks"):
        read_document(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    "suffix",
    ["eaf", "trs", "TextGrid", "flextext", "tbt", "srt", "vtt", "csv", "jsonl", "xlsx", "xml", "doc"],
)
@pytest.mark.parametrize("content", [b"\x89PNG\r\n\x1a\n\0\xff", b"Just a sentence.", b'{"a":' * 5000])
def test_a_file_of_something_else_gives_a_message_that_names_it(read, suffix, content):
    with pytest.raises(QuasrError, match=f"a.{suffix}"):
        read(f"a.{suffix}", content)


def test_a_missing_file_gives_a_message(tmp_path):
    with pytest.raises(QuasrError, match="a.eaf cannot be read"):
        read_document(tmp_path / "a.eaf")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "mati kelo, sulu"),
        ("a.txt", "\\documentclass{article}"),
        ("a.xml", "<!-- <Trans> --><item/>"),
        ("a.pfsx", "<preferences/>"),
        ("a.json", '{"@graph": [{"path": "a.wav", "text": "Open"}]}'),
        ("a.csv", "file,speaker,date\na.wav,A,1998"),
        ("a.db", b"SQLite format 3\0"),
    ],
)
def test_other_files_have_no_format(write, name, content):
    assert format_of(write(name, content)) is None
