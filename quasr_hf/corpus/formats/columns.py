"""Which column of a table plays which role."""

import re
from collections.abc import Mapping, Sequence

from quasr_hf.errors import QuasrError

# Headers without case, spaces, punctuation or units. Each string is one level of preference,
# and two columns at the same level are ambiguous.
_SYNONYMS = {
    "audio": (
        "audio audiofilepath audiopath audiofile audiofilename wav wavpath wavfile wavfilename soundfile",
        "path filepath",
        "file filename",
        "clip clippath clipname clipfile sound recording media mediafile mp3",
    ),
    "text": (
        "text",
        "sentence transcript transcription orthography orthographic",
        "utterance rawtext rawtranscription tx",
        "normalizedtext normalisedtext phrase",
    ),
    "start": ("start starttime begin begintime onset tmin", "offset", "from"),
    "end": ("end endtime stop stoptime finish tmax", "offset", "to"),
    "duration": ("duration", "dur length"),
    "speaker": ("speaker", "speakerid clientid", "speakername participant spk spkid spkr"),
    "id": ("id", "utteranceid uttid segmentid clipid"),
    "language": ("language", "lang languagecode langid locale iso"),
    "split": ("split", "subset partition set"),
}
_UNIT = re.compile(r"(?:in)?(?:ms|msecs?|millis|milliseconds|s|secs?|seconds|(?:hh)?mmss(?:ms|msec)?|ssmsec)?")
_TIME_ROLES = ("start", "end", "duration")


def candidate_columns(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """For each role that the header fills, its best columns. The user's choices come first."""
    if unknown := chosen.keys() - _SYNONYMS.keys():
        raise QuasrError(f'"{min(unknown)}" is not a role for a column. The roles are {", ".join(_SYNONYMS)}.')
    keys = [_key(cell) for cell in header]
    found = {
        role: [i for i, cell in enumerate(header) if cell == name]
        or [i for i, key in enumerate(keys) if key and key == _key(name)]
        for role, name in chosen.items()
    }
    for role, levels in _SYNONYMS.items():
        taken = {index for indices in found.values() for index in indices}
        for level in () if role in chosen else levels:
            matches = [i for i, key in enumerate(keys) if i not in taken and _is_named(key, level, role)]
            if matches:
                found[role] = matches[:1] if role == "duration" else matches
                break
    return {role: indices for role, indices in found.items() if indices}


def is_header(found: Mapping[str, list[int]]) -> bool:
    """A table needs transcripts, and either clips or the times of stretches in one recording."""
    return "text" in found and ("audio" in found or "start" in found and ("end" in found or "duration" in found))


def units_per_second(header: str) -> int:
    """1000 for a header such as `start_ms` or `End (msec)`, else 1."""
    return 1000 if re.search(r"(?<!ss)(?:ms|msecs?|millis|milliseconds)$", _key(header)) else 1


def _key(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold())


def _is_named(key: str, level: str, role: str) -> bool:
    if role in _TIME_ROLES:
        return any(key.startswith(name) and _UNIT.fullmatch(key, len(name)) for name in level.split())
    return key in level.split()
