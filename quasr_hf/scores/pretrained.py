"""Pretrained aligners: torchaudio's MMS, as in the paper, and any Hugging Face CTC model."""

import unicodedata
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.errors import QuasrError
from quasr_hf.scores.clips import Clips
from quasr_hf.scores.torchaudio_models import load_bundled_model, load_torchaudio
from quasr_hf.whisper.cache import load_auto_model, load_pretrained

_APOSTROPHES = str.maketrans(dict.fromkeys("’‘‛ʼʻˀ", "'"))
_WORD_MARKS = " |▁"  # how tokenizers write the gap between words


@cache
def _romaniser() -> Any:
    import uroman  # takes seconds to load its tables

    return uroman.Uroman()


def in_alphabet(word: str, alphabet: Collection[str]) -> str:
    """The word in a model's lower-case alphabet. Other letters are romanised, and what is still foreign goes."""
    word = word.translate(_APOSTROPHES)
    foreign = {c for c in word if c not in alphabet and not c.isascii()}
    if foreign and not any(c in alphabet and not c.isascii() for c in word):
        word = _romaniser().romanize_string(word)  # whole, since syllabic scripts need their context
    elif foreign:
        word = "".join(_romaniser().romanize_string(c) if c in foreign else c for c in word)
    plain = unicodedata.normalize("NFC", word).lower().translate(_APOSTROPHES)
    return "".join(character for character in plain if character in alphabet)


class MmsAligner:
    def __init__(self, device: torch.device) -> None:
        alternative = "--aligner fitted, or a Hugging Face CTC model such as facebook/wav2vec2-base-960h"
        self._model = load_bundled_model("MMS_FA", alternative, with_star=False).to(device)
        self.symbols: Sequence[str] = load_torchaudio().pipelines.MMS_FA.get_labels(star=None)
        self._labels = {symbol: label for label, symbol in enumerate(self.symbols) if label}  # "-" is the blank

    def spell(self, word: str) -> list[int]:
        return [self._labels[character] for character in in_alphabet(word, self._labels)]

    @torch.inference_mode()
    def emissions(self, clips: Clips, transcripts: Sequence[Sequence[str]]) -> list[Tensor]:
        # One at a time: the model normalises over its whole input, so neighbours would change the scores.
        return [self._model(torch.from_numpy(each)[None].to(clips.device))[0][0].cpu() for each in clips.samples]


class HubCtcAligner:
    """Word gaps and control tokens count as the blank, so that scores mean what they do with MMS."""

    def __init__(self, name: str, device: torch.device) -> None:
        try:
            self._model = load_auto_model(AutoModelForCTC, name, dtype=torch.float32).to(device).eval()
            self._extractor = load_pretrained(AutoFeatureExtractor.from_pretrained, name)
            self._tokenizer = load_pretrained(
                AutoTokenizer.from_pretrained, name, "tokenizer_config.json", "vocab.json"
            )
        except (OSError, ValueError, TypeError, ImportError) as error:
            raise QuasrError(
                f'The aligner "{name}" could not be loaded as a CTC model ({str(error).strip().splitlines()[0]}). '
                "Choose fitted, mms, none, or a Hub id or folder such as facebook/wav2vec2-base-960h."
            ) from error
        control = {*self._tokenizer.all_special_ids, self._model.config.pad_token_id}
        pieces = {
            token_id: piece.strip(_WORD_MARKS)
            for piece, token_id in sorted(self._tokenizer.get_vocab().items(), key=lambda entry: entry[1])
            if token_id < self._model.config.vocab_size and token_id not in control and piece.strip(_WORD_MARKS)
        }
        self._letter_ids = list(pieces)
        self._blank_ids = [i for i in range(self._model.config.vocab_size) if i not in pieces]
        self._labels = {token_id: label for label, token_id in enumerate(pieces, start=1)}
        self.symbols: Sequence[str] = ["", *(piece.lower() for piece in pieces.values())]
        self._alphabet = set("".join(self.symbols))
        self._in_capitals = "".join(pieces.values()).isupper()

    def spell(self, word: str) -> list[int]:
        known = in_alphabet(word, self._alphabet)
        token_ids = self._tokenizer.encode(known.upper() if self._in_capitals else known, add_special_tokens=False)
        return [self._labels[token_id] for token_id in token_ids if token_id in self._labels]

    def emissions(self, clips: Clips, transcripts: Sequence[Sequence[str]]) -> list[Tensor]:
        return [self._emission(samples) for samples in clips.samples]

    @torch.inference_mode()
    def _emission(self, samples: np.ndarray) -> Tensor:
        inputs = self._extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(self._model.device)
        heard = self._model(**inputs).logits[0].float().log_softmax(dim=1).cpu()
        return torch.cat([heard[:, self._blank_ids].logsumexp(dim=1, keepdim=True), heard[:, self._letter_ids]], 1)
