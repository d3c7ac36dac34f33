import pytest
from huggingface_hub import constants

from quasr_hf.whisper.cache import load_pretrained


@pytest.mark.parametrize(
    ("cached", "source"),
    [(["weights", "settings"], "cache"), (["weights"], "hub"), (["settings"], "hub"), ([], "hub")],
)
def test_the_hub_is_asked_only_until_a_download_is_whole(tmp_path, monkeypatch, cached, source):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repo, commit = tmp_path / "models--lab--model", "0" * 40
    (snapshot := repo / "snapshots" / commit).mkdir(parents=True)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(commit)
    for name in cached:
        (snapshot / name).touch()

    def load(name, local_files_only=False):
        """Like transformers, it fails only for want of its weights."""
        if local_files_only and "weights" not in cached:
            raise OSError("not cached")
        return "cache" if local_files_only else "hub"

    assert load_pretrained(load, "lab/model", "settings") == source
