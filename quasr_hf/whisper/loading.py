"""Loading Whisper checkpoints, and saving a tuned adapter with all that decoding needs."""

import copy
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
    WhisperProcessor,
    WhisperTokenizer,
)
from transformers.models.whisper.tokenization_whisper import LANGUAGES
from transformers.utils import find_adapter_config_file

from quasr_hf.errors import QuasrError
from quasr_hf.files import write_json
from quasr_hf.whisper.cache import load_pretrained
from quasr_hf.whisper.features import FULL_WINDOW_FRAMES, short_window
from quasr_hf.whisper.file_names import ADAPTER_CONFIG_FILE, ADAPTER_FILE, DECODING_FILE
from quasr_hf.whisper.guides import Guides
from quasr_hf.whisper.saved_files import read_object, read_tensors, reading, require
from quasr_hf.whisper.text_model import TextModel
from quasr_hf.whisper.vocabulary import Speller, Vocabulary

BASE_FOLDER = "base-model"  # in a run folder, it takes the place of the base model that the run names
# No other key is passed on: some, such as `megatron_core`, have PEFT import a module, held back only by its own list.
_LORA_KEYS = ("r", "lora_alpha", "target_modules", "use_rslora")


def load_config(name: str) -> Any:
    with _advising_on(name):
        config = load_pretrained(AutoConfig.from_pretrained, name, "config.json", trust_remote_code=False)
    if config.model_type != "whisper":
        raise QuasrError(f'"{name}" is a {config.model_type} model. Choose a Whisper, such as openai/whisper-small.')
    return config


def load_whisper(name: str) -> Any:
    """A Whisper model in float32, from the Hub or a folder. It brings no code, kernel or pickle with it."""
    config = load_config(name)
    source = str(Path(name).resolve()) if Path(name).is_dir() else name  # a run records it, and may be used elsewhere
    with _advising_on(name):
        require(not hasattr(config, "transformers_weights"), "Its config.json names other weights.")
        return load_pretrained(_whole_model, source, "generation_config.json")


def _whole_model(source: str, **where: Any) -> Any:
    require(not find_adapter_config_file(source, **where), "It holds an adapter, and not a whole model.")
    return WhisperForConditionalGeneration.from_pretrained(
        source, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, attn_implementation="sdpa", **where
    )


def load_processor(name: str | Path) -> Any:
    """By Whisper's own classes: the Auto ones would offer to run whatever code the files name."""
    return WhisperProcessor(
        load_pretrained(WhisperFeatureExtractor.from_pretrained, name),
        load_pretrained(WhisperTokenizer.from_pretrained, name, "tokenizer_config.json", "tokenizer.json"),
    )


@contextmanager
def _advising_on(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise QuasrError(
            f'Could not load the model "{name}". Give a Hub id such as openai/whisper-small, with a '
            f"connection the first time, or a folder that holds a Whisper model as safetensors. "
            f"({str(error).splitlines()[0]})"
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

    @property
    def token_ids(self) -> list[int]:
        """The tokens that it may write, in the order of its softmax."""
        return self.vocabulary.token_ids or list(range(self.speller.end_id + 1))

    def window(self, frames: int) -> int:
        return short_window(frames) if self.short_window else FULL_WINDOW_FRAMES

    @cached_property
    def text_models(self) -> dict[str, TextModel]:
        """By Whisper language code."""
        texts, weights = self.guides.texts, self.guides.weights
        return {code: TextModel(own, self.speller, self.token_ids, weights) for code, own in texts.items()}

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
        settings = {"short_window": self.short_window, "beams": self.beams, **self.guides.settings}
        write_json(folder / DECODING_FILE, settings | asdict(self.vocabulary))

    def _generation_config(self) -> Any:
        """For stock `generate`, whose own list bans colons, brackets and word-initial apostrophes."""
        config = copy.deepcopy(self.model.generation_config)
        allowed = set(self.token_ids)
        config.suppress_tokens = [i for i in range(self.model.config.vocab_size) if i not in allowed]
        config.begin_suppress_tokens, config.forced_decoder_ids = [], None
        config._from_model_config = False
        codes = list(self.vocabulary.language_tokens.values())
        if len(codes) == 1 and getattr(config, "lang_to_id", None):
            config.language, config.task = codes[0], "transcribe"
        return config

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Only JSON and safetensors are read, and each file is checked against the others."""
        with reading(folder / ADAPTER_CONFIG_FILE) as path:
            adapter = read_object(path)
            base_name = str(adapter["base_model_name_or_path"])
        model = _with_adapter(_load_base(folder, base_name), adapter, folder)
        with reading(folder / "processor_config.json") as path:
            extractor = WhisperFeatureExtractor.from_dict(read_object(path)["feature_extractor"])
        with reading(folder / "tokenizer_config.json") as path:
            read_object(path)
        with reading(folder / "tokenizer.json"):
            processor = WhisperProcessor(extractor, WhisperTokenizer.from_pretrained(folder))
            speller = Speller(processor.tokenizer, model)
            require(None not in speller.byte_ids, "it cannot spell every byte")
        with reading(folder / DECODING_FILE) as path:
            settings = read_object(path)
            vocabulary = Vocabulary(**{each.name: settings[each.name] for each in fields(Vocabulary)})
            _check_vocabulary(vocabulary, speller)
            is_short, beams = settings["short_window"], settings["beams"]
            require(type(is_short) is bool, "short_window is not true or false")
            require(type(beams) is int and beams > 0, "beams is not a whole number of 1 or more")
        guides = Guides.load(folder, settings, vocabulary, model.config)
        return cls(model, processor, vocabulary, is_short, beams, guides)


def _load_base(folder: Path, name: str) -> Any:
    if (folder / BASE_FOLDER).is_dir():
        return load_whisper(str(folder / BASE_FOLDER))
    try:
        return load_whisper(name)
    except QuasrError as error:
        raise QuasrError(
            f'{folder} was tuned from "{name}", which cannot be loaded. A model on the Hub needs a connection the '
            f"first time. If it was a folder, put a copy of it at {folder / BASE_FOLDER}. "
            f"({str(error.__cause__ or error).splitlines()[0]})"
        ) from error


def _with_adapter(base: Any, stored: dict[str, Any], folder: Path) -> Any:
    """PEFT's own loader would fall back on a pickle, and only warns of weights that are missing."""
    import peft  # slow to import, and scoring does without it

    with reading(folder / ADAPTER_FILE) as path:
        weights = read_tensors(path)
        ranks = {len(tensor) for name, tensor in weights.items() if ".lora_A." in name}
    with reading(folder / ADAPTER_CONFIG_FILE):
        require(ranks == {stored["r"]}, f"its rank is not that of {ADAPTER_FILE}")
        require(_is_positive(stored["lora_alpha"]), "lora_alpha is not a number above 0")
        config = peft.LoraConfig(**{key: stored[key] for key in _LORA_KEYS}, inference_mode=True)
        model = peft.get_peft_model(base, config)
    with reading(folder / ADAPTER_FILE):
        wanted = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
        shapes = [{name: tensor.shape for name, tensor in each.items()} for each in (weights, wanted)]
        require(shapes[0] == shapes[1], f"its weights do not fit {ADAPTER_CONFIG_FILE} and {base.name_or_path}")
        peft.set_peft_model_state_dict(model, weights)
    return model.eval()


def _check_vocabulary(vocabulary: Vocabulary, speller: Speller) -> None:
    codes, ids = vocabulary.language_tokens, vocabulary.token_ids
    require(isinstance(codes, dict) and codes, "it names no language")
    for code in codes.values():
        require(isinstance(code, str) and code in LANGUAGES, f"Whisper has no language {code!r}")
    if ids is not None:
        are_text = all(type(token) is int and 0 <= token <= speller.end_id for token in ids)
        require(are_text and speller.end_id in ids, "token_ids are not this model's tokens")
    require(type(vocabulary.by_character) is bool, "by_character is not true or false")
    for name in ("tokens_per_s", "usual_clip_s", "longest_clip_s"):
        require(_is_positive(getattr(vocabulary, name)), f"{name} is not a number above 0")


def _is_positive(number: Any) -> bool:
    return type(number) in (int, float) and 0 < number < math.inf
