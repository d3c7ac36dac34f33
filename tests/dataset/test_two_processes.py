import shutil

import pandas as pd
from datasets import load_dataset

from quasr_hf.dataset.demo import DEMO_CORPUS
from tests.launching import on_one_process, on_two_processes


def built(launch, folder):
    folder.mkdir()
    shutil.copy(DEMO_CORPUS / "corpus.yaml", folder)
    finished = launch("quasr_hf", "build", folder, "--source", DEMO_CORPUS)
    assert finished.stderr.count("Kept 384 of 384") == 1
    return pd.concat(split.remove_columns("audio").to_pandas() for split in load_dataset(str(folder)).values())


def test_two_processes_give_the_scores_of_one(tmp_path):
    one, two = built(on_one_process, tmp_path / "one"), built(on_two_processes, tmp_path / "two")
    pd.testing.assert_frame_equal(two, one, atol=1e-4)
