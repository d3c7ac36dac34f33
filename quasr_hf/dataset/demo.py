"""The bundled synthetic corpus, and the dataset that training uses when it is given none."""

import logging
from pathlib import Path

from quasr_hf.corpus.settings import SETTINGS_FILE
from quasr_hf.dataset.build import build_dataset
from quasr_hf.dataset.folder import is_built
from quasr_hf.files import write_text
from quasr_hf.processes import on_main_process

logger = logging.getLogger(__name__)

DEMO_CORPUS = Path(__file__).with_name("demo_corpus")
_BUILDERS = Path("dataset_builders")


def default_dataset() -> str:
    """Nguna if it has been built, or else the demo, which is built if need be."""
    in_checkout = Path(__file__).parents[2] / _BUILDERS
    builders = in_checkout if in_checkout.is_dir() and not _BUILDERS.is_dir() else _BUILDERS
    if is_built(builders / "nguna"):
        logger.info("No --dataset was given: using %s.", builders / "nguna")
        return str(builders / "nguna")
    demo = builders / "demo"
    logger.info("No --dataset was given and Nguna is not built: using the synthetic demo, %s.", demo)
    if not on_main_process(lambda: is_built(demo)):
        on_main_process(lambda: _provide_settings(demo))
        build_dataset(demo, DEMO_CORPUS)
    return str(demo)


def _provide_settings(folder: Path) -> None:
    if not (folder / SETTINGS_FILE).is_file():
        write_text(folder / SETTINGS_FILE, (DEMO_CORPUS / SETTINGS_FILE).read_text(encoding="utf-8"))
