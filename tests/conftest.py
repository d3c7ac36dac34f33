import os
import tempfile
from pathlib import Path

import pytest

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
