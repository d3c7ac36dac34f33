"""Phones from eSpeak NG, an optional external program."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import Self

import pycountry

from quasr_hf.recognition.rubric.graphemes import Units

_PROGRAM = "espeak-ng"
_SWITCH_TAG = re.compile(r"\([a-z][\w-]*\)")  # the voice hands a word to another language's rules
_NOT_PHONEMIC = re.compile(rf'{_SWITCH_TAG.pattern}|[ˈˌ"-]')
_MOST_SWITCHED = 0.2
_LINE_BYTES = 990  # the program cuts a line of input at 1,000


class Voice:
    """One eSpeak NG voice, which remembers what it has read."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._readings: dict[str, str | None] = {"": ""}  # None where the program failed

    @classmethod
    def of(cls, language: str, sample: Sequence[str]) -> Self | None:
        """The voice with this language's own code, if there is one and it can read these transcripts."""
        if not (name := _voice_name(language)):
            return None
        voice = cls(name)
        readings = voice._read(sample)
        switched = sum(bool(_SWITCH_TAG.search(reading or "")) for reading in readings)
        return None if None in readings or switched > _MOST_SWITCHED * len(sample) else voice

    def phones(self, texts: Sequence[str]) -> list[Units]:
        """For normalised texts. One that the program fails on has none."""
        return [tuple(_NOT_PHONEMIC.sub("", each or "").replace("_", " ").split()) for each in self._read(texts)]

    def _read(self, texts: Sequence[str]) -> list[str | None]:
        new = [text for text in dict.fromkeys(texts) if text not in self._readings]
        batches = [[text] for text in new if len(text.encode()) > _LINE_BYTES]
        batches.append([text for text in new if len(text.encode()) <= _LINE_BYTES])
        for batch in filter(None, batches):
            self._readings.update(zip(batch, self._read_together(batch), strict=True))
        return [self._readings[text] for text in texts]

    def _read_together(self, texts: Sequence[str]) -> list[str | None]:
        """A line in gives a line out, unless a text is long enough to be broken up: halving finds that one."""
        options = ("-q", "--ipa", "--sep=_", "-v", self.name)
        if len(texts) == 1:
            return [_run(*options, "--stdin", text=texts[0])]
        lines = (_run(*options, text="".join(f"{text}\n" for text in texts)) or "").split("\n")[:-1]
        if len(lines) == len(texts):
            return list(lines)
        half = len(texts) // 2
        return self._read_together(texts[:half]) + self._read_together(texts[half:])


def _voice_name(language: str) -> str | None:
    """Matched against the program's own list, since it also takes any file's name for a voice."""
    if not shutil.which(_PROGRAM):
        return None
    listing = _run("--voices") or ""
    known = {name.lower() for name in re.findall(r"(?m)(?:^ *\d+ +|\()([a-z][\w-]*) (?=\d+\)|\s*\S+/\S)", listing)}
    code, hyphen, subtags = language.lower().partition("-")
    entry = pycountry.languages.get(alpha_3=code) or pycountry.languages.get(alpha_2=code)
    codes = [getattr(entry, kind) for kind in ("alpha_3", "alpha_2") if hasattr(entry, kind)]
    return next((name for name in (*(each + hyphen + subtags for each in codes), *codes) if name in known), None)


def _run(*options: str, text: str = "") -> str | None:
    done = subprocess.run([_PROGRAM, *options], input=text, capture_output=True, encoding="utf-8", errors="replace")
    return None if done.returncode else done.stdout
