"""corpus.yaml: what the user says about a corpus. It is read, and never written."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from quasr_hf.corpus.access import CLOSED, LEVELS, AccessSettings
from quasr_hf.corpus.cleaning import BRACKET_ACTIONS, BRACKET_KINDS, Cleaner, bracket_kind
from quasr_hf.corpus.formats.yaml_text import read_yaml
from quasr_hf.corpus.selection import Rule
from quasr_hf.corpus.splits import SPLIT_UNITS
from quasr_hf.errors import QuasrError
from quasr_hf.text import PLAIN, Orthography

SETTINGS_FILE = "corpus.yaml"
FORMAT_VERSION = 1
_TRAINING_SECTIONS = ("all", "default", "paper")


@dataclass(frozen=True)
class CorpusSettings:
    """Each field is a key of corpus.yaml; docs/building.md describes them."""

    name: str = ""
    description: str = ""
    synthetic: bool = False
    source: str = ""
    dev_source: str = ""
    test_source: str = ""
    language: str = ""
    tiers: tuple[str, ...] = ()
    encoding: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    pair: Mapping[str, str] = field(default_factory=dict)
    exclude: tuple[Rule, ...] = ()
    languages: tuple[Rule, ...] = ()
    channels: tuple[Rule, ...] = ()
    max_overlap: float = 0.5
    orthography: Orthography = PLAIN
    brackets: Mapping[str, str] = field(default_factory=dict)
    characters: Mapping[str, str] = field(default_factory=dict)
    split_by: str = "utterance"
    seed: int = 0
    access: AccessSettings = AccessSettings()
    training: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def cleaner(self) -> Cleaner:
        return Cleaner(self.orthography, self.brackets, self.characters)

    def overridden(self, language: str | None, tiers: Sequence[str] | None, encoding: str | None) -> Self:
        """These settings under the flags that say how to read."""
        encoding = encoding or self.encoding
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise QuasrError(f'"{encoding}" is not an encoding. Give one such as cp1252 or mac_roman.') from error
        language = checked_language(language) if language else self.language
        tiers = [tiers] if isinstance(tiers, str) else tiers
        return replace(self, language=language, tiers=tuple(tiers or self.tiers), encoding=encoding)


def read_settings(folder: Path) -> CorpusSettings:
    """The settings in the folder's corpus.yaml, or the defaults if it has none."""
    path = folder / SETTINGS_FILE
    if not path.is_file():
        return CorpusSettings()
    written = read_yaml(path)
    try:
        content = _mapping(written, "the file")
        require_known_format(_whole_number(content.pop("format_version", "1"), "format_version"), FORMAT_VERSION)
        return CorpusSettings(**_section(content, "", _KEYS))
    except QuasrError as error:
        raise QuasrError(f"{path}: {error}") from error


def require_known_format(version: int, newest: int) -> None:
    if version > newest:
        raise QuasrError(f"it has format version {version}, and this quasr_hf reads up to {newest}. Upgrade quasr_hf.")


def checked_language(code: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{1,34}", code):
        raise QuasrError(f'"{code}" is not a language code. Give one such as erk (ISO 639-3), without spaces.')
    language, hyphen, subtags = code.partition("-")
    return language.lower() + hyphen + subtags


Parser = Callable[[Any, str], Any]  # a value and where it is, for the message


def _section(value: Any, where: str, parsers: Mapping[str, Parser]) -> dict[str, Any]:
    content = _mapping(value, where)
    for key in content.keys() - parsers.keys():
        close = difflib.get_close_matches(key, parsers, n=1)
        advice = f'Did you mean "{close[0]}"?' if close else f"The keys are {', '.join(parsers)}."
        raise QuasrError(f'"{key}" is not a key{f" of {where}" if where else ""}. {advice}')
    return {
        key: parsers[key](entry, f"{where}.{key}".lstrip("."))
        for key, entry in content.items()
        if entry not in ("", "~", "null")
    }


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if value and not isinstance(value, dict):
        raise QuasrError(f'{where} should hold lines like "key: value".')
    return value or {}


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str):
        raise QuasrError(f"{where} should be one piece of text. Put it in quotes if it has brackets or colons.")
    return unicodedata.normalize("NFC", value)


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _texts(value: Any, where: str) -> tuple[str, ...]:
    return tuple(_text(entry, where) for entry in _list(value))


def _text_map(value: Any, where: str) -> dict[str, str]:
    return {_text(k, where): _text(v, f"{where}.{k}") for k, v in _mapping(value, where).items() if k}


def _one_of(choices: Collection[str]) -> Parser:
    def parse(value: Any, where: str) -> str:
        if _text(value, where).lower() not in choices:
            raise QuasrError(f'{where} is "{value}". Choose from {", ".join(choices)}.')
        return value.lower()

    return parse


def _flag(value: Any, where: str) -> bool:
    return _one_of(("true", "false", "yes", "no"))(value, where) in ("true", "yes")


def _whole_number(value: Any, where: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", _text(value, where)):
        raise QuasrError(f'{where} is "{value}". Give a whole number.')
    return int(value)


def _channel(value: Any, where: str) -> int:
    if not (channel := _whole_number(value, where)):
        raise QuasrError(f"{where} is 0, but channels count from 1 (left).")
    return channel


def _share(value: Any, where: str) -> float:
    if not re.fullmatch(r"0?\.[0-9]+|0|1(\.0*)?", _text(value, where)):
        raise QuasrError(f'{where} is "{value}". Give a number from 0 to 1, such as 0.5.')
    return float(value)


def _seconds(value: Any, where: str) -> float:
    if not re.fullmatch(r"([0-9]+:){0,2}[0-9]+(\.[0-9]+)?", _text(value, where)):
        raise QuasrError(f'{where} is "{value}". Give seconds, such as 75.5, or a time such as 1:15.5.')
    return sum(float(part) * 60**place for place, part in enumerate(reversed(value.split(":"))))


def _language(value: Any, where: str) -> str:
    return checked_language(_text(value, where))


def _rules(**effects: Parser) -> Parser:
    conditions: dict[str, Parser] = dict.fromkeys(("file", "item", "recording", "tier", "speaker"), _text)
    conditions |= {"start": _seconds, "end": _seconds}

    def parse_rule(value: Any, where: str) -> Rule:
        given = _section(value, where, conditions | effects)
        for key in effects.keys() - given.keys():
            raise QuasrError(f'each entry of {where} needs a "{key}".')
        if not given:
            raise QuasrError(f"an entry of {where} is empty. Give it any of {', '.join(conditions)}.")
        rule = Rule(**given)
        if rule.end <= rule.start:
            raise QuasrError(f"an entry of {where} ends before it starts ({rule}).")
        return rule

    return lambda value, where: tuple(parse_rule(entry, where) for entry in _list(value))


def _orthography(value: Any, where: str) -> Orthography:
    given = _section(value, where, {"letters": _texts, "markers": _texts})
    return Orthography("".join("".join(given.get("letters", ())).split()), given.get("markers", ()))


def _brackets(value: Any, where: str) -> dict[str, str]:
    actions = _text_map(value, where)
    for key in actions:
        if bracket_kind(key) not in BRACKET_KINDS:
            kinds = ", ".join(f'"{kind}"' for kind in BRACKET_KINDS)
            raise QuasrError(f'{where} has "{key}". Give one of {kinds}, or a passage such as "[sings]".')
    return {key: _one_of(BRACKET_ACTIONS)(action, f"{where}.{key}") for key, action in actions.items()}


def _access(value: Any, where: str) -> AccessSettings:
    parsers: dict[str, Parser] = {field.name: _text for field in fields(AccessSettings)}
    parsers |= dict.fromkeys(("closed", "private", "allow_closed"), _texts)
    parsers |= {"level": _one_of((*LEVELS, "private")), "keep_speaker_names": _flag}
    given = _section(value, where, parsers)
    given["closed"] = given.get("closed", ()) + given.pop("private", ())
    if given.get("level") == "private":
        given["level"] = CLOSED
    return AccessSettings(**given)


def _training_flags(value: Any, where: str) -> dict[str, Any]:
    return {flag.lstrip("-").replace("-", "_"): _typed(text) for flag, text in _text_map(value, where).items()}


def _typed(text: str) -> bool | int | float | str:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?", text) else text


_KEYS: dict[str, Parser] = {
    **dict.fromkeys(("name", "description", "source", "dev_source", "test_source", "encoding"), _text),
    **dict.fromkeys(("columns", "pair", "characters"), _text_map),
    "synthetic": _flag,
    "language": _language,
    "tiers": _texts,
    "exclude": _rules(),
    "languages": _rules(language=_language),
    "channels": _rules(channel=_channel),
    "max_overlap": _share,
    "orthography": _orthography,
    "brackets": _brackets,
    "split_by": _one_of(SPLIT_UNITS),
    "seed": _whole_number,
    "access": _access,
    "training": lambda value, where: _section(value, where, dict.fromkeys(_TRAINING_SECTIONS, _training_flags)),
}
