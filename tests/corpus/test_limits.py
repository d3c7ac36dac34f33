"""Files made to exhaust memory or time, each read by a process that has little of either."""

import multiprocessing
import sys

import psutil
import pytest

from quasr_hf.corpus.document import MAX_TIERS
from quasr_hf.corpus.formats import read_document
from quasr_hf.corpus.settings import read_settings
from quasr_hf.corpus.tiers import choose_tiers
from quasr_hf.errors import QuasrError
from tests.corpus.samples import STAMP

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

MEMORY_BYTES, CPU_S = 2**30, 20


def textgrid(*tiers):
    body = "".join(
        f'"IntervalTier" "{name}" 0 1 {len(texts)} ' + "".join(f'{n} {n + 1} "{t}" ' for n, t in enumerate(texts))
        for name, texts in tiers
    )
    return f'"ooTextFile" "TextGrid" 0 1 <exists> {len(tiers)} {body}'


def chain_of_tiers(count):
    tiers = "".join(f'<TIER TIER_ID="t{n}" PARENT_REF="t{n - 1}"/>' for n in range(count))
    return f"<ANNOTATION_DOCUMENT>{tiers}</ANNOTATION_DOCUMENT>"


ENTITIES = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
CASES = {
    "entities": ("a.eaf", lambda: f'<!DOCTYPE a [<!ENTITY e0 "ha">{ENTITIES}]><a>&e9;</a>', "entities"),
    "deep XML": ("a.eaf", lambda: "<a>" * 10**6, "100 deep"),
    "deep JSON": ("a.jsonl", lambda: '{"audio": "a.wav", "text": ' + "[" * 10**6, "too deeply"),
    "deep YAML": ("corpus.yaml", lambda: "tiers: " + "[" * 10**6, "20 deep"),
    "large YAML": ("corpus.yaml", lambda: "#" * (2**20 + 1), "limit of 1 MB"),
    "aliases": ("corpus.yaml", lambda: f"name: &a {'é' * 10**5}\ntiers: [{'*a,' * 10**5}]", "in full"),
    "a huge cell": ("a.csv", lambda: "audio,text\na.wav," + "a" * 10**6, "line 2"),
    "stacked accents": ("a.csv", lambda: "audio,text\na.wav,a" + "\u0303\u0323" * 50_000, "line 2: over 100"),
    "chained tiers": ("a.eaf", lambda: chain_of_tiers(50_000), "limit is 1,000"),
    "markers": ("a.tbt", lambda: "\\ref 1\n" + "".join(f"\\m{n} ma ti\n" for n in range(20_000)), "limit is 1,000"),
    "rival tiers": ("a.TextGrid", lambda: textgrid(*((f"x{n}", ["ma ti"]) for n in range(MAX_TIERS))), "over 200"),
    "a long number": ("a.trs", lambda: f'<Trans><Turn><Sync time="{"1" * 10**6}x"/>ma</Turn></Trans>', "read"),
    "a long draft": ("a.TextGrid", lambda: textgrid(("draft", ["ma " * 10**5, STAMP])), "read"),
    "many checks": (
        "a.TextGrid",
        lambda: textgrid(("draft", ["sulu"] * 20_000 + [STAMP]), ("draft checked", ["x"] * 20_000)),
        "read",
    ),
}


def read_under_caps(path, answers):
    import resource

    # Beyond what it starts with, since another test may have loaded torch into the fork server.
    cap = psutil.Process().memory_info().data + MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
    try:
        read_settings(path.parent) if path.suffix == ".yaml" else choose_tiers(read_document(path), path.name)
    except QuasrError as error:
        answers.send(str(error)[:500])
    else:
        answers.send("it was read")


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_or_read_within_the_caps(tmp_path, case):
    name, make, expected = CASES[case]
    (path := tmp_path / name).write_text(make(), encoding="utf-8")
    context = multiprocessing.get_context("forkserver")  # this process has threads, so it is not safe to fork
    context.set_forkserver_preload([__name__])
    received, answers = context.Pipe(duplex=False)
    reader = context.Process(target=read_under_caps, args=(path, answers))
    reader.start()
    reader.join()
    assert reader.exitcode == 0
    assert expected in received.recv()
