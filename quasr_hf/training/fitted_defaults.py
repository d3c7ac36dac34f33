"""The default preset's settings that follow from the corpus and the model."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import jiwer
import numpy as np
import pandas as pd
import torch

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.dataset.folder import OpenedDataset
from quasr_hf.processes import own_device
from quasr_hf.recognition.decoding import decode
from quasr_hf.recognition.speech import read_speech
from quasr_hf.text import normalise
from quasr_hf.training.settings import Recipe
from quasr_hf.whisper.features import FULL_WINDOW_FRAMES, fill_window
from quasr_hf.whisper.hardware import compute_dtype
from quasr_hf.whisper.loading import Recogniser, load_config, load_processor, load_whisper
from quasr_hf.whisper.vocabulary import Speller, Vocabulary, whisper_code

logger = logging.getLogger(__name__)

_PROBED_CLIPS, _IDENTIFIED_CLIPS = 24, 5
_KNOWN_BELOW_WER, _KNOWN_BELOW_CER = 0.7, 0.2  # either will do, as some scripts have no spaces
# A language without a token can be known too, but only if its words are mostly in Whisper's vocabulary.
_WORDY_BELOW_TOKENS_PER_CHARACTER = 0.4


def epochs_for(utterances: int) -> int:
    """16 for up to about an hour. A larger corpus gets more steps, but in fewer passes."""
    return min(16, max(8, round(16 * (900 / utterances) ** 0.3)))


def rate_for(width: int, known: bool) -> float:
    """Wider models diverge sooner. A language that Whisper knows needs small steps, or it is unlearnt."""
    return (2e-4 if known else 1e-3) * min(1, 768 / width)


def fitted_defaults(
    datasets: Sequence[OpenedDataset], rows: pd.DataFrame, recipe: Recipe, chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """`rows` are the train rows. Whatever the user has `chosen` will override the result."""
    width = load_config(recipe.model).d_model
    codes = None if "character_targets" in chosen else _known_as(recipe, datasets, rows)
    defaults: dict[str, Any] = {
        "num_train_epochs": epochs_for(len(rows)),
        "learning_rate": rate_for(width, known=bool(codes)),
    }
    if codes:
        logger.info("Whisper already spells this speech fairly well, so it keeps its own tokens and learns gently.")
        stand_in = ",".join(f"{language}={code}" for language, code in codes.items())
        defaults |= {"character_targets": False, "restricted_softmax": False, "beams": 4, "stand_in": stand_in}
    return defaults


def _known_as(recipe: Recipe, datasets: Sequence[OpenedDataset], rows: pd.DataFrame) -> dict[str, str] | None:
    """The Whisper code under which the untuned model writes each language well, or None if any has none."""
    processor = load_processor(recipe.model)
    samples = {str(language): own.iloc[:: -(-len(own) // _PROBED_CLIPS)] for language, own in rows.groupby("language")}
    named = {language: whisper_code(recipe.stand_ins.get(language, language)) for language in samples}
    for language, sample in samples.items():
        text = " ".join(sample["text"])
        is_wordy = len(processor.tokenizer.tokenize(text)) <= _WORDY_BELOW_TOKENS_PER_CHARACTER * len(text)
        if not named[language] and not is_wordy:
            return None

    model = load_whisper(recipe.model).to(device := own_device())
    speller, codes = Speller(processor.tokenizer, model), {}
    for language, sample in samples.items():
        speech = read_speech(datasets, TRAIN, sample, model.config.num_mel_bins, speller.fits_decoder)
        codes[language] = named[language] or _identify(model, speech.features)
        vocabulary = Vocabulary.fit(
            speller,
            speech.rows["text"].tolist(),
            speech.features.durations_s,
            codes,
            by_character=False,
            restricted=False,
        )
        untuned = Recogniser(model, processor, vocabulary, short_window=False)
        heard = decode(untuned, speech.features, [language] * len(speech.rows), compute_dtype(device))
        references = map(normalise, speech.rows["text"], speech.rows["orthography"], strict=True)
        pairs = zip(
            references,
            map(normalise, (each.text for each in heard), speech.rows["orthography"], strict=True),
            strict=True,
        )
        # Medians, since some transcripts are wrong and some clips make the untuned model loop.
        wer, cer = np.median([(jiwer.wer(*pair), jiwer.cer(*pair)) for pair in pairs], axis=0)
        logger.debug("Untuned, as %s, the median WER on %s is %.2f and CER %.2f.", codes[language], language, wer, cer)
        if wer > _KNOWN_BELOW_WER and cer > _KNOWN_BELOW_CER:
            return None
    return codes if len(set(codes.values())) == len(codes) else None  # each language needs a token of its own


def _identify(model: Any, features: Any) -> str:
    """The language that Whisper most often takes these clips for."""
    tokens = getattr(model.generation_config, "lang_to_id", None)
    if not tokens:
        return "en"
    clips = [
        fill_window(features[n], FULL_WINDOW_FRAMES).T.float() for n in range(min(_IDENTIFIED_CLIPS, len(features)))
    ]
    commonest = int(torch.cat([model.detect_language(clip[None].to(model.device)) for clip in clips]).mode().values)
    return next(name.strip("<|>") for name, token in tokens.items() if token == commonest)
