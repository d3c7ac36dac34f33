"""Cutting each utterance's audio from its recording, and refusing audio that would not match its text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quasr_hf.audio import MAX_DURATION_S, SAMPLE_RATE
from quasr_hf.corpus.source import Source
from quasr_hf.corpus.utterance import SPLITS, TRAIN, Reason, Skip, Utterance
from quasr_hf.recording import Recording, UnreadableAudio, open_recording

MIN_DURATION_S = 0.1
_SILENT_RANGE = 4 / 32768  # no more than dither
_END_SLACK_S = 0.05  # annotation tools round a recording's length
_HEADER_SLACK_S = 0.1  # and encoders overstate it


class Cut(NamedTuple):
    utterance: Utterance
    start: float
    samples: np.ndarray


def cut_utterances(utterances: Sequence[Utterance], sources: Sequence[Source], scratch: Path) -> Iterator[Cut | Skip]:
    """One result for each utterance. Each recording is opened once, and read only where it is annotated."""
    by_recording = defaultdict(list)
    for entry in _without_duplicates(utterances):
        if isinstance(entry, Skip):
            yield entry
        else:
            by_recording[entry.audio].append(entry)

    for path, members in by_recording.items():
        with ExitStack() as stack:
            try:
                for source in sources:
                    if path in source.packed:
                        stack.enter_context(source.on_disk(path))
                recording = stack.enter_context(open_recording(path, scratch))
            except UnreadableAudio as error:
                yield from (member.skipped(Reason.UNREADABLE_AUDIO, str(error)) for member in members)
                continue
            for member in sorted(members, key=lambda member: member.start or 0):
                yield _cut(member, recording)


def _without_duplicates(utterances: Sequence[Utterance]) -> Iterator[Utterance | Skip]:
    """A stretch of audio enters once for each speaker's tier: in the latest split that it is given for."""

    def stretch(u: Utterance) -> tuple[object, ...]:
        times = (round(u.start or 0, 2), u.end and round(u.end, 2))
        return u.audio.parent, u.audio.stem, *times, u.channel, (u.speaker, u.tier) if u.overlap else None

    stretches = [stretch(utterance) for utterance in utterances]
    kept: dict[tuple[object, ...], Utterance] = {}
    for key, utterance in zip(stretches, utterances, strict=True):
        first = kept.setdefault(key, utterance)
        if SPLITS.index(utterance.split or TRAIN) > SPLITS.index(first.split or TRAIN):
            kept[key] = utterance
    for key, utterance in zip(stretches, utterances, strict=True):
        if kept[key] is utterance:
            yield utterance
        else:
            yield utterance.skipped(Reason.DUPLICATE, f"the same audio is taken from {kept[key].source_file}")


def _cut(utterance: Utterance, recording: Recording) -> Cut | Skip:
    start = utterance.start or 0.0
    end = recording.duration_s if utterance.end is None else utterance.end
    if start < 0:
        return utterance.skipped(Reason.BAD_TIMES, "it starts before the recording does")
    if utterance.channel and utterance.channel > recording.channels:
        detail = f"corpus.yaml asks for channel {utterance.channel} of {recording.channels}"
        return utterance.skipped(Reason.MISSING_AUDIO, detail)
    is_long = round(end - start, 4) > MAX_DURATION_S
    try:
        # Of a long segment only the end is read, to tell whether it is there at all.
        first = end - 1 if is_long else start
        samples = recording.read(first, end, utterance.channel)
    except UnreadableAudio as error:
        return utterance.skipped(Reason.UNREADABLE_AUDIO, str(error))

    reached = first + len(samples) / SAMPLE_RATE
    if utterance.end is not None and end - reached > _END_SLACK_S:
        return utterance.skipped(Reason.PAST_END, f"{utterance.audio.name} stops before {end:.2f} s")
    if is_long:
        return utterance.skipped(Reason.TOO_LONG, f"{end - start:.1f} s")
    if utterance.end is None and (recording.promised_s or 0) - reached > _HEADER_SLACK_S:
        detail = f"{utterance.audio.name} holds {reached:.2f} s of {recording.promised_s:.2f} s"
        return utterance.skipped(Reason.TRUNCATED, detail)
    samples = samples[: round(MAX_DURATION_S * SAMPLE_RATE)]
    if reason := why_unusable(samples):
        return utterance.skipped(reason, f"under {MIN_DURATION_S} s" * (reason is Reason.TOO_SHORT))
    # Resampling can overshoot full scale, which 16-bit storage would clip.
    return Cut(utterance, start, samples / max(1, np.abs(samples).max()))


def why_unusable(samples: np.ndarray) -> Reason | None:
    """What keeps a clip of 16 kHz samples out of a dataset, if anything."""
    if len(samples) > MAX_DURATION_S * SAMPLE_RATE:
        return Reason.TOO_LONG
    if len(samples) < round(MIN_DURATION_S * SAMPLE_RATE):
        return Reason.TOO_SHORT
    if not np.isfinite(samples).all():
        return Reason.UNREADABLE_AUDIO
    return Reason.SILENT if is_silent(samples) else None


def is_silent(samples: np.ndarray) -> bool:
    return bool(np.ptp(samples) <= _SILENT_RANGE)
