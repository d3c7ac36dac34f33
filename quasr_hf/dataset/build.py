"""Building a dataset folder in three phases: stage the unscored splits, score them, publish."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from quasr_hf.corpus.access import strictest
from quasr_hf.corpus.decisions import DECISIONS_FILE, Decision, write_decisions
from quasr_hf.corpus.reading import Corpus
from quasr_hf.corpus.review import Review
from quasr_hf.corpus.settings import CorpusSettings, read_settings
from quasr_hf.corpus.transcripts import SKIPPED_FILE
from quasr_hf.corpus.utterance import TRAIN, Skip, count_reasons
from quasr_hf.dataset.builder import CorpusBuilder
from quasr_hf.dataset.options import BuildOptions
from quasr_hf.dataset.record import BuildRecord, Description, read_record
from quasr_hf.dataset.storage import require_room, store
from quasr_hf.errors import QuasrError
from quasr_hf.files import locked, surfacing_interruptions
from quasr_hf.processes import on_main_process

log = logging.getLogger(__name__)

_SCORER_COLUMNS = {"acoustic": "q_scorer", "aligner": "a_scorer"}


@dataclass(frozen=True)
class StagedBuild:
    """Unscored splits on disk, with all that scoring and publishing them needs."""

    folder: Path
    staging: Path
    splits: DatasetDict
    options: BuildOptions
    record: BuildRecord
    skips: list[Skip]
    decisions: list[Decision]


def build_dataset(
    folder: Path | str,
    source: Path | str | None = None,
    review: Path | str | Sequence[Path | str] = (),
    **flags: Any,
) -> None:
    """`quasr build`. The flags are the fields of `BuildOptions`, such as `language="erk"` or `scores=False`.

    With no source, the last build's source and flags are used, or else the source in corpus.yaml.
    `review` names files of decisions saved from a report. The folder keeps them for later builds.
    """
    review_files = [Path(path).expanduser() for path in ([review] if isinstance(review, Path | str) else review)]
    with surfacing_interruptions(), ExitStack() as cleanup:
        # Under accelerate or torchrun all processes score, and one alone reads the sources and writes.
        staged = on_main_process(
            lambda: cleanup.enter_context(stage(Path(folder), BuildOptions(source, **flags), review_files))
        )
        scored = score(staged)
        on_main_process(lambda: publish(staged, scored))


@contextmanager
def stage(folder: Path, options: BuildOptions, review_files: Sequence[Path] = ()) -> Iterator[StagedBuild]:
    """Read, cut and split. The folder is locked within the block, and the staged files go at its end."""
    with _staging_in(folder) as staging:
        written, last = read_settings(folder), read_record(folder)
        require_room(folder)
        options = options.remembering(last.command if last else {}, written, folder)
        settings, sources = options.applied_to(written), options.sources(written, folder)
        review = Review(folder, review_files, settings.cleaner)
        if options.scores is not False:
            from quasr_hf.dataset.scoring import check_scorers  # loads torch

            check_scorers(options.preset or "default", options.acoustic, options.aligner)

        earlier = last.placements if last else {}
        if last and (last.description.split_by, last.description.seed) != (settings.split_by, settings.seed):
            log.warning("The split is made afresh, so earlier runs may have trained on the new test rows.")
            earlier = {}
        builder = CorpusBuilder(sources, settings, staging, earlier, last.salt if last else None, review)
        splits = builder.staged_splits()
        record = BuildRecord(
            description=_describe(settings.name or folder.resolve().name, settings, builder.corpus),
            command=options.as_memory(written, folder),
            exclusions=[str(rule) for rule in settings.exclude],
            salt=builder.salt or "",
            placements=builder.placements,
            offsets_s=builder.offsets_s,
            source_texts=review.source_texts,
        )
        yield StagedBuild(folder, staging, splits, options, record, builder.corpus.skips, review.decisions)


def score(staged: StagedBuild) -> DatasetDict:
    options, description = staged.options, staged.record.description
    if options.scores is False:
        return staged.splits
    from quasr_hf.dataset.scoring import add_scores  # loads torch

    return add_scores(
        staged.splits,
        preset=options.preset or "default",
        acoustic=options.acoustic,
        aligner=options.aligner,
        orthography=description.orthography,
        seed=description.seed,
    )


def publish(staged: StagedBuild, splits: DatasetDict) -> None:
    """Replace the folder's dataset with `splits`, whatever columns they have."""
    train = splits[TRAIN]
    scorers = {role: train[column][0] for role, column in _SCORER_COLUMNS.items() if column in train.column_names}
    description = replace(staged.record.description, scorers={r: name for r, name in scorers.items() if name})
    if staged.decisions:  # first, so that the dataset never holds a decision that the folder lacks
        write_decisions(staged.folder / DECISIONS_FILE, staged.decisions)
    store(splits, replace(staged.record, description=description), staged.skips, staged.staging, staged.folder)

    kept = sum(map(len, splits.values()))
    hours = sum(sum(split["duration"][:]) for split in splits.values()) / 3600
    skipped = f" ({count_reasons(staged.skips)}); see {staged.folder / SKIPPED_FILE}" if staged.skips else ""
    log.info("Kept %s of %s utterances%s.", f"{kept:,}", f"{kept + len(staged.skips):,}", skipped)
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in splits.items())
    languages = ", ".join(sorted(train.unique("language")))
    log.info("Built %s: %s; %.2f hours; language %s.", staged.folder, sizes, hours, languages)


def _describe(name: str, settings: CorpusSettings, corpus: Corpus) -> Description:
    levels: dict[str, set[str]] = {}
    for utterance in corpus.utterances:
        levels.setdefault(utterance.item, set()).add(utterance.access)
    items = [
        {key: getattr(item, key) for key in ("id", "title", "languages", "citation", "conditions")}
        | {"access": strictest(levels[item.id])}
        for _, item in sorted(corpus.items.items())
        if item.id and item.id in levels
    ]
    marks = sorted({mark for utterance in corpus.utterances for mark in utterance.marks})
    return Description(
        name=name,
        about=settings.description,
        synthetic=settings.synthetic,
        orthography=replace(settings.orthography, markers=(*settings.orthography.markers, *marks)),
        training=settings.training,
        split_by=settings.split_by,
        seed=settings.seed,
        items=items,
        access=settings.access,
    )


@contextmanager
def _staging_in(folder: Path) -> Iterator[Path]:
    """An empty hidden folder on the dataset's own disk, from which files can be renamed into place."""
    if folder.is_file():
        raise QuasrError(f"{folder} is a file. Run: quasr build FOLDER --source {folder}")
    is_new = not folder.exists()
    staging, lock_file = folder.resolve() / ".building", folder / ".build.lock"
    is_abandoned = False
    try:
        with locked(lock_file, f"Another build of {folder} is running. Wait for it to finish."):
            is_abandoned = is_new
            shutil.rmtree(staging, ignore_errors=True)  # left by a build that was killed
            try:
                staging.mkdir()
                yield staging
                is_abandoned = False
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    finally:
        if is_abandoned:
            with suppress(OSError):
                lock_file.unlink(missing_ok=True)
                folder.rmdir()
