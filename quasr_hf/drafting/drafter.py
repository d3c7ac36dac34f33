"""From pieces of speech to timed words, in batches."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import snapshot_download

from quasr_hf.corpus.hub import is_hub_id
from quasr_hf.drafting.draft import Line, Word
from quasr_hf.errors import QuasrError
from quasr_hf.processes import own_device
from quasr_hf.recognition.decoding import decode_batches
from quasr_hf.recognition.segmentation import Piece
from quasr_hf.recognition.word_times import Timing, time_tokens
from quasr_hf.training.run_folder import read_run
from quasr_hf.whisper.hardware import compute_dtype
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.store import FeatureStore

logger = logging.getLogger(__name__)

_SPACE = "Ġ"  # as byte-level tokens spell it
_UNWRITABLE = re.compile("[\x00-\x1f\x7f-\x9f\ufeff\ufffd-\uffff]")  # controls, and bytes that spell no character
_SHORTEST_WORD_MS = 20


def load_run(run: str | Path) -> Recogniser:
    """A run folder's model, or that of a run on the Hub, on this process's device."""
    folder = Path(run)
    if not folder.exists() and is_hub_id(name := folder.as_posix()):
        try:
            folder = Path(snapshot_download(name))
        except Exception as error:  # the client and its HTTP library each raise their own
            raise QuasrError(
                f"{name} is no folder, and could not be fetched from the Hub ({type(error).__name__}). "
                "Check the name and the connection; for a private run, first run `hf auth login`."
            ) from error
    read_run(folder)
    recogniser = Recogniser.load(folder)
    recogniser.model.to(own_device())
    return recogniser


class _Place(NamedTuple):
    """A piece without its samples."""

    start_s: float
    speech_start_s: float
    speech_end_s: float


class Drafter:
    def __init__(self, recogniser: Recogniser, language: str | None, greedy: bool, times_words: bool) -> None:
        """Word times and confidences take a further pass, which a format without them is spared."""
        known = list(recogniser.vocabulary.language_tokens)
        if language is None and len(known) > 1:
            raise QuasrError(f"This run knows {', '.join(known)}. Say which is spoken with --language.")
        if language and language not in known:
            recogniser.for_languages([language])  # refuses, unless the run has but one
            logger.warning("This run was trained on %s, and drafts %s as that.", known[0], language)
        self._language = language if language and language in known else known[0]
        self._recogniser, self._speller, self._greedy = recogniser, recogniser.speller, greedy
        self.vocabulary, self._times_words = recogniser.vocabulary, times_words
        self._spelling = recogniser.processor.tokenizer.backend_tokenizer.id_to_token

    def settings(self) -> dict[str, Any]:
        """All that decides what is written for a piece."""
        digest = sha256(repr((self.vocabulary, self._recogniser.beams)).encode())
        for name, weights in self._recogniser.model.named_parameters():
            if "lora_" in name:
                digest.update(weights.detach()[0].float().cpu().numpy().tobytes())
        return {"model": digest.hexdigest()[:16], "--language": self._language, "--greedy": self._greedy}

    def draft(self, pieces: Iterator[Piece], on_progress: Callable[[float], object]) -> list[Line]:
        """A line, perhaps of no words, for each of one or more pieces. Progress is given in shares of the whole."""
        model, end_id = self._recogniser.model, self._speller.end_id
        places: list[_Place] = []

        def clips() -> Iterator[np.ndarray]:
            for piece in pieces:
                places.append(_Place(piece.start_s, piece.speech_start_s, piece.speech_end_s))
                yield piece.samples

        features = FeatureStore(clips(), model.config.num_mel_bins)
        prefix = self._speller.prefix(self.vocabulary.language_tokens[self._language])
        token_ids = torch.tensor(self._recogniser.token_ids, device=model.device)
        languages, dtype = [self._language] * len(places), compute_dtype(model.device)
        lines: dict[int, Line] = {}
        for batch in decode_batches(self._recogniser, features, languages, dtype, self._greedy):
            transcripts = [hypothesis.tokens for hypothesis in batch.hypotheses]
            if self._times_words:
                timings = time_tokens(batch.decoder, batch.audio, batch.clips, prefix, transcripts, token_ids, end_id)
            else:
                timings = [Timing([0.0] * (len(tokens) + 1), 0.0) for tokens in transcripts]
            for index, hypothesis, timing in zip(batch.indices, batch.hypotheses, timings, strict=True):
                place = places[index]
                words = fit_words(self._words(hypothesis.tokens, timing, place.start_s), *place[1:])
                # A model that loops is sure of every repetition.
                lines[index] = Line(*place[1:], words, 0.0 if hypothesis.looped else timing.confidence)
            on_progress(sum(features.frame_counts[index] for index in batch.indices) / sum(features.frame_counts))
        return [lines[index] for index in range(len(places))]

    def _words(self, tokens: Sequence[int], timing: Timing, offset_s: float) -> list[Word]:
        """A space that is a token of its own belongs to no word, and so takes the pause."""
        spellings = [self._spelling(token) for token in tokens]
        firsts = [n for n, spelling in enumerate(spellings) if n == 0 or spelling.startswith(_SPACE)]
        words = []
        for first, after in zip(firsts, [*firsts[1:], len(tokens)], strict=False):
            read = unicodedata.normalize("NFC", self._speller.read(tokens[first:after]))
            if text := " ".join(_UNWRITABLE.sub("", " ".join(read.split())).split()):
                start_s = timing.bounds_s[first + (spellings[first] == _SPACE)]
                words.append(Word(offset_s + start_s, offset_s + timing.bounds_s[after], text))
        return words


def fit_words(words: Sequence[Word], start_s: float, end_s: float) -> tuple[Word, ...]:
    """Move words as little as puts them in order within the span, each with some length, in whole milliseconds."""
    reached, last = round(start_s * 1000), round(end_s * 1000)
    shortest = min(_SHORTEST_WORD_MS, (last - reached) // max(1, len(words)))
    fitted = []
    for number, word in enumerate(words, 1):
        latest = last - shortest * (len(words) - number)
        start = min(max(round(word.start_s * 1000), reached), latest - shortest)
        reached = min(max(round(word.end_s * 1000), start + shortest), latest)
        fitted.append(Word(start / 1000, reached / 1000, word.text))
    return tuple(fitted)
