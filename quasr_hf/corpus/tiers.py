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
from quasr_hf.corpus.tier_names import Label, could_name_a_person, read_name
from quasr_hf.errors import QuasrError

_SAMPLE_CHARACTERS = 60


class TierChoiceError(QuasrError):
    """The user has to say which tiers to take. The message lists them."""


class _Unclear(Exception):
    """Why no choice can be made."""


def choose_tiers(document: Document, file_name: str, patterns: Sequence[str] = ()) -> list[Tier]:
    """The tiers that match `patterns`, or without any, the transcription tiers; in the file's order.

    A pattern is an exact name, else a shell pattern in any letter case. A file with no text gives [].
    """
    tiers = gather(document.tiers)
    if not tiers:
        return []
    try:
        chosen = _matching(document.tiers, patterns) if patterns else _transcriptions(document, tiers)
    except _Unclear as reason:
        listing = "\n".join(_described(tier) for tier in tiers)
        raise TierChoiceError(
            f"{file_name}: {reason}. Choose with --tier NAME, or a pattern such as --tier 'tx@*'. "
            f"Its tiers are:\n{listing}"
        ) from None
    return _with_speakers(chosen)


def _described(tier: Evidence) -> str:
    sample = tier.lines[len(tier.lines) // 2]
    sample = sample if len(sample) <= _SAMPLE_CHARACTERS else sample[:_SAMPLE_CHARACTERS] + "…"
    return f'  "{tier.tier.name}" ({len(tier.lines):,} with text): {sample}'


def _matching(tiers: tuple[Tier, ...], patterns: Sequence[str]) -> list[Tier]:
    def loose(name: str) -> str:
        return normalize("NFC", name).strip().removeprefix("\\").casefold()

    names: set[str] = set()
    for pattern in patterns:
        names.update(
            [tier.name for tier in tiers if tier.name.removeprefix("\\") == pattern.removeprefix("\\")]
            or [tier.name for tier in tiers if loose(tier.name) == loose(pattern)]
            or [tier.name for tier in tiers if fnmatchcase(loose(tier.name), loose(pattern))]
        )
    if not names:
        raise _Unclear("no tier matches " + " or ".join(f'"{pattern}"' for pattern in patterns))
    return [tier for tier in tiers if tier.name in names]


def _transcriptions(document: Document, tiers: list[Evidence]) -> list[Tier]:
    if declared := [tier for tier in document.tiers if tier.transcribes]:
        return declared
    claims = {tier: claim for tier in tiers if (claim := claim_of(tier, tiers))}
    if not claims:
        raise _Unclear("no tier looks like a transcription")
    beaten = set()
    for tier, other in permutations(claims, 2):
        if _outranks(tier, other, claims) and _cover_the_same_speech(tier, other):
            _check_winner(tier, other, claims)
            beaten.add(other)
    chosen = _best_of_each_speaker({tier: claim for tier, claim in claims.items() if tier not in beaten})
    for tier, other in combinations(chosen, 2):
        if _cover_the_same_speech(tier, other) or not _are_different_speakers(tier, other):
            raise _either(tier, other)
    _check_not_leftovers(chosen, claims, tiers)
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
            not one.in_contact_language or one.label is Label.TRANSCRIPTION and not one.tier.language,
            not (one.tier.joined and (share_words(one.words, rival.words) or one.label is not Label.NONE)),
            not (are_single_words(one.sample) and len(one.lines) > len(rival.lines)),
        )

    return merits(tier, other) > merits(other, tier)


def _check_winner(winner: Evidence, loser: Evidence, claims: dict[Evidence, Claim]) -> None:
    """A good name is not enough when the tier that it beats has the better content."""
    if claims[loser] < Claim.UNNAMED or loser.in_contact_language:
        return
    size = loser.words.total() / max(1, winner.words.total())
    looks_translated = (
        winner.in_contact_language and size > 0.4 and not share_words(winner.words, loser.words)
    )
    looks_like_headings = size > 5 or are_labels(winner.sample) and not are_labels(loser.sample) and size > 1
    if looks_translated or looks_like_headings and len(loser.lines) >= len(winner.lines):
        raise _either(winner, loser)


def _best_of_each_speaker(claims: dict[Evidence, Claim]) -> list[Evidence]:
    """The strongest tiers, and those of speakers whom they leave out."""
    best = min(max(claims.values(), default=Claim.NONE), Claim.IMPLIED)
    chosen = [tier for tier, claim in claims.items() if claim >= best]
    speakers = {tier.speaker for tier in chosen}
    for tier, claim in claims.items():
        if claim < best and claim > Claim.WORDS and tier.speaker and tier.speaker not in speakers:
            same_kind = any(tier.name[:3] == other.name[:3] for other in chosen)
            if not same_kind and tier.name.rest + "".join(tier.name.keywords):
                raise _Unclear(f'"{tier.tier.name}" may or may not be a transcription of {tier.speaker}')
            chosen.append(tier)
    if not chosen:
        raise _Unclear("several tiers could be the transcription")
    return [tier for tier in claims if tier in chosen]


def _check_not_leftovers(
    chosen: list[Evidence], claims: dict[Evidence, Claim], tiers: list[Evidence]
) -> None:
    """Being the last tier standing is no evidence for a sparse, phonetic or translated-looking one."""
    best = max(claims[tier] for tier in chosen)
    if best > Claim.UNNAMED:
        return
    translations = [tier for tier in tiers if tier.label is Label.TRANSLATION]
    sparse = 2 * sum(len(tier.lines) for tier in chosen) < max(
        (len(t.lines) for t in translations), default=0
    )
    translated = all(
        tier.name.names_contact_language
        and not translations
        or tier.in_contact_language
        and not tier.name.names_contact_language
        and (tier.ancestors or translations)
        for tier in chosen
    )
    if sparse or translated:
        raise _Unclear("no tier looks like a transcription")


def _cover_the_same_speech(tier: Evidence, other: Evidence) -> bool:
    both_named = bool(tier.speaker and other.speaker)
    if both_named and tier.speaker != other.speaker and tier.name.keywords == other.name.keywords:
        if tier.name.keywords or tier.name.rest == other.name.rest:
            return False
    if tier.root == other.root and (tier.ancestors or other.ancestors):
        return True
    if both_named and tier.speaker == other.speaker:
        return True
    shared = _shared_seconds(tier.spans, other.spans)
    seconds = [sum(end - start for start, end in one.spans) for one in (tier, other)]
    return shared > (0.95 * max(seconds) if both_named else 0.6 * min(seconds))


def _shared_seconds(spans: list[tuple[float, float]], others: list[tuple[float, float]]) -> float:
    shared, i, j = 0.0, 0, 0
    while i < len(spans) and j < len(others):
        shared += max(0, min(spans[i][1], others[j][1]) - max(spans[i][0], others[j][0]))
        i, j = (i + 1, j) if spans[i][1] < others[j][1] else (i, j + 1)
    return shared


def _are_different_speakers(tier: Evidence, other: Evidence) -> bool:
    """By the file's word, by names like `A-speech` and `B-speech`, or by tiers named after people."""
    if tier.speaker or other.speaker:
        return tier.speaker != other.speaker
    if tier.name.keywords or other.name.keywords:
        return tier.name.keywords == other.name.keywords and tier.name.rest != other.name.rest
    names = (tier.tier.name, other.tier.name)
    return names[0] != names[1] and all(map(could_name_a_person, names))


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
