"""How a run spells its targets in Whisper's tokens, and which tokens it may write."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pycountry
from tokenizers.pre_tokenizers import ByteLevel
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

from quasr_hf.errors import QuasrError

logger = logging.getLogger(__name__)

END = "<|endoftext|>"
# Whisper languages with plain Latin spellings, lent in this order to languages that it has no token for.
_STAND_INS = ("sw", "mi", "id", "haw", "tl", "ms", "sn", "yo", "ln", "ha", "mg", "so")
# Whisper's codes that ISO 639-1 does not give: mostly a macrolanguage's, where an archive names its standard variety.
_WHISPER_CODES = {
    **{"als": "sq", "arb": "ar", "azj": "az", "cmn": "zh", "ekk": "et", "fil": "tl", "jv": "jw", "khk": "mn"},
    **{"lvs": "lv", "nb": "no", "npi": "ne", "pes": "fa", "plt": "mg", "swh": "sw", "uzn": "uz", "zsm": "ms"},
}
_SPARE_TOKENS = 16  # on top of the rate, for the shortest clips


@dataclass(frozen=True)
class Vocabulary:
    """Saved with a run, since decoding must use what training used."""

    language_tokens: dict[str, str]  # each language of the run, and the Whisper code that stands for it
    by_character: bool  # targets are spelt one character at a time
    token_ids: list[int] | None  # the tokens of a restricted softmax; None for all
    tokens_per_s: float  # output faster than this is a loop
    usual_clip_s: float  # the train clips' median length
    longest_clip_s: float  # all but 2% of them are shorter

    @classmethod
    def fit(
        cls,
        speller: Speller,
        texts: Sequence[str],
        durations_s: Sequence[float] | np.ndarray,
        language_tokens: dict[str, str],
        *,
        by_character: bool,
        restricted: bool,
    ) -> Self:
        """Choose the spelling from the train transcripts, each of which fits the decoder in stock tokens."""
        targets = [speller.spell(text, by_character) for text in texts]
        if by_character and max(map(len, targets)) > speller.room:
            logger.warning(
                "%d transcripts overrun the decoder when spelt by character, so the run uses stock tokens, with no "
                "CTC head or n-grams. It would make fewer errors with those utterances split.",
                sum(len(target) > speller.room for target in targets),
            )
            by_character, targets = False, [speller.spell(text, False) for text in texts]
        rates = np.array([len(target) for target in targets]) / np.asarray(durations_s)
        used = sorted({speller.end_id}.union(speller.byte_ids, *targets))
        fastest, lengths_s = 2 * float(np.quantile(rates, 0.95)), np.quantile(durations_s, [0.5, 0.98]).tolist()
        return cls(language_tokens, by_character, used if restricted else None, fastest, *lengths_s)

    def token_limit(self, duration_s: float) -> int:
        return math.ceil(self.tokens_per_s * duration_s) + _SPARE_TOKENS


class Speller:
    """Text to tokens and back. A transcript that spells a special token stays text."""

    def __init__(self, tokenizer: Any, model: Any) -> None:
        self._backend = tokenizer.backend_tokenizer
        self._multilingual = bool(getattr(model.generation_config, "lang_to_id", None))
        self._spell_character = cache(self._spell_piece)
        self.end_id: int = self._backend.token_to_id(END)  # text tokens come before it, control tokens after
        self.byte_ids = [self._backend.token_to_id(byte) for byte in ByteLevel.alphabet()]
        self.room: int = model.config.max_target_positions - len(self.prefix("en")) - 1

    def prefix(self, whisper_language: str) -> list[int]:
        """The tokens that are forced before the text, in training and in decoding alike."""
        task = [whisper_language, "transcribe"] if self._multilingual else []
        names = ["startoftranscript", *task, "notimestamps"]
        ids = [self._backend.token_to_id(f"<|{name}|>") for name in names]
        if None in ids:
            raise QuasrError(f'This model has no token for "{whisper_language}". Name another with --stand_in.')
        return ids

    def spell(self, text: str, by_character: bool) -> list[int]:
        if by_character:
            return [token for character in text for token in self._spell_character(character)]
        return self._spell_piece(text)

    def spell_among(self, text: str, places: Mapping[int, int]) -> tuple[int, ...]:
        """By character, as places in a restricted softmax. A token that it lacks is left out."""
        return tuple(places[token] for token in self.spell(text, True) if token in places)

    def fits_decoder(self, text: str) -> bool:
        return len(self._spell_piece(text)) <= self.room

    def _spell_piece(self, text: str) -> list[int]:
        words = self._backend.pre_tokenizer.pre_tokenize_str(text)
        return [token.id for word, _ in words for token in self._backend.model.tokenize(word)]

    def read(self, token_ids: Sequence[int]) -> str:
        return self._backend.decode(list(token_ids), skip_special_tokens=True).strip()


def assign_language_tokens(languages: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """A Whisper code for each language: the chosen one, its own if Whisper has it, or else a free stand-in."""
    tokens = {language: whisper_code(chosen.get(language, language)) for language in languages}
    for language, name in chosen.items():
        if not tokens.get(language):
            raise QuasrError(
                f"--stand_in {language}={name} needs a language of the data ({', '.join(languages)}) "
                "and one that Whisper knows, such as sw or mi."
            )
    free = (code for code in dict.fromkeys([*_STAND_INS, *LANGUAGES]) if code not in tokens.values())
    return {language: code or next(free) for language, code in sorted(tokens.items())}


def whisper_code(name: str) -> str | None:
    """Whisper's own code for a language that is given by that code, by ISO 639-3 or by its English name."""
    code = getattr(pycountry.languages.get(alpha_3=name), "alpha_2", name).lower()
    code = _WHISPER_CODES.get(code, code)
    return code if code in LANGUAGES else TO_LANGUAGE_CODE.get(name.lower())
