"""How strong each tier's claim to be a transcription is, from its name, type, place and content."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from quasr_hf.corpus import tier_content as content
from quasr_hf.corpus.document import Tier
from quasr_hf.corpus.tier_names import CONTACT_LANGUAGE, Label, Name, read_name

_SAMPLE_LINES = 500


class Claim(IntEnum):
    NONE = 0  # never chosen unasked
    WORDS = 1  # single timed words
    DOUBTFUL = 2  # phonetic, repetitive, or perhaps a translation
    UNNAMED = 3  # running text, and nothing more is known
    JOINED_WORDS = 4  # the word line of interlinear text, which reads as whole utterances
    IMPLIED = 5  # by its type, a name such as `phrase`, or the word tier made from it
    NAMED = 6


@dataclass(frozen=True, eq=False)
class Evidence:
    tier: Tier
    ancestors: tuple[str, ...]  # names, from the parent upwards

    @cached_property
    def lines(self) -> list[str]:
        filled = (segment.text for segment in self.tier.segments if segment.text.strip())
        return [" ".join(text.split()) for text in filled]

    @cached_property
    def sample(self) -> list[str]:
        return self.lines[:_SAMPLE_LINES]

    @cached_property
    def words(self) -> Counter[str]:
        return content.words_of(self.lines)

    @cached_property
    def speaker(self) -> str:
        """The speaker of the whole tier, if it has just one."""
        speakers = {segment.speaker for segment in self.tier.segments}
        return speakers.pop() if len(speakers) == 1 else ""

    @cached_property
    def name(self) -> Name:
        return read_name(self.tier.name, self.speaker)

    @cached_property
    def label(self) -> Label:
        """Types are often reused carelessly, so one overrules a name only to say `translation` in full."""
        typed = read_name(self.tier.type_name)
        if typed.label is Label.TRANSLATION and max(map(len, typed.keywords)) > 4:
            return Label.TRANSLATION
        if self.name.label is not Label.NONE or len(self.tier.type_name) < 2:
            return self.name.label
        return Label.UTTERANCES if typed.label is Label.TRANSCRIPTION else typed.label

    @cached_property
    def reads_as_contact_language(self) -> bool:
        return content.is_contact_language(self.words)

    @property
    def in_contact_language(self) -> bool:
        stated = self.name.names_contact_language or CONTACT_LANGUAGE.fullmatch(self.tier.language)
        return bool(stated) or self.reads_as_contact_language

    @cached_property
    def reads_as_vernacular(self) -> bool:
        """Running text in no translation language, whatever the tier is called."""
        other_kinds = (content.are_identifiers, content.are_glosses, content.are_labels, content.are_single_words)
        return not self.in_contact_language and not any(is_kind(self.sample) for is_kind in other_kinds)

    @property
    def root(self) -> str:
        return self.ancestors[-1] if self.ancestors else self.tier.name

    @cached_property
    def spans(self) -> list[tuple[float, float]]:
        filled = (segment for segment in self.tier.segments if segment.text.strip())
        return sorted((s.start, s.end) for s in filled if s.start is not None and s.end is not None)


def gather(tiers: tuple[Tier, ...]) -> list[Evidence]:
    """The evidence on each tier that holds any text."""
    parents = {tier.name: tier.parent for tier in tiers}
    gathered = []
    for tier in tiers:
        ancestors: dict[str, None] = {}
        parent = tier.parent
        while parent and parent not in ancestors:
            ancestors[parent] = None
            parent = parents.get(parent, "")
        gathered.append(Evidence(tier, tuple(ancestors)))
    return [evidence for evidence in gathered if evidence.lines]


def claim_of(tier: Evidence, everything: list[Evidence]) -> Claim:
    if tier.tier.transcribes is False or tier.label in (Label.TRANSLATION, Label.ANALYSIS):
        return Claim.NONE
    if content.are_identifiers(tier.sample) or content.are_glosses(tier.sample):
        return Claim.NONE
    if tier.label is Label.PHONETIC:
        return Claim.DOUBTFUL
    if tier.label is Label.WORDS:
        return Claim.JOINED_WORDS if tier.tier.joined else Claim.WORDS
    if tier.label is not Label.NONE and tier.name.names_contact_language:
        return Claim.DOUBTFUL
    if tier.label is Label.TRANSCRIPTION:
        return Claim.NAMED
    if tier.label is Label.UTTERANCES:
        return Claim.IMPLIED
    if content.are_morphemes(tier.sample):
        return Claim.NONE
    if not tier.tier.joined and not content.are_single_words(tier.sample):
        word_tiers = (other for other in everything if other.label is Label.WORDS)
        if any(content.share_words(tier.words, other.words) for other in word_tiers):
            return Claim.IMPLIED
    return Claim.DOUBTFUL if tier.in_contact_language or content.are_labels(tier.sample) else Claim.UNNAMED
