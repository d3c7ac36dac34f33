"""Numbers in place of speakers' names, and of the file and tier names that may hold them."""

import re
from collections import Counter, defaultdict
from hashlib import sha256
from typing import Any

from datasets import DatasetDict

from quasr_hf.corpus.cleaning import take_speaker
from quasr_hf.corpus.selection import folded
from quasr_hf.corpus.tier_names import Label, read_name
from quasr_hf.corpus.utterance import SPEAKER_JOINER, short_hash

_WORD = re.compile(r"[^\W\d_](?:[^\W\d_]|[\u0300-\u036f])*")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_BRACED = re.compile(r"\{[^{}]*\}")
_ID = re.compile(r"\b[0-9a-f]{16}\b")
_SHORTEST_NAME = 3  # letters; a shorter code would be found in unrelated text


class Pseudonyms:
    """Numbers follow the order of appearance, so no guess at a name can be tested against one.

    File names are replaced whole, since they often name people whom no `speaker` column lists.
    """

    def __init__(self, splits: DatasetDict) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        self._clips: Counter[str] = Counter()
        cells = (cell for split in splits.values() for cell in split.unique("speaker"))
        self._name_words = {
            word: self._speakers(name)
            for cell in cells
            for name in cell.split(SPEAKER_JOINER)
            for word in _words(name)
            if len(word) >= _SHORTEST_NAME and word not in ("speaker", "the", "and")
        }

    def row(self, row: dict[str, Any]) -> dict[str, Any]:
        speaker, new_id = self._speakers(row["speaker"]), self._id(row)
        notes = {
            column: self._note(cell, row)
            for column, cell in row.items()
            if isinstance(cell, str) and column.startswith(("trust_", "a_note"))
        }
        return (
            row
            | notes
            | {
                "id": new_id,
                "speaker": speaker,
                "tier": self._tier(row["tier"], speaker),
                "recording": self._numbered("recording", row["recording"]),
                "source_file": self._numbered("file", row["source_file"]),
                "audio": row["audio"] | {"path": f"{new_id}.flac"},
                "raw_text": _BRACED.sub(self._tag, row["raw_text"]),
            }
        )

    def label(self, kind: str, label: str) -> str:
        """A label taken from a file or folder: itself, unless a speaker's name is in it."""
        return self._numbered(kind, label) if self.names_someone(label) else label

    def names_someone(self, label: str) -> bool:
        return not self._name_words.keys().isdisjoint(_words(label))

    def _numbered(self, kind: str, name: str) -> str:
        numbers = self._numbers[kind]
        return f"{kind}-{numbers.setdefault(name, len(numbers) + 1)}" if name else ""

    def _speakers(self, cell: str) -> str:
        return SPEAKER_JOINER.join(self._numbered("speaker", name) for name in cell.split(SPEAKER_JOINER))

    def _id(self, row: dict[str, Any]) -> str:
        """A built id is a hash of the file's and tier's names, and would confirm a guess at them."""
        sound = sha256(row["audio"]["bytes"]).hexdigest()
        self._clips[sound] += 1
        return f"{row['id'].rpartition('-')[0]}-{short_hash(sound, self._clips[sound])}"

    def _tier(self, tier: str, speaker: str) -> str:
        name = read_name(tier)
        words = sorted(name.keywords - self._name_words.keys()) if name.label is Label.TRANSCRIPTION else []
        if not words:
            return self._numbered("tier", tier)
        return "-".join(words) + f"@{speaker}" * bool(speaker and ("@" in tier or name.rest))

    def _tag(self, braced: re.Match[str]) -> str:
        name, _ = take_speaker(braced[0], "")
        return f"{{SPEAKER={self._speakers(name)}}}" if name else braced[0]

    def _note(self, note: str, row: dict[str, Any]) -> str:
        """A scorer's remark may mention the row's files, another row's id, or a speaker."""
        for kind, name in (("file", row["source_file"]), ("recording", row["recording"])):
            if len(name) >= _SHORTEST_NAME:
                note = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", self._numbered(kind, name), note)
        return _WORD.sub(lambda word: self._name_words.get(folded(word[0]), word[0]), _ID.sub("…", note))


def _words(name: str) -> list[str]:
    """A name like MaryKalo_2 gives marykalo, mary and kalo."""
    return _WORD.findall(folded(f"{name} {_CAMEL_HUMP.sub(' ', name)}"))
