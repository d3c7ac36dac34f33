"""One run, from datasets to a run folder."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.errors import QuasrError
from quasr_hf.training.methods import CURRICULUM, DEFAULT_VARIANT, FOCAL, GIVEN, SUPERLOSS, Method
from quasr_hf.training.preparation import Preparation
from quasr_hf.training.stages import Run, Stages, finished_run
from quasr_hf.training.treatment import check_method, describe_method

logger = logging.getLogger(__name__)


def train(
    dataset: str | Path | Sequence[str | Path] = (),
    *,
    variant: str | None = None,
    preset: str = "default",
    output_dir: str | Path | None = None,
    accept_scores: bool = False,
    evaluate_untuned: bool = False,
    untranscribed: str | Path | Sequence[str | Path] = (),
    **flags: Any,
) -> Run:
    """`quasr train`. The flags are `text` and the fields of `Parameters`, `Recipe` and `Seq2SeqTrainingArguments`.

    The variant is auto by default, or given if there are `weights`.
    """
    [method], flags = Method.of([variant or (GIVEN if "weights" in flags else DEFAULT_VARIANT)], flags)
    prepared = Preparation.of(dataset, preset, flags)
    rows = prepared.rows[TRAIN]
    check_method(method, rows, prepared.args, paper_scorers_only=preset == "paper" and not accept_scores)
    details = {"variant": method.variant, **describe_method(method, rows), "evaluate_untuned": evaluate_untuned}
    if untranscribed:
        # Imported here, as the voice detector takes a while to load.
        from quasr_hf.training.self_training import self_train
        from quasr_hf.training.untranscribed import Untranscribed

        if method.variant in (FOCAL, SUPERLOSS, CURRICULUM):
            raise QuasrError(f"--untranscribed weights each utterance, which {method.variant} does not. Use auto.")
        sources = Untranscribed.of_all(untranscribed, prepared)
        details["untranscribed"] = [source.content_hash for source in sources]
    with prepared.claim(output_dir, method.variant, details) as folder:
        if finished := finished_run(folder, prepared):
            return finished
        logger.info("Training %s on %s, into %s.", prepared.recipe.model, prepared.label, folder)
        stages = Stages(prepared, prepared.tuning())
        if untranscribed:
            return self_train(stages, folder, method, sources, evaluate_untuned)
        return stages.run(folder, method, evaluate_untuned)
