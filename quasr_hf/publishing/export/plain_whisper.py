"""A tuned model as a plain Whisper, on which a stock runtime's defaults do what training did."""

from dataclasses import replace
from pathlib import Path

import torch
from transformers import GenerationConfig

from quasr_hf.whisper.loading import Recogniser

# Added to logits. A token is never written when it is `NEVER`, and as a `LAST_RESORT` only where nothing else may be.
NEVER, LAST_RESORT = -1e4, -1e3


def plain_whisper(recogniser: Recogniser, run: Path) -> Recogniser:
    """Merge the adapter, in place, and put the run's languages and tokens in the generation config.

    The model has not learnt timestamps, yet runtimes ask for them: they leave out <|notimestamps|> and force an
    opening timestamp in its place. So <|0.00|> gets that token's embedding, and is the only timestamp allowed.
    The model then reads the prefix of its training either way.
    """
    model = recogniser.model.merge_and_unload()
    config = model.generation_config = GenerationConfig.from_pretrained(run)
    no_timestamps = recogniser.speller.prefix("en")[-1]
    opening = no_timestamps + 1
    with torch.no_grad():
        embeddings = model.get_input_embeddings().weight
        embeddings[opening] = embeddings[no_timestamps]
    config.suppress_tokens = [token for token in config.suppress_tokens if token != opening]
    config.sequence_bias = [[[opening], LAST_RESORT]]
    config.renormalize_logits = True  # or a beam search would count what the suppressed tokens score
    config.max_length = model.config.max_target_positions
    config.return_timestamps = None  # False makes audio over 30 s an error
    if getattr(config, "lang_to_id", None):  # so that detection can choose only among the run's languages
        tokens = [f"<|{code}|>" for code in recogniser.vocabulary.language_tokens.values()]
        config.lang_to_id, config.task = {token: config.lang_to_id[token] for token in tokens}, "transcribe"
    recogniser.processor.tokenizer.clean_up_tokenization_spaces = False
    return replace(recogniser, model=model)


def save_processor(recogniser: Recogniser, folder: Path) -> None:
    """Apart, since only transformers 5 reads the one file that a processor saves."""
    recogniser.processor.tokenizer.save_pretrained(folder)
    recogniser.processor.feature_extractor.save_pretrained(folder)
