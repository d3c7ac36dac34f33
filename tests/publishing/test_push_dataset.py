import json
import logging
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from quasr_hf import QuasrError, load_audio
from quasr_hf.corpus.utterance import short_hash
from quasr_hf.dataset.build import publish, stage
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.dataset.options import BuildOptions
from quasr_hf.publishing.push import push
from tests.corpora import build, rows_of, write_catalogue, write_clips, write_sound, write_text
from tests.publishing.mock_hub import TOKEN, Repo

REPO, STORED = "lab/speech", "datasets/lab/speech"
NAMES = ("Zorvath", "Quillon", "Ëlunwë", "Brixtelda")


def say(folder, **settings):
    write_text(folder / "corpus.yaml", json.dumps(settings))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def received_rows(hub, tmp_path):
    return {row["text"]: row for row in rows_of(hub.download(STORED, tmp_path / "received"))}


def test_a_private_copy_arrives_whole_and_without_secrets(hub, corpus, tmp_path):
    write_text(corpus / "notes.txt", "diary of the trip")
    say(
        corpus,
        training={"all": {"model": str(tmp_path / "whisper"), "seed": 7}},
        orthography={"letters": "$"},
    )
    local = build(corpus)
    before = contents(corpus) | contents(tmp_path / "fieldwork")

    assert push(corpus, REPO) == f"{hub.url}/datasets/{REPO}"

    assert hub.repos[STORED].private and hub.repos[STORED].commits == 1
    assert [name for name in hub.repos[STORED].files if not name.endswith(".parquet")] == ["README.md"]
    assert "overlong unshared words" in (corpus / "skipped.csv").read_text()
    assert not hub.leaked(*NAMES, tmp_path, "fieldwork", TOKEN, "keeper@", "unshared", "diary")
    rows = received_rows(hub, tmp_path)
    assert len(rows) == len(local) == 11
    for row in local:
        assert np.array_equal(load_audio(rows[row["text"]]), load_audio(row))
        assert all(rows[row["text"]][key] == row[key] for key in ("split", "item", "start", "language"))
    opened = open_dataset(tmp_path / "received")
    assert (opened.orthography.letters, opened.training) == ("$", {"all": {"seed": 7}})
    assert opened.access["level"] == "conditions"
    assert opened.access["items"][0]["citation"].startswith("Cite ZZ1-001")
    assert "No licence is stated" in (tmp_path / "received" / "README.md").read_text()
    assert contents(corpus) | contents(tmp_path / "fieldwork") == before


def test_pseudonyms_agree_across_columns_and_leave_short_codes_in_text(hub, corpus, tmp_path):
    push(corpus, REPO)
    rows = received_rows(hub, tmp_path)
    short, turn, other = rows["A tesa a pan"], rows["ku pan ore"], rows["ipi nafsan 0"]
    guest, host = turn["speaker"].split(" + ")
    assert {guest, host, other["speaker"]} == {"speaker-1", "speaker-2", "speaker-3"}
    assert (short["speaker"], short["tier"], short["raw_text"]) == (host, f"tx@{host}", "A tesa a pan")
    assert turn["raw_text"] == f"{{SPEAKER={guest}}} ku pan {{SPEAKER={host}}}: ore"
    assert short["recording"] == turn["recording"] != other["recording"]


def test_no_id_confirms_a_guessed_name(hub, corpus, tmp_path):
    guess = short_hash("", "ZZ1/001/ZZ1-001-Brixtelda_story.eaf", "tx@Zorvath Quillon", "a0")
    local = [row["id"] for row in rows_of(corpus)]
    assert f"erk-{guess}" in local
    push(corpus, REPO)
    assert not hub.leaked(*local)
    assert len({row["id"] for row in received_rows(hub, tmp_path).values()}) == 11


def test_names_that_only_files_and_folders_hold_are_hidden(hub, tmp_path):
    for n in range(3):
        write_sound(tmp_path / "clips" / f"brixtelda_{n}.wav")
        write_text(tmp_path / "clips" / f"brixtelda_{n}.txt", f"ipi nafsan {n}")
    build(tmp_path / "unnamed", tmp_path / "clips", language="erk")
    push(tmp_path / "unnamed", REPO)
    table = write_clips(tmp_path / "table" / "ZZ1-Zorvath-a.csv", range(3), speaker=lambda n: "Zorvath")
    build(tmp_path / "ZorvathStories", table, language="erk")
    push(tmp_path / "ZorvathStories", "lab/other")
    assert not hub.leaked(*NAMES)


def test_names_go_when_the_user_keeps_them(hub, corpus, tmp_path):
    say(corpus, access={"keep_speaker_names": True})
    push(corpus, REPO)
    assert rows_of(hub.download(STORED, tmp_path / "received")) == rows_of(corpus)


def test_trust_columns_go_and_foreign_ones_are_named_and_stay(hub, corpus, tmp_path, caplog):
    extra = {
        "trust": 0.5,
        "trust_reason": "sounds like Zorvath",
        "a_scorer": str(tmp_path / "aligner"),
        "village": "Mordwick",
    }
    with stage(corpus, BuildOptions(None)) as staged:
        splits = staged.splits
        for name in splits:
            for column, cell in extra.items():
                splits[name] = splits[name].add_column(column, [cell] * len(splits[name]))
        publish(staged, splits)
    for shard in corpus.glob("data/*.parquet"):
        table = pq.read_table(shard)
        pq.write_table(table.cast(pa.schema(table.schema, table.schema.metadata | {b"by": b"Mordwick"})), shard)
    with caplog.at_level(logging.INFO, "quasr_hf"):
        push(corpus, REPO)
    row = received_rows(hub, tmp_path)["ipi nafsan 0"]
    assert (row["trust"], row["trust_reason"]) == (0.5, f"sounds like {row['speaker']}")
    assert open_dataset(tmp_path / "received").description.scorers == {"aligner": "a local model"}
    assert not hub.leaked("Mordwick", "village", tmp_path, *NAMES)
    assert "did not make them: village" in caplog.text and "Not hidden: the voices" in caplog.text


@pytest.mark.parametrize(
    ("settings", "public", "message"),
    [
        ({}, True, "access: rights"),
        ({"access": {"level": "open", "licence": "CC0", "rights": " "}}, True, "access: rights"),
        ({"access": {"closed": ["ZZ1-002"]}}, False, "closed material: ZZ1-002"),
        ({"access": {"closed": ["*2"], "allow_closed": ["*2"], "rights": "Ours"}}, True, "public: ZZ1-002"),
        ({"exclude": [{"speaker": "A"}]}, False, "quasr build"),
        ({"access": {"citation": "See /home/someone/notes.txt"}}, False, "a local path"),
        ({"access": {"citation": r"See C:\Users\someone\notes.txt"}}, False, "a local path"),
        ({"access": {"rights": f"Given to {TOKEN}"}}, False, r"an access token\. "),
    ],
)
def test_refusals_that_need_no_network_make_no_request(hub, corpus, settings, public, message):
    say(corpus, **settings)
    with pytest.raises(QuasrError, match=message):
        push(corpus, REPO, public=public)
    assert not hub.requests


def test_an_item_that_the_archive_marks_private_stops_a_private_push(hub, corpus, tmp_path):
    write_catalogue(tmp_path / "fieldwork" / "ZZ1" / "001", "ZZ1-001", private="true")
    build(corpus)
    with pytest.raises(QuasrError, match="closed material: ZZ1-001"):
        push(corpus, REPO)


def test_an_allowed_item_arrives_marked_closed(hub, corpus, tmp_path):
    say(corpus, access={"closed": ["ZZ1-002-Brixtelda_story"], "allow_closed": ["ZZ1-002"]})
    push(corpus, REPO)
    access = open_dataset(hub.download(STORED, tmp_path / "received")).access
    assert access["blocked"] == ["ZZ1-002"]
    assert [item["access"] for item in access["items"]] == ["conditions", "closed"]
    assert not hub.leaked(*NAMES)


@pytest.mark.parametrize(
    ("text", "leak"),
    [
        ("ipi keeper@example.org", "an e-mail address"),
        ("ipi /Users/someone/a.wav", "a local path"),
        (r"b@n.da /tama/ ka/home/pi a:\ti", None),
    ],
)
def test_the_last_scan_reads_transcripts_and_knows_phonetic_notation(hub, tmp_path, text, leak):
    build(tmp_path / "corpus", write_clips(tmp_path / "source" / "t.csv", [0], text=lambda n: text))
    if leak:
        with pytest.raises(QuasrError, match=leak):
            push(tmp_path / "corpus", REPO)
    else:
        push(tmp_path / "corpus", REPO)
    assert bool(hub.requests) != bool(leak)


def test_a_public_push_carries_the_statement_as_text(hub, corpus):
    say(corpus, access={"rights": "<b>Agreed</b> [here](x); ask office@example.org", "licence": "CC BY 4.0"})
    push(corpus, REPO, public=True)
    body = hub.repos[STORED].files["README.md"].decode().split("\n---\n")[1]
    assert not hub.repos[STORED].private
    assert r"&lt;b&gt;Agreed&lt;/b&gt; \[here\](x); ask office@example.org" in body
    assert "Licence: CC BY 4.0" in body


@pytest.mark.parametrize(("private", "message"), [(False, "is public"), (True, "is private and stays so")])
def test_a_repository_of_the_other_visibility_gets_nothing(hub, corpus, private, message):
    say(corpus, access={"rights": "Ours"})
    hub.repos[STORED] = Repo(private)
    with pytest.raises(QuasrError, match=message):
        push(corpus, REPO, public=private)
    assert hub.repos[STORED] == Repo(private)
    assert hub.requests == ["/api/repos/create", f"/api/{STORED}"]


def test_pushing_again_replaces_only_our_shards_in_one_commit(hub, corpus, tmp_path):
    theirs = {"LICENSE": b"terms", "data/train-extra.parquet": b"rows"}
    hub.repos[STORED] = repo = Repo(True, dict(theirs))
    push(corpus, REPO)
    first = dict(repo.files)
    push(corpus, REPO)
    assert repo.files == first
    build(corpus, settings={"exclude": [{"item": "ZZ1-002"}]})
    push(corpus, REPO)
    assert repo.commits == 3
    assert repo.files.keys() & first.keys() == {"README.md", *theirs}
    assert {row["item"] for row in received_rows(hub, tmp_path).values()} == {"ZZ1-001"}


def test_a_dry_run_lists_the_files_and_needs_no_token(hub, corpus, caplog, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    with caplog.at_level(logging.INFO, "quasr_hf"):
        assert push(corpus, REPO, dry_run=True) is None
    assert "data/train-" in caplog.text
    with pytest.raises(QuasrError, match="hf auth login"):
        push(corpus, REPO)
    assert not hub.requests


def test_bad_arguments_are_explained(hub, corpus, tmp_path):
    with pytest.raises(QuasrError, match="neither a built dataset nor a finished run"):
        push(tmp_path / "fieldwork", REPO)
    with pytest.raises(QuasrError, match="OWNER/NAME"):
        push(corpus, "speech")
    with pytest.raises(QuasrError, match="are for a run"):
        push(corpus, REPO, datasets=[corpus])


@pytest.mark.parametrize("status", [401, 403, 500])
def test_a_refused_request_is_one_message(hub, corpus, status):
    hub.refusal = status
    with pytest.raises(QuasrError, match=f"refused the push to {REPO} \\({status}: Not for you\\)"):
        push(corpus, REPO)


def test_no_connection_is_one_message(hub, corpus):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(QuasrError, match="Check the connection"):
        push(corpus, REPO)


def test_the_command_pushes_without_a_prompt_or_torch(hub, corpus):
    script = "import sys; from quasr_hf.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, "push", str(corpus), REPO]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "which is private" in done.stderr and hub.repos[STORED].commits == 1
