"""A random Whisper small enough to train in a test, and made-up examples for it."""

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    GenerationConfig,
    Seq2SeqTrainingArguments,
    WhisperConfig,
    WhisperForConditionalGeneration,
    WhisperProcessor,
)

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]
ALL_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"]
START, END, VOCABULARY, MEL_BINS, FRAMES = 1, 2, 40, 8, 256
SIZES = {
    **{"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "encoder_layers": 2, "decoder_layers": 2},
    **{"encoder_attention_heads": 2, "decoder_attention_heads": 2, "init_std": 0.2},
}


def whisper(**changes):
    torch.manual_seed(0)
    settings = {
        **SIZES,
        **{"vocab_size": VOCABULARY, "num_mel_bins": MEL_BINS, "max_source_positions": FRAMES // 2},
        **{"decoder_start_token_id": START, "pad_token_id": END, "eos_token_id": END, "bos_token_id": END},
        **{"begin_suppress_tokens": None, **changes},
    }
    model = WhisperForConditionalGeneration(WhisperConfig(**settings))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "bias" in name or "norm" in name:  # or a swapped one would go unseen
                parameter += 0.1 * torch.randn_like(parameter)
    return model


def with_lora(model=None, targets=ALL_PROJECTIONS, **options):
    """B starts away from zero, so that A has a gradient in the first step too."""
    model = model or whisper()
    torch.manual_seed(1)
    settings = {"r": 8, "lora_alpha": 16, "init_lora_weights": False, **options}
    return get_peft_model(model, LoraConfig(target_modules=targets, **settings))


def save_whisper(folder, **changes):
    """A miniature with Whisper's real tokenizer and window."""
    config = WhisperConfig.from_pretrained("openai/whisper-tiny", **{**SIZES, "init_std": 0.05, **changes})
    torch.manual_seed(0)
    model = WhisperForConditionalGeneration(config)
    model.generation_config = GenerationConfig.from_pretrained("openai/whisper-tiny")
    model.save_pretrained(folder)
    WhisperProcessor.from_pretrained("openai/whisper-tiny").save_pretrained(folder)
    return str(folder)


def examples(count=8, weights=None):
    """Clips of many lengths, padded as Whisper's extractor pads them, with texts of many lengths."""
    generator = torch.Generator().manual_seed(0)
    rows = []
    for number in range(count):
        features = torch.full((MEL_BINS, FRAMES), -0.7)
        frames = 20 + 53 * number % 200
        features[:, :frames] = torch.randn(MEL_BINS, frames, generator=generator)
        labels = torch.randint(3, 30, (1 + 5 * number % 13,), generator=generator).tolist()
        rows.append({"id": f"u{number}", "input_features": features.tolist(), "labels": [*labels, END]})
    dataset = Dataset.from_list(rows)
    return dataset if weights is None else dataset.add_column("sample_weight", list(map(float, weights)))


def collate(rows):
    """Knows nothing of ids or weights, and drops them."""
    return {
        "input_features": torch.tensor([row["input_features"] for row in rows]),
        "labels": pad_sequence([torch.tensor(row["labels"]) for row in rows], True, padding_value=-100),
    }


def arguments(folder, device="cpu", **changes):
    """Plain SGD with no clipping, since Adam and clipping would hide a wrong scale."""
    settings = {
        **{"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0.0, "lr_scheduler_type": "constant"},
        **{
            "per_device_train_batch_size": 8,
            "num_train_epochs": 1,
            "logging_steps": 1,
            "save_strategy": "no",
        },
        **{"disable_tqdm": True, "report_to": "none", "use_cpu": device == "cpu", **changes},
    }
    return Seq2SeqTrainingArguments(str(folder), **settings)


def trainable(model):
    return torch.cat([each.detach().flatten().cpu() for each in model.parameters() if each.requires_grad])


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


def eq_11_alone(model, dataset, weights):
    """Eq. 11 and its gradient, from the stock model's own mean loss on one utterance at a time."""
    means = [model(**collate([row])).loss for row in dataset]
    counts = [len(row["labels"]) for row in dataset]
    masses = [weight * count for weight, count in zip(weights, counts, strict=True)]
    loss = sum(mass * mean for mass, mean in zip(masses, means, strict=True)) / sum(masses)
    parameters = [each for each in model.parameters() if each.requires_grad]
    gradient = torch.cat([each.flatten() for each in torch.autograd.grad(loss, parameters)])
    return loss.item(), gradient, [mean.item() for mean in means]
