"""Measure a run's two exports, in their own runtimes, against its greedy decoding.

    python scripts/check_exports.py RUN test.tsv --cases clips 25s long

The table has `path` and `text`. `clips` takes them singly, `long` joins the first of them with pauses,
and `25s` cuts that recording between utterances. The run has one language.
"""

import argparse
import csv
import re
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import torch
from faster_whisper import WhisperModel
from transformers import pipeline

from quasr_hf import ErrorRates, export, load_audio
from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.benchmark.long_recording import join_clips
from quasr_hf.recognition.decoding import decode
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.store import FeatureStore

Method = Callable[[Sequence[np.ndarray]], list[str]]


def ours(recogniser: Recogniser) -> Method:
    [language] = recogniser.vocabulary.language_tokens

    def transcribe(clips: Sequence[np.ndarray]) -> list[str]:
        features = FeatureStore(clips, recogniser.model.config.num_mel_bins)
        return [each.text for each in decode(recogniser, features, [language] * len(clips), torch.float32, greedy=True)]

    return transcribe


def one_call(folder: Path, code: str, beams: int) -> Method:
    """The card's call for a clip."""
    if folder.name == "merged":
        recognise = pipeline("automatic-speech-recognition", str(folder))
        return lambda clips: [each["text"] for each in recognise(list(clips), num_beams=beams, batch_size=4)]
    model = WhisperModel(str(folder), compute_type="int8")
    options = {"language": code, "beam_size": beams, "temperature": 0}
    return lambda clips: [" ".join(each.text for each in model.transcribe(clip, **options)[0]) for clip in clips]


def cut_at_pauses(folder: Path) -> Method:
    """The card's code for anything longer, run as it stands."""
    _, code = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"), re.S)

    def transcribe(clip: np.ndarray) -> str:
        texts: list[str] = []
        soundfile.write(folder / "recording.wav", clip, SAMPLE_RATE)
        with chdir(folder):
            exec(code, {"print": lambda start, end, text: texts.append(text)})
        return " ".join(texts)

    return lambda clips: list(map(transcribe, clips))


def read_case(case: str, table: Path, minutes: float, scratch: Path) -> tuple[list[np.ndarray], list[str]]:
    if case == "clips":
        with table.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        return [load_audio({"path": table.parent / row["path"]}) for row in rows], [row["text"] for row in rows]
    first, *rest = join_clips(table, scratch / "joined.wav", minutes)
    samples, groups = load_audio({"path": scratch / "joined.wav"}), [[first]]
    for clip in rest:
        if case == "25s" and clip.end_s - groups[-1][0].start_s > 25:
            groups.append([])
        groups[-1].append(clip)
    spans = [(round(group[0].start_s * SAMPLE_RATE), round(group[-1].end_s * SAMPLE_RATE)) for group in groups]
    return [samples[start:end] for start, end in spans], [" ".join(clip.text for clip in group) for group in groups]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--cases", nargs="+", choices=("clips", "25s", "long"), default=["clips", "25s", "long"])
    parser.add_argument("--formats", nargs="*", choices=("merged", "ct2"), default=["merged", "ct2"])
    parser.add_argument("--beams", type=int, default=1, help="for the single call")
    parser.add_argument("--minutes", type=float, default=3, help="of the joined recording")
    args = parser.parse_args()

    recogniser = Recogniser.load(args.run)
    [code] = recogniser.vocabulary.language_tokens.values()
    with TemporaryDirectory() as scratch:
        folders = [export(args.run, Path(scratch) / format, format) for format in args.formats]
        for case in args.cases:
            methods = {} if case == "long" else {"ours, greedy": ours(recogniser)}
            methods |= {f"{folder.name}, one call": one_call(folder, code, args.beams) for folder in folders}
            if case != "clips":
                methods |= {f"{folder.name}, cut at pauses": cut_at_pauses(folder) for folder in folders}
            clips, texts = read_case(case, args.table, args.minutes, Path(scratch))
            for name, method in methods.items():
                cer = ErrorRates().compute(predictions=method(clips), references=texts)["cer"]
                print(f"{case} ({len(clips)}): {name}: CER {cer:.2f}", flush=True)


if __name__ == "__main__":
    main()
