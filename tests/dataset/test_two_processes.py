import shutil

import pandas as pd
from datasets import load_dataset

from quasr_hf.dataset.demo import DEMO_CORPUS
from tests.launching import on_two_processes


def test_two_processes_give_the_scores_of_one(tmp_path, demo_splits):
    shutil.copy(DEMO_CORPUS / "corpus.yaml", tmp_path)
    finished = on_two_processes("quasr_hf", "build", tmp_path, "--source", DEMO_CORPUS)
    assert finished.stderr.count("Kept 384 of 384") == 1
    for name, split in load_dataset(str(tmp_path)).items():
        two, one = (each.remove_columns("audio").to_pandas() for each in (split, demo_splits[name]))
        pd.testing.assert_frame_equal(two, one, atol=1e-4)
