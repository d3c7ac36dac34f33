"""Stops commands at chosen moments, repeats them, and compares the end with an unbroken command's.

    python -m tests.interrupting [SCENARIO ...] [--faults kill ctrl-c full-disk] [--moments 5] [--seed 0]

A moment is a training step or a change to a file, never a time, so a seed always gives the same ones.
Each command runs in a fork of one process that has imported the libraries.
"""

import argparse
import csv
import gc
import io
import json
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

KILL, CTRL_C, FULL_DISK = FAULTS = ("kill", "ctrl-c", "full-disk")
_PRELOADED = [
    f"quasr_hf.{name}" for name in ("cli.study", "cli.sample", "training.self_training", "drafting.transcribe")
]
_CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
_LOCKS = re.compile(r"\.locks?(/|$)")
_VARYING = re.compile(r"\.\d+\.partial|tmp\w{8}|[0-9a-f]{16}")  # in the names of temporary files
_ROOM_BYTES = 64
_TIMED = {"run.json", "metrics.json", "decisions.jsonl"}


@dataclass(frozen=True)
class Ending:
    status: int
    printed: str
    moments: list[str]  # those that were reached, in order


def run_command(argv, folder, fault=None, moment=None):
    """Run `quasr` in `folder`. The fault strikes just before the moment."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    reading, writing = context.Pipe(duplex=False)  # not a file, which a full disk would stop too
    folder.mkdir(parents=True, exist_ok=True)
    child = context.Process(target=_command, args=(list(map(str, argv)), folder.resolve(), fault, moment, writing))
    child.start()
    writing.close()
    with reading, open(reading.fileno(), errors="replace", closefd=False) as stream:
        parts = stream.read().split("\0")
    child.join()
    return Ending(child.exitcode, "".join(parts[::2]), list(dict.fromkeys(parts[1::2])))


def _command(argv, folder, fault, moment, output):
    import torch

    from quasr_hf.cli import main
    from quasr_hf.training import supervision

    gc.freeze()  # going through the libraries' objects would take half of the time
    multiprocessing.set_start_method("fork", force=True)  # or a kill would leak the semaphores of progress bars
    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    torch.set_num_threads(1)
    pending = {moment}

    def reach(name):
        os.write(2, f"\0{name}\0".encode())
        if name in pending:
            pending.clear()
            strike(fault)

    def watch_files(event, details):
        is_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in _CHANGES) and isinstance(details[0], str | Path):
            path = folder / details[0]
            if path.is_relative_to(folder) and not _LOCKS.search(str(path)):
                reach(f"{event} {_VARYING.sub('*', str(path.relative_to(folder)))}")

    def watch_steps(self, args, state, control, **_):
        reach(f"step {state.global_step} of {args.output_dir}")

    supervision._CHECKPOINT_EVERY_S, supervision._ASK_EVERY_STEPS = 0, 3
    supervision.Supervisor.on_step_begin = watch_steps
    if "--untranscribed" in argv:
        _plant_labels()
    sys.addaudithook(watch_files)
    sys.exit(main(argv))


def strike(fault):
    import resource

    if fault == FULL_DISK:  # a write past this size fails in every library, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (_ROOM_BYTES, _ROOM_BYTES))
    else:
        signal.raise_signal(signal.SIGKILL if fault == KILL else signal.SIGINT)


def _plant_labels():
    """A random model writes nothing that could be trusted."""
    from quasr_hf.recognition.decoding import Hypothesis
    from quasr_hf.training import self_training

    self_training.decode = lambda _, clips, *__: [Hypothesis("nafsan", False, [])] * len(clips)
    self_training._trust = lambda pieces, *_: [0.8] * len(pieces)


def contents(folder):
    """A digest of each file, hidden ones too, without what depends on the clock."""
    files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {name: _digest(path) for name, path in files.items() if not _LOCKS.search(name)}


def _digest(path):
    content = path.read_bytes()
    if path.name in _TIMED:
        content = re.sub(rb'"seconds": (\{.*?\}|[\w.-]+)', b"", content, flags=re.DOTALL)
    elif path.suffix == ".eaf":
        content = re.sub(rb'DATE="[^"]*"', b"", content)
    elif path.name in ("results.csv", "summary.csv"):
        rows = csv.DictReader(io.StringIO(content.decode()))
        content = repr([row | {"training_seconds": 0} for row in rows]).encode()
    elif path.name == "report.md" or "checkpoints" in path.parts:  # only their being there is compared
        content = b""
    return sha256(content).hexdigest()


def _looking_whole(folder):
    """When each file was written that a reader would take for finished: drafts, and those of runs and datasets."""
    markers = [*folder.rglob("run.json"), *folder.glob("*/build-record.json")]
    files = [path for marker in markers for path in marker.parent.glob("[!.]*")]
    files += [*folder.glob("*/data/*.parquet"), *folder.rglob("*.eaf")]
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in files if path.is_file()}


def check(argv, folder, blows, expected):
    """Deal each (fault, moment) to a new try of the command, then let it finish. Gives the faults that stopped it."""
    finished, stopped = {}, []
    for fault, moment in [*blows, (None, None)]:
        ending = run_command(argv, folder, fault, moment)
        story = f"{fault} before {moment}, in {blows}:\n{ending.printed}"
        assert "Traceback" not in ending.printed, story
        if moment not in ending.moments or (fault == FULL_DISK and ending.status == 0):  # nothing more was written
            assert ending.status == 0, story
        else:
            assert ending.status == {KILL: -signal.SIGKILL, CTRL_C: 130, FULL_DISK: 1}[fault], story
            assert ending.printed.count("The disk is full") == (fault == FULL_DISK), story
            stopped.append(fault)
        whole, found = _looking_whole(folder), contents(folder)
        assert not (wrong := [name for name in whole if found[name] != expected.get(name)]), f"{wrong} after {story}"
        if argv[0] != "build":  # which always starts over
            assert finished.items() <= whole.items(), f"finished work was lost or done again after {story}"
        finished = whole
    assert found == expected, f"{sorted({name for name, _ in found.items() ^ expected.items()})} after {story}"
    return stopped


def spread(moments, count, seed):
    """One from each of `count` equal stretches."""
    draw = random.Random(seed).random
    return [moments[int((number + draw()) * len(moments) / count)] for number in range(count)]


def scenarios(root, model):
    """Commands by name, on tiny inputs that are made under `root`. They write to the working folder."""
    import soundfile

    from quasr_hf.dataset.demo import DEMO_CORPUS
    from tests.corpora import write_clips, write_sound

    table, dataset = write_clips(root / "source" / "clips.csv", range(12)), root / "erk"
    speech, rate = soundfile.read(DEMO_CORPUS / "synthetic-1.ogg")
    for number in range(3):
        write_sound(root / "audio" / f"{number}.wav", rate=rate, samples=speech[4 * rate * number :][: 4 * rate])
    source = ["--source", table, "--language", "erk"]
    quick = {"num_train_epochs": 2, "per_device_train_batch_size": 3, "lora_rank": 4, "use_cpu": True, "bf16": False}
    flags = ["--dataset", dataset, "--model", model, *(f"--{name}={value}" for name, value in quick.items())]
    greedy = [*flags, "--beams=1", "--output-dir=out"]
    for argv in (["build", dataset, *source], ["train", *greedy, "--variant=baseline", "--max_steps=1"]):
        ending = run_command(argv, root)
        assert ending.status == 0, ending.printed
    return {
        "build": ["build", "erk", *source],
        "train": ["train", *flags, "--variant=TQ", "--beams=2"],  # into runs/erk-TQ
        "saving": ["train", *greedy, "--variant=superloss", "--max_steps=6", "--load_best_model_at_end"],
        "untranscribed": ["train", *greedy, "--variant=baseline", "--untranscribed", root / "audio"],
        "study": ["study", *greedy, "--methods=baseline,TQ", "--seeds=1", "--no-figures"],
        "sample": ["sample", *greedy, "--variant=baseline", "--rounds=2", "--token-samplers", "rho1"],
        "transcribe": ["transcribe", root / "out", root / "audio", "--out", "drafts"],
    }


def unbroken(argv, folder):
    """The moments of a command that is left alone, and what it writes. The folder is then moved out of the way."""
    ending = run_command(argv, folder)
    assert ending.status == 0, ending.printed
    return ending.moments, contents(folder.rename(folder.with_name(f"{folder.name}-unbroken")))


def main():
    from tests.miniature import save_whisper

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="(default: all)")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--moments", type=int, default=5, help="for each fault in each scenario")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ["HF_DATASETS_CACHE"] = str(root / "cache")
        commands = scenarios(root, save_whisper(root / "model"))
        for name in args.scenarios or commands:
            moments, expected = unbroken(commands[name], folder := root / name)
            stopped = Counter()
            for fault in args.faults:
                blows = [(fault, moment) for moment in spread(moments, args.moments, f"{args.seed} {fault}")]
                stopped.update(check(commands[name], folder, blows, expected))
                folder.rename(root / f"{name}-{fault}")
            print(f"{name}: the same end after {json.dumps(stopped)}, of {len(moments)} moments", flush=True)


if __name__ == "__main__":
    main()
