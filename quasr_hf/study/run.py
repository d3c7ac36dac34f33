"""A whole study: corpora by methods by seeds, and then its tables and figures."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from quasr_hf.errors import QuasrError
from quasr_hf.processes import is_main_process, on_main_process
from quasr_hf.study.corpora import Corpus, read_corpora
from quasr_hf.study.entries import ALL, Entry, read_entries
from quasr_hf.study.folder import StudyFolder, Trial, file_name
from quasr_hf.study.report import Findings, write_findings
from quasr_hf.study.results import METRICS
from quasr_hf.study.worker import Worker
from quasr_hf.training.run_folder import RUNS, tidy
from quasr_hf.whisper.loading import load_whisper

logger = logging.getLogger(__name__)

_BY_HARDWARE = ("use_cpu", "bf16", "fp16", "cuda_graphs", "processes", "per_device_train_batch_size")


def run_study(
    dataset: str | Path | Sequence[str | Path] = (),
    *,
    methods: str | Sequence[str] = ALL,
    seeds: int = 3,
    folds: int | None = None,
    split_by: str | None = None,
    join: bool = False,
    reference: str | None = None,
    metric: str = "cer",
    output_dir: str | Path | None = None,
    keep_models: bool = False,
    tables_only: bool = False,
    no_figures: bool = False,
    preset: str = "default",
    accept_scores: bool = False,
    **flags: Any,
) -> Findings | None:
    """`quasr study`. The flags are those of `train`, and of `train_in_rounds` for its policies.

    It gives None if other processes are still at work in the folder: the last of them writes the tables.
    """
    if metric not in METRICS:
        raise QuasrError(f'--metric is "{metric}". Choose {" or ".join(METRICS)}.')
    if seeds < 1:
        raise QuasrError(f"--seeds is how many seeds to train with: 1 or more, not {seeds}.")
    names = [dataset] if isinstance(dataset, str | Path) else list(dataset)
    if tables_only and output_dir:
        study = StudyFolder(Path(output_dir))
    else:
        entries, flags = read_entries(methods, reference, preset, flags)
        corpora = read_corpora(names, join, split_by, folds, preset, flags)
        default = RUNS / file_name("-".join(["study", *(corpus.name for corpus in corpora)]))
        study = StudyFolder(Path(output_dir or default))
        if not tables_only:
            trials = _plan(corpora, entries, seeds)
            shared = {"preset": preset, "folds": folds, "split_by": split_by}
            _begin(study, corpora, entries, trials, shared, flags, accept_scores)
            by_name, by_label = {each.name: each for each in corpora}, {each.label: each for each in entries}
            Worker(study, by_name, by_label, trials, keep_models).work()
            if running := on_main_process(lambda: study.count_running(study.read_record()["trials"])):
                logger.info("Other processes are training the last %d runs. The last one writes the tables.", running)
                return None
    return on_main_process(lambda: write_findings(study, reference, metric, names, figures=not no_figures))


def _plan(corpora: Sequence[Corpus], entries: Sequence[Entry], seeds: int) -> list[Trial]:
    """Methods vary slowest within a split, so its baselines are all under way before anything waits for one."""
    return [
        Trial(corpus.name, fold, corpus.as_built.args.seed + number, entry.label)
        for corpus in corpora
        for fold in corpus.fold_numbers
        for entry in entries
        for number in range(seeds)
    ]


def _begin(
    study: StudyFolder,
    corpora: Sequence[Corpus],
    entries: Sequence[Entry],
    trials: Sequence[Trial],
    shared: Mapping[str, Any],
    flags: Mapping[str, Any],
    accept_scores: bool,
) -> None:
    """Check all that can be checked before training, and enter the runs in the study's record."""
    unfinished = on_main_process(lambda: [trial for trial in trials if not study.is_finished(trial)])
    to_train = [corpus for corpus in corpora if any(trial.corpus == corpus.name for trial in unfinished)]
    for corpus in to_train:
        corpus.require_test_rows()
        for entry in entries:
            try:
                entry.check(corpus.as_built, accept_scores)
            except QuasrError as error:
                raise QuasrError(f"{entry.label} cannot be trained on {corpus.name}. {error}") from error
    for entry in (each for each in entries if any(trial.method == each.label for trial in unfinished)):
        entry.load_agent(corpora[0].as_built)
    if not study.exists:  # a mistyped model must not be entered in the record
        for model in {corpus.as_built.recipe.model for corpus in corpora}:
            load_whisper(model)
    wanted = {
        "shared": shared,
        "corpora": {corpus.name: corpus.describe() for corpus in corpora},
        "methods": {
            f"{entry.label} on {corpus.name}": entry.describe(corpus.trainable_rows)
            for corpus in corpora
            for entry in entries
        },
        "trials": trials,
    }
    # Another machine may repeat the command for its tables, so long as it has nothing to train.
    hardware = [name for name in _BY_HARDWARE if name not in flags]
    training = {corpus.name for corpus in to_train}
    overlooked = {corpus.name: [] if corpus.name in training else hardware for corpus in corpora}
    on_main_process(lambda: study.register(wanted, overlooked))
    on_main_process(lambda: study.forget_failures(unfinished))
    arguments = {corpus.name: corpus.as_built.args for corpus in corpora}
    if is_main_process():  # after a command that was killed just as a run had finished
        for trial in trials:
            tidy(study.of_run(trial), arguments[trial.corpus])
    logger.info("%d of the %d runs in %s are still to be trained.", len(unfinished), len(trials), study.path)
