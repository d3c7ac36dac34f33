"""An OpenAI-compatible endpoint that the user has named. It is the only host that is ever spoken to."""

import json
import logging
import os
import time
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from quasr_hf.errors import QuasrError
from quasr_hf.sampling.agent.asking import ATTEMPTS, Messages
from quasr_hf.sampling.agent.schema import FailedAttempt, flat_schema
from quasr_hf.sampling.registry import Sampler

logger = logging.getLogger(__name__)

KEY_VARIABLE = "QUASR_AGENT_KEY"  # our own, so that a key meant for one service never goes to another
TIMEOUT_S = 60.0
PAUSE_S = 2.0  # after a 429 or 5xx that names no other
_MOST_BYTES = 1 << 20
_LONGEST_QUOTE = 200
_PATH = "/chat/completions"


class _Refused(FailedAttempt):
    """Asking again would get the same answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


class Endpoint:
    def __init__(self, url: str, model: str) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isascii()
        except ValueError:
            usable = False
        if not usable or "@" in parts.netloc or parts.query or parts.fragment:
            raise QuasrError(
                "Give --agent-endpoint as a plain base address, such as http://localhost:8000/v1. "
                f"A key goes in the environment variable {KEY_VARIABLE}."
            )
        self.host, self._model = parts.netloc, model
        self._url = url.rstrip("/").removesuffix(_PATH) + _PATH
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise QuasrError(f"{KEY_VARIABLE} holds a line break or a character that no key has. Set it again.")
        self._takes_schemas = True
        self._not_before = 0.0

    def check(self) -> None:
        """Find a wrong address, key or model before any training. It sends nothing from the data."""
        for _ in range(ATTEMPTS):
            try:
                self._complete([{"role": "user", "content": "Reply with OK."}])
                return
            except _Refused as refusal:
                raise QuasrError(
                    f'{self._url} cannot be used with the model "{self._model}": {refusal}. '
                    f"Check --agent-endpoint, --agent-model and the key in {KEY_VARIABLE}."
                ) from None
            except FailedAttempt as failure:
                last = failure
        logger.warning("%s is not answering (%s). Where it fails, the rotation will decide.", self.host, last)

    def reply(self, messages: Messages, offer: Sequence[Sampler]) -> str:
        if not self._takes_schemas:
            return self._complete(messages)
        schema = {"name": "decision", "strict": True, "schema": flat_schema(offer)}
        try:
            return self._complete(messages, response_format={"type": "json_schema", "json_schema": schema})
        except _Refused as refusal:
            if refusal.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
                raise
        reply = self._complete(messages)  # the prompt describes the shape too
        self._takes_schemas = False
        return reply

    def _complete(self, messages: Messages, **options: Any) -> str:
        body = self._post({"model": self._model, "messages": messages, "temperature": 0, **options})
        try:
            content = json.loads(body)["choices"][0]["message"]["content"]
        except ValueError, LookupError, TypeError, RecursionError:
            raise _Refused("its answer is not a chat completion") from None
        if not isinstance(content, str):
            raise FailedAttempt("its answer holds no text")
        return self._without_key(content)

    def _post(self, content: Any) -> bytes:
        headers = {"Content-Type": "application/json", "User-Agent": "quasr_hf"}
        headers |= {"Authorization": f"Bearer {self._key}"} if self._key else {}
        request = Request(self._url, json.dumps(content).encode(), headers)
        time.sleep(max(0.0, self._not_before - time.monotonic()))
        try:
            try:
                with build_opener(_NoRedirects).open(request, timeout=TIMEOUT_S) as response:
                    return _read(response)
            except HTTPError as error:
                with error:
                    raise self._failure(error) from None
        except (OSError, HTTPException) as error:
            if isinstance(reason := getattr(error, "reason", error), TimeoutError):
                raise FailedAttempt(f"no answer in {TIMEOUT_S:g} s") from None
            raise _Refused(f"no connection ({self._quoted(str(reason))})") from None

    def _failure(self, error: HTTPError) -> FailedAttempt:
        message = f"HTTP {error.code} {self._quoted(_read(error).decode(errors='replace'))}".strip()
        if error.code not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) and error.code < 500:
            return _Refused(message, error.code)
        asked = error.headers.get("Retry-After", "")
        self._not_before = time.monotonic() + min(float(asked) if asked.isdecimal() else PAUSE_S, TIMEOUT_S)
        return FailedAttempt(message)

    def _quoted(self, text: str) -> str:
        """A server's words, fit for a terminal and a log."""
        return "".join(filter(str.isprintable, " ".join(self._without_key(text).split())))[:_LONGEST_QUOTE]

    def _without_key(self, text: str) -> str:
        # Local servers are given keys such as "x" or "none", which are no secret and may be part of any reply.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _read(response: Any) -> bytes:
    """A socket's time-out starts again with each byte, so the whole body gets one of its own."""
    deadline, body = time.monotonic() + TIMEOUT_S, b""
    while len(body) < _MOST_BYTES and (part := response.read1(_MOST_BYTES)):
        if time.monotonic() > deadline:
            raise TimeoutError
        body += part
    return body
