import os
import subprocess
import sys

import pytest
from huggingface_hub import get_session

from quasr_hf import train
from quasr_hf.whisper.loading import Recogniser, load_processor, load_whisper
from tests.corpora import build, write_clips
from tests.launching import ROOT

MODEL = "openai/whisper-tiny"


def test_with_its_model_cached_a_run_asks_the_hub_nothing(tmp_path, monkeypatch, recwarn):
    load_whisper(MODEL), load_processor(MODEL)
    asked = []

    def send(_, request, **__):
        asked.append(str(request.url))
        raise RuntimeError("no network")

    monkeypatch.setattr(type(get_session()), "send", send)
    build(tmp_path / "corpus", write_clips(tmp_path / "source" / "clips.csv", range(10)), language="erk", scores=False)
    quick = {"max_steps": 1, "save_steps": 1, "per_device_train_batch_size": 2, "lora_rank": 1, "beams": 1}
    run = train(tmp_path / "corpus", variant="baseline", model=MODEL, output_dir=tmp_path / "run", **quick)
    Recogniser.load(run.folder)
    assert list(run.folder.rglob("checkpoint-1/adapter_model.safetensors"))
    assert asked == []
    assert not [each for each in recwarn if MODEL in str(each.message)]


def test_telemetry_is_off_unless_the_user_asks_for_it():
    names = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "HF_UPDATE_DOWNLOAD_COUNTS")
    environment = {name: value for name, value in os.environ.items() if name not in names} | {names[1]: "0"}
    show = f"import os, quasr_hf; print(*map(os.environ.get, {names}))"
    printed = subprocess.check_output([sys.executable, "-c", show], cwd=ROOT, env=environment, text=True)
    assert printed.split() == ["1", "0", "0"]


@pytest.mark.parametrize(("given", "used"), [("1500000000", 86_400), ("30", 30)])
def test_a_timeout_that_the_hub_client_could_not_connect_with_is_shortened(given, used):
    show = "import quasr_hf, huggingface_hub.constants as hub; print(hub.HF_HUB_ETAG_TIMEOUT)"
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": given}
    assert int(subprocess.check_output([sys.executable, "-c", show], cwd=ROOT, env=environment)) == used
