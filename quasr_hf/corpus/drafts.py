"""Telling a model's drafts from text that someone has edited or checked.

A drafted file carries a stamp with a fingerprint of each text as the model wrote it, so the file can be moved.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import accumulate

from quasr_hf.corpus.document import Document, Segment, Tier
from quasr_hf.corpus.utterance import short_hash

# The types of a draft's tiers in ELAN, and their names in Praat.
DRAFT, WORDS, CONFIDENCE, CHECKED = "draft", "draft words", "draft confidence", "draft checked"
STAMP_NAME = "quasr-draft"
_STAMP = re.compile(rf"\{{\\{STAMP_NAME}([\s0-9a-f]*)\}}")  # subtitle players hide what stands in {\ }
_APPROVAL = re.compile(r"\[ok\]", re.IGNORECASE)
_MOST_WORDS = 448  # in a drafted line: Whisper's decoder holds no more tokens
_REFUSALS = ("", "no", "n", "0", "false", "-", "?")


def stamp(texts: Iterable[str]) -> str:
    return f"{{\\{STAMP_NAME} {' '.join(dict.fromkeys(map(_fingerprint, texts)))}}}"


def without_stamp(text: str) -> str:
    return _STAMP.sub("", text)


def with_drafts_marked(document: Document, stamped: str) -> Document:
    """Mark what no one has changed or approved, by the stamps in `stamped`. The tiers that only assist are dropped."""
    tiers = [tier for tier in document.tiers if _role(tier) not in (WORDS, CONFIDENCE, CHECKED)]
    stamps = _STAMP.findall(stamped)
    if not stamps and len(tiers) == len(document.tiers):
        return document
    fingerprints = set(" ".join(stamps).split())

    def marked(tier: Tier) -> Tier:
        is_checked = _covering(
            check
            for other in document.tiers
            if _role(other) == CHECKED and other.parent in ("", tier.name)
            for check in other.segments
            if check.text.strip().casefold() not in _REFUSALS
        )
        segments = []
        for segment in tier.segments:
            text, approvals = _APPROVAL.subn("", segment.text)
            unchecked = not approvals and not is_checked(segment) and _is_drafted(text, fingerprints)
            segments.append(replace(segment, text=text.strip(), unchecked=unchecked))
        return replace(tier, segments=tuple(segments), drafted=_role(tier) == DRAFT)

    return replace(document, tiers=tuple(map(marked, tiers)))


def elan_type(role: str) -> str:
    return f"quasr-{role.replace(' ', '-')}"


def _role(tier: Tier) -> str:
    if not tier.type_name:
        return tier.name
    return next((role for role in (DRAFT, WORDS, CONFIDENCE, CHECKED) if tier.type_name == elan_type(role)), "")


def _is_drafted(text: str, fingerprints: set[str]) -> bool:
    """Whether it is one drafted line, or several that were merged, which corrects no word."""
    words, starts, tried = text.split(), [0], {0}
    while starts:
        start = starts.pop()
        for end in range(start + 1, min(start + _MOST_WORDS, len(words)) + 1):
            if end not in tried and _fingerprint(" ".join(words[start:end])) in fingerprints:
                if end == len(words):
                    return True
                tried.add(end)
                starts.append(end)
    return False


def _covering(checks: Iterable[Segment]) -> Callable[[Segment], bool]:
    """A test of whether a segment's middle lies within any of the checks."""
    spans = sorted((check.start, check.end) for check in checks if check.start is not None and check.end is not None)
    reached = list(accumulate((end for _, end in spans), max))

    def covers(segment: Segment) -> bool:
        if segment.start is None or segment.end is None:
            return False
        middle = (segment.start + segment.end) / 2
        begun = bisect_right(spans, middle, key=lambda span: span[0])
        return begun > 0 and reached[begun - 1] >= middle

    return covers


def _fingerprint(text: str) -> str:
    """Saving a file may change its white space and how its accents are composed, which is no edit."""
    return short_hash(*unicodedata.normalize("NFC", text).split())[:8]
