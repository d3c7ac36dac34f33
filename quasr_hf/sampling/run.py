"""One run in rounds, from datasets to a run folder."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.errors import QuasrError
from quasr_hf.processes import is_main_process, on_main_process
from quasr_hf.sampling.agent.asking import LanguageModel
from quasr_hf.sampling.agent.endpoint import Endpoint
from quasr_hf.sampling.agent.local import LocalModel
from quasr_hf.sampling.budget import Budget
from quasr_hf.sampling.choosing import Chooser
from quasr_hf.sampling.journal import totals
from quasr_hf.sampling.material import Material, check_domains
from quasr_hf.sampling.plot import plot_rounds
from quasr_hf.sampling.reference import contrast_losses, reference_losses
from quasr_hf.sampling.rounds import Rounds
from quasr_hf.sampling.settings import AGENT, LOCAL_AGENT, NONE, Sampling
from quasr_hf.sampling.trainer import learning_rate_curve
from quasr_hf.training.methods import BASELINE, DEFAULT_VARIANT, GIVEN, QUASR_VARIANTS, Method
from quasr_hf.training.orders import utterances_per_step
from quasr_hf.training.preparation import Preparation
from quasr_hf.training.stages import Run, Stages, finished_run
from quasr_hf.training.treatment import check_method, describe_method, treat

logger = logging.getLogger(__name__)

VARIANTS = (BASELINE, *QUASR_VARIANTS, GIVEN)  # those that only weight: the others choose data themselves


def train_in_rounds(
    dataset: str | Path | Sequence[str | Path] = (),
    *,
    variant: str | None = None,
    preset: str = "default",
    output_dir: str | Path | None = None,
    accept_scores: bool = False,
    evaluate_untuned: bool = False,
    **options: Any,
) -> Run:
    """`quasr sample`. The options are the fields of `Sampling`, such as `policy`, and the flags of `train`.

    The variant is auto by default: samplers favour high loss, which wrong transcripts have too.
    """
    sampling, flags = Sampling.split_from(options, preset)
    variant = variant or (GIVEN if "weights" in flags else DEFAULT_VARIANT)
    if variant not in VARIANTS:
        raise QuasrError(f'Training in rounds has no variant "{variant}". Choose from {", ".join(VARIANTS)}.')
    [method], flags = Method.of([variant], flags)
    prepared = Preparation.of(dataset, preset, flags)
    rows = prepared.rows[TRAIN]
    check_method(method, rows, prepared.args, paper_scorers_only=preset == "paper" and not accept_scores)
    check_sampling(sampling, prepared)
    agent = load_agent(sampling, prepared)
    details = {"variant": variant, **describe_method(method, rows), **asdict(sampling)}
    details["evaluate_untuned"] = evaluate_untuned
    with prepared.claim(output_dir, name_of(sampling, method), details) as folder:
        if finished := finished_run(folder, prepared):
            return finished
        logger.info("Training %s in rounds on %s, into %s.", prepared.recipe.model, prepared.label, folder)
        return run_rounds(Stages(prepared, prepared.tuning()), folder, sampling, method, agent, evaluate_untuned)


def name_of(sampling: Sampling, method: Method) -> str:
    """The run's `variant`, such as rotation or rotation+auto."""
    return sampling.policy if method.variant == BASELINE else f"{sampling.policy}+{method.variant}"


def check_sampling(sampling: Sampling, prepared: Preparation) -> None:
    """All that can be refused before a model is loaded."""
    args = prepared.args
    if args.max_steps > 0:
        raise QuasrError("In rounds the budget is hours of audio. Give --hours or --num_train_epochs, not --max_steps.")
    if args.eval_strategy != "no" or args.save_only_model or args.dataloader_drop_last:
        raise QuasrError(
            "Each round is trained whole, evaluated and saved with its optimiser. Leave out --eval_strategy, "
            "--eval_steps, --load_best_model_at_end, --save_only_model and --dataloader_drop_last."
        )
    if args.num_train_epochs <= 0:
        raise QuasrError("--num_train_epochs must be more than 0.")
    learning_rate_curve(args, len(prepared.rows[TRAIN]))
    check_domains(prepared.rows, sampling)
    if sampling.hours is None:
        _budget(sampling, args.num_train_epochs, 1.0)


def load_agent(sampling: Sampling, prepared: Preparation) -> LanguageModel | None:
    """Checked and ready, on the main process. None on the others, and for a policy that has no agent."""
    loaded: list[LanguageModel] = []

    def load() -> None:
        if not sampling.agent_endpoint:
            loaded.append(LocalModel(sampling.agent_model or LOCAL_AGENT, prepared.args.device))
            return
        endpoint = Endpoint(sampling.agent_endpoint, sampling.agent_model or "")
        closed = [each.name for each in prepared.datasets if each.access["closed"]]
        logger.warning(
            "The agent is at %s. It will be sent error rates, hours, and the sounds, affixes and short words that "
            "the model most often gets wrong in the transcripts. No audio, sentences or speaker labels are sent.%s",
            endpoint.host,
            f" Items of {', '.join(closed)} are closed: make sure that their conditions allow this." if closed else "",
        )
        endpoint.check()
        loaded.append(endpoint)

    if sampling.policy == AGENT:
        on_main_process(load)
    return loaded[0] if loaded else None


def run_rounds(
    stages: Stages,
    folder: Path,
    sampling: Sampling,
    method: Method,
    agent: LanguageModel | None = None,
    evaluate_untuned: bool = False,
) -> Run:
    """The work of a run, in a folder that is already claimed. One `Tuning` can serve many of these.

    Runs in folders side by side share their reference models, where the data, settings and seed agree.
    """
    assert agent or sampling.policy != AGENT or not is_main_process(), "pass what load_agent gives"
    material = Material(stages.tuning, sampling, stages.prepared.args.seed)
    train_hours = float(material.hours.sum())
    if sampling.hours is not None:  # the reference and any baseline get the same budget
        settings = {**stages.prepared.settings, "num_train_epochs": sampling.hours / train_hours}
        stages = replace(stages, prepared=replace(stages.prepared, settings=settings))
        check_method(method, stages.prepared.rows[TRAIN], stages.prepared.args)
    args, tuning, rows = stages.prepared.args, stages.tuning, stages.tuning.train.rows
    chooser = Chooser(material, sampling, _budget(sampling, args.num_train_epochs, train_hours), args.seed, agent)
    compared = {"untuned": stages.untuned(folder)} if evaluate_untuned else {}

    started, needed = time.monotonic(), chooser.inputs_in_use()
    sources = {"ref_losses": reference_losses, "contrast_losses": contrast_losses}
    references = {name: losses(stages, material, folder) for name, losses in sources.items() if name in needed}
    errors, baseline_losses = stages.baseline(folder, method)
    reference_s = time.monotonic() - started
    treatment = treat(method, rows, baseline_losses, args.seed)
    weights = treatment.table["weight"]
    material.train["weight"] = weights.to_numpy()

    examples = tuning.examples(weights.tolist() if treatment.weighted else None)
    rounds = Rounds(stages, folder, chooser, references, examples)
    lines, losses = rounds.run(reference_s)
    figures = {"policy": sampling.policy, **totals(lines)}
    effort = {
        **{name: figures[name] for name in ("steps", "hours_heard")},
        "utterances_per_step": utterances_per_step(args),
        "seconds": figures["seconds"]["training"],
    }
    on_main_process(lambda: _plot_if_possible(folder))
    metrics = stages.write(
        folder,
        name_of(sampling, method),
        tuning.finish(rounds.trainer, examples),
        losses,
        weights=treatment.table,
        compared=compared | errors | {"sampling": figures},
        details={"parameters": describe_method(method, rows), "training": effort, "sampling": asdict(sampling)},
    )
    return Run(folder, metrics, rows.assign(weight=weights) if treatment.weighted else None)


def _budget(sampling: Sampling, epochs: float, train_hours: float) -> Budget:
    if sampling.policy == NONE:
        return Budget.in_epochs(epochs, train_hours, sampling.rounds)
    return Budget.of(epochs, train_hours, sampling.rounds, sampling.passes)


def _plot_if_possible(folder: Path) -> None:
    try:
        plot_rounds(folder)
    except QuasrError as error:
        logger.warning('No plot was drawn. %s. Then run: quasr sample --plot "%s"', error, folder)
