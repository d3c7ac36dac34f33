"""The fast step's model: a PEFT Whisper seen as a handful of stacked parameters and one packed forward pass."""

from typing import Any

import torch
from torch import Tensor, nn

from quasr_hf.training.adapters import MergedAdapters, lora_factors
from quasr_hf.training.batches import PackedBatch
from quasr_hf.whisper.network import Decoder, Encoder

_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2")
_NOISE = ("dropout", "attention_dropout", "activation_dropout", "encoder_layerdrop", "decoder_layerdrop")


class FastWhisper(nn.Module):
    """Shares its adapters' memory with the PEFT model, which therefore saves, loads and generates as ever.

    That model is not a submodule: the trainer walks all modules several times a step, which on a GPU
    would take longer than the step.
    """

    def __init__(self, model: Any, dtype: torch.dtype, token_ids: Tensor | None) -> None:
        super().__init__()
        self.adapters = MergedAdapters(dtype)
        self.encoder = Encoder(model.get_encoder(), dtype, self.adapters.fuse)
        self.decoder = Decoder(model, dtype, token_ids, self.adapters.fuse)
        self.adapters.stack()
        for parameter in self.parameters():
            parameter.grad = torch.zeros_like(parameter)

    def forward(self, batch: PackedBatch) -> Tensor:
        self.adapters.merge()
        encoded = self.encoder(batch.frames, batch.clips)
        return self.decoder.teacher_forced(batch.tokens, batch.texts, encoded, batch.clips)

    def gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self.parameters() if parameter.grad is not None]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Always in place, because CUDA graphs add to these very tensors."""
        super().zero_grad(set_to_none=False)


def obstacle_to_fast_step(model: Any, args: Any) -> str | None:
    """Why the fast step would not compute what the plain one does, or None if it would."""
    if getattr(model.config, "model_type", None) != "whisper" or model.config.activation_function != "gelu":
        return "the model is not a standard Whisper"
    if args.device.type not in ("cpu", "cuda"):
        return f"it runs on CPUs and CUDA cards, not on {args.device.type}"
    if args.n_gpu > 1:
        return "several GPUs need a process each: start with accelerate launch"
    if args.deepspeed or args.fsdp or args.torch_compile:
        return "DeepSpeed, FSDP or torch.compile is in use"
    if args.activation_checkpointing:
        return "activation checkpointing is on"
    if not args.optim.value.startswith(("adamw_torch", "sgd")) or args.optim.value.endswith("bit"):
        return f"it needs torch's AdamW or SGD, not {args.optim.value}"
    if args.neftune_noise_alpha or any(getattr(model.config, name) for name in (*_NOISE, "apply_spec_augment")):
        return "the model has dropout, LayerDrop, SpecAugment or NEFTune switched on"
    return _obstacle_in_adapters(model)


def _obstacle_in_adapters(model: Any) -> str | None:
    adapted = {name: module for name, module in model.named_modules() if hasattr(module, "lora_A")}
    if not adapted or len(getattr(model, "peft_config", ())) != 1:
        return "it needs a PEFT model with exactly one LoRA adapter"
    for name, module in adapted.items():
        if not name.endswith(_PROJECTIONS) or type(module.get_base_layer()) is not nn.Linear:
            return "an adapter is on a quantised layer, or outside attention and the feed-forward layers"
        if module.lora_variant or module.merged or module.disable_adapters or any(module.lora_bias.values()):
            return "the adapter is a variant of LoRA, merged or disabled"
        if not all(isinstance(dropout, nn.Identity) for dropout in module.lora_dropout.values()):
            return "it needs lora_dropout=0"
    factors = [each for each in map(lora_factors, adapted.values()) if each]
    if len({(len(down), down.dtype) for down, _, _ in factors}) > 1:
        return "the adapters differ in rank"
    trained = {id(parameter) for parameter in model.parameters() if parameter.requires_grad}
    if trained != {id(parameter) for down, up, _ in factors for parameter in (down, up)}:
        return "it trains the LoRA weights, all of them and nothing else"
    return None
