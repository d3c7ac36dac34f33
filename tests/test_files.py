import csv

import pytest

from quasr_hf.errors import QuasrError
from quasr_hf.files import folder_written_whole, unguarded, write_csv, write_text, written_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), written_whole(tmp_path / "a.txt") as partial:
        partial.write_text("half of the n")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", ["x"], [["=1+1"], ["-ka"], ["@A"], [-1.5], ["p̃a"]])
    assert (tmp_path / "a.csv").read_text("utf-8").split() == ["x", "'=1+1", "'-ka", "'@A", "-1.5", "p̃a"]


def test_guarded_text_is_read_back_as_it_was(tmp_path):
    texts = ["-ka", "'-ka", "''=a", "'ka", " +a", "a-", "'"]
    write_csv(tmp_path / "a.csv", ["x"], [[text] for text in texts])
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert [unguarded(row["x"]) for row in csv.DictReader(file)] == texts


def test_a_folder_appears_whole_or_not_at_all_and_never_replaces_one(tmp_path):
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt), folder_written_whole(out, "--out") as folder:
        (folder / "half").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())

    with folder_written_whole(out, "--out") as folder:
        with pytest.raises(QuasrError, match="Another command"), folder_written_whole(out, "--out"):
            pass
        write_text(folder / "inner" / "a.txt", "whole")
    with pytest.raises(QuasrError, match="Choose another --out"), folder_written_whole(out, "--out"):
        pass
    assert [path.relative_to(tmp_path).as_posix() for path in sorted(tmp_path.rglob("*"))] == [
        "out",
        "out/inner",
        "out/inner/a.txt",
    ]
