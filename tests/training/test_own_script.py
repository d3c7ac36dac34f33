"""A typical Whisper fine-tuning script, with the few lines that give it QuaSR weights."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from datasets import DatasetDict
from peft import LoraConfig, get_peft_model
from scipy.stats import rankdata
from transformers import Seq2SeqTrainingArguments, WhisperForConditionalGeneration, WhisperProcessor

from quasr_hf import SampleLossCallback, WeightedSeq2SeqTrainer, add_scores, add_weights, load_audio
from tests.miniature import trainable


@dataclass
class Collator:
    processor: WhisperProcessor

    def __call__(self, rows):
        features = [{"input_features": row["input_features"]} for row in rows]
        batch = self.processor.feature_extractor.pad(features, return_tensors="pt")
        padded = self.processor.tokenizer.pad([{"input_ids": row["labels"]} for row in rows], return_tensors="pt")
        batch["labels"] = padded.input_ids.masked_fill(padded.attention_mask == 0, -100)[:, 1:]
        return batch


@pytest.mark.parametrize(("source", "variant", "fast"), [("own", "TQ", False), ("built", "AQ", True)])
def test_a_stock_script_gets_quasr_weights(tmp_path, miniature_whisper, demo_splits, source, variant, fast):
    processor = WhisperProcessor.from_pretrained(miniature_whisper, language="sw", task="transcribe")
    args = Seq2SeqTrainingArguments(str(tmp_path), num_train_epochs=2, per_device_train_batch_size=3, use_cpu=True)

    def fresh_model():
        torch.manual_seed(0)
        model = WhisperForConditionalGeneration.from_pretrained(miniature_whisper)
        return get_peft_model(model, LoraConfig(target_modules=["q_proj", "v_proj"]))

    def prepare(row):
        features = processor.feature_extractor(load_audio(row), sampling_rate=16_000).input_features[0]
        return {"input_features": features, "labels": processor.tokenizer(row["text"]).input_ids}

    def fit(dataset, **options):
        model = fresh_model()
        WeightedSeq2SeqTrainer(
            model=model,
            args=args,
            train_dataset=dataset,
            data_collator=Collator(processor),
            fast=fast,
            **options,
        ).train()
        return trainable(model)

    scored = DatasetDict(train=demo_splits["train"].select(range(6)))
    if source == "own":
        scored = add_scores(scored.select_columns(["audio", "text"]))
    train = scored["train"].map(prepare, remove_columns=[c for c in scored["train"].column_names if c != "id"])
    log = SampleLossCallback()
    unweighted = fit(train, callbacks=[log])
    train = add_weights(train, variant, log.learnability(), scores=scored["train"])

    ranks = {
        name: rankdata(values) / 6
        for name, values in scored["train"][:].items()
        if name[-4:] in ("_raw", "word", "_ctc")
    }
    other = ranks["t_raw"] if variant == "TQ" else (ranks["a_word"] + ranks["a_ctc"]) / 2
    losses = log.losses.pivot(index="id", columns="epoch", values="loss").loc[train["id"][:]].to_numpy()
    utility = (ranks["q_raw"] + other) / 2 * np.exp(-losses).mean(axis=1)
    assert train["sample_weight"][:] == pytest.approx(utility / utility.mean())
    assert not torch.equal(fit(train), unweighted)
    assert torch.equal(fit(train, unweighted=True), unweighted)
