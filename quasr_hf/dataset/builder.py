"""The `datasets` builder: from a corpus's files to unscored splits on disk."""

import io
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO

import datasets
import pyarrow as pa
import soundfile
from datasets.builder import Key
from tqdm.auto import tqdm

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.corpus.cutting import Cut, cut_utterances
from quasr_hf.corpus.loading import read_corpus, require_usable
from quasr_hf.corpus.reading import Corpus
from quasr_hf.corpus.review import Review
from quasr_hf.corpus.settings import CorpusSettings
from quasr_hf.corpus.splits import (
    Clip,
    Placement,
    assign_splits,
    find_leaks,
    inherit_keys,
    placement_of,
    utterance_id,
)
from quasr_hf.corpus.summary import notable_leftovers, notable_pairings, notable_skips, shortened
from quasr_hf.corpus.utterance import (
    SPLITS,
    TRAIN,
    UNDETERMINED,
    Reason,
    Skip,
    Utterance,
    count_reasons,
    short_hash,
)
from quasr_hf.errors import QuasrError

log = logging.getLogger(__name__)

_TEXT, _NUMBER = datasets.Value("string"), datasets.Value("float64")
FEATURES = datasets.Features(
    {
        **dict.fromkeys(("id", "language", "speaker", "item", "access", "source_file", "tier", "recording"), _TEXT),
        **dict.fromkeys(("start", "end", "duration", "overlap"), _NUMBER),
        # Left undecoded, so that rows can be read without torchcodec and FFmpeg.
        "audio": datasets.Audio(sampling_rate=SAMPLE_RATE, decode=False),
        "raw_text": _TEXT,
        "text": _TEXT,
        "reviewed": datasets.Value("bool"),
    }
)
ROWS_PER_GROUP = 100

_MAX_TEXT_TOKENS = 448 - 4 - 1  # the decoder's positions, less the prefix and the end token
_ALWAYS_FITS_BYTES = 440


class CorpusBuilder(datasets.ArrowBasedBuilder):
    """Reads, cuts and splits a corpus. Give it a fresh `cache_dir`: a used one would serve its old rows.

    After `download_and_prepare`, `corpus` holds what was kept and skipped, and `placements` the splits.
    """

    def __init__(
        self,
        sources: Mapping[str, str],
        settings: CorpusSettings,
        cache_dir: Path,
        earlier: Mapping[str, Placement],
        salt: str | None,
        review: Review,
    ) -> None:
        super().__init__(cache_dir=str(cache_dir))
        self._sources, self._settings, self._scratch = sources, settings, cache_dir
        self.corpus, self.placements, self.salt = Corpus(), dict(earlier), salt
        self._review = review
        self.offsets_s: dict[str, float] = {}  # by key, where annotated times are not the recording's
        # Which clips survive decides the splits, so all are cut, into this file, before any row is written.
        self._spool = cache_dir / "clips"
        self._spans: dict[str, tuple[int, int]] = {}

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=FEATURES)

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        with read_corpus(self._sources, self._settings, self._scratch) as (self.corpus, sources):
            require_usable(self.corpus, self._settings)
            for line in shortened(notable_pairings(self.corpus.reports)):
                log.info("%s", line)
            for line in shortened([line for source in sources for line in notable_leftovers(self.corpus, source)]):
                log.warning("%s", line)
            utterances = self._fitting_decoder(self._salted(self.corpus.utterances))
            cuts = cut_utterances(utterances, sources, self._scratch)
            with self._spool.open("wb") as spool, ThreadPoolExecutor(1) as encoder:
                progress = tqdm(cuts, "Cutting", len(utterances), leave=False, unit=" clips", disable=None)
                clips = [clip for cut in progress if (clip := self._spooled(cut, spool, encoder))]

        leaks = find_leaks(clips)
        self.corpus.skips += [clips[index].utterance.skipped(Reason.LEAK) for index in sorted(leaks)]
        clips = inherit_keys([clip for i, clip in enumerate(clips) if i not in leaks], self.placements)
        self.offsets_s = {c.utterance.key: c.utterance.offset_s for c in clips if c.utterance.offset_s}
        in_source = {clip.utterance.key: clip for clip in clips}
        clips = [in_source[u.key]._replace(utterance=u) for u in self._reviewed(clips)]
        self.corpus.utterances = [clip.utterance for clip in clips]
        for line in shortened(notable_skips(self.corpus.skips)):
            log.warning("%s", line)
        languages = Counter(utterance.language for utterance in self.corpus.utterances)
        if UNDETERMINED in languages and len(languages) > 1:
            log.warning(
                "No language is stated for %s utterances, so they are split, scored and trained as one of their "
                'own (%s). Give --language, or "languages" in corpus.yaml.',
                f"{languages[UNDETERMINED]:,}",
                UNDETERMINED,
            )

        splits = assign_splits(clips, self._settings.split_by, self._settings.seed, self.placements)
        if TRAIN not in splits:
            raise QuasrError(self._why_empty())
        members: dict[str, list[Clip]] = {split: [] for split in SPLITS}
        for clip, split in zip(clips, splits, strict=True):
            members[split].append(clip)
            # The next build knows an utterance by the source's text, not by a correction.
            self.placements[clip.utterance.key] = placement_of(in_source[clip.utterance.key], split)
        return [datasets.SplitGenerator(s, {"clips": tuple(rows)}) for s, rows in members.items() if rows]

    def _generate_tables(self, clips: Sequence[Clip]) -> Iterator[tuple[Key, pa.Table]]:
        with self._spool.open("rb") as spool:
            for first in range(0, len(clips), ROWS_PER_GROUP):
                rows = [self._row(clip, spool) for clip in clips[first : first + ROWS_PER_GROUP]]
                yield Key(0, first), pa.Table.from_pylist(rows, FEATURES.arrow_schema)

    def staged_splits(self) -> datasets.DatasetDict:
        """Prepare the splits, and open them from the disk."""
        try:
            with without_progress_bars():
                self.download_and_prepare()
        except datasets.exceptions.DatasetGenerationError as error:
            raise error.__cause__ or error from None  # such as a full disk
        self._spool.unlink()
        return self.as_dataset()

    def _salted(self, utterances: list[Utterance]) -> list[Utterance]:
        """With no language to tell two corpora's ids apart, the text of the first build does."""
        if self.salt is None:
            is_unknown = any(utterance.language == UNDETERMINED for utterance in utterances)
            self.salt = short_hash(*sorted(u.text for u in utterances)) if is_unknown else ""
        return [replace(u, key=short_hash(self.salt, u.key)) for u in utterances] if self.salt else utterances

    def _reviewed(self, clips: Sequence[Clip]) -> list[Utterance]:
        outcomes = self._review.apply(clips, self.placements)
        self.corpus.skips += [outcome for outcome in outcomes if isinstance(outcome, Skip)]
        return self._fitting_decoder([outcome for outcome in outcomes if isinstance(outcome, Utterance)])

    def _fitting_decoder(self, utterances: Sequence[Utterance]) -> list[Utterance]:
        fitting = []
        for utterance in utterances:
            is_short = len(utterance.text.encode()) <= _ALWAYS_FITS_BYTES
            if is_short or (tokens := _count_tokens(utterance.text)) <= _MAX_TEXT_TOKENS:
                fitting.append(utterance)
            else:
                self.corpus.skips.append(utterance.skipped(Reason.LONG_TEXT, f"{tokens} tokens"))
        return fitting

    def _spooled(self, cut: Cut | Skip, spool: BinaryIO, encoder: Executor) -> Clip | None:
        if isinstance(cut, Skip):
            self.corpus.skips.append(cut)
            return None
        flac = io.BytesIO()
        # In a thread: here a Ctrl-C could land in libsndfile's callback, be dropped, and leave the clip damaged.
        encoder.submit(soundfile.write, flac, cut.samples, SAMPLE_RATE, format="FLAC", subtype="PCM_16").result()
        sound = sha256(flac.getbuffer()).hexdigest()
        if sound not in self._spans:
            self._spans[sound] = spool.tell(), spool.write(flac.getbuffer())
        end = cut.start + len(cut.samples) / SAMPLE_RATE
        return Clip(cut.utterance, round(cut.start, 6), round(end, 6), sound)

    def _row(self, clip: Clip, spool: BinaryIO) -> dict[str, Any]:
        utterance, (position, size) = clip.utterance, self._spans[clip.sound]
        spool.seek(position)
        copied = (
            "language",
            "speaker",
            "item",
            "access",
            "source_file",
            "tier",
            "recording",
            "overlap",
            "raw_text",
            "text",
            "reviewed",
        )
        return {
            **{column: getattr(utterance, column) for column in copied},
            "id": utterance_id(utterance),
            "start": clip.start,
            "end": clip.end,
            "duration": round(clip.end - clip.start, 6),
            "audio": {"bytes": spool.read(size), "path": f"{utterance_id(utterance)}.flac"},
        }

    def _why_empty(self) -> str:
        source, skips = self._sources[""], self.corpus.skips
        if not skips and not self.corpus.utterances:
            return f"No transcribed segments were found in {source}. `quasr inspect` shows what is read there."
        if not skips:
            return f"Every row of {source} is given for validation or test, so the train split would be empty."
        example = next((skip for skip in skips if skip.detail), skips[0])
        return (
            f"Nothing in {source} is left to train on. Skipped: {count_reasons(skips)}. "
            f"For example, {example.file}: {example.detail or example.reason}"
        )


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hide those of `datasets`, for steps that only copy rows."""
    were_shown = not datasets.are_progress_bars_disabled()
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        if were_shown:
            datasets.enable_progress_bars()


def _count_tokens(text: str) -> int:
    """In Whisper's stock tokens, whether or not a recipe puts a space before the text."""
    return max(len(_tokenizer().encode(form, add_special_tokens=False)) for form in (text, f" {text}"))


@cache
def _tokenizer() -> Any:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from tokenizers import Tokenizer

    where = ("openai/whisper-tiny", "tokenizer.json")
    cached = try_to_load_from_cache(*where)
    return Tokenizer.from_file(cached if isinstance(cached, str) else hf_hub_download(*where))
