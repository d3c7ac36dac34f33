"""What earlier format versions stored opens whole, from any place, and what newer ones store is refused."""

import json
import re

import pytest
import torch
from datasets import load_dataset

from quasr_hf import Orthography, QuasrError, load_audio
from quasr_hf.cli import main
from quasr_hf.corpus.access import AccessSettings
from quasr_hf.corpus.selection import Rule
from quasr_hf.corpus.settings import CorpusSettings, read_settings
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.dataset.record import read_record
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.search_weights import SearchWeights
from tests.corpora import find_tone, tones, write_elan, write_sound
from tests.stored_examples import STORED, copy_of_dataset, copy_of_run

TEXTS = ["p̃ata m̃ol", "na$i ka7a", "ŋalu ti", "mati kelo", "sulu pare", "é ipi"]


@pytest.fixture
def place(tmp_path):
    return tmp_path / "Données d'Éfaté & ŋ (1) #2 100%"


@pytest.fixture
def dataset(place):
    return copy_of_dataset(place / "mon corpus é")


@pytest.fixture
def version():
    return 1


@pytest.fixture
def run(place, miniature_whisper, version):
    return copy_of_run(place / "modèle 1", miniature_whisper, version)


def quasr(*arguments):
    return main(list(map(str, arguments)))


def test_corpus_yaml_of_version_1():
    assert read_settings(STORED / "1") == CorpusSettings(
        name="stories",
        description="Every key that a corpus.yaml of this version can have.",
        synthetic=True,
        source="recordings",
        dev_source="dev.csv",
        test_source="test.csv",
        language="erk",
        tiers=("tx@*",),
        encoding="cp1252",
        columns={"audio": "Tape", "text": "Nafsan"},
        pair={"story.eaf": "tape 1.wav"},
        exclude=(
            Rule(file="story.eaf", item="XX1-001", recording="tape 1", tier="tx@A", speaker="A", start=75.5, end=80),
        ),
        languages=(Rule(speaker="B", language="bis"),),
        channels=(Rule(speaker="B", channel=2),),
        max_overlap=0.25,
        orthography=Orthography("$7", ("zz",)),
        brackets={"[]": "drop", "[sings]": "incomplete"},
        characters={"p$": "p̃"},
        split_by="speaker",
        seed=7,
        access=AccessSettings(
            "conditions", ("XX1-002",), ("XX1-002",), "The speakers", "CC-BY-4.0", "Made-up stories", True
        ),
        training={"all": {"lora_rank": 8}, "default": {"learning_rate": 0.0005}, "paper": {"warmup_steps": 45}},
    )


@pytest.mark.parametrize("lacking", [(), ("corpus.yaml", "build-record.json")], ids=["built", "as downloaded"])
def test_dataset_of_version_1(dataset, lacking):
    for name in lacking:
        (dataset / name).unlink()
    opened = open_dataset(dataset)
    assert (opened.name, opened.synthetic, opened.orthography) == ("tones", True, Orthography("$7", ("zz",)))
    assert (opened.access["level"], opened.access["licence"]) == ("open", "CC0-1.0")
    assert opened.training_defaults("default") == {"lora_rank": 1}
    for splits in (opened.splits, load_dataset(str(dataset))):
        rows = sorted((row | {"split": name} for name in splits for row in splits[name]), key=lambda r: r["recording"])
        assert [row["text"] for row in rows] == TEXTS
        assert [row["split"] for row in rows] == ["train"] * 4 + ["validation", "test"]
        assert [(row["speaker"], row["duration"], row["t_raw"]) for row in rows] == [("A", 0.5, 1), ("B", 0.5, 1)] * 3
        assert [find_tone(load_audio(row))[2] for row in rows] == [1000, 2000, 3000] * 2


def test_the_build_record_of_version_1_places_every_row(dataset):
    placed = {f"erk-{key}": placement.split for key, placement in read_record(dataset).placements.items()}
    assert placed == {id: name for name, split in open_dataset(dataset).splits.items() for id in split["id"]}


@pytest.mark.parametrize(
    ("version", "ctc_layer", "search_weights", "text_tensors"),
    [
        (1, None, SearchWeights(0.3, 0, 0.7, -0.55, -1.7, 0.3), 0),
        (2, 2, SearchWeights(0.4, 0.4, 0.5, -0.7, -2, 0.3), 8),
    ],
)
def test_run_of_each_version(run, ctc_layer, search_weights, text_tensors):
    recogniser = Recogniser.load(run)
    vocabulary, guides = recogniser.vocabulary, recogniser.guides
    assert (recogniser.beams, recogniser.short_window, vocabulary.by_character) == (2, True, True)
    assert (vocabulary.language_tokens, vocabulary.usual_clip_s) == ({"erk": "sw"}, 0.53)
    assert set(recogniser.speller.spell("ŋalu p̃", True)) < set(vocabulary.token_ids)
    assert sorted(guides.texts["sw"]) == sorted(TEXTS[:4])
    assert (guides.ctc_layer, guides.weights) == (ctc_layer, search_weights)

    adapter = {name.replace(".default", ""): each for name, each in recogniser.model.state_dict().items()}
    weights = {name: each for name, each in adapter.items() if "lora_" in name} | guides.ctc.state_dict()
    assert len(weights) == 2 * (2 * 6 + 2 * 10) + 12  # A and B for each projection of each layer, and the CTC head
    spelling = guides.text_network.state_dict() if guides.text_network else {}
    assert len(spelling) == text_tensors
    for name, found in [*weights.items(), *spelling.items()]:
        assert torch.equal(found.flatten(), ((torch.arange(found.numel()) + len(name)) % 7 - 3) / 64), name


@pytest.mark.parametrize("version", [1, 2])
def test_every_command_takes_them_moved_to_paths_with_spaces_and_accents(dataset, run, place, monkeypatch):
    monkeypatch.setattr("quasr_hf.publishing.export.writing.take_probes", lambda *_: [])  # this run writes nothing
    sound = write_sound(place / "récits 1" / "l'été 1.wav", samples=tones([(0, 3, 440)], 3))
    annotations = write_elan(sound.with_suffix(".eaf"), {"tx": [(n / 4, (n + 1) / 4, f"ma {n}") for n in range(10)]})
    base = ("--model", run / "base-model", "--max_steps", 1, "--beams", 1, "--use_cpu")
    for *command, output in [
        ("inspect", annotations, None),
        ("build", place / "bâti 2", "--source", sound.parent, "--no-scores", place / "bâti 2" / "README.md"),
        ("evaluate", run, "--dataset", dataset, None),
        ("transcribe", run, sound, "--out", place / "ébauche", "--format", "txt", place / "ébauche" / "l'été 1.txt"),
        ("report", dataset, "--run", run, "--out", place / "à voir.html", place / "à voir.html"),
        ("export", run, "--dataset", dataset, "--out", place / "sortie é", place / "sortie é" / "model.safetensors"),
        ("push", run, "someone/model", "--dataset", dataset, "--dry-run", None),
        ("push", dataset, "someone/data", "--dry-run", None),
        ("train", "--dataset", dataset, "--variant", "baseline", *base, "--output-dir", place / "ré 2", None),
    ]:
        assert quasr(*command) == 0, command
        assert output is None or output.is_file()
    assert Recogniser.load((place / "ré 2").rename(place / "ailleurs é")).vocabulary.language_tokens == {"erk": "sw"}


def make_newer(path):
    newer, count = re.subn(r'(format_version"?: )1', r"\g<1>9", path.read_text(encoding="utf-8"))
    assert count
    path.write_text(newer, encoding="utf-8")


def assert_refused(capsys, *command):
    assert quasr(*command) == 1
    refusal = r"format version 9, and this quasr_hf reads up to \d. Upgrade quasr_hf."
    assert re.search(refusal, capsys.readouterr().err), command


@pytest.mark.parametrize("newer", ["corpus.yaml", "build-record.json"])
def test_every_command_refuses_a_newer_dataset(dataset, run, place, newer, capsys):
    make_newer(dataset / newer)
    assert_refused(capsys, "build", dataset)
    assert_refused(capsys, "report", dataset, "--out", place / "page.html")
    assert_refused(capsys, "push", dataset, "someone/data", "--dry-run")
    assert_refused(capsys, "evaluate", run, "--dataset", dataset)
    assert_refused(capsys, "export", run, "--dataset", dataset, "--out", place / "export")
    for command in ("train", "study", "sample"):
        options = ("--model", run / "base-model", "--output-dir", place / command)
        assert_refused(capsys, command, "--dataset", dataset, *options)


def test_a_newer_downloaded_dataset_is_refused(dataset):
    (dataset / "build-record.json").unlink()
    make_newer(dataset / "README.md")
    with pytest.raises(QuasrError, match="Upgrade quasr_hf.$"):
        open_dataset(dataset)


def test_every_command_refuses_a_newer_run(dataset, run, place, capsys):
    make_newer(run / "run.json")
    assert_refused(capsys, "evaluate", run, "--dataset", dataset)
    assert_refused(capsys, "transcribe", run, write_sound(place / "a.wav"), "--out", place / "drafts")
    assert_refused(capsys, "report", dataset, "--run", run, "--out", place / "page.html")
    assert_refused(capsys, "export", run, "--out", place / "export")
    assert_refused(capsys, "push", run, "someone/model", "--dry-run")


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda record: record.pop("trained_on"), "it has no 'trained_on'"),
        (lambda record: record["datasets"][0]["access"].pop("closed"), "it has no 'closed'"),
        (lambda record: record.update(datasets=[]), "datasets is empty"),
        (lambda record: record["settings"].update(model=None), "model is of a wrong kind"),
        (lambda record: record.update(format_version="one"), "format_version is of a wrong kind"),
    ],
)
def test_a_run_json_that_was_edited_badly_is_named_with_what_it_lacks(dataset, run, place, capsys, damage, named):
    record = json.loads((run / "run.json").read_bytes())
    damage(record)
    (run / "run.json").write_text(json.dumps(record))
    for command in (
        ("report", dataset, "--run", run, "--out", place / "page.html"),
        ("export", run, "--out", place / "export"),
        ("push", run, "someone/model", "--dry-run"),
    ):
        assert quasr(*command) == 1
        assert f"run.json is damaged ({named})" in capsys.readouterr().err


def test_a_record_cannot_bring_in_files_from_outside_its_folder(dataset, place):
    record = json.loads((dataset / "build-record.json").read_bytes())
    shards = record["description"]["data_files"]
    shards["train"] = [f"../{copy_of_dataset(place / 'private').name}/{shards['train'][0]}"]
    (dataset / "build-record.json").write_text(json.dumps(record))
    with pytest.raises(QuasrError, match="no shard of this folder"):
        open_dataset(dataset)
