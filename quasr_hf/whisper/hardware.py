"""The number format that the hardware computes fastest."""

from typing import Any

import torch


def compute_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where it is native, float16 on older cards, and float32 on CPUs that would emulate it."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32


def precision_of(training_arguments: Any) -> torch.dtype:
    mixed = {"bf16": torch.bfloat16, "fp16": torch.float16}
    return mixed.get(training_arguments.mixed_precision, torch.float32)
