"""Recordings without transcripts: which they are, their access, and the pieces that may be trained on."""

import hashlib
import io
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import soundfile
from tqdm.auto import tqdm

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.corpus.access import CLOSED, names_of, strictest
from quasr_hf.corpus.catalogue import Catalogue, Item
from quasr_hf.corpus.selection import Place, Rule, folded
from quasr_hf.corpus.settings import CorpusSettings, read_settings
from quasr_hf.corpus.source import Source
from quasr_hf.corpus.utterance import TRAIN, Reason, short_hash
from quasr_hf.dataset.folder import read_skipped
from quasr_hf.dataset.weights import ID
from quasr_hf.files import unguarded
from quasr_hf.recognition.fingerprints import KnownAudio
from quasr_hf.recognition.segmentation import Piece, cut_file, list_recordings
from quasr_hf.recording import UnreadableAudio
from quasr_hf.training.further_text import Paths, by_language
from quasr_hf.training.preparation import Preparation
from quasr_hf.training.tuning import Tuning
from quasr_hf.whisper.features import log_mel

logger = logging.getLogger(__name__)

_WITHHOLDING = (Reason.EXCLUDED, Reason.DROPPED, Reason.OTHER_LANGUAGE, Reason.AMBIGUOUS_LANGUAGE)


@dataclass(frozen=True)
class AudioFile:
    path: Path
    name: str  # within what was given
    item: Item
    access: str
    content_hash: str


@dataclass(frozen=True)
class Untranscribed:
    """One path given to --untranscribed. A corpus.yaml in its folder states its access, and may exclude some."""

    language: str
    folder: Path
    settings: CorpusSettings
    recordings: Sequence[AudioFile]
    exclusions: Sequence[Rule]  # its own and the transcribed corpora's

    @classmethod
    def of_all(cls, entries: Paths, prepared: Preparation) -> list[Self]:
        languages = set(prepared.rows[TRAIN]["language"])
        corpora = [read_settings(Path(name)) for name in prepared.names if Path(name).is_dir()]
        withheld = {name for each in prepared.names for name in _withheld_recordings(Path(each))}
        return [cls._of(*pair, corpora, withheld) for pair in by_language(entries, languages, "--untranscribed")]

    @classmethod
    def _of(cls, language: str, given: Path, corpora: Sequence[CorpusSettings], withheld: set[str]) -> Self:
        paths, given = [path.absolute() for path in list_recordings([given])], given.absolute()
        source = Source(given) if given.is_dir() else Source(given.parent, only=given)
        settings, catalogue, recordings = read_settings(source.root), Catalogue(source), []
        if barred := {path for path in paths if folded(path.stem) in withheld}:
            logger.info("Leaving out %d recordings in which the build excluded or dropped something.", len(barred))
        for path in (path for path in paths if path not in barred):
            item, name = catalogue.item_of(path, None), source.name_of(path)
            names = names_of(item.id, path.stem, name)
            # What a transcribed corpus has closed is closed here too, but its openness does not carry over.
            closing = [each.access.level_of(names, "") for each in corpora]
            access = strictest([settings.access.level_of(names, item.access), *[CLOSED] * (CLOSED in closing)])
            with path.open("rb") as file:
                recordings.append(AudioFile(path, name, item, access, hashlib.file_digest(file, "sha256").hexdigest()))
        exclusions = [rule for each in (settings, *corpora) for rule in each.exclude]
        if speakers := [rule.speaker for rule in exclusions if rule.speaker and not _names_a_recording(rule)]:
            logger.warning(
                "corpus.yaml excludes %s, who cannot be told apart in recordings that have no annotations. "
                "Keep those recordings out of %s.",
                ", ".join(speakers),
                given,
            )
        return cls(language, source.root, settings, recordings, exclusions)

    @property
    def content_hash(self) -> str:
        files = (f"{each.name} {each.content_hash}" for each in self.recordings)
        return short_hash(self.language, *files, *map(str, self.exclusions))

    def items(self, used: set[str]) -> list[dict[str, Any]]:
        """The archive's items among the recordings of these names, as a dataset's description lists them."""
        items = {each.item.id: asdict(each.item) for each in self.recordings if each.item.id and each.name in used}
        keys = ("id", "title", "languages", "citation", "conditions", "access")
        return [{key: item[key] for key in keys} for _, item in sorted(items.items())]


def usable_pieces(sources: Sequence[Untranscribed], prepared: Preparation, tuning: Tuning) -> Iterator[dict[str, Any]]:
    """Dataset rows without text, for the speech that is neither transcribed, held out nor excluded."""
    vocabulary, mel_bins = tuning.vocabulary, tuning.train.features[0].shape[1]
    held_out = KnownAudio(each.features[n] for each in tuning.held_out.values() for n in range(len(each.features)))
    transcribed, left_out = _spans_by_recording(pd.concat(prepared.rows.values())), Counter[str]()
    only_held_out = transcribed.keys() - _spans_by_recording(prepared.rows[TRAIN]).keys()
    listed = [(number, source, each) for number, source in enumerate(sources) for each in source.recordings]
    seen: set[str] = set()
    for number, source, recording in tqdm(listed, desc="Finding speech", unit="file", leave=False, disable=None):
        languages = recording.item.languages
        if recording.content_hash in seen or (languages and source.language not in languages):
            left_out["files that are copies or in another language"] += 1
            continue
        seen.add(recording.content_hash)
        if folded(recording.path.stem) in only_held_out:
            left_out["validation or test recordings"] += 1
            continue
        spans = transcribed.get(folded(recording.path.stem), ())
        try:
            for piece in cut_file(recording.path, vocabulary.usual_clip_s, vocabulary.longest_clip_s):
                place = Place(recording.name, recording.item.id, recording.path, start=piece.start_s, end=piece.end_s)
                if any(_may_pick(rule, place) for rule in source.exclusions):
                    left_out["pieces that corpus.yaml excludes"] += 1
                elif any(start < piece.speech_end_s and piece.speech_start_s < end for start, end in spans):
                    left_out["pieces that overlap the dataset's utterances"] += 1
                elif held_out.is_heard_in(log_mel(piece.samples, mel_bins)):
                    left_out["pieces that are copies of validation or test audio"] += 1
                else:
                    yield _row(number, source.language, recording, piece)
        except UnreadableAudio as error:
            logger.warning("Leaving out what cannot be read of %s: %s", recording.name, error)
    if left_out:
        logger.info(
            "Left out of the untranscribed audio: %s.", ", ".join(f"{n:,} {why}" for why, n in left_out.items())
        )


def _withheld_recordings(dataset: Path) -> set[str]:
    """Whole recordings, since what was withdrawn, such as a speaker, may go on beyond its annotations."""
    rows = [row for row in read_skipped(dataset) if row.get("reason") in _WITHHOLDING]
    return {folded(unguarded(row["recording"]) or Path(unguarded(row["file"])).stem) for row in rows}


def _names_a_recording(rule: Rule) -> bool:
    return bool(rule.file or rule.item or rule.recording)


def _may_pick(rule: Rule, place: Place) -> bool:
    """Without annotations there are no tiers or speakers, so a rule that names a recording takes all of them."""
    return _names_a_recording(rule) and replace(rule, tier="", speaker="").picks(place)


def _spans_by_recording(rows: pd.DataFrame) -> dict[str, list[list[float]]]:
    table = rows.reindex(columns=["recording", "start", "end"]).dropna()
    by_name = table.groupby(table["recording"].astype(str).map(folded))
    return {str(name): own[["start", "end"]].to_numpy().tolist() for name, own in by_name}


def _row(source: int, language: str, recording: AudioFile, piece: Piece) -> dict[str, Any]:
    soundfile.write(sound := io.BytesIO(), piece.samples.clip(-1, 1), SAMPLE_RATE, format="FLAC")
    return {
        ID: f"{language}-model-{short_hash(recording.content_hash, piece.start_s)}",
        "source": source,
        "language": language,
        "item": recording.item.id,
        "access": recording.access,
        "source_file": recording.name,
        "recording": recording.path.stem,
        "start": piece.start_s,
        "end": piece.end_s,
        "audio": {"bytes": sound.getvalue(), "path": ""},
    }
