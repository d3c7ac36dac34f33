"""Loading Whisper checkpoints, and saving a tuned adapter with all that decoding needs."""

import copy
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperProcessor

from quasr_hf.errors import QuasrError
from quasr_hf.files import write_json
from quasr_hf.whisper.features import FULL_WINDOW_FRAMES, short_window
from quasr_hf.whisper.guides import Guides
from quasr_hf.whisper.ngrams import NGrams
from quasr_hf.whisper.vocabulary import Speller, Vocabulary

DECODING_FILE = "decoding.json"
_NGRAM_ORDER = 10  # characters


def load_config(name: str) -> Any:
    with _advising_on(name):
        config = AutoConfig.from_pretrained(name)
    if config.model_type != "whisper":
        raise QuasrError(f'"{name}" is a {config.model_type} model. Choose a Whisper, such as openai/whisper-small.')
    return config


def load_whisper(name: str) -> Any:
    """A Whisper model in float32, from the Hub or a folder."""
    load_config(name)
    with _advising_on(name):
        return WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)


@contextmanager
def _advising_on(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise QuasrError(
            f'Could not load the model "{name}". Give a Hub id such as openai/whisper-small, with a '
            f"connection the first time, or a folder that holds a Whisper model. ({str(error).splitlines()[0]})"
        ) from error


@dataclass(frozen=True)
class Recogniser:
    """A Whisper model, with or without an adapter, and the way it was taught to listen and spell."""

    model: Any
    processor: Any
    vocabulary: Vocabulary
    short_window: bool
    beams: int = 1
    guides: Guides = field(default_factory=Guides)

    def window(self, frames: int) -> int:
        return short_window(frames) if self.short_window else FULL_WINDOW_FRAMES

    @cached_property
    def ngrams(self) -> dict[str, NGrams]:
        """By Whisper language code, over the places of the restricted softmax."""
        speller = self.speller
        places = {token: place for place, token in enumerate(self.vocabulary.token_ids or ())}

        def spelt(text: str) -> list[int]:
            return [places[token] for token in (*speller.spell(text, True), speller.end_id) if token in places]

        return {
            code: NGrams(list(map(spelt, texts)), len(places), _NGRAM_ORDER)
            for code, texts in self.guides.texts.items()
        }

    @property
    def speller(self) -> Speller:
        return Speller(self.processor.tokenizer, self.model)

    def for_languages(self, languages: Collection[str]) -> Self:
        """A run of one language decodes anything as that language. A run of several must know which is meant."""
        tokens = self.vocabulary.language_tokens
        if len(tokens) == 1:
            tokens = dict.fromkeys(languages, *tokens.values())
        elif unknown := set(languages) - tokens.keys():
            raise QuasrError(
                f"This run knows {', '.join(tokens)}, not {', '.join(sorted(unknown))}. "
                "Set --language to one of the run's languages."
            )
        return replace(self, vocabulary=replace(self.vocabulary, language_tokens=tokens))

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # PEFT's blank template of a model card
        self.processor.save_pretrained(folder)
        self._generation_config().save_pretrained(folder)
        self.guides.save(folder)
        settings = {"short_window": self.short_window, "beams": self.beams, **asdict(self.vocabulary)}
        write_json(folder / DECODING_FILE, settings)

    def _generation_config(self) -> Any:
        """For stock `generate`, whose own list bans colons, brackets and word-initial apostrophes."""
        config = copy.deepcopy(self.model.generation_config)
        allowed = set(self.vocabulary.token_ids or range(self.speller.end_id + 1))
        config.suppress_tokens = [i for i in range(self.model.config.vocab_size) if i not in allowed]
        config.begin_suppress_tokens, config.forced_decoder_ids = [], None
        config._from_model_config = False
        codes = list(self.vocabulary.language_tokens.values())
        if len(codes) == 1 and getattr(config, "lang_to_id", None):
            config.language, config.task = codes[0], "transcribe"
        return config

    @classmethod
    def load(cls, folder: Path) -> Self:
        from peft import PeftConfig, PeftModel  # slow to import, and scoring does without it

        settings = json.loads((folder / DECODING_FILE).read_text(encoding="utf-8"))
        listening = settings.pop("short_window"), settings.pop("beams"), Guides.load(folder)
        base = load_whisper(PeftConfig.from_pretrained(folder).base_model_name_or_path)
        model = PeftModel.from_pretrained(base, folder)
        return cls(model, WhisperProcessor.from_pretrained(folder), Vocabulary(**settings), *listening)
