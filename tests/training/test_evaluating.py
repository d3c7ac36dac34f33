import json
from types import SimpleNamespace

import pandas as pd
import pytest

from quasr_hf import train
from quasr_hf.cli import main
from quasr_hf.recognition import evaluation
from quasr_hf.recognition.figures import measure
from quasr_hf.training.summary import results_table
from tests.corpora import write_clips
from tests.reviewing import build_scored

SPLITS = ["train"] * 8 + ["validation"] * 6 + ["test"] * 6
TEXTS = {"train": "kata ngo", "validation": "kata ngo", "test": "zuzu ngo"}


@pytest.fixture(scope="module")
def distrusted(tmp_path_factory, miniature_whisper):
    """A dataset whose held-out rows have the worst of every score, and a run weighted by those scores."""
    root = tmp_path_factory.mktemp("evaluating")
    table = write_clips(
        root / "source" / "clips.csv",
        range(len(SPLITS)),
        split=SPLITS.__getitem__,
        text=lambda n: TEXTS[SPLITS[n]],
        speaker=lambda n: "Tom" if n == 19 else "Mary",
    )
    scores = dict.fromkeys(("trust", "q_raw", "t_raw", "a_raw"), lambda row: float(int(row["recording"][1:]) < 8))
    rows = build_scored(root / "corpus", table, **scores)
    options = {"max_steps": 1, "per_device_train_batch_size": 4, "lora_rank": 4, "use_cpu": True, "bf16": False}
    return root / "corpus", train(root / "corpus", output_dir=root / "run", model=miniature_whisper, **options), rows


@pytest.fixture
def evaluate(distrusted, monkeypatch, capsys):
    """Runs the command on a model that writes "kada ngo", or nothing when it decodes greedily."""

    def decode(recogniser, features, languages, dtype, greedy):
        return [SimpleNamespace(text="" if greedy else "Kada, ngo.", looped=False)] * len(languages)

    def evaluate(*flags):
        assert main(["evaluate", str(distrusted[1].folder), "--dataset", str(distrusted[0]), *flags]) == 0
        return capsys.readouterr().out

    monkeypatch.setattr(evaluation, "decode", decode)
    return evaluate


def test_no_score_takes_a_reference_out_of_the_test(distrusted, evaluate):
    _, run, rows = distrusted
    held_out = {row["id"]: row for row in rows if row["split"] != "train"}
    assert {row["trust"] for row in held_out.values()} == {0}
    scored = pd.read_csv(run.folder / "predictions.csv").set_index("id")["reference"].to_dict()
    assert scored == {row_id: row["text"] for row_id, row in held_out.items()}
    assert run.metrics["test"]["utterances"] == json.loads(evaluate("--json"))["test"]["utterances"] == 6


def test_the_command_gives_intervals_speakers_overlap_and_the_rubric(evaluate):
    printed = " ".join(evaluate().split())
    assert "run 50.0 [50.0, 50.0] 12.5 [12.5, 12.5] 50.0 [50.0, 50.0] 50.0 [50.0, 50.0]" in printed
    assert "speaker Tom - - 50.0 50.0" in printed
    assert "1 of 2 test speakers also occur in train (5 of 6 utterances). No test recordings occur" in printed
    assert "Normalisation: NFC" in printed
    assert "6 of 42 graphemes wrong" in printed and "Graphemes t 6/6 Pairs a t 6/6 | t a 6/6" in printed


def test_the_rubric_takes_the_user_s_lists_and_never_reads_the_test_split(evaluate):
    printed = json.loads(evaluate("--json", "--greedy", "--multigraphs", "ng,kp", "--function-words", "ngo"))
    assert printed["test"]["cer"] == 100
    assert [entry["phone"] for entry in printed["rubric"]["phonology"]["uniphone_errors"]] == ["a", "k", "ng", "o", "t"]
    assert [entry["prep"] for entry in printed["rubric"]["syntax"]["prep_errors"]] == ["ngo"]


def test_a_table_of_many_speakers_shows_those_with_the_most_utterances():
    speakers = [f"S{number}" for number in range(10) for _ in range(number + 1)]
    rows = pd.DataFrame({"speaker": speakers}).assign(language="erk", reference="a", hypothesis="b", looped=False)
    table = results_table({"run": {"test": measure(rows)}})
    assert [line.split()[1] for line in table.splitlines() if "  speaker" in line] == [f"S{n}" for n in range(2, 10)]
    assert "Of 10 speakers" in table
