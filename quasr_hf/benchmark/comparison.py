"""Running each contender in a fresh process, and setting their figures side by side."""

import logging
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig, WhisperConfig, WhisperForConditionalGeneration, WhisperProcessor

from quasr_hf.benchmark import ours, stock
from quasr_hf.benchmark.measuring import Job, fresh_process, hardware
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.training.settings import check_request, resolve_settings

logger = logging.getLogger(__name__)

CONTENDERS: dict[str, Callable[[Job], dict[str, float]]] = {
    "stock": partial(stock.train_and_decode, unpadded=False),
    "unpadded": partial(stock.train_and_decode, unpadded=True),
    "ours": ours.train_and_decode,
    "wav2vec2": stock.align_all,
    "our-scorers": ours.score_all,
}
# What is compared: its name, the figure, the peer and ours. Less is better in every figure.
_RATIOS = (
    ("Training step against stock", "step_s", "stock", "ours"),
    ("Training step against the unpadded encoder", "step_s", "unpadded", "ours"),
    ("Whole job against stock", "job_s", "stock", "ours"),
    ("Whole job, decoding greedily, against stock", "greedy_job_s", "stock", "ours"),
    ("Peak memory against stock", "peak_memory_gb", "stock", "ours"),
    ("Decoding the test split against generate", "test_decoding_s", "stock", "ours"),
    ("Scoring against a wav2vec2 alignment", "scoring_s", "wav2vec2", "our-scorers"),
)
_COLUMNS = (
    "speech_s_per_s",
    "step_s",
    "warm_up_s",
    "peak_memory_gb",
    "test_decoding_s",
    "search_s",
    "job_s",
    "scoring_s",
)


def run_benchmark(
    dataset: str,
    contenders: Sequence[str],
    *,
    seconds: float | None,
    random_weights: bool,
    aligner: str,
    preset: str,
    **flags: Any,
) -> dict[str, Any]:
    """All share the clips, model, adapter, batch size and precision. The flags are those of `quasr train`."""
    check_request(preset, flags)
    recipe, settings = resolve_settings(preset, [open_dataset(dataset)], flags)
    results: dict[str, Any] = {"model": recipe.model, "random_weights": random_weights, "settings": settings}
    results |= {"hardware": hardware(settings["use_cpu"]), "torch": torch.__version__, "timed_s": seconds}
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        if random_weights:
            recipe = replace(recipe, model=_save_random_model(recipe.model, Path(scratch) / "model"))
        job = Job(dataset, recipe, {**settings, "disable_tqdm": True}, f"{scratch}/run", seconds, aligner)
        for name in contenders:
            logger.info("Timing %s.", name)
            figures[name] = _with_job_time(CONTENDERS[name], job)
            logger.info("%s", figures[name])  # now, in case a later contender fails
    ratios = {
        title: figures[peer][figure] / max(figures[own][figure], 1e-9)
        for title, figure, peer, own in _RATIOS
        if figure in figures.get(peer, ()) and figure in figures.get(own, ())
    }
    return {**results, "figures": figures, "ratios": ratios}


def _with_job_time(contender: Callable[[Job], dict[str, float]], job: Job) -> dict[str, float]:
    with fresh_process() as process:
        started = time.time()
        figures = process.submit(contender, job).result()
        if "test_decoding_s" in figures:
            # Ours decodes twice, by its search and greedily, and a job does one or the other.
            both_s = time.time() - started + figures["untrained_s"]
            greedy_s = sum(seconds for name, seconds in figures.items() if name.endswith("_decoding_s"))
            figures["greedy_job_s"] = both_s - figures.get("search_s", 0)
            figures["job_s"] = both_s - greedy_s * ("search_s" in figures)
    return figures


def _save_random_model(name: str, folder: Path) -> str:
    model = WhisperForConditionalGeneration(WhisperConfig.from_pretrained(name))
    model.generation_config = GenerationConfig.from_pretrained(name)
    model.save_pretrained(folder)
    WhisperProcessor.from_pretrained(name).save_pretrained(folder)
    return str(folder)


def format_results(results: Mapping[str, Any]) -> str:
    lines = [f"{results['model']} on {results['hardware']}", " " * 12 + "  ".join(_COLUMNS)]
    for name, figures in results["figures"].items():
        cells = [(f"{figures[c]:.4g}" if c in figures else "-").rjust(len(c)) for c in _COLUMNS]
        lines.append(name.ljust(12) + "  ".join(cells))
    if any(figures.get("untrained_s") for figures in results["figures"].values()):
        lines.append("job_s counts the steps that were not taken at the timed rate; --whole takes them all.")
    return "\n".join([*lines, "", *(f"{title}: {ratio:.1f} times" for title, ratio in results["ratios"].items())])
