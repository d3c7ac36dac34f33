"""Sequences laid end to end in one tensor, and attention within each of them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from quasr_hf.whisper.features import FRAMES_PER_POSITION, fill_window

# A CPU keeps the kernels that it prepares for each shape. Packed batches bring ever new shapes, whose kernels
# take a fraction of a millisecond to prepare and a gigabyte to keep.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "16")

# Up to this many scores a head, two bfloat16 matrix products beat the CPU's fused attention, by up to six times.
_FEW_SCORES = 512 * 512


@dataclass(frozen=True)
class Layout:
    """Where each sequence lies along a packed tensor's first axis."""

    lengths: tuple[int, ...]
    longest: int  # an upper bound
    offsets: Tensor  # [sequences + 1]
    positions: Tensor  # each row's place in its own sequence
    replayed: bool = False  # in a CUDA graph, where the tensors change and `lengths` says nothing

    @classmethod
    def of(cls, lengths: Sequence[int]) -> Self:
        offsets = np.cumsum([0, *lengths], dtype=np.int32)
        positions = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
        return cls(tuple(lengths), max(lengths), torch.from_numpy(offsets), torch.from_numpy(positions))

    def with_filler(self, rows: int) -> Self:
        """With one more sequence, all at position 0, so that it may be longer than a model's positions."""
        filled = self.of([*self.lengths, rows])
        filled.positions[len(self.positions) :] = 0
        return filled

    def to(self, device: torch.device) -> Self:
        return replace(self, offsets=send(self.offsets, device), positions=send(self.positions, device))


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def pack_windows(features: Sequence[Tensor], windows: Sequence[int], device: torch.device) -> tuple[Tensor, Layout]:
    """The clips' frames end to end, each filled to its window, and where their states will lie."""
    frames = torch.cat([fill_window(each, window) for each, window in zip(features, windows, strict=True)])
    return send(frames, device), Layout.of([window // FRAMES_PER_POSITION for window in windows]).to(device)


def attend(query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout, causal: bool) -> Tensor:
    """Attention of each sequence of queries to its own sequence of keys. Tensors are [rows, heads, width]."""
    if queries.replayed:
        return _attend_by_offsets(query, key, value, queries, keys, causal)
    runs = [(len(list(run)), pair) for pair, run in groupby(zip(queries.lengths, keys.lengths, strict=True))]
    query_rows = [count * length for count, (length, _) in runs]
    key_rows = [count * length for count, (_, length) in runs]
    outputs = []
    for (count, _), *parts in zip(
        runs, query.split(query_rows), key.split(key_rows), value.split(key_rows), strict=True
    ):
        q, k, v = (part.unflatten(0, (count, -1)).transpose(1, 2) for part in parts)
        outputs.append(attend_padded(q, k, v, causal).transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs)


def attend_padded(
    query: Tensor, key: Tensor, value: Tensor, causal: bool = False, audible: Tensor | None = None
) -> Tensor:
    """Attention on [sequences, heads, length, width], to the keys that are `audible` if that is given."""
    if not query.is_cpu or query.dtype != torch.bfloat16 or query.shape[2] * key.shape[2] > _FEW_SCORES:
        # Not cuDNN's kernel, which plans afresh for each new length.
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            return functional.scaled_dot_product_attention(query, key, value, audible, is_causal=causal)
    scores = (query.contiguous() * query.shape[-1] ** -0.5) @ key.contiguous().mT
    if causal:
        scores = scores + scores.new_full(scores.shape[-2:], -torch.inf).triu(1)
    if audible is not None:
        scores = scores.masked_fill(~audible, -torch.inf)
    return scores.softmax(dim=-1) @ value


def _attend_by_offsets(
    query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout, causal: bool
) -> Tensor:
    """The kernels behind scaled_dot_product_attention, given the offsets that it has no argument for.

    They read the lengths on the device, so one CUDA graph serves any batch with as many rows.
    """
    bounds = (queries.offsets, keys.offsets, min(queries.longest, len(query)), min(keys.longest, len(key)))
    if _has_flash_attention(query.device) and query.dtype != torch.float32:
        return torch.ops.aten._flash_attention_forward(query, key, value, *bounds, 0.0, causal, False)[0]
    output = torch.ops.aten._efficient_attention_forward(
        query[None], key[None], value[None], None, *bounds, 0.0, int(causal), torch.is_grad_enabled()
    )
    return output[0].squeeze(0)


def _has_flash_attention(device: torch.device) -> bool:
    return torch.backends.cuda.flash_sdp_enabled() and torch.cuda.get_device_capability(device) >= (8, 0)
