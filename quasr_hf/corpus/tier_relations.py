"""Whether two tiers describe the same speech, or that of different people."""

from quasr_hf.corpus.tier_content import are_identifiers, share_words
from quasr_hf.corpus.tier_evidence import Evidence
from quasr_hf.corpus.tier_names import Label, could_name_a_person, is_speaker_label, words_beside

_LONGEST_DOUBTFUL_KEYWORD = 4  # letters; `Comments` is nobody's name


def cover_the_same_speech(tier: Evidence, other: Evidence) -> bool:
    """By a common ancestor, a common speaker or their times. People do talk over each other, though."""
    speakers_are_stated = bool(tier.speaker and other.speaker)
    if speakers_are_stated and tier.speaker != other.speaker and play_the_same_role(tier, other):
        return False
    if tier.root == other.root and (tier.ancestors or other.ancestors):
        return True
    if speakers_are_stated and tier.speaker == other.speaker:
        return True
    shared = _shared_seconds(tier.spans, other.spans)
    shorter, longer = sorted(sum(end - start for start, end in one.spans) for one in (tier, other))
    if shared > 0.95 * longer:
        return True
    if speakers_are_stated or shared <= 0.6 * shorter:
        return False
    if not are_labelled_as_speakers(tier, other):
        return True
    same_cuts = len(set(tier.spans) & set(other.spans)) > 0.6 * min(len(tier.spans), len(other.spans))
    return same_cuts or share_words(tier.words, other.words)


def play_the_same_role(tier: Evidence, other: Evidence) -> bool:
    """Whether the names are alike but for their speakers."""
    return tier.name.keywords == other.name.keywords and (bool(tier.name.keywords) or tier.name.rest == other.name.rest)


def are_labelled_as_speakers(tier: Evidence, other: Evidence) -> bool:
    """True of `A-speech` and `B-speech`, and of `Speaker 1` and `Speaker 2`."""
    if tier.name.rest == other.name.rest or tier.name.names_contact_language or other.name.names_contact_language:
        return False
    if tier.name.keywords:
        return tier.name.keywords == other.name.keywords and bool(tier.name.rest and other.name.rest)
    return is_speaker_label(tier.tier.name) and is_speaker_label(other.tier.name)


def are_different_speakers(tier: Evidence, other: Evidence) -> bool:
    """For tiers that take turns: by the file's word, by their labels, or as they are named after people."""
    if tier.speaker or other.speaker:
        return tier.speaker != other.speaker
    if tier.name.keywords or other.name.keywords:
        return are_labelled_as_speakers(tier, other)
    names = (tier.tier.name, other.tier.name)
    return names[0] != names[1] and all(map(could_name_a_person, names))


def may_be_another_speaker(tier: Evidence, chosen: list[Evidence]) -> bool:
    """For a tier that was passed over: `MB` and `Kata speech` may name people, and not morphemes or words."""
    if tier.tier.transcribes is False or are_identifiers(tier.sample):
        return False
    if not any(_is_named_as_a_partner(tier, other) for other in chosen):
        return False
    in_their_language = tier.reads_as_contact_language and all(other.reads_as_contact_language for other in chosen)
    reads_as_speech = tier.reads_as_vernacular or in_their_language or tier.label is Label.WORDS
    is_short = max(map(len, tier.name.keywords), default=0) <= _LONGEST_DOUBTFUL_KEYWORD
    says_much = 2 * len(tier.lines) >= min(len(other.lines) for other in chosen)
    is_on_its_own = not any(cover_the_same_speech(tier, other) for other in chosen)
    return reads_as_speech and (is_short or says_much) and is_on_its_own


def _is_named_as_a_partner(tier: Evidence, other: Evidence) -> bool:
    if other.name.keywords and other.name.rest and (beside := words_beside(tier.tier.name, other.name.keywords)):
        return could_name_a_person(beside)
    if not could_name_a_person(tier.tier.name):
        return False
    if tier.speaker and other.speaker:
        return tier.speaker != other.speaker
    could_be_a_name = max(map(len, other.name.keywords), default=0) <= _LONGEST_DOUBTFUL_KEYWORD
    return could_be_a_name and could_name_a_person(other.tier.name)


def _shared_seconds(spans: list[tuple[float, float]], others: list[tuple[float, float]]) -> float:
    shared, i, j = 0.0, 0, 0
    while i < len(spans) and j < len(others):
        shared += max(0, min(spans[i][1], others[j][1]) - max(spans[i][0], others[j][0]))
        i, j = (i + 1, j) if spans[i][1] < others[j][1] else (i, j + 1)
    return shared
