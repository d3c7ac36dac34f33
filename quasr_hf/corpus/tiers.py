"""Choosing a file's transcription tiers, or stopping where the file does not make them clear."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import combinations, permutations
from unicodedata import normalize

from quasr_hf.corpus.document import Document, Tier
from quasr_hf.corpus.tier_content import are_labels, are_single_words, share_words
from quasr_hf.corpus.tier_evidence import Claim, Evidence, claim_of, gather
from quasr_hf.corpus.tier_names import Label, read_name
from quasr_hf.corpus.tier_relations import (
    are_different_speakers,
    are_labelled_as_speakers,
    cover_the_same_speech,
    may_be_another_speaker,
    play_the_same_role,
)
from quasr_hf.errors import QuasrError

_SAMPLE_CHARACTERS = 60
MAX_CANDIDATES = 200


class TierChoiceError(QuasrError):
    """The user has to say which tiers to take. The message lists them."""


class _Unclear(Exception):
    """Why no choice can be made."""


class _NoTranscription(_Unclear):
    def __init__(self) -> None:
        super().__init__("no tier looks like a transcription")


def choose_tiers(document: Document, file_name: str, patterns: Sequence[str] = ()) -> list[Tier]:
    """The tiers that match `patterns`, or without any, the transcription tiers; in order, drafts last.

    A pattern is an exact name, else a shell pattern in any letter case. A file with no text gives [].
    """
    tiers = gather(document.tiers)
    if not tiers:
        return []
    try:
        if not patterns:
            has_drafts = any(tier.drafted for tier in document.tiers)
            chosen = (_drafts_and_transcriptions if has_drafts else _transcriptions)(document, tiers)
        elif not (chosen := tiers_named(document.tiers, patterns)):
            raise _Unclear("no tier matches " + " or ".join(f'"{pattern}"' for pattern in patterns))
    except _Unclear as reason:
        listing = "\n".join(_described(tier) for tier in tiers)
        raise TierChoiceError(
            f"{file_name}: {reason}. Choose with --tier NAME, or a pattern such as --tier 'tx@*'. "
            f"Its tiers are:\n{listing}"
        ) from None
    return _with_speakers([tier for tier in chosen if not tier.drafted]) + [tier for tier in chosen if tier.drafted]


def _described(tier: Evidence) -> str:
    sample = tier.lines[len(tier.lines) // 2]
    sample = sample if len(sample) <= _SAMPLE_CHARACTERS else sample[:_SAMPLE_CHARACTERS] + "…"
    return f'  "{tier.tier.name}" ({len(tier.lines):,} with text): {sample}'


def tiers_named(tiers: tuple[Tier, ...], patterns: Sequence[str]) -> list[Tier]:
    def loose(name: str) -> str:
        return normalize("NFC", name).strip().removeprefix("\\").casefold()

    names: set[str] = set()
    for pattern in patterns:
        names.update(
            [tier.name for tier in tiers if tier.name.removeprefix("\\") == pattern.removeprefix("\\")]
            or [tier.name for tier in tiers if loose(tier.name) == loose(pattern)]
            or [tier.name for tier in tiers if fnmatchcase(loose(tier.name), loose(pattern))]
        )
    return [tier for tier in tiers if tier.name in names]


def _drafts_and_transcriptions(document: Document, tiers: list[Evidence]) -> list[Tier]:
    """A draft competes with no tier: whoever corrects it may also type on their own, before or after."""
    drafts = [tier for tier in document.tiers if tier.drafted]
    names = {draft.name for draft in drafts}
    own = [t for t in tiers if not t.tier.drafted and (t.label is Label.TRANSCRIPTION or names.isdisjoint(t.ancestors))]
    plausible = {tier.tier.name for tier in own if claim_of(tier, own) >= Claim.UNNAMED}
    try:
        chosen = [tier for tier in _transcriptions(document, own) if tier.name in plausible] if plausible else []
    except _NoTranscription:
        chosen = []
    return chosen + drafts


def _transcriptions(document: Document, tiers: list[Evidence]) -> list[Tier]:
    if declared := [tier for tier in document.tiers if tier.transcribes]:
        return declared
    claims = {tier: claim for tier in tiers if (claim := claim_of(tier, tiers))}
    if not claims:
        raise _NoTranscription
    if len(claims) > MAX_CANDIDATES:
        raise _Unclear(f"over {MAX_CANDIDATES} tiers could be the transcription")
    beaten = set()
    for tier, other in permutations(claims, 2):
        if _outranks(tier, other, claims) and cover_the_same_speech(tier, other):
            _check_winner(tier, other, claims)
            beaten.add(other)
    chosen = _best_of_each_speaker({tier: claim for tier, claim in claims.items() if tier not in beaten})
    for tier, other in combinations(chosen, 2):
        if cover_the_same_speech(tier, other) or not are_different_speakers(tier, other):
            raise _either(tier, other)
    if all(claims[tier] <= Claim.UNNAMED for tier in chosen):
        if _are_leftovers(chosen, tiers, document):
            raise _NoTranscription
        for tier in tiers:
            if tier not in chosen and tier.reads_as_vernacular:
                _check_passed_over(tier, chosen)
    for tier in tiers:
        if tier not in chosen and may_be_another_speaker(tier, chosen):
            raise _Unclear(f'"{tier.tier.name}" may or may not be another speaker')
    return [tier.tier for tier in chosen]


def _either(tier: Evidence, other: Evidence) -> _Unclear:
    return _Unclear(f'either "{tier.tier.name}" or "{other.tier.name}" could be the transcription')


def _outranks(tier: Evidence, other: Evidence, claims: dict[Evidence, Claim]) -> bool:
    """Whether `tier` is the likelier transcription. Between equal claims, the first difference decides."""
    if claims[tier] != claims[other]:
        return claims[tier] > claims[other]

    def merits(one: Evidence, rival: Evidence) -> tuple[bool, ...]:
        return (
            len(one.lines) * 5 > len(rival.lines) or one.words.total() * 5 > rival.words.total(),
            one.tier.name in rival.ancestors,
            not one.reads_as_contact_language,
            not one.in_contact_language,
            not (one.tier.joined and (share_words(one.words, rival.words) or one.label is not Label.NONE)),
            not (are_single_words(one.sample) and len(one.lines) > len(rival.lines)),
            _is_variant_of(rival, one),
        )

    return merits(tier, other) > merits(other, tier)


def _is_variant_of(tier: Evidence, base: Evidence) -> bool:
    """As `tx-2` is of `tx`, when it stands beside it and says much the same."""
    is_sibling = bool(tier.ancestors) and tier.ancestors == base.ancestors
    extends_name = tier.tier.name.startswith((f"{base.tier.name}-", f"{base.tier.name}_"))
    return is_sibling and extends_name and share_words(tier.words, base.words)


def _check_winner(winner: Evidence, loser: Evidence, claims: dict[Evidence, Claim]) -> None:
    """A good name is not enough when the tier that it beats has the better content."""
    if claims[loser] < Claim.UNNAMED or loser.in_contact_language:
        return
    size = loser.words.total() / max(1, winner.words.total())
    looks_translated = winner.in_contact_language and size > 0.4 and not share_words(winner.words, loser.words)
    looks_like_headings = size > 5 or are_labels(winner.sample) and not are_labels(loser.sample) and size > 1
    if looks_translated or looks_like_headings and len(loser.lines) >= len(winner.lines):
        raise _either(winner, loser)


def _check_passed_over(tier: Evidence, chosen: list[Evidence]) -> None:
    """A name can mislead: `Source` may be what `Target` translates."""
    for rival in (other for other in chosen if cover_the_same_speech(tier, other)):
        if rival.reads_as_contact_language and 2 * len(tier.lines) > len(rival.lines):
            raise _either(tier, rival)


def _best_of_each_speaker(claims: dict[Evidence, Claim]) -> list[Evidence]:
    """The strongest tiers, and those of speakers whom they leave out."""
    if not claims:
        raise _Unclear("several tiers could be the transcription")
    enough = min(max(claims.values()), Claim.IMPLIED)
    chosen = [tier for tier, claim in claims.items() if claim >= enough]
    speakers = {"", *(tier.speaker for tier in chosen)}
    for tier in (tier for tier, claim in claims.items() if Claim.WORDS < claim < enough):
        if tier.speaker not in speakers:
            is_named_after_speaker = not tier.name.rest and not tier.name.keywords
            if not is_named_after_speaker and not any(play_the_same_role(tier, other) for other in chosen):
                raise _Unclear(f'"{tier.tier.name}" may or may not be a transcription of {tier.speaker}')
            chosen.append(tier)
        elif any(are_labelled_as_speakers(tier, other) for other in chosen):
            chosen.append(tier)
    return [tier for tier in claims if tier in chosen]


def _are_leftovers(chosen: list[Evidence], tiers: list[Evidence], document: Document) -> bool:
    """Being the last tier standing is no evidence for one that is sparse or looks translated."""
    others = [tier for tier in tiers if tier not in chosen]
    translations = [t for t in others if t.label is Label.TRANSLATION or t.reads_as_contact_language]
    longest = max((len(t.lines) for t in translations if t.label is Label.TRANSLATION), default=0)
    has_unfilled_transcription = any(read_name(t.name).label is Label.TRANSCRIPTION for t in document.tiers)

    def looks_translated(tier: Evidence) -> bool:
        if tier.name.names_contact_language:
            return tier.reads_as_contact_language or not translations
        return tier.in_contact_language and bool(tier.ancestors or translations or has_unfilled_transcription)

    return 2 * sum(len(tier.lines) for tier in chosen) < longest or all(map(looks_translated, chosen))


def _with_speakers(tiers: list[Tier]) -> list[Tier]:
    """Where several tiers are taken, one that names no speaker is a speaker of its own."""
    if sum(any(segment.text.strip() for segment in tier.segments) for tier in tiers) < 2:
        return tiers
    names = [read_name(tier.name) for tier in tiers]
    short = [name.rest if name.keywords else "" for name in names]
    seen = Counter({segment.speaker for tier in tiers for segment in tier.segments})
    named = []
    for tier, rest in zip(tiers, short, strict=True):
        if not any(segment.speaker for segment in tier.segments):
            speaker = rest if rest and short.count(rest) == 1 else tier.name or "speaker"
            seen[speaker] += 1
            speaker += f" ({seen[speaker]})" if seen[speaker] > 1 else ""
            tier = replace(tier, segments=tuple(replace(s, speaker=speaker) for s in tier.segments))
        named.append(tier)
    return named
