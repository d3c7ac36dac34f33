"""Reading whatever the user points at into one corpus."""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from quasr_hf.corpus.access import names_of
from quasr_hf.corpus.hub import fetch_dataset, holds_parquet, is_hub_id
from quasr_hf.corpus.pairing import Media
from quasr_hf.corpus.reading import Corpus, SourceReader, annotated_segments
from quasr_hf.corpus.selection import Place, matches_name
from quasr_hf.corpus.settings import SETTINGS_FILE, CorpusSettings
from quasr_hf.corpus.source import Source, open_source
from quasr_hf.corpus.transcripts import Transcript, find_transcripts
from quasr_hf.corpus.utterance import Reason, Skip
from quasr_hf.errors import QuasrError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Opened:
    source: Source
    media: Media
    found: Iterator[Transcript | Skip]


@contextmanager
def read_corpus(
    paths: Mapping[str, str], settings: CorpusSettings, scratch: Path | None = None
) -> Iterator[tuple[Corpus, list[Source]]]:
    """Read each source, keyed by the split that it is given for ("" for the main one).

    Within the block the sources are open, so that their audio can be cut.
    """
    corpus, sources = Corpus(), []
    with ExitStack() as stack:
        for split, path in paths.items():
            opened = stack.enter_context(_open(path, settings, scratch))
            sources.append(opened.source)
            reader = SourceReader(corpus, opened.source, opened.media, settings, split)
            for found in opened.found:
                if isinstance(found, Transcript):
                    reader.add(found)
                else:
                    corpus.skips.append(found)
                    corpus.places.add(Place(found.file))
        if settings.language:
            corpus.relabel(settings.language)
        yield corpus, sources


def list_segments(path: str, settings: CorpusSettings) -> list[dict[str, object]]:
    """What `quasr inspect --json` prints."""

    def readable(found: Iterator[Transcript | Skip]) -> Iterator[Transcript]:
        for entry in found:
            if isinstance(entry, Transcript):
                yield entry
            elif entry.reason == Reason.UNREADABLE_FILE:
                log.warning("Skipped %s: %s", entry.file, entry.detail)

    with _open(path, settings, None) as opened:
        return list(annotated_segments(readable(opened.found), settings.tiers))


def require_usable(corpus: Corpus, settings: CorpusSettings) -> None:
    """Stop where going on could take the wrong text, or keep what a mistyped name was meant to hold back."""
    if corpus.unclear:
        more = f"\nThe same goes for {len(corpus.unclear) - 1} more: `quasr inspect` lists them."
        raise QuasrError(corpus.unclear[0] + more * (len(corpus.unclear) > 1))

    def is_idle(pattern: str) -> bool:
        origins = (names_of(p.item, p.audio.stem if p.audio else "", p.file) for p in corpus.places)
        return not any(matches_name([pattern], names) for names in origins)

    idle = [f"access.closed ({pattern})" for pattern in settings.access.closed if is_idle(pattern)]
    idle += [f"exclude ({rule})" for rule in settings.exclude if not any(map(rule.picks, corpus.places))]
    if idle:
        raise QuasrError(
            f"In {SETTINGS_FILE}, nothing in the source matches {'; '.join(idle)}. "
            "Correct the name (`quasr inspect` shows them), or remove the entry."
        )
    for rule in (*settings.languages, *settings.channels):
        if not any(map(rule.picks, corpus.places)):
            log.warning("In %s, nothing in the source matches the entry with %s.", SETTINGS_FILE, rule)


@contextmanager
def _open(path: str, settings: CorpusSettings, scratch: Path | None) -> Iterator[_Opened]:
    if not is_hub_id(path):
        with open_source(Path(path), scratch) as source:
            media = Media(source)
            if source.only or source.archive or not holds_parquet(source.root) or media.by_name:
                yield _Opened(source, media, find_transcripts(source, media, settings))
                return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        source = Source(Path(folder).resolve())
        transcripts = list(fetch_dataset(path, source.root, settings.columns))
        yield _Opened(source, Media(source), iter(transcripts))
