from dataclasses import replace

from quasr_hf.corpus.settings import read_settings
from quasr_hf.dataset.demo import DEMO_CORPUS, default_dataset
from tests.corpora import build, write_story
from tests.launching import ROOT


def test_the_checkouts_demo_is_the_bundled_corpus():
    folder = ROOT / "dataset_builders" / "demo"
    settings = read_settings(folder)
    assert (folder / settings.source).resolve() == DEMO_CORPUS
    assert replace(settings, source="") == read_settings(DEMO_CORPUS)
    assert settings.synthetic
    assert sum(path.stat().st_size for path in DEMO_CORPUS.iterdir()) < 4_000_000


def test_nguna_is_the_default_once_it_is_built(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build(tmp_path / "dataset_builders" / "nguna", write_story(tmp_path / "source"))
    assert default_dataset().endswith("nguna")
