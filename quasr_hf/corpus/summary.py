"""What `quasr inspect` says about a corpus, in plain text."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from quasr_hf.corpus.catalogue import is_catalogue
from quasr_hf.corpus.cleaning import Cleaner, bracket_kind
from quasr_hf.corpus.pairing import BY_LINK, BY_NAME, BY_PATH, Pairing, recording_of
from quasr_hf.corpus.reading import Corpus, FileReport
from quasr_hf.corpus.source import Source, is_medium
from quasr_hf.corpus.transcripts import SIDECAR, SKIPPED_FILE
from quasr_hf.corpus.utterance import Reason, Skip, count_reasons

_LISTED = 20
_WORTH_NAMING = (Reason.UNREADABLE_FILE, Reason.NO_TIER, Reason.AMBIGUOUS_LANGUAGE, Reason.MISSING_AUDIO)
_ADVICE_ON_UNREAD = {
    ".zip": "a zip inside a source is not opened. Unzip it there, unless you have",
    **dict.fromkeys((".xls", ".ods"), "if it holds transcripts, save it as xlsx"),
    **dict.fromkeys((".csv", ".tsv", ".xlsx"), 'if it holds transcripts, name its "columns" in corpus.yaml'),
}


def describe(corpus: Corpus, source: Source, cleaner: Cleaner) -> str:
    texts = [s.text for report in corpus.reports for tier in report.taken for s in tier.segments]
    sections = {
        "Transcripts": list(_transcripts(corpus.reports, source)),
        "Items": [
            f"{item.id}: language {', '.join(item.languages) or 'unknown'}; access {item.access or 'unknown'}"
            for item in corpus.items.values()
            if item.id
        ],
        "Left out": notable_skips(corpus.skips, (*_WORTH_NAMING, Reason.OTHER_LANGUAGE, Reason.OTHER_FORMAT)),
        "Recordings with no transcript": shortened(_unused_media(corpus, source)),
        "Other files, not read": shortened(_unread_files(corpus, source)),
        'Brackets that stay in the text (see "brackets" in corpus.yaml)': list(_brackets(texts, cleaner)),
        'Characters (see "characters" in corpus.yaml)': list(_characters(cleaner.clean(t)[0] for t in texts)),
    }
    blocks = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
    skipped = f"; skipped: {count_reasons(corpus.skips)}" if corpus.skips else ""
    total = f"{len(corpus.utterances):,} utterances would be cut{skipped}. A build also checks their audio."
    return "\n\n".join([*blocks, total])


def notable_skips(skips: Iterable[Skip], reasons: Sequence[Reason] = _WORTH_NAMING) -> list[str]:
    """One line for each file that loses annotations for a reason which the user may want to put right."""
    firsts: dict[tuple[str, Reason], Skip] = {}
    counts: Counter[tuple[str, Reason]] = Counter()
    for skip in skips:
        if skip.reason in reasons:
            firsts.setdefault((skip.file, skip.reason), skip)
            counts[skip.file, skip.reason] += 1
    return [f"{s.file}: {s.reason}{f' ({counts[key]:,})' * (counts[key] > 1)}: {s.detail}" for key, s in firsts.items()]


def notable_pairings(reports: Iterable[FileReport]) -> list[str]:
    """One line for each file whose recording was found by a rule that the user should know of."""
    lines = []
    for report in reports:
        guessed = [p for p in report.pairings if p.audio and p.how not in (BY_LINK, BY_NAME, BY_PATH)]
        if guessed and guessed[0].audio:
            others = f" (and {len(guessed) - 1:,} more)" * (len(guessed) > 1)
            lines.append(f"{report.name} is paired with {guessed[0].audio.name}{others} {guessed[0].how}.")
    return lines


def notable_leftovers(corpus: Corpus, source: Source) -> list[str]:
    """What may be part of the corpus although no annotation of it was read, so that skipped.csv lacks it."""
    lines = []
    if unused := _unused_media(corpus, source):
        lines.append(f"Recordings with no transcript in use: {len(unused):,}, such as {unused[0]}.")
    for path in map(PurePosixPath, _unread_files(corpus, source)):
        if (advice := _ADVICE_ON_UNREAD.get(path.suffix.lower())) and path.name != SKIPPED_FILE:
            lines.append(f"{path} is not read: {advice}.")
    return lines


def shortened(lines: Sequence[str]) -> list[str]:
    return [*lines[:_LISTED], *[f"... and {len(lines) - _LISTED:,} more"] * (len(lines) > _LISTED)]


def _transcripts(reports: Sequence[FileReport], source: Source) -> Iterator[str]:
    sidecars = [report for report in reports if report.format == SIDECAR]
    if len(sidecars) > _LISTED:
        yield f"{len(sidecars):,} text files, each for one clip"
        reports = [report for report in reports if report.format != SIDECAR]
    for report in reports:
        yield f"{report.name} ({report.format})"
        for tier in report.taken:
            texts = [segment.text for segment in tier.segments if segment.text.strip()]
            sample = f', such as "{_sample(texts[0])}"' if texts else ""
            yield f"  take {tier.name or 'the text'}: {len(texts):,} segments{sample}"
        if report.other_tiers:
            yield f"  leave {', '.join(shortened(report.other_tiers))}"
        yield from (f"  {line}" for line in _pairings(report.pairings, source))


def _pairings(pairings: Sequence[Pairing], source: Source) -> Iterator[str]:
    if len(pairings) > _LISTED:
        ways = Counter(f"found {pairing.how}" if pairing.audio else "missing" for pairing in pairings)
        yield "audio: " + ", ".join(f"{n:,} {way}" for way, n in ways.most_common())
        return
    for pairing in pairings:
        offset = f", offset {pairing.offset_s:g} s" if pairing.offset_s else ""
        name = source.name_of(pairing.audio) if pairing.audio else "none"
        yield f"audio: {name}, {pairing.how}{offset}"


def _unused_media(corpus: Corpus, source: Source) -> list[str]:
    used = {recording_of(p.audio) for r in corpus.reports for p in r.pairings if p.audio}
    files = [] if source.only else filter(is_medium, source.files)
    return [source.name_of(path) for path in files if recording_of(path) not in used]


def _unread_files(corpus: Corpus, source: Source) -> list[str]:
    read = {report.name for report in corpus.reports} | {skip.file for skip in corpus.skips}
    files = [] if source.only else (p for p in source.files if not is_medium(p) and not is_catalogue(p))
    return [name for name in map(source.name_of, files) if name not in read]


def _brackets(texts: Iterable[str], cleaner: Cleaner) -> Iterator[str]:
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        for passage in cleaner.undecided_brackets(text):
            kinds[bracket_kind(passage)][_sample(passage)] += 1
    for kind, passages in kinds.items():
        samples = "  ".join(f"{passage} ({n})" for passage, n in passages.most_common(6))
        yield f"{kind} {passages.total():,}: {samples}"


def _characters(texts: Iterable[str]) -> Iterator[str]:
    """Commonest first, so that strays gather at the end."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(text.replace(" ", ""))
    for character, count in counts.most_common():
        category = unicodedata.category(character)[0]
        shown = {"M": f"◌{character}", "C": " "}.get(category, character)
        yield f"{count:>9,}  {shown}  U+{ord(character):04X} {unicodedata.name(character, '').lower()}"


def _sample(text: str) -> str:
    line = "".join(c for c in " ".join(text.split()) if unicodedata.category(c) != "Cc")
    return line if len(line) <= 60 else f"{line[:57]}..."
