"""The shape of a reply, as JSON schemas to constrain it and as a check on what comes back."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from quasr_hf.sampling.registry import Sampler

LONGEST_RATIONALE = 200
_KEYS, _RATIONALE_KEYS = ("rationale", "algorithm", "params"), ("algorithm", "param")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}


class FailedAttempt(Exception):
    """A request that brought no usable decision. The message says why."""


def paired_schema(offer: Sequence[Sampler]) -> dict[str, Any]:
    """One alternative for each algorithm, so that only its own parameters can follow it."""
    return {"anyOf": [_reply({"const": each.name}, _params(each)) for each in offer]}


def flat_schema(offer: Sequence[Sampler]) -> dict[str, Any]:
    """One object, since some endpoints refuse alternatives at the root. `parse_reply` checks the pairing."""
    params = {json.dumps(schema): schema for schema in map(_params, offer)}
    return _reply(_choice([each.name for each in offer]), {"anyOf": list(params.values())})


def _reply(algorithm: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    rationale = _object(dict.fromkeys(_RATIONALE_KEYS, {"type": "string", "maxLength": LONGEST_RATIONALE}))
    return _object(dict(zip(_KEYS, (rationale, algorithm, params), strict=True)))


def _params(sampler: Sampler) -> dict[str, Any]:
    return _object({name: _choice(parameter.choices) for name, parameter in sampler.params.items()})


def _choice(values: Sequence[Any]) -> dict[str, Any]:
    types = sorted({name for kind, name in _TYPES.items() for value in values if type(value) is kind})
    return {"type": types[0] if len(types) == 1 else types, "enum": list(values)}


def _object(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def parse_reply(reply: str, offer: Sequence[Sampler]) -> dict[str, Any]:
    """`rationale`, `algorithm` and `params`. Nothing is clamped or repaired."""
    fenced = _FENCED.fullmatch(reply.strip())
    try:
        content = json.loads(fenced[1] if fenced else reply)
    except (ValueError, RecursionError) as error:
        raise FailedAttempt(f"the reply is not one JSON object ({error})") from error
    _require_keys(content, _KEYS, "the reply")
    _require_keys(content["rationale"], _RATIONALE_KEYS, "rationale")
    if not all(isinstance(text, str) and len(text) <= LONGEST_RATIONALE for text in content["rationale"].values()):
        raise FailedAttempt(f"each rationale must be text of at most {LONGEST_RATIONALE} characters")
    sampler = next((each for each in offer if each.name == content["algorithm"]), None)
    if sampler is None:
        raise FailedAttempt(f"algorithm must be one of: {', '.join(each.name for each in offer)}")
    _require_keys(content["params"], list(sampler.params), f"the params of {sampler.name}")
    params = {}
    for name, parameter in sampler.params.items():
        if not parameter.offers(value := content["params"][name]):
            raise FailedAttempt(f"{name} must be one of: {json.dumps(list(parameter.choices))}")
        params[name] = next(choice for choice in parameter.choices if choice == value)  # 32, not 32.0
    return content | {"params": params}


def _require_keys(content: Any, keys: Sequence[str], what: str) -> None:
    if not isinstance(content, dict) or content.keys() != set(keys):
        raise FailedAttempt(f"{what} must be an object with exactly these keys: {json.dumps(list(keys))}")
