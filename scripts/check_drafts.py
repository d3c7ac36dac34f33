"""Measure what a run loses by drafting a long recording, against being given its utterances one by one.

    python scripts/check_drafts.py RUN --clips TABLE.tsv [--minutes 30] [--greedy]
    python scripts/check_drafts.py RUN --recording AUDIO TRANSCRIPT [--greedy]

The first joins the table's clips with pauses, and also judges boundaries, confidence and memory.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.stats import spearmanr

from quasr_hf.audio import MAX_DURATION_S, SAMPLE_RATE
from quasr_hf.benchmark.long_recording import JoinedClip, join_clips
from quasr_hf.benchmark.measuring import peak_memory
from quasr_hf.corpus.formats import read_document
from quasr_hf.corpus.formats.elan import parse_elan
from quasr_hf.corpus.tiers import choose_tiers
from quasr_hf.drafting.drafter import load_run
from quasr_hf.drafting.transcribe import transcribe
from quasr_hf.recognition.decoding import decode
from quasr_hf.recording import open_recording
from quasr_hf.text import normalise
from quasr_hf.whisper.hardware import compute_dtype
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.store import FeatureStore

TOLERANCE_S = 0.25
FRAME_S = 0.01


def cer(references: Sequence[str], hypotheses: Sequence[str]) -> float:
    """Of the texts run together, since a draft has its own utterances."""
    reference, hypothesis = normalise(" ".join(references)), normalise(" ".join(hypotheses))
    return 100 * Levenshtein.distance(reference, hypothesis) / len(reference)


def loud_span(samples: np.ndarray) -> tuple[float, float]:
    """Where a clip's speech lies, by loudness alone: 80 ms or more within 30 dB of its loud parts, and over noise."""
    size = round(FRAME_S * SAMPLE_RATE)
    level = 10 * np.log10(samples[: len(samples) // size * size].reshape(-1, size).var(axis=1) + 1e-10)
    quiet, loud = np.percentile(level, [10, 95])
    runs = np.flatnonzero(np.diff(level > max(loud - 30, (quiet + loud) / 2), prepend=False, append=False))
    long = [run for run in runs.reshape(-1, 2) if run[1] - run[0] >= 8]
    return long[0][0] * FRAME_S, long[-1][1] * FRAME_S


def annotated(transcript: Path) -> list[JoinedClip]:
    segments = [s for tier in choose_tiers(read_document(transcript), transcript.name) for s in tier.segments]
    timed = [JoinedClip(s.start, s.end, s.text) for s in segments if s.start is not None and s.end is not None]
    return sorted(timed, key=lambda clip: clip.start_s)


def report_cer(recogniser: Recogniser, audio: Path, clips: list[JoinedClip], draft: Path, greedy: bool) -> None:
    with open_recording(audio) as recording:
        samples = (recording.read(clip.start_s, min(clip.end_s, clip.start_s + MAX_DURATION_S)) for clip in clips)
        features = FeatureStore(samples, recogniser.model.config.num_mel_bins)
    languages = list(recogniser.vocabulary.language_tokens)[:1] * len(clips)
    singly = decode(recogniser, features, languages, compute_dtype(recogniser.model.device), greedy)
    # A title or a chat may stand before or after what was annotated.
    lines = [line for line in annotated(draft) if line.end_s > clips[0].start_s and line.start_s < clips[-1].end_s]
    references = [clip.text for clip in clips]
    print(f"CER of {len(clips)} utterances, one by one: {cer(references, [each.text for each in singly]):.1f}")
    print(f"CER of the draft, in {len(lines)} lines: {cer(references, [line.text for line in lines]):.1f}")


def report_boundaries(audio: Path, clips: list[JoinedClip], draft: Path) -> None:
    edges = np.array([(clip.start_s, clip.end_s) for clip in clips])
    with open_recording(audio) as recording:
        speech = np.array([loud_span(recording.read(*span)) for span in edges]) + edges[:, :1]
    found = np.array([(line.start_s, line.end_s) for line in annotated(draft)])
    for name, truth in (("speech", speech), ("clips, with their own silences", edges)):
        starts, ends = (np.abs(found - truth[:, None]).min(axis=1) <= TOLERANCE_S).mean(axis=0)
        print(f"Within {TOLERANCE_S} s of those of the {name}: {starts:.1%} of starts, {ends:.1%} of ends")


def report_confidence(clips: list[JoinedClip], draft: Path) -> None:
    values = parse_elan(draft, None)[0].iterfind("TIER[@TIER_ID='draft confidence']//ANNOTATION_VALUE")
    lines = list(zip(annotated(draft), (float(value.text or 0) for value in values), strict=True))
    rows = []
    for clip in clips:
        own = [pair for pair in lines if clip.start_s < (pair[0].start_s + pair[0].end_s) / 2 < clip.end_s]
        if len(own) == 1:
            rows.append((own[0][1], cer([clip.text], [own[0][0].text])))
    confidences, errors = np.array(sorted(rows, key=lambda row: row[0])).T
    fifths = ", ".join(f"{part.mean():.0f}" for part in np.array_split(errors, 5))
    print(f"Confidence and CER: Spearman {spearmanr(confidences, errors)[0]:.2f}; CER by rising fifth: {fifths}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--clips", type=Path)
    source.add_argument("--recording", nargs=2, type=Path, metavar=("AUDIO", "TRANSCRIPT"))
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--greedy", action="store_true")
    args = parser.parse_args()

    recogniser = load_run(args.run)
    with tempfile.TemporaryDirectory() as folder:
        audio = Path(folder, "joined.wav") if args.clips else args.recording[0]
        clips = join_clips(args.clips, audio, args.minutes) if args.clips else annotated(args.recording[1])
        figures: dict[str, float] = {}
        began = time.process_time()
        with peak_memory(figures, recogniser.model.device):
            [draft] = transcribe(recogniser, audio, folder, greedy=args.greedy).written
        print(f"{time.process_time() - began:.0f} CPU seconds; memory rose by {figures['peak_memory_gb']:.2f} GB")
        report_cer(recogniser, audio, clips, draft, args.greedy)
        if args.clips:
            report_boundaries(audio, clips, draft)
            report_confidence(clips, draft)


if __name__ == "__main__":
    main()
