"""The stretches of an ELAN file that someone has marked out and not transcribed."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from quasr_hf.corpus.document import Document, Tier
from quasr_hf.corpus.formats.elan import read_elan
from quasr_hf.corpus.pairing import Media
from quasr_hf.corpus.source import open_source
from quasr_hf.corpus.tier_content import are_labels
from quasr_hf.corpus.tier_evidence import Claim, Evidence, claim_of, gather
from quasr_hf.corpus.tier_names import Label, read_name
from quasr_hf.corpus.tiers import TierChoiceError, choose_tiers, tiers_named
from quasr_hf.errors import QuasrError

Span = tuple[float, float]


@dataclass(frozen=True)
class Segmented:
    path: Path
    medium: Path
    offset_s: float  # where the file's time 0 lies in the medium
    spans: dict[str, list[Span]]  # by tier, in seconds of the medium


def read_segmented(path: Path, patterns: Sequence[str]) -> Segmented:
    """The segments of the tiers that match `patterns`, or else of the speech tiers, less those that have text."""
    document = read_elan(path, None)
    transcriptions = _transcriptions(document, path)
    tiers = tiers_named(document.tiers, patterns) if patterns else _speech_tiers(document, transcriptions)
    spans = {tier.name: own for tier in tiers if (own := _untranscribed(tier, document, transcriptions))}
    if not spans:
        names = ", ".join(f'"{tier.name}"' for tier in document.tiers) or "none"
        raise QuasrError(
            f"{path.name} has no untranscribed segments on {'the tiers named' if patterns else 'a speech tier'}. "
            f"Name the tier that has them with --tier, or give the recording itself. Its tiers: {names}."
        )
    with open_source(path) as source:
        pairing = Media(source).pair(source.only or path, document.media, "")
    if pairing.audio is None:
        raise QuasrError(f"The recording of {path.name} was not found. Put it beside the file, or link it in ELAN.")
    offset_s = pairing.offset_s
    in_medium = {name: [(start + offset_s, end + offset_s) for start, end in own] for name, own in spans.items()}
    return Segmented(path, pairing.audio, offset_s, in_medium)


def _transcriptions(document: Document, path: Path) -> list[Tier]:
    """Labels such as "x", with which a silence detector marks speech, are no transcription."""
    evidence = gather(document.tiers)
    chosen = [each.tier for each in evidence if claim_of(each, evidence) >= Claim.UNNAMED]
    with suppress(TierChoiceError):
        chosen = choose_tiers(document, path.name)
    labelled = {each.tier.name for each in evidence if are_labels(each.sample)}
    return [tier for tier in chosen if tier.name not in labelled]


def _speech_tiers(document: Document, transcriptions: Sequence[Tier]) -> list[Tier]:
    """Those that give a transcription its times, or else those that are not named as something other than speech."""
    named = [t for t in document.tiers if read_name(t.name).label in (Label.TRANSCRIPTION, Label.UTTERANCES)]
    roots = {_root(tier, document) for tier in (*named, *transcriptions) if not tier.drafted}
    candidates = [tier for tier in document.tiers if not tier.parent and tier.segments and not tier.drafted]

    def may_be_speech(tier: Tier) -> bool:
        name = read_name(tier.name)
        return name.label in (Label.NONE, Label.PHONETIC) or not name.keywords.isdisjoint(("ref", "id", "segnum"))

    # Beside a half-typed tier with a person's name, a blank one is another speaker's.
    is_named = any(tier.name in roots for tier in candidates if tier in named or tier not in transcriptions)
    return [tier for tier in candidates if tier.name in roots or not is_named and may_be_speech(tier)]


def _root(tier: Tier, document: Document) -> str:
    parents = {each.name: each.parent for each in document.tiers}
    name = tier.name
    while parent := parents.pop(name, ""):
        name = parent
    return name


def _untranscribed(tier: Tier, document: Document, transcriptions: Sequence[Tier]) -> list[Span]:
    root = _root(tier, document)
    own = [each for each in transcriptions if _root(each, document) == root]
    middles = sorted((start + end) / 2 for each in own for start, end in Evidence(each, ()).spans)
    spans = {(s.start, s.end) for s in tier.segments if s.start is not None and s.end is not None and s.start < s.end}
    return [(start, end) for start, end in sorted(spans) if bisect_left(middles, start) == bisect_left(middles, end)]
