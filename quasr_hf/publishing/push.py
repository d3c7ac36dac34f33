"""`quasr push`: check the rights, stage a cleaned copy, scan it, and only then contact the Hub."""

import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from quasr_hf.dataset.folder import is_built
from quasr_hf.errors import QuasrError
from quasr_hf.publishing import hub
from quasr_hf.publishing.dataset_upload import stage_dataset
from quasr_hf.publishing.leaks import refuse_leaks
from quasr_hf.publishing.model_card import EXPORT_FILE
from quasr_hf.publishing.run_access import permitted_inputs
from quasr_hf.publishing.run_upload import stage_run
from quasr_hf.publishing.upload import Upload
from quasr_hf.training.run_folder import RUN_FILE, read_run

logger = logging.getLogger(__name__)


def push(
    folder: Path | str,
    repo_id: str,
    *,
    public: bool = False,
    dry_run: bool = False,
    datasets: Sequence[Path | str] = (),
    base_model: str | None = None,
    format: str | None = None,
) -> str | None:
    """Upload a dataset folder or a run folder, and return its address. A dry run returns None.

    For a run, `datasets` are the new places of inputs that have moved, and `base_model` is the Hub id
    of a base model that was given as a folder. With a `format`, the run goes as that export.
    """
    folder = Path(folder)
    is_run = (folder / RUN_FILE).is_file()
    if (folder / EXPORT_FILE).is_file():
        raise QuasrError(
            f"{folder} is an export, whose card has the data's terms only as they were when it was made. "
            f"Push its run, which checks them afresh: quasr push RUN {repo_id} --format merged (or ct2)."
        )
    if not is_run and not is_built(folder):
        raise QuasrError(
            f"{folder} is neither a built dataset nor a finished run. "
            "Give a folder that quasr build or quasr train has completed."
        )
    if not is_run and (datasets or base_model or format):
        raise QuasrError(f"--dataset, --base-model and --format are for a run, and {folder} is a dataset. Drop them.")
    hub.require_repo_id(repo_id)

    with TemporaryDirectory(prefix="quasr-push-", ignore_cleanup_errors=True) as scratch:
        staging = Path(scratch) / "upload"
        staging.mkdir()
        moved = list(map(Path, datasets))
        if format:
            upload = _stage_export(folder, staging, format, repo_id, public, moved, base_model)
        else:
            upload = (
                stage_run(folder, staging, repo_id, public, moved, base_model)
                if is_run
                else stage_dataset(folder, staging, public)
            )
            refuse_leaks(upload)
        logger.info("%s", _summary(upload, repo_id, public))
        if dry_run:
            logger.info("Dry run: nothing was sent, and the repository's visibility was not checked.")
            return None
        url = hub.send(upload, repo_id, public)
    logger.info("Pushed to %s, which is %s.", url, "public" if public else "private")
    return url


def _stage_export(
    run: Path, staging: Path, format: str, repo_id: str, public: bool, moved: Sequence[Path], base_model: str | None
) -> Upload:
    from quasr_hf.publishing.export import provenance, writing  # loads torch, which other pushes do without

    inputs = permitted_inputs(run, read_run(run)["datasets"], moved, public)
    origin = provenance.Provenance.of(run, inputs, base_model)
    return writing.write_export(run, staging, writing.runtime_for(format), origin, repo_id)


def _summary(upload: Upload, repo_id: str, public: bool) -> str:
    sizes = {name: tqdm.format_sizeof(path.stat().st_size, "B") for name, path in upload.files.items()}
    return "\n".join(
        [
            f"For the {'PUBLIC' if public else 'private'} {upload.repo_type} repository {repo_id}:",
            *(f"  {size:>8}  {name}" for name, size in sizes.items()),
            *upload.notes,
        ]
    )
