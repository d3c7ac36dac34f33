import pytest

from quasr_hf.files import write_csv, write_text, written_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), written_whole(tmp_path / "a.txt") as partial:
        partial.write_text("half of the n")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", ["x"], [["=1+1"], ["-ka"], ["@A"], [-1.5], ["p̃a"]])
    assert (tmp_path / "a.csv").read_text("utf-8").split() == ["x", "'=1+1", "'-ka", "'@A", "-1.5", "p̃a"]
