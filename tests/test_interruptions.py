"""A seeded sample of what tests/interrupting.py tries, and the cases that chance would seldom hit."""

import errno
import os
import sys
from types import SimpleNamespace

import pytest

from quasr_hf.cli import main
from quasr_hf.errors import QuasrError
from quasr_hf.files import DiskFull, surfacing_interruptions, write_text, written_whole
from quasr_hf.training import run_folder
from quasr_hf.training.supervision import Supervisor, last_whole_checkpoint
from tests import interrupting
from tests.interrupting import CTRL_C, FULL_DISK, KILL

NEEDS_POSIX = pytest.mark.skipif(os.name != "posix", reason="forks, and sends signals")


@pytest.fixture(scope="module")
def commands(tmp_path_factory, miniature_whisper):
    return interrupting.scenarios(tmp_path_factory.mktemp("inputs"), miniature_whisper)


@NEEDS_POSIX
@pytest.mark.parametrize("name", ["build", "train", "study", "sample", "transcribe"])
def test_a_command_stopped_in_each_way_ends_as_an_unbroken_one(commands, tmp_path, name):
    moments, expected = interrupting.unbroken(commands[name], tmp_path / "work")
    blows = list(zip((FULL_DISK, CTRL_C, KILL), interrupting.spread(moments, 3, seed=0), strict=True))
    assert interrupting.check(commands[name], tmp_path / "work", blows, expected) == [FULL_DISK, CTRL_C, KILL]


@NEEDS_POSIX
def test_a_run_killed_at_its_very_end_is_neither_trained_on_nor_started_again(commands, tmp_path):
    command = [*commands["train"], "--variant=baseline", "--beams=1", "--max_steps=3"]  # a checkpoint in mid-epoch
    moments, expected = interrupting.unbroken(command, tmp_path / "work")
    saving = next(moment for moment in moments if "metrics.json" in moment)
    finishing = max(number for number, moment in enumerate(moments) if "run.json" in moment)
    blows = [(KILL, saving), (KILL, moments[finishing + 1])]
    assert interrupting.check(command, tmp_path / "work", blows, expected) == [KILL, KILL]


def claim(folder, **request):
    return run_folder.claimed_folder(folder, "erk-auto", request)


def test_a_change_is_refused_by_name_once_there_is_any_work(tmp_path):
    with claim(tmp_path, seed=1):
        pass
    with claim(tmp_path, seed=2, data=["a"]):
        write_text(tmp_path / "labelling" / "pieces.arrow", "")
    with pytest.raises(QuasrError, match=r"unfinished run that differs in: seed \(was 2, now 3\), data\."):
        claim(tmp_path, seed=3, data=["b"]).__enter__()
    run_folder.finish(tmp_path, {})
    with pytest.raises(QuasrError, match=r"a finished run that differs in: data\."):
        claim(tmp_path, seed=2, data=["b"]).__enter__()


def test_a_second_command_takes_neither_the_folder_nor_a_new_one_for_the_same_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with claim(None, seed=1) as first, claim(None, seed=2) as second:
        assert (first.name, second.name) == ("erk-auto", "erk-auto-2")
        for folder in (None, first):
            with pytest.raises(QuasrError, match="Another run"):
                claim(folder, seed=1).__enter__()
    with claim(None, seed=2) as again:
        assert again == second


def test_a_run_that_finishes_just_before_the_lock_is_taken_is_not_overwritten(tmp_path, monkeypatch):
    locked = run_folder.locked
    monkeypatch.setattr(run_folder, "locked", lambda *given: run_folder.finish(tmp_path, {}) or locked(*given))
    with pytest.raises(QuasrError, match="finished run"):
        claim(tmp_path, seed=1).__enter__()


@pytest.mark.parametrize("damage", ["half deleted", "emptied", "being saved again", "without its optimiser"])
def test_a_damaged_checkpoint_is_passed_over_and_removed(tmp_path, damage):
    args = SimpleNamespace(output_dir=tmp_path, should_save=True, save_only_model=False)
    for step in (9, 10):
        args.save_only_model = step == 10 and damage == "without its optimiser"
        write_text(weights := tmp_path / f"checkpoint-{step}" / "adapter_model.safetensors", "weights")
        Supervisor().on_save(args, state := SimpleNamespace(global_step=step, max_steps=20), None)
    if damage == "half deleted":
        weights.unlink()
    elif damage == "emptied":
        weights.write_bytes(b"")
    elif damage == "being saved again":
        Supervisor().on_epoch_end(args, state, SimpleNamespace(should_save=True))
    assert last_whole_checkpoint(tmp_path) == str(tmp_path / "checkpoint-9")
    Supervisor().on_train_begin(args, state, None)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint-9"]


def test_a_write_clears_what_killed_ones_left(tmp_path):
    abandoned = [written_whole(tmp_path / "a.txt") for _ in range(2)]
    for writing in abandoned:
        writing.__enter__().write_text("hal")
    write_text(tmp_path / "a.txt", "whole")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "whole"}


@NEEDS_POSIX
@pytest.mark.parametrize("library", ["torch", "safetensors", "pyarrow", "datasets", "tokenizers"])
def test_each_librarys_error_for_lack_of_room_is_recognised(tmp_path, library):
    import resource

    import datasets
    import pyarrow.parquet
    import tokenizers
    import torch
    from safetensors.torch import save_file

    path, numbers = str(tmp_path / "file"), list(range(10_000))
    write = {
        "torch": lambda: torch.save(torch.tensor(numbers), path),
        "safetensors": lambda: save_file({"a": torch.tensor(numbers)}, path),
        "pyarrow": lambda: pyarrow.parquet.write_table(pyarrow.table({"a": numbers}), path),
        "datasets": lambda: datasets.Dataset.from_generator(lambda: ({"a": n} for n in numbers), cache_dir=path),
        "tokenizers": lambda: tokenizers.Tokenizer(tokenizers.models.BPE({str(n): n for n in numbers}, [])).save(path),
    }[library]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    datasets.disable_progress_bars()  # the limit holds for captured output too
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, usual[1]))
    try:
        with pytest.raises(DiskFull), surfacing_interruptions():
            write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        datasets.enable_progress_bars()


@pytest.mark.parametrize("error", [OSError(errno.EACCES, "denied"), QuasrError('"not enough space" is no tier')])
def test_other_errors_are_not_taken_for_a_full_disk(error):
    with pytest.raises(type(error)) as raised, surfacing_interruptions():
        raise error
    assert raised.value is error


def test_a_ctrl_c_that_python_would_drop_stops_the_command(monkeypatch, capsys):
    class Finalised:
        def __del__(self):
            raise KeyboardInterrupt

    statuses = []
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    monkeypatch.setattr(os, "_exit", statuses.append)
    monkeypatch.setattr("quasr_hf.cli.inspect.main", lambda _: Finalised())
    main(["inspect"])
    assert statuses == [130] and capsys.readouterr().err == "quasr inspect: interrupted\n"
