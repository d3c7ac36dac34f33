import threading

import pytest
from huggingface_hub import constants

from tests.corpora import build, write_catalogue, write_elan, write_sound
from tests.publishing.mock_hub import TOKEN, MockHub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The client is pointed at the mock both here and in subprocesses."""
    with MockHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hf" / "token"))
        for switch, is_on in (("DISABLE_XET", True), ("DISABLE_TELEMETRY", True), ("OFFLINE", False)):
            monkeypatch.setenv(f"HF_HUB_{switch}", str(int(is_on)))
            monkeypatch.setattr(constants, f"HF_HUB_{switch}", is_on)
        yield server
        server.shutdown()


@pytest.fixture
def corpus(hub, tmp_path):
    """A built dataset of two archive items, with made-up names wherever a name can be."""
    source = tmp_path / "fieldwork"
    tiers = {
        "001": {"tx@Zorvath Quillon": [(n, n + 0.8, f"ipi nafsan {n}") for n in range(8)]},
        "002": {
            "tx@A": [
                (0, 0.8, "A tesa a pan"),
                (1, 1.8, "{SPEAKER=Ëlunwë} ku pan {speaker = A}: ore"),
                (2, 2.8, "ipi natrauswen"),
                (3, 3.1 + 30, "overlong unshared words"),
            ]
        },
    }
    for number, own in tiers.items():
        folder, name = source / "ZZ1" / number, f"ZZ1-{number}-Brixtelda_story"
        write_sound(folder / f"{name}.wav", 8)
        write_elan(folder / f"{name}.eaf", own)
        write_catalogue(folder, f"ZZ1-{number}")
    build(tmp_path / "corpus", source, language="erk")
    return tmp_path / "corpus"
