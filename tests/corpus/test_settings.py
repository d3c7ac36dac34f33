from pathlib import Path

import pytest

from quasr_hf.corpus.settings import read_settings
from quasr_hf.errors import QuasrError
from tests.corpora import write_text


def test_values_are_read_as_typed(tmp_path):
    text = "language: no\nexclude:\n  - {item: 010, start: 1:15.5}\northography: {letters: [7, $]}\n"
    write_text(tmp_path / "corpus.yaml", text + "training: {all: {learning-rate: 1e-4, fp16: true}}")
    settings = read_settings(tmp_path)
    assert (settings.language, settings.orthography.letters) == ("no", "7$")
    assert (settings.exclude[0].item, settings.exclude[0].start) == ("010", 75.5)
    assert settings.training == {"all": {"learning_rate": 0.0001, "fp16": True}}


@pytest.mark.parametrize(
    "text, message",
    [
        ("format_version: 2\nnew_key: 1", "Upgrade"),
        ("exlude: [{tier: a}]", 'Did you mean "exclude"'),
        ("access: {closed: [a]}\naccess: {level: open}", "given twice"),
        ("access: {level: public}", "Choose from open"),
        ("brackets:\n  []: drop", "in quotes"),
        ("exclude: [story]", "key: value"),
        ("channels: [{speaker: A}]", 'needs a "channel"'),
        ("max_overlap: 50", "from 0 to 1"),
        ("tiers: [a", "line 1"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    write_text(tmp_path / "corpus.yaml", text)
    with pytest.raises(QuasrError, match=f"corpus.yaml.*{message}"):
        read_settings(tmp_path)


@pytest.mark.parametrize(
    "name, code, steps",
    [("bislama", "bis", 500), ("nafsan", "erk", 370), ("lelepa", "lpa", 120), ("nguna", "llp", 45)],
)
def test_the_papers_corpora_carry_their_warm_up(name, code, steps):
    settings = read_settings(Path(__file__).parents[2] / "dataset_builders" / name)
    assert (settings.language, settings.training) == (code, {"paper": {"warmup_steps": steps}})
