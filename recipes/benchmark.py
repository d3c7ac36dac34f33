"""Time training, decoding and scoring beside stock transformers + PEFT, on the same clips and settings.

    python recipes/benchmark.py --dataset FOLDER --model openai/whisper-tiny --json results.json

Contenders: stock (30 s window), unpadded (stock with the encoder cut to the batch's longest clip), ours,
wav2vec2 (an alignment pass) and our-scorers.

    python recipes/benchmark.py --run RUN --clips test.tsv

This instead joins the clips into one recording, and times its drafting beside transformers and faster-whisper.
"""

import argparse
import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from quasr_hf.benchmark.comparison import CONTENDERS, format_results, run_benchmark
from quasr_hf.benchmark.long_recording import join_clips
from quasr_hf.dataset.demo import default_dataset
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_json


def time_drafting(run: Path, clips: Path, minutes: float, language: str | None) -> dict:
    from quasr_hf.benchmark.drafting import compare_drafting, format_drafting  # needs the ct2 extra

    with TemporaryDirectory() as scratch:
        recording = Path(scratch) / "joined.wav"
        reference = " ".join(clip.text for clip in join_clips(clips, recording, minutes))
        results = compare_drafting(run, recording, reference, language)
    print(format_drafting(results))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dataset", help="a built dataset (default: as for training)")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--seconds", type=float, default=40, help="how long to time each one's training")
    parser.add_argument("--whole", action="store_true", help="take every step of every epoch instead")
    parser.add_argument("--random-weights", action="store_true", help="download only the model's configuration")
    parser.add_argument("--aligner", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--model", default=argparse.SUPPRESS)
    for flag in ("--lora_rank", "--per_device_train_batch_size", "--num_train_epochs"):
        parser.add_argument(flag, type=int, default=argparse.SUPPRESS)
    parser.add_argument("--json", type=Path, help="write the figures to this file too")
    group = parser.add_argument_group("drafting a long recording")
    group.add_argument("--run", type=Path, help="a folder made by quasr train")
    group.add_argument("--clips", type=Path, help="a TSV with path and text, held out of the run's training")
    group.add_argument("--minutes", type=float, default=30, help="the recording's length")
    group.add_argument("--language", help="for a run of several languages (default: its first)")
    options = vars(parser.parse_args())
    drafting = {name: options.pop(name) for name in ("run", "clips", "minutes", "language")}
    if bool(drafting["run"]) != bool(drafting["clips"]):
        parser.error("--run and --clips go together")

    logging.basicConfig(format="%(message)s")
    logging.getLogger("quasr_hf").setLevel(logging.INFO)
    json_file = options.pop("json")
    if options.pop("whole"):
        options["seconds"] = None
    try:
        if drafting["run"]:
            results = time_drafting(**drafting)
        else:
            results = run_benchmark(options.pop("dataset") or default_dataset(), **options)
            print(format_results(results))
    except (QuasrError, OSError) as error:
        sys.exit(str(error))
    if json_file:
        write_json(json_file, results)


if __name__ == "__main__":
    main()
