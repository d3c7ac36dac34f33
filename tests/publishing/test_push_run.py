import json
import re
import shutil

import pytest

from quasr_hf import QuasrError, load_audio
from quasr_hf.dataset.demo import DEMO_CORPUS
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.files import write_json
from quasr_hf.publishing.push import push
from quasr_hf.training.run_folder import finish, read_run
from quasr_hf.whisper.file_names import CTC_FILE, TEXT_NETWORK_FILE, TEXTS_FILE
from tests.corpora import build, write_catalogue, write_clips, write_sound, write_story, write_text
from tests.publishing.mock_hub import TOKEN

REPO, STORED = "lab/model", "models/lab/model"
RIGHTS = {"rights": "The community agreed."}


def say(folder, **settings):
    write_text(folder / "corpus.yaml", json.dumps(settings))


def write_run(run, corpus, base="openai/whisper-tiny"):
    """A run on the corpus as it is now, with secrets wherever a run can have them."""
    dataset, local = open_dataset(corpus), str(run.parent / "elsewhere")
    errors = {"wer": 41.26, "cer": 12.5, "utterances": 3}
    test = errors | {"by_language": {"erk": errors}}
    write_json(run / "metrics.json", {"test": test, "normalisation": "NFC", "datasets": [{"name": dataset.name}]})
    write_json(run / "adapter_config.json", {"base_model_name_or_path": base, "r": 2})
    write_json(run / "decoding.json", {"language_tokens": {"erk": "sw"}})
    write_json(run / "tokenizer_config.json", {"vocab_file": "outputs/v.json", "token": TOKEN, "eos_token": "$"})
    write_json(run / "generation_config.json", {"max_length": 448, "cache": {"under": local}})
    (run / "adapter_model.safetensors").write_bytes(b"\x02" + b"\0" * 7 + b"{}")
    write_text(run / "weights.csv", "\n".join(["id", *dataset.splits["train"]["id"]]))
    for name in (
        "predictions.csv",
        "baseline/metrics.json",
        "checkpoints/a.json",
        "training_args.bin",
        ".lock",
    ):
        write_text(run / name, "reference transcript")
    entry = {
        "name": dataset.name,
        "folder": str(corpus),
        "synthetic": False,
        "content_hash": dataset.content_hash,
        "scorers": {"aligner": local},
        "access": dataset.access,
    }
    settings = {"model": base, "seed": 3, "hub_token": TOKEN, "deepspeed": "outputs/ds.json"}
    trained_on = {"utterances": 9, "hours": 1.5, "languages": {"erk": "sw"}}
    finish(run, {"variant": "AQ", "settings": settings, "datasets": [entry], "trained_on": trained_on})
    return run


@pytest.fixture
def run(corpus, tmp_path):
    return write_run(tmp_path / "run", corpus)


def test_only_allowed_and_cleaned_files_go(hub, run, tmp_path):
    push(run, REPO)
    files = hub.repos[STORED].files
    assert hub.repos[STORED].private
    assert set(files) == {
        *("README.md", "run.json", "metrics.json", "decoding.json", "adapter_model.safetensors"),
        *("adapter_config.json", "tokenizer_config.json", "generation_config.json"),
    }
    assert not hub.leaked(tmp_path, "outputs/", TOKEN, "reference transcript", "keeper@", "Brixtelda", "Zorvath")
    assert json.loads(files["tokenizer_config.json"]) == {"eos_token": "$"}
    record = read_run(hub.download(STORED, tmp_path / "received"))
    assert record["settings"] == {"model": "openai/whisper-tiny", "seed": 3}
    card = files["README.md"].decode()
    assert "| test | erk | 3 | 41.3 | 12.5 |" in card and "1.50 hours" in card and "Cite ZZ1-002" in card
    assert "license" not in card


@pytest.mark.parametrize(
    ("base", "given", "shared"),
    [
        ("/srv/models/mine", None, "base-model"),
        ("/srv/models/mine", "lab/whisper", "lab/whisper"),
        ("/srv/hub/models--openai--whisper-small/snapshots/0a1b", None, "openai/whisper-small"),
    ],
)
def test_a_base_model_in_a_folder_is_renamed(hub, corpus, tmp_path, base, given, shared):
    push(write_run(tmp_path / "run", corpus, base), REPO, base_model=given)
    assert json.loads(hub.repos[STORED].files["adapter_config.json"])["base_model_name_or_path"] == shared
    assert not hub.leaked("/srv")


def test_a_dataset_named_after_a_speaker_is_renamed(hub, corpus, tmp_path):
    build(corpus, settings={"name": "zorvath-2019"})
    push(write_run(tmp_path / "run", corpus), REPO)
    assert not hub.leaked("Zorvath")


def test_rights_stated_or_withdrawn_after_training_are_heard(hub, corpus, run, tmp_path):
    with pytest.raises(QuasrError, match="access: rights"):
        push(run, REPO, public=True)
    say(corpus, access=RIGHTS)
    push(run, REPO, public=True)
    assert b"The community agreed." in hub.repos[STORED].files["README.md"]
    later = write_run(tmp_path / "later", corpus)
    say(corpus)
    with pytest.raises(QuasrError, match="access: rights"):
        push(later, REPO, public=True)


def test_an_item_closed_after_training_stops_the_model_even_once_it_is_dropped(hub, corpus, run):
    access = {"closed": ["ZZ1-001"], **RIGHTS}
    say(corpus, access=access)
    with pytest.raises(QuasrError, match="closed material: ZZ1-001"):
        push(run, REPO)
    say(corpus, exclude=[{"item": "ZZ1-001"}])
    with pytest.raises(QuasrError, match="quasr build"):
        push(run, REPO)
    for stated in (access, RIGHTS):
        build(corpus, settings={"access": stated, "exclude": [{"item": "ZZ1-001"}]})
        with pytest.raises(QuasrError, match="closed material: ZZ1-001"):
            push(run, REPO)
    say(corpus, access={"allow_closed": ["ZZ1-001"], **RIGHTS}, exclude=[{"item": "ZZ1-001"}])
    with pytest.raises(QuasrError, match="never made public"):
        push(run, REPO, public=True)
    assert not hub.requests
    push(run, REPO)


def test_a_fresh_split_does_not_hide_a_withdrawn_speaker(hub, corpus, run):
    build(corpus, settings={"exclude": [{"speaker": "A"}], "seed": 5})
    with pytest.raises(QuasrError, match=r"closed material: A\."):
        push(run, REPO)


def test_an_item_closed_in_training_stays_closed_when_its_files_go(hub, corpus, tmp_path):
    say(corpus, access={"closed": ["ZZ1-001"]})
    run = write_run(tmp_path / "run", corpus)
    shutil.rmtree(tmp_path / "fieldwork" / "ZZ1" / "001")
    build(corpus, settings={})
    with pytest.raises(QuasrError, match="closed material: ZZ1-001"):
        push(run, REPO)


def test_a_downloaded_run_stays_closed_without_naming_the_recording(hub, tmp_path):
    write_story(tmp_path / "source", "Brixtelda")
    build(tmp_path / "corpus", tmp_path / "source", {"access": {"closed": ["Brix*"], "allow_closed": ["Brix*"]}})
    push(write_run(tmp_path / "run", tmp_path / "corpus"), REPO)
    assert not hub.leaked("Brixt")
    with pytest.raises(QuasrError, match="closed material"):
        push(hub.download(STORED, tmp_path / "received"), "lab/copy")


def test_what_the_model_never_heard_does_not_stop_it(hub, corpus, tmp_path):
    build(corpus, settings={"exclude": [{"item": "ZZ1-002"}], "access": RIGHTS})
    run = write_run(tmp_path / "run", corpus)
    added = tmp_path / "fieldwork" / "ZZ1" / "003"
    write_story(added, "ZZ1-003-a")
    write_catalogue(added, "ZZ1-003", access="Closed")
    assert "closed" in {row["access"] for row in build(corpus)}
    push(run, REPO, public=True)
    assert not hub.leaked("ZZ1-002", "ZZ1-003")


def test_a_moved_dataset_is_heard_only_when_it_is_named(hub, corpus, run, tmp_path):
    moved = corpus.rename(tmp_path / "moved")
    say(moved, access=RIGHTS)
    with pytest.raises(QuasrError, match="--dataset FOLDER"):
        push(run, REPO, public=True)
    push(run, REPO, public=True, datasets=[moved])
    push(run, "lab/private")


def test_the_rights_to_another_corpus_clear_nothing(hub, corpus, run, tmp_path):
    shutil.rmtree(corpus)
    build(corpus, write_clips(tmp_path / "other" / "t.csv", range(3)), {"access": RIGHTS})
    with pytest.raises(QuasrError, match="access: rights"):
        push(run, REPO, public=True)
    with pytest.raises(QuasrError, match="not a dataset that this run was trained on"):
        push(run, REPO, public=True, datasets=[corpus])


def test_a_secret_that_cleaning_misses_stops_the_push(hub, run):
    write_json(run / "generation_config.json", {"note": "ask keeper@example.vu"})
    with pytest.raises(QuasrError, match="generation_config.json would hold an e-mail address"):
        push(run, REPO)
    (run / "decoding.json").unlink()
    with pytest.raises(QuasrError, match="has lost decoding.json"):
        push(run, REPO)
    assert not hub.requests


def save_miniature_run(run, base):
    from peft import LoraConfig, get_peft_model
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import (
        WhisperConfig,
        WhisperFeatureExtractor,
        WhisperForConditionalGeneration,
        WhisperProcessor,
        WhisperTokenizer,
    )

    from quasr_hf.whisper.loading import Recogniser, load_whisper
    from quasr_hf.whisper.vocabulary import Vocabulary

    tokens = [*sorted(ByteLevel.alphabet()), "<|endoftext|>", "<|startoftranscript|>", "<|notimestamps|>"]
    tokenizer = WhisperTokenizer(vocab={token: n for n, token in enumerate(tokens)}, merges=[])
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = WhisperConfig(
        vocab_size=len(tokens),
        d_model=16,
        decoder_start_token_id=257,
        **{f"{name}_token_id": 256 for name in ("pad", "bos", "eos")},
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
    )
    WhisperForConditionalGeneration(config).save_pretrained(base)
    model = get_peft_model(load_whisper(str(base)), LoraConfig(r=2, target_modules=["q_proj"]))
    processor = WhisperProcessor(WhisperFeatureExtractor(), tokenizer)
    Recogniser(model, processor, Vocabulary({"erk": "sw"}, True, None, 5.0, 3.0, 6.0), True).save(run)


def test_the_call_on_the_card_transcribes_with_the_received_run(hub, run, tmp_path, monkeypatch):
    save_miniature_run(run, tmp_path / "base-model")
    push(run, REPO)
    assert not hub.leaked(tmp_path)
    received = hub.download(STORED, tmp_path / "received")
    assert (received / "adapter_model.safetensors").read_bytes() == (run / "adapter_model.safetensors").read_bytes()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("quasr_hf.drafting.drafter.snapshot_download", {REPO: received}.get)
    write_sound(tmp_path / "recording.wav", samples=load_audio({"path": DEMO_CORPUS / "synthetic-1.ogg"})[:64_000])
    exec(re.search(r"```python\n(.*)```", (received / "README.md").read_text(), re.S)[1], {})
    assert (tmp_path / "drafts" / "recording.txt").is_file()


def test_speakers_figures_and_a_rubric_stay_at_home(hub, run):
    metrics = json.loads((run / "metrics.json").read_text())
    test = metrics["test"] | {"wer_interval": [38.5, 44.0], "by_speaker": {"Quillafern": {"wer": 3.0}}}
    rubric = {"syntax": {"prep_errors": [{"prep": "wuzzlo"}]}}
    write_json(run / "metrics.json", metrics | {"test": test, "baseline": {"test": test}, "rubric": rubric})
    push(run, REPO)
    assert not hub.leaked("Quillafern", "wuzzlo")
    assert json.loads(hub.repos[STORED].files["metrics.json"])["baseline"]["test"]["wer_interval"] == [38.5, 44.0]


def test_the_ctc_head_goes_and_the_texts_and_their_network_do_not(hub, run, caplog):
    caplog.set_level("INFO", "quasr_hf")
    for name in (CTC_FILE, TEXT_NETWORK_FILE):
        shutil.copyfile(run / "adapter_model.safetensors", run / name)
    write_json(run / TEXTS_FILE, {"sw": ["wuzzlo"]})
    push(run, REPO)
    assert CTC_FILE in hub.repos[STORED].files and not hub.leaked("wuzzlo")
    assert TEXT_NETWORK_FILE not in hub.repos[STORED].files
    assert "decodes without them" in caplog.text
