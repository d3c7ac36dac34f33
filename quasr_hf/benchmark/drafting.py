"""Timing the drafting of one long recording beside the stock runtimes, on the same model and CPU cores."""

import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import soundfile
import torch

from quasr_hf.benchmark import drafters
from quasr_hf.benchmark.drafters import DraftingJob
from quasr_hf.benchmark.measuring import fresh_process, hardware, peak_memory
from quasr_hf.drafting.drafter import load_run
from quasr_hf.publishing.export import ct2, export
from quasr_hf.publishing.export.card import piece_length_s
from quasr_hf.recognition.metrics import ErrorRates

logger = logging.getLogger(__name__)

# By runtime and setting.
DRAFTERS: dict[tuple[str, str], Callable[[DraftingJob], str]] = {
    ("ours", "default"): partial(drafters.ours, greedy=False),
    ("ours", "greedy"): partial(drafters.ours, greedy=True),
    ("pipeline", "cut at pauses"): partial(drafters.stock_pipeline, cut_at_pauses=True),
    ("pipeline", "overlapping chunks"): partial(drafters.stock_pipeline, cut_at_pauses=False),
    ("faster-whisper", "cut at pauses"): partial(drafters.faster_whisper, packing=None),
    ("faster-whisper", "packed to 1 piece"): partial(drafters.faster_whisper, packing=1),
    ("faster-whisper", "packed to 2 pieces"): partial(drafters.faster_whisper, packing=2),
    ("faster-whisper", "packed to 30 s"): partial(drafters.faster_whisper, packing=math.inf),
}
CER_MARGIN = 1.5  # a peer's best setting is its fastest that is within this of its fewest errors


def compare_drafting(run: Path, recording: Path, reference: str, language: str | None = None) -> dict[str, Any]:
    """Each row's time runs from loading the model to having the text. `language` defaults to the run's first."""
    with TemporaryDirectory() as scratch:
        job, rows = _prepare(run, recording, language, Path(scratch)), []
        for (runtime, setting), drafter in DRAFTERS.items():
            logger.info("Timing %s, %s.", runtime, setting)
            with fresh_process() as process:
                text, figures = process.submit(_measure, drafter, job).result()
            cer = ErrorRates().compute(predictions=[text], references=[reference])["cer"]
            rows.append({"runtime": runtime, "setting": setting, "cer": cer, **figures})
    setup = {"hardware": hardware(use_cpu=True), "threads": torch.get_num_threads()}
    return {"recording_s": soundfile.info(recording).duration, **setup, "rows": rows, "ratios": speed_ratios(rows)}


def _prepare(run: Path, recording: Path, language: str | None, scratch: Path) -> DraftingJob:
    recogniser = load_run(run)
    language = language or next(iter(recogniser.vocabulary.language_tokens))
    vocabulary = recogniser.for_languages([language]).vocabulary
    multilingual = getattr(recogniser.model.generation_config, "lang_to_id", None)
    code = vocabulary.language_tokens[language] if multilingual else None
    merged, converted = (export(run, scratch / format, format) for format in ("merged", "ct2"))
    return DraftingJob(recording, run, merged, converted, language, code, piece_length_s(vocabulary, ct2.RUNTIME))


def _measure(drafter: Callable[[DraftingJob], str], job: DraftingJob) -> tuple[str, dict[str, float]]:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    figures: dict[str, float] = {}
    started, started_cpu = time.perf_counter(), time.process_time()
    with peak_memory(figures, torch.device("cpu")):
        text = drafter(job)
    return text, {"time_s": time.perf_counter() - started, "cpu_s": time.process_time() - started_cpu, **figures}


def speed_ratios(rows: list[dict[str, Any]]) -> dict[str, float]:
    """How many times faster each of our settings is than each peer at its best setting."""
    ratios = {}
    for peer in dict.fromkeys(row["runtime"] for row in rows if row["runtime"] != "ours"):
        tried = [row for row in rows if row["runtime"] == peer]
        most_cer = min(row["cer"] for row in tried) + CER_MARGIN
        best = min((row for row in tried if row["cer"] <= most_cer), key=lambda row: row["time_s"])
        for own in (row for row in rows if row["runtime"] == "ours"):
            ratios[f"Ours ({own['setting']}) against {peer} ({best['setting']})"] = best["time_s"] / own["time_s"]
    return ratios


def format_drafting(results: Mapping[str, Any]) -> str:
    lines = [
        f"{results['recording_s'] / 60:.1f} min of sound on {results['hardware']}; threads: {results['threads']}",
        f"{'':36}{'time_s':>8}{'cpu_s':>8}{'cer':>8}{'peak_memory_gb':>16}",
    ]
    for row in results["rows"]:
        cells = f"{row['time_s']:8.1f}{row['cpu_s']:8.1f}{row['cer']:8.1f}{row['peak_memory_gb']:16.2f}"
        lines.append(f"{row['runtime']:16}{row['setting']:20}{cells}")
    return "\n".join([*lines, "", *(f"{title}: {ratio:.1f} times" for title, ratio in results["ratios"].items())])
