import logging
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import quasr_hf  # noqa: F401 - it adjusts settings that the Hub client reads as it loads

# Set before `datasets` is imported: its cache would otherwise serve rows from an earlier test run.
_CACHE = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ["HF_DATASETS_CACHE"] = _CACHE.name
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real corpora are not beside this checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """The bundled corpus, built with scores. Tests must not change it."""
    from quasr_hf.dataset.build import build_dataset
    from quasr_hf.dataset.demo import DEMO_CORPUS

    folder = tmp_path_factory.mktemp("built") / "demo"
    folder.mkdir()
    shutil.copy(DEMO_CORPUS / "corpus.yaml", folder)
    build_dataset(folder, DEMO_CORPUS)
    return folder


@pytest.fixture(scope="session")
def demo_splits(demo_folder):
    from datasets import load_dataset

    return load_dataset(str(demo_folder))


@pytest.fixture(scope="session")
def miniature_whisper(tmp_path_factory):
    from tests.miniature import save_whisper

    return save_whisper(tmp_path_factory.mktemp("miniature"))


@pytest.fixture(autouse=True)
def log_as_it_was():
    """The command attaches a handler to whatever stream is captured at the time."""
    log = logging.getLogger("quasr_hf")
    yield
    log.handlers.clear()
    log.setLevel(logging.NOTSET)
