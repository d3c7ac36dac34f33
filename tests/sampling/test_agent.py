import json
import sys

import pandas as pd
import pytest
import torch

from quasr_hf import QuasrError
from quasr_hf.recognition.rubric import Rubric
from quasr_hf.sampling.agent import endpoint, local
from quasr_hf.sampling.agent.asking import ask, without_habit
from quasr_hf.sampling.agent.endpoint import KEY_VARIABLE, Endpoint
from quasr_hf.sampling.agent.prompt import MOST_CHARACTERS, Situation, write_prompt
from quasr_hf.sampling.agent.schema import FailedAttempt, parse_reply
from quasr_hf.sampling.budget import Budget
from quasr_hf.sampling.decision import Decision
from quasr_hf.sampling.settings import LOCAL_AGENT, Sampling
from tests.miniature import DEVICES
from tests.sampling.mock_endpoint import HANG_UP, SILENCE, decision

OFFER = Sampling("agent").pool("sample")
GOOD = decision("pe_dstb", max_order=2)
PROMPT, FALLBACK = [{"role": "user", "content": "Decide."}], Decision("less", {}, "rotation")
KEY = "sk-made-up-for-this-test"


def test_one_code_fence_is_stripped():
    assert parse_reply(f"```json\n{GOOD}\n```\n", OFFER) == json.loads(GOOD)
    whole = parse_reply(decision("less", gradient="adam", dev_examples=16.0), OFFER)["params"]["dev_examples"]
    assert repr(whole) == "16"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (GOOD[:-5], "not one JSON object"),
        (f"Here it is: {GOOD}", "not one JSON object"),
        ("[" * 100_000, "not one JSON object|exactly these keys"),
        ("[]", "exactly these keys"),
        (GOOD.replace('"params"', '"path": "x", "params"'), "exactly these keys"),
        (GOOD.replace('"a"', json.dumps("a" * 201)), "at most 200 characters"),
        (decision("doremi"), "one of: less, pe_dstb"),
        (decision(["less"]), "one of: less, pe_dstb"),
        (decision("less", max_order=2), "params of less"),
        (decision("pe_dstb", max_order=4), "max_order must be one of"),
        (decision("pe_dstb", max_order=True), "max_order must be one of"),
        (decision("pe_dstb", max_order="2"), "max_order must be one of"),
        (decision("less", gradient="../run.json", dev_examples=32), "gradient must be one of"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_faulty_reply_is_never_repaired(reply, reason):
    with pytest.raises(FailedAttempt, match=reason):
        parse_reply(reply, OFFER)


def test_an_algorithm_is_withheld_after_two_rounds_running_if_another_remains():
    assert without_habit(OFFER, ["pe_dstb", "less", "less"]) == OFFER[1:]
    assert without_habit(OFFER, ["less"]) == without_habit(OFFER, ["less", "less", "pe_dstb"]) == OFFER
    assert without_habit(OFFER[:1], ["less", "less"]) == OFFER[:1]


def asked(server, *answers):
    server.answers += answers
    return ask(Endpoint(server.url, "model"), PROMPT, OFFER, FALLBACK)


def test_the_request_is_a_chat_completion_with_one_object_for_a_schema(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    found = asked(server, GOOD)
    assert (found.source, found.algorithm, found.params, found.replies) == ("llm", "pe_dstb", {"max_order": 2}, [GOOD])
    [request] = server.requests
    assert (request["path"], request["key"], request["temperature"]) == ("/v1/chat/completions", None, 0)
    properties = request["response_format"]["json_schema"]["schema"]["properties"]
    assert list(properties) == ["rationale", "algorithm", "params"]
    assert properties["algorithm"]["enum"] == ["less", "pe_dstb"]


def test_a_faulty_reply_is_sent_back_with_the_reason(server):
    assert asked(server, decision("pe_dstb", max_order=9), GOOD).source == "retry"
    *_, reply, correction = server.requests[1]["messages"]
    assert '"max_order": 9' in reply["content"]
    assert "max_order must be one of: [3, 1, 2]" in correction["content"]


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ((429, "", {"Retry-After": "0"}), "HTTP 429"),
        ((503, "<html>\n busy", {}), "HTTP 503 <html> busy"),
        ((200, "<html>", {}), "not a chat completion"),
        ((200, '{"choices": []}', {}), "not a chat completion"),
        ((200, '{"choices": [{"message": {"content": null}}]}', {}), "holds no text"),
        ((302, "", {"Location": "/elsewhere"}), "HTTP 302"),
        (HANG_UP, "no connection"),
        (SILENCE, "no answer in 0.2 s"),
    ],
)
def test_each_failure_uses_an_attempt_and_three_bring_the_rotation(server, monkeypatch, caplog, failure, reason):
    monkeypatch.setattr(endpoint, "TIMEOUT_S", 0.2 if failure is SILENCE else 30)
    found = asked(server, failure, failure, failure, GOOD)
    assert (found.source, found.algorithm, len(found.failures)) == ("fallback", "less", 3)
    assert reason in caplog.text
    assert {request["path"] for request in server.requests} == {"/v1/chat/completions"}


def test_a_busy_server_is_given_the_pause_that_it_asks_for(server, monkeypatch):
    pauses = []
    monkeypatch.setattr(endpoint.time, "sleep", pauses.append)
    assert asked(server, (429, "", {"Retry-After": "40"}), GOOD).source == "retry"
    assert 20 < max(pauses) <= 40


def test_a_server_that_refuses_schemas_is_asked_without_from_then_on(server):
    server.answers += [(400, "response_format is not supported", {}), GOOD, GOOD]
    model = Endpoint(server.url, "model")
    assert [ask(model, PROMPT, OFFER, FALLBACK).source for _ in range(2)] == ["llm", "llm"]
    assert ["response_format" in request for request in server.requests] == [True, False, False]


@pytest.mark.parametrize("status", [401, 404])
def test_a_wrong_key_or_model_stops_at_the_check_without_showing_the_key(server, monkeypatch, status):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\n")
    server.answers.append((status, f"Unknown: {KEY}", {}))
    with pytest.raises(QuasrError, match=rf"HTTP {status} Unknown: \[key\]\. Check --agent-endpoint"):
        Endpoint(server.url, "model").check()
    assert server.requests[0]["key"] == f"Bearer {KEY}"


def test_a_server_that_is_only_busy_passes_the_check_with_a_warning(server, caplog):
    server.answers += [(500, "", {})] * 3
    Endpoint(server.url, "model").check()
    assert "is not answering (HTTP 500)" in caplog.text


@pytest.mark.parametrize("form", ["127.0.0.1:{}/v1", "ftp://127.0.0.1:{}", "http://me:secret@127.0.0.1:{}/v1"])
def test_an_address_that_is_not_plain_http_is_refused(server, form):
    with pytest.raises(QuasrError, match="plain base address") as refusal:
        Endpoint(form.format(server.server_port), "model")
    assert "secret" not in str(refusal.value)


def test_a_long_run_with_many_speakers_gives_a_short_prompt_that_names_nobody():
    speakers = dict.fromkeys((f"Kalsarap {n}" for n in range(200)), 1 / 3)
    errors = {"wer": 50.0, "cer": 20.0, "by_domain": {name: {"wer": 50 / 3, "cer": 20 / 3} for name in speakers}}
    lines = []
    for number in range(1, 31):
        chosen = {"round": number, "decision": {"algorithm": "less", "params": {}}}
        lines += [
            {**chosen, "stage": "domain", "outcome": {"shares": speakers}},
            {**chosen, "stage": "sample", "outcome": {"hours": speakers}},
            {"round": number, "stage": "result", "train_losses": [31 - number] * 4, "validation": errors},
        ]
    rows = pd.DataFrame({"language": ["kalsarap-tapes"] * 5, "text": "natamol ipiatlak ni nafsan"})
    rubric = Rubric(rows).diagnose(rows.assign(reference=rows["text"], hypothesis="natamo ipiadlak nafsan"))
    situation = Situation(31, Budget(100, 40, 1), 75, speakers, lines, rubric, by_language=False)
    request = write_prompt("sample", OFFER, situation)[-1]["content"]
    shown = request.splitlines()[0].removeprefix("State: ")
    state = json.loads(shown)
    assert len(shown) <= MOST_CHARACTERS
    assert not any(word in request.lower() for word in ("kalsarap", "natamol", "ipiatlak"))
    assert state["rubric"]["syntax"]["prep_errors"][0]["prep"] == "ni"
    assert (len(state["train_loss"]), state["train_loss"][::7], state["under_used"]) == (8, [30, 1], ["pe_dstb"])
    assert state["history"][-1]["round"] == 30
    assert state["train_hours"]["d1"] == 0.333


@pytest.mark.parametrize("device", DEVICES)
def test_the_local_model_can_only_write_a_valid_decision(device, monkeypatch):
    monkeypatch.setattr("quasr_hf.sampling.agent.schema.LONGEST_RATIONALE", 12)  # for speed
    model = local.LocalModel(LOCAL_AGENT, torch.device(device))
    found = ask(model, [{"role": "user", "content": "Write a poem."}], OFFER, FALLBACK)
    assert found.source == "llm"
    monkeypatch.setattr(local, "MOST_NEW_TOKENS", 4)
    assert ask(model, PROMPT, OFFER, FALLBACK).source == "fallback"


def test_a_missing_extra_or_a_model_that_cannot_chat_is_named(miniature_whisper, monkeypatch):
    with pytest.raises(QuasrError, match="no chat template"):
        local.LocalModel(miniature_whisper, torch.device("cpu"))
    monkeypatch.setitem(sys.modules, "llguidance.hf", None)
    with pytest.raises(QuasrError, match=r'pip install "\.\[agent\]"'):
        local.LocalModel(LOCAL_AGENT, torch.device("cpu"))
