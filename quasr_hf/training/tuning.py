"""One fine-tune of Whisper on prepared speech, with given weights or with none."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from peft import LoraConfig, get_peft_model
from transformers import set_seed

from quasr_hf.corpus.utterance import TRAIN
from quasr_hf.dataset.folder import OpenedDataset
from quasr_hf.errors import QuasrError
from quasr_hf.processes import on_main_process
from quasr_hf.recognition.evaluation import Evaluation, evaluate_speech
from quasr_hf.recognition.speech import Speech, read_speech
from quasr_hf.training.callback import SampleLossCallback
from quasr_hf.training.ctc_fitting import fit_ctc_head
from quasr_hf.training.examples import Examples
from quasr_hf.training.settings import Recipe
from quasr_hf.training.supervision import Supervisor, last_whole_checkpoint
from quasr_hf.training.text_fitting import fit_text_network
from quasr_hf.training.trainer import WeightedSeq2SeqTrainer
from quasr_hf.whisper.hardware import precision_of
from quasr_hf.whisper.loading import Recogniser, load_processor, load_whisper
from quasr_hf.whisper.vocabulary import Speller, Vocabulary, assign_language_tokens

logger = logging.getLogger(__name__)

MODEL_LABELLED = "model_labelled"  # a column of the train rows, where there are such


class Tuning:
    """What a baseline and its weighted run share: the speech, its features and its targets."""

    def __init__(
        self,
        recipe: Recipe,
        datasets: Sequence[OpenedDataset],
        rows: Mapping[str, pd.DataFrame],
        device: Any,
        further_text: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.recipe, self._further_text = recipe, further_text or {}
        self._base = load_whisper(recipe.model).to(device)
        self._processor = load_processor(recipe.model)
        self._speller = speller = Speller(self._processor.tokenizer, self._base)
        languages = sorted({language for table in rows.values() for language in table["language"]})
        self.language_tokens = assign_language_tokens(languages, recipe.stand_ins)

        mel_bins = self._base.config.num_mel_bins
        self.train = read_speech(datasets, TRAIN, rows[TRAIN], mel_bins, speller.fits_decoder)
        self.held_out = {
            split: read_speech(datasets, split, table, mel_bins) for split, table in rows.items() if split != TRAIN
        }
        self.vocabulary = self._fit_vocabulary(recipe.character_targets, recipe.restricted_softmax)
        self._examples = Examples.of(self.train, speller, self.vocabulary)

    def _fit_vocabulary(self, by_character: bool, restricted: bool) -> Vocabulary:
        texts = self.train.rows["text"].tolist()
        return Vocabulary.fit(
            self._speller,
            texts,
            self.train.features.durations_s,
            self.language_tokens,
            by_character=by_character,
            restricted=restricted,
        )

    def untuned(self) -> Recogniser:
        """Whisper as it comes, with its own window and tokens."""
        vocabulary = self._fit_vocabulary(by_character=False, restricted=False)
        return Recogniser(self._base, self._processor, vocabulary, short_window=False)

    def examples(self, weights: Sequence[float] | None = None) -> Examples:
        return replace(self._examples, weights=weights)

    def trainer(
        self,
        args: Any,
        examples: Examples,
        callbacks: Sequence[Any] = (),
        kind: type[RunTrainer] | None = None,
        **options: Any,
    ) -> RunTrainer:
        """A trainer for a fresh adapter, with any further options of its kind. `release` it before the next."""
        set_seed(args.seed)  # a baseline and its weighted run start from the same adapter
        model = get_peft_model(self._base, lora_config(self.recipe))
        trainer = (kind or RunTrainer)(
            model,
            args,
            data_collator=examples.collate,
            train_dataset=examples,
            eval_dataset=self.held_out.get("validation"),
            callbacks=list(callbacks),
            unweighted=examples.weights is None,
            fast=self.recipe.fast,
            cuda_graphs=self.recipe.cuda_graphs,
            short_window=self.recipe.short_window,
            token_ids=self.vocabulary.token_ids,
            **options,
        )
        trainer.recogniser = Recogniser(model, self._processor, self.vocabulary, trainer.short_window)
        examples.augmenting = trainer.random if self.recipe.augment else None
        return trainer

    def tune(
        self, args: Any, examples: Examples, weights: Sequence[float] | None = None, **options: Any
    ) -> tuple[Recogniser, pd.DataFrame]:
        """The tuned model and its loss log, going on from the last checkpoint if there is one.

        `weights` serve `finish` where the examples carry none, as when a filter works through their order.
        """
        if args.eval_strategy != "no" and "validation" not in self.held_out:
            raise QuasrError("Evaluating during training needs a validation split, and this data has none.")
        log = SampleLossCallback()
        trainer = self.trainer(args, examples, [Supervisor(), log], **options)
        checkpoint = last_whole_checkpoint(Path(args.output_dir))
        if checkpoint:
            logger.info("Going on from %s.", checkpoint)
        trainer.train(checkpoint)
        return self.finish(trainer, self.examples(weights) if weights else examples), log.losses

    def finish(self, trainer: RunTrainer, examples: Examples | None = None) -> Recogniser:
        """The trained model, with what guides its beam search. That trusts each example by its weight."""
        recogniser = replace(trainer.recogniser, beams=self.recipe.beams)
        if not self.recipe.is_guided or not self.vocabulary.by_character:
            return recogniser
        heard, args = examples or self.examples(), trainer.args
        guides = on_main_process(lambda: fit_ctc_head(recogniser, heard, precision_of(args), args.seed))
        rows = self.train.rows
        texts: dict[str, list[str]] = defaultdict(list)
        for language, own in (rows[~rows[MODEL_LABELLED]] if MODEL_LABELLED in rows else rows).groupby("language"):
            texts[self.language_tokens[language]] += [*own["text"], *self._further_text.get(language, ())]
        network = on_main_process(lambda: fit_text_network(recogniser, texts, args.seed))
        return replace(recogniser, guides=replace(guides, texts=dict(texts), text_network=network))

    def release(self, recogniser: Recogniser) -> None:
        """Take the adapter off the base model, which training left as it was."""
        self._base = recogniser.model.unload()

    def evaluate(self, recogniser: Recogniser, args: Any) -> dict[str, Evaluation]:
        dtype = precision_of(args)
        return {
            split: evaluate_speech(recogniser, speech, dtype, trained_on=self.train.rows)
            for split, speech in self.held_out.items()
        }


class RunTrainer(WeightedSeq2SeqTrainer):
    """Evaluates during training by WER and CER on the validation split, decoding greedily."""

    recogniser: Recogniser

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        speech: Speech = self.eval_dataset
        measured = evaluate_speech(self.recogniser, speech, precision_of(self.args), greedy=True).metrics
        metrics = {"eval_wer": measured["wer"], "eval_cer": measured["cer"]}
        self.log(metrics)
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        """Left to decide, PEFT would ask the Hub at every checkpoint whether the embeddings have been resized."""
        self.model.save_pretrained(
            output_dir or self.args.output_dir,
            state_dict=state_dict,
            save_embedding_layers=False,
            is_main_process=self.args.should_save,
        )


def lora_config(recipe: Recipe) -> Any:
    feed_forward = ".*" if recipe.adapt_encoder_feed_forward else ".*decoder.*"
    targets = rf".*\.(q_proj|k_proj|v_proj|out_proj)|{feed_forward}\.(fc1|fc2)"
    return LoraConfig(r=recipe.lora_rank, lora_alpha=recipe.lora_rank, target_modules=targets)
