"""From transcripts to utterances: tiers, pairing, speakers, languages, access and what is left out."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from quasr_hf.corpus.access import names_of
from quasr_hf.corpus.catalogue import Catalogue, Item
from quasr_hf.corpus.cleaning import take_speaker
from quasr_hf.corpus.document import Document, MediaLink, Segment, Tier
from quasr_hf.corpus.overlap import Turn, overlap_shares
from quasr_hf.corpus.pairing import Media, Pairing, own_name
from quasr_hf.corpus.selection import Place, first_rule, matches_name
from quasr_hf.corpus.settings import CorpusSettings
from quasr_hf.corpus.source import Source
from quasr_hf.corpus.tiers import TierChoiceError, choose_tiers
from quasr_hf.corpus.transcripts import SIDECAR, Transcript
from quasr_hf.corpus.utterance import UNDETERMINED, Reason, Skip, Utterance, short_hash
from quasr_hf.corpus.versions import Versions

_UNNAMED_TIERS = ("transcriber", "subtitles", "table", SIDECAR)


@dataclass(frozen=True)
class FileReport:
    """What was made of one transcript."""

    name: str
    format: str
    taken: Sequence[Tier]
    other_tiers: Sequence[str]
    pairings: Sequence[Pairing]


@dataclass
class Corpus:
    """All that has been read, from one source or several. No audio has been opened."""

    utterances: list[Utterance] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    items: dict[str, Item] = field(default_factory=dict)
    reports: list[FileReport] = field(default_factory=list)
    unclear: list[str] = field(default_factory=list)  # why no tier could be chosen, for files that matter
    places: set[Place] = field(default_factory=set)  # without times: what a rule could name
    labelled_by_row: list[int] = field(default_factory=list)  # utterances whose table gives their language

    def relabel(self, language: str) -> None:
        """The user's code replaces that of the tables, unless their rows are in several languages."""
        if len({self.utterances[index].language for index in self.labelled_by_row}) == 1:
            for index in self.labelled_by_row:
                self.utterances[index] = replace(self.utterances[index], language=language)


def tiers_to_take(transcript: Transcript, patterns: Sequence[str]) -> list[Tier]:
    """Patterns are for formats in which people name tiers, so that one setting serves a mixed folder."""
    document = transcript.document
    if document.format in _UNNAMED_TIERS and len(document.tiers) <= 1:
        return list(document.tiers)
    return choose_tiers(document, transcript.name, patterns)


class SourceReader:
    """Adds one source's transcripts to a corpus. They must come with the best formats first."""

    def __init__(self, corpus: Corpus, source: Source, media: Media, settings: CorpusSettings, split: str):
        self._corpus, self._source, self._media, self._settings = corpus, source, media, settings
        self._split = split  # for --dev-source and --test-source
        self._catalogue = Catalogue(source)
        self._cleaner = settings.cleaner
        self._transcribed: dict[str, Transcript] = {}  # recording -> the first transcript of it
        self._keys: Counter[str] = Counter()
        self._versions = Versions()

    def add(self, transcript: Transcript) -> None:
        document = transcript.document
        pairings = self._pair(transcript)
        items = {clip: self._item(transcript, pairing.audio) for clip, pairing in pairings.items()}
        for tier in document.tiers:
            for clip, speaker in {(segment.audio, segment.speaker) for segment in tier.segments}:
                self._note(Place(transcript.name, items[clip].id, pairings[clip].audio, tier.name, speaker))
        try:
            tiers = tiers_to_take(transcript, self._settings.tiers)
        except TierChoiceError as error:
            tiers = []
            self._without_tiers(transcript, pairings, items, error)
        others = [tier.name for tier in document.tiers if all(tier.name != taken.name for taken in tiers)]
        if not transcript.unreleased:
            report = FileReport(transcript.name, document.format, tiers, others, list(pairings.values()))
            self._corpus.reports.append(report)

        rows = [(tier, segment, speaker) for tier in tiers for segment, speaker in _with_speakers(tier)]
        overlaps = _overlaps(rows, self._other_speakers(transcript, tiers))
        for (tier, segment, speaker), overlap in zip(rows, overlaps, strict=True):
            pairing, item = pairings[segment.audio], items[segment.audio]
            if transcript.unreleased and _recording_key(pairing.audio) in self._transcribed:
                continue
            place = Place(transcript.name, item.id, pairing.audio, tier.name, speaker, segment.start, segment.end)
            self._note(place)
            language = segment.language or self._settings.language or document.language or UNDETERMINED
            result = self._utterance(transcript, segment, place, pairing, item, language, overlap)
            result = self._once(transcript, place, pairing, result)
            if isinstance(result, Utterance):
                if result.language == segment.language:
                    self._corpus.labelled_by_row.append(len(self._corpus.utterances))
                self._corpus.utterances.append(result)
                self._corpus.items.setdefault(item.id, item)
            else:
                reason, detail = result
                recording = pairing.audio.stem if pairing.audio else Path(segment.audio).stem
                at = (tier.name, segment.start, segment.end, recording)
                self._corpus.skips.append(Skip(transcript.name, reason, detail, *at, segment.text))

    def _pair(self, transcript: Transcript) -> dict[str, Pairing]:
        """The recording for each value of `Segment.audio`, where "" stands for the file's own."""
        path, document = transcript.path, transcript.document
        clips = dict.fromkeys(segment.audio for tier in document.tiers for segment in tier.segments)
        named = [clip for clip in clips if clip]
        if document.holds_clips and named:
            return self._media.pair_rows(path, clips)
        item = self._item(transcript, None).id
        pairings = {}
        for clip in clips:
            links = [link for link in document.media if not clip or link.link == clip]
            links = links or [MediaLink(clip)] * bool(clip)
            is_only = len(named) <= 1 or not clip
            names = [clip] * bool(clip) + [transcript.name, path.name] * is_only
            chosen = next((v for k, v in self._settings.pair.items() if matches_name([k], names)), None)
            if chosen:
                pairings[clip] = self._media.pair_named(path, links, chosen)
            elif document.format == SIDECAR:
                pairings[clip] = self._media.pair_sidecar(path)
            else:
                pairings[clip] = self._media.pair(path, links, item, by_name=is_only)
        return pairings

    def _item(self, transcript: Transcript, audio: Path | None) -> Item:
        return transcript.item or self._catalogue.item_of(transcript.path, audio)

    def _note(self, place: Place) -> None:
        settings = self._settings
        if settings.exclude or settings.languages or settings.channels or settings.access.closed:
            self._corpus.places.add(replace(place, start=None, end=None))

    def _without_tiers(
        self,
        transcript: Transcript,
        pairings: dict[str, Pairing],
        items: dict[str, Item],
        error: TierChoiceError,
    ) -> None:
        """An unclear file stops a build, unless nothing of it would have been used."""
        objections = [
            self._objection(transcript, Place(transcript.name, items[clip].id, pairing.audio), pairing, items[clip])
            for clip, pairing in pairings.items()
        ]
        if self._source.only or (None in objections and not self._settings.tiers):
            self._corpus.unclear.append(str(error))
        objection = None if None in objections else next(iter(objections), None)
        self._corpus.skips.append(Skip(transcript.name, *(objection or (Reason.NO_TIER, str(error)))))

    def _objection(
        self, transcript: Transcript, place: Place, pairing: Pairing, item: Item
    ) -> tuple[Reason, str] | None:
        """Why nothing at this place is wanted, whatever it says."""
        settings = self._settings
        if rule := first_rule(settings.exclude, place):
            return Reason.EXCLUDED, str(rule)
        if transcript.unreleased:
            return Reason.NOT_RELEASED, ""
        if item.languages and not first_rule(settings.languages, place):
            listed = f"{item.id} is in {', '.join(item.languages)}"
            if settings.language and settings.language not in item.languages:
                return Reason.OTHER_LANGUAGE, listed
            if len(item.languages) > 1:
                return Reason.AMBIGUOUS_LANGUAGE, f'{listed}. Say which under "languages" in corpus.yaml.'
        if pairing.audio is None:
            return Reason.MISSING_AUDIO, pairing.how
        first = self._transcribed.get(_recording_key(pairing.audio), transcript)
        if first.document.format != transcript.document.format:
            return Reason.OTHER_FORMAT, f"{first.name} is used"
        return None

    def _utterance(
        self,
        transcript: Transcript,
        segment: Segment,
        place: Place,
        pairing: Pairing,
        item: Item,
        language: str,
        overlap: float,
    ) -> Utterance | tuple[Reason, str]:
        settings = self._settings
        fault = _fault(segment, transcript.document)
        if pairing.audio and not fault and not transcript.unreleased:
            self._transcribed.setdefault(_recording_key(pairing.audio), transcript)
        if objection := self._objection(transcript, place, pairing, item) or fault:
            return objection
        assert pairing.audio
        text, marks = self._cleaner.clean(segment.text)
        if not self._cleaner.has_words(text):
            return Reason.NO_WORDS, ""
        channel_rule, language_rule = (
            first_rule(settings.channels, place),
            first_rule(settings.languages, place),
        )
        if overlap > settings.max_overlap and not channel_rule:
            return (
                Reason.OVERLAP,
                f"{overlap:.0%} of it; max_overlap in corpus.yaml is {settings.max_overlap}",
            )

        key = short_hash(self._split, transcript.name, place.tier, segment.id)
        self._keys[key] += 1
        start, end = (None if t is None else t + pairing.offset_s for t in (segment.start, segment.end))
        return Utterance(
            key=key if self._keys[key] == 1 else short_hash(key, self._keys[key]),
            language=language_rule.language if language_rule else next(iter(item.languages), language),
            speaker=place.speaker,
            item=item.id,
            access=settings.access.level_of(names_of(item.id, pairing.audio.stem, place.file), item.access),
            source_file=place.file,
            tier=place.tier,
            audio=pairing.audio,
            audio_key=short_hash(self._split, self._source.place_of(pairing.audio)),
            start=start,
            end=end,
            offset_s=pairing.offset_s,
            channel=channel_rule.channel if channel_rule else None,
            overlap=overlap,
            raw_text=segment.text,
            text=text,
            split=self._split or segment.split or transcript.split,
            marks=marks,
        )

    def _once(
        self, transcript: Transcript, place: Place, pairing: Pairing, result: Utterance | tuple[Reason, str]
    ) -> Utterance | tuple[Reason, str]:
        """What one version of a transcript gives, or has excluded from it, does not enter from another."""
        is_settled = isinstance(result, Utterance) or result[0] == Reason.EXCLUDED
        if not is_settled or transcript.document.format == "table" or place.start is None or place.end is None:
            return result
        voice = (pairing.audio, place.speaker, transcript.split, first_rule(self._settings.channels, place))
        span = (place.start + pairing.offset_s, place.end + pairing.offset_s)
        if isinstance(result, Utterance) and (other := self._versions.other_file(voice, place.file, *span)):
            return Reason.DUPLICATE, f"the same audio is annotated in {other}"
        self._versions.add(voice, place.file, *span)
        return result

    def _other_speakers(self, transcript: Transcript, taken: Sequence[Tier]) -> list[Segment]:
        """The speech that --tier leaves out, which can still be heard over what it takes."""
        if self._settings.tiers and all(segment.speaker for tier in taken for segment in tier.segments):
            with suppress(TierChoiceError):
                return [s for tier in tiers_to_take(transcript, ()) for s in tier.segments if s.speaker]
        return []


def annotated_segments(transcripts: Iterator[Transcript], patterns: Sequence[str]) -> Iterator[dict[str, object]]:
    """Every non-empty timed segment of the tiers that a build takes, as annotated. Needs no audio."""
    formats: dict[tuple[Path, str], str] = {}
    mismatches, has_match = [], False
    for transcript in transcripts:
        document, recording = transcript.document, (transcript.path.parent, own_name(transcript.path))
        if transcript.unreleased or formats.get(recording, document.format) != document.format:
            continue
        try:
            tiers, has_match = tiers_to_take(transcript, patterns), True
        except TierChoiceError as error:
            if not patterns:
                raise
            mismatches.append(error)
            continue
        for tier in tiers:
            for segment in tier.segments:
                is_timed = segment.start is not None and segment.end is not None
                if segment.text.strip() and (is_timed or document.holds_clips):
                    formats[recording] = document.format
                    yield {
                        "file": transcript.name,
                        "tier": tier.name,
                        "speaker": segment.speaker,
                        "start": segment.start,
                        "end": segment.end,
                        "text": " ".join(segment.text.split()),
                    }
    if mismatches and not has_match:
        raise mismatches[0]


def _recording_key(audio: Path | None) -> str:
    """The same for a recording's WAV and its MP3."""
    return str(audio).removesuffix(audio.suffix) if audio else ""


def _fault(segment: Segment, document: Document) -> tuple[Reason, str] | None:
    if not segment.text.strip():
        return Reason.EMPTY_TEXT, ""
    if segment.unchecked:
        return Reason.UNCHECKED_DRAFT, "edit it, or mark it as checked"
    if segment.problem:
        return Reason.BAD_ROW, segment.problem
    if not document.holds_clips and (segment.start is None or segment.end is None):
        return Reason.BAD_TIMES, "it has no times"
    if segment.end is not None and not 0 <= (segment.start or 0) < segment.end < math.inf:
        return Reason.BAD_TIMES, "it does not end after it starts"
    return None


def _with_speakers(tier: Tier) -> Iterator[tuple[Segment, str]]:
    """Inline tags hold until the next, or until the file itself names another speaker or recording."""
    current, stated = "", None
    for segment in tier.segments:
        if (segment.speaker, segment.audio) != stated:
            current, stated = segment.speaker, (segment.speaker, segment.audio)
        speaker, current = take_speaker(segment.text, current)
        yield segment, speaker


def _overlaps(rows: Sequence[tuple[Tier, Segment, str]], others: Sequence[Segment]) -> list[float]:
    """A voice is the speaker that the file names, or else the tier."""
    voices = [(segment, segment.speaker or id(tier)) for tier, segment, _ in rows]
    turns: dict[str, dict[int, Turn]] = defaultdict(dict)
    for index, (segment, voice) in enumerate([*voices, *((other, other.speaker) for other in others)]):
        start, end = segment.start, segment.end
        # A draft of no known speaker may be of the very speech that someone has transcribed beside it.
        is_turn = segment.text.strip() and (segment.speaker or not segment.unchecked)
        if start is not None and end is not None and start < end and is_turn:
            turns[segment.audio][index] = Turn(start, end, voice)
    shares: dict[int, float] = {}
    for recording in turns.values():
        shares.update(zip(recording, overlap_shares(list(recording.values())), strict=True))
    return [shares.get(index, 0.0) for index in range(len(rows))]
