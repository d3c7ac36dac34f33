"""A typical Whisper fine-tuning script, with the few lines that give it QuaSR weights."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from datasets import DatasetDict
from peft import LoraConfig, get_peft_model
from scipy.stats import rankdata
from transformers import Seq2SeqTrainingArguments, WhisperForConditionalGeneration, WhisperProcessor

from quasr_hf import SampleLossCallback, WeightedSeq2SeqTrainer, add_scores, add_weights, load_audio
from tests.miniature import trainable
from tests.test_manual import blocks


@dataclass
class Collator:
    processor: WhisperProcessor

    def __call__(self, rows):
        features = [{"input_features": row["input_features"]} for row in rows]
        batch = self.processor.feature_extractor.pad(features, return_tensors="pt")
        padded = self.processor.tokenizer.pad([{"input_ids": row["labels"]} for row in rows], return_tensors="pt")
        batch["labels"] = padded.input_ids.masked_fill(padded.attention_mask == 0, -100)[:, 1:]
        return batch


@pytest.fixture
def own(tmp_path, miniature_whisper):
    """What the user's script has already, under the names that the manual gives it."""
    processor = WhisperProcessor.from_pretrained(miniature_whisper, language="sw", task="transcribe")
    args = Seq2SeqTrainingArguments(str(tmp_path), num_train_epochs=2, per_device_train_batch_size=3, use_cpu=True)

    def fresh_model():
        torch.manual_seed(0)
        model = WhisperForConditionalGeneration.from_pretrained(miniature_whisper)
        return get_peft_model(model, LoraConfig(target_modules=["q_proj", "v_proj"]))

    def prepare(row):
        features = processor.feature_extractor(load_audio(row), sampling_rate=16_000).input_features[0]
        return {"input_features": features, "labels": processor.tokenizer(row["text"]).input_ids}

    return SimpleNamespace(args=args, fresh_model=fresh_model, prepare=prepare, collator=Collator(processor))


@pytest.mark.parametrize(("page", "count"), [("README.md", 1), ("trainer.md", 2)])
def test_the_manuals_blocks_run_as_written(own, demo_splits, page, count):
    dataset = DatasetDict(train=demo_splits["train"].select(range(6)).select_columns(["audio", "text"]))
    names = {**vars(own), "dataset": dataset, "model": own.fresh_model()}
    written = [code for each, code in blocks("python") if each.name == page and "Trainer(" in code]
    assert len(written) == count
    exec(written[0], names)
    assert names["train"]["sample_weight"][:] == [1] * 6
    assert not torch.equal(trainable(names["model"]), trainable(own.fresh_model()))
    # AQ needs an aligner, which six rows are too few to fit, so they take their scores from the whole corpus.
    names["scored"] = {"train": demo_splits["train"].select(range(6))}
    for code in written[1:]:
        exec(code, names)
        assert np.std(names["train"]["sample_weight"][:]) > 0.1


@pytest.mark.parametrize(("source", "variant", "fast"), [("own", "TQ", False), ("built", "AQ", True)])
def test_a_stock_script_gets_quasr_weights(own, demo_splits, source, variant, fast):
    def fit(dataset, **options):
        model = own.fresh_model()
        WeightedSeq2SeqTrainer(model, own.args, own.collator, dataset, fast=fast, **options).train()
        return trainable(model)

    scored = DatasetDict(train=demo_splits["train"].select(range(6)))
    if source == "own":
        scored = add_scores(scored.select_columns(["audio", "text"]))
    train = scored["train"].map(own.prepare, remove_columns=[c for c in scored["train"].column_names if c != "id"])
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
