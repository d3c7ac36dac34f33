import pandas as pd
import pytest

from quasr_hf import QuasrError
from quasr_hf.training.further_text import read_further_text


def rows(*languages):
    held_out = pd.DataFrame({"text": ["Kineu a pitlak nta.", "go ipo"]})
    return {"train": pd.DataFrame({"language": languages, "text": "tesa ito"}), "test": held_out}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_sentences_stay_whole_and_a_word_list_becomes_one_line(tmp_path, encoding):
    (path := tmp_path / "a=b.txt").write_text("tesa  ito\r\n\r\nnatam\u0303ol\n e\u0301sum \n", encoding=encoding)
    sentence, words = read_further_text(path, rows("erk"))["erk"]
    assert sentence == "tesa ito"
    assert sorted(words.split()) == ["natam\u0303ol", "\xe9sum"]


def test_held_out_transcripts_are_left_out_however_they_are_typed(tmp_path):
    lines = ["kineu a pitlak nta", "Me KINEU a pitlak nta, go ipan.", "Go ipo!", "go ipo pan", "kineu a pitlak nasum"]
    (path := tmp_path / "text.txt").write_text("\n".join(lines))
    assert read_further_text([path], rows("erk")) == {"erk": ["go ipo pan", "kineu a pitlak nasum"]}


def test_they_are_found_wrapped_over_lines_as_typed_and_in_scripts_without_spaces(tmp_path):
    tables = rows("erk") | {"validation": pd.DataFrame({"text": ["esum̃ tefla ito"], "raw_text": ["esum$ tefla ito"]})}
    (path := tmp_path / "text.txt").write_text("me kineu a\npitlak nta\nesum$ tefla ito\nipo pan", encoding="utf-8")
    assert read_further_text(path, tables) == {"erk": ["ipo pan"]}
    unspaced = {
        "train": pd.DataFrame({"language": ["tha"], "text": ["กินข้าว"]}),
        "test": pd.DataFrame({"text": ["ไปไหน"]}),
    }
    path.write_text("ไปไหน\nสวัสดี\nขอบคุณ", encoding="utf-8")
    assert read_further_text(path, unspaced) == {"tha": ["สวัสดี", "ขอบคุณ"]}


def test_with_several_languages_the_text_must_name_its_own(tmp_path):
    (path := tmp_path / "text.txt").write_text("tesa ito")
    assert read_further_text([f"llp={path}"], rows("erk", "llp")) == {"llp": ["tesa ito"]}
    with pytest.raises(QuasrError, match="erk, llp.*--text CODE="):
        read_further_text([path], rows("erk", "llp"))


@pytest.mark.parametrize(("content", "message"), [(b" \n", "holds no text"), (b"caf\xe9 au lait", "Save it as UTF-8")])
def test_unusable_text_is_named(tmp_path, content, message):
    (path := tmp_path / "text.txt").write_bytes(content)
    with pytest.raises(QuasrError, match=f"text.txt.*{message}"):
        read_further_text([path], rows("erk"))
