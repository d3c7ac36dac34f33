"""Whisper's forward pass over packed clips, shared by training, decoding and scoring.

It reads the weights of a transformers model and computes the same function, with no padding
between clips, fused projections and no module calls.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from quasr_hf.whisper.features import FRAMES_PER_POSITION
from quasr_hf.whisper.packing import Layout, attend, pack_windows

Transform = Callable[[Tensor], Tensor]
Fuse = Callable[[Sequence[Any]], Transform]  # linear layers that share an input, as one with joined outputs

_FRAMES_AT_ONCE = 8192


def fused_bias(linears: Sequence[Any], dtype: torch.dtype) -> Tensor:
    biases = [m.weight.new_zeros(m.out_features) if m.bias is None else m.bias for m in linears]
    return torch.cat(biases).detach().to(dtype)


def fuse_frozen(linears: Sequence[Any], dtype: torch.dtype) -> Transform:
    """One projection for the layers as they are now, with any LoRA adapter merged into it."""
    with torch.no_grad():
        weights = [
            sum((m.get_delta_weight(name) for name in getattr(m, "lora_A", ())), m.weight).to(dtype) for m in linears
        ]
    weight, bias = torch.cat(weights).detach(), fused_bias(linears, dtype)
    return lambda hidden: functional.linear(hidden, weight, bias)


def _norm(module: Any, dtype: torch.dtype) -> Transform:
    weight, bias = module.weight.detach().to(dtype), module.bias.detach().to(dtype)
    return lambda hidden: functional.layer_norm(hidden, weight.shape, weight, bias, module.eps)


def _convolution(module: nn.Conv1d, dtype: torch.dtype) -> Transform:
    """A convolution of width 3, as a projection of three neighbouring frames side by side."""
    weight, bias = module.weight.detach().mT.flatten(1).to(dtype), fused_bias([module], dtype)
    return lambda neighbours: functional.gelu(functional.linear(neighbours, weight, bias))


class _Block:
    """The self-attention and feed-forward halves of a layer, each with its residual connection."""

    def __init__(self, layer: Any, dtype: torch.dtype, fuse: Fuse) -> None:
        attention = layer.self_attn
        self.heads = attention.num_heads
        self.attention_norm = _norm(layer.self_attn_layer_norm, dtype)
        self.qkv = fuse([attention.q_proj, attention.k_proj, attention.v_proj])
        self.out = fuse([attention.out_proj])
        self.feed_norm = _norm(layer.final_layer_norm, dtype)
        self.fc1, self.fc2 = fuse([layer.fc1]), fuse([layer.fc2])

    def project(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = self.qkv(self.attention_norm(hidden)).unflatten(1, (3, self.heads, -1)).unbind(1)
        return query, key, value

    def feed_forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.fc2(functional.gelu(self.fc1(self.feed_norm(hidden))))


class _DecoderBlock(_Block):
    def __init__(self, layer: Any, dtype: torch.dtype, fuse: Fuse) -> None:
        super().__init__(layer, dtype, fuse)
        self.cross_norm = _norm(layer.encoder_attn_layer_norm, dtype)
        self.cross_query = fuse([layer.encoder_attn.q_proj])
        self.cross_out = fuse([layer.encoder_attn.out_proj])


class Encoder:
    def __init__(self, encoder: Any, dtype: torch.dtype, fuse: Fuse | None = None) -> None:
        fuse = fuse or (lambda linears: fuse_frozen(linears, dtype))
        self.dtype = dtype
        self.conv1, self.conv2 = _convolution(encoder.conv1, dtype), _convolution(encoder.conv2, dtype)
        self.positions = encoder.embed_positions.weight.detach().to(dtype)
        self.blocks = [_Block(layer, dtype, fuse) for layer in encoder.layers]
        self.norm = _norm(encoder.layer_norm, dtype)

    def __call__(self, frames: Tensor, clips: Layout) -> Tensor:
        """[rows, width] from the clips' [2 * rows, mel_bins] log-mel frames."""
        return self.norm(self.apply_layers(slice(None), self.embed(frames, clips), clips))

    def up_to(self, layer: int) -> Self:
        """The encoder as if this layer, counted from 1, were its last."""
        lower = copy.copy(self)
        lower.blocks = self.blocks[:layer]
        return lower

    def hear(self, features: Sequence[Tensor], windows: Sequence[int]) -> tuple[Tensor, Layout]:
        """The packed states of clips that are each [frames, mel_bins] and heard in a window of their own."""
        frames, clips = pack_windows(features, windows, self.positions.device)
        return self(frames, clips), clips

    def hear_with_layer(
        self, layer: int | None, features: Sequence[Tensor], windows: Sequence[int]
    ) -> tuple[Tensor, Tensor, Layout]:
        """As `hear`, after the states that the encoder `up_to` this layer would give. None is the last."""
        frames, clips = pack_windows(features, windows, self.positions.device)
        layer = layer or len(self.blocks)
        inner = self.apply_layers(slice(layer), self.embed(frames, clips), clips)
        return self.norm(inner), self.norm(self.apply_layers(slice(layer, None), inner, clips)), clips

    @torch.no_grad()
    def hear_each(self, features: Any, windows: Sequence[int]) -> Iterator[tuple[int, Tensor]]:
        """The number and states of any number of clips, shortest window first."""
        order = np.argsort(windows, kind="stable")
        groups = np.asarray(windows)[order].cumsum() // _FRAMES_AT_ONCE
        for group in np.unique(groups):
            numbers = order[groups == group].tolist()
            encoded, clips = self.hear([features[n] for n in numbers], [windows[n] for n in numbers])
            yield from zip(numbers, encoded.split(clips.lengths), strict=True)

    def embed(self, frames: Tensor, clips: Layout) -> Tensor:
        even, odd = frames.to(self.dtype).unflatten(0, (-1, FRAMES_PER_POSITION)).unbind(1)
        # Each clip is bounded by zeros, as when it is convolved alone.
        continues = (clips.positions > 0)[:, None]
        odd_before, even_after = odd.roll(1, 0) * continues, (even * continues).roll(-1, 0)
        even, odd = (
            self.conv1(torch.cat([odd_before, even, odd], dim=1)),
            self.conv1(torch.cat([even, odd, even_after], dim=1)),
        )
        hidden = self.conv2(torch.cat([odd.roll(1, 0) * continues, even, odd], dim=1))
        return hidden + self.positions[clips.positions]

    def apply_layers(self, layers: slice, hidden: Tensor, clips: Layout) -> Tensor:
        for block in self.blocks[layers]:
            attended = attend(*block.project(hidden), clips, clips, causal=False)
            hidden = block.feed_forward(hidden + block.out(attended.flatten(1)))
        return hidden


@dataclass(frozen=True)
class Attention:
    """How a decoder layer, given by its number, attends. Tensors are [rows, heads, width]."""

    to_text: Callable[[int, Tensor, Tensor, Tensor], Tensor]
    to_audio: Callable[[int, Tensor], Tensor]


class Decoder:
    def __init__(
        self, model: Any, dtype: torch.dtype, token_ids: Tensor | None = None, fuse: Fuse | None = None
    ) -> None:
        """With `token_ids`, the logits cover those tokens alone, in that order."""
        fuse = fuse or (lambda linears: fuse_frozen(linears, dtype))
        decoder = model.get_decoder()
        self.dtype = dtype
        self.embeddings = decoder.embed_tokens.weight.detach()
        self.positions = decoder.embed_positions.weight.detach()
        self.blocks = [_DecoderBlock(layer, dtype, fuse) for layer in decoder.layers]
        # Every layer's keys and values of the audio have the same input, so one product gives them all.
        attentions = [layer.encoder_attn for layer in decoder.layers]
        self.audio_keys_values = fuse([m for each in attentions for m in (each.k_proj, each.v_proj)])
        self.norm = _norm(decoder.layer_norm, dtype)
        output = model.get_output_embeddings().weight.detach()
        self.output = (output if token_ids is None else output[token_ids]).to(dtype)

    def project_audio(self, encoded: Tensor) -> tuple[Tensor, ...]:
        """The keys of layer 0, its values, the keys of layer 1, and so on."""
        shape = (2 * len(self.blocks), self.blocks[0].heads, -1)
        return self.audio_keys_values(encoded).unflatten(1, shape).unbind(1)

    def __call__(self, tokens: Tensor, positions: Tensor, attention: Attention) -> Tensor:
        hidden = (self.embeddings[tokens] + self.positions[positions]).to(self.dtype)
        for number, block in enumerate(self.blocks):
            hidden = hidden + block.out(attention.to_text(number, *block.project(hidden)).flatten(1))
            query = block.cross_query(block.cross_norm(hidden)).unflatten(1, (block.heads, -1))
            hidden = block.feed_forward(hidden + block.cross_out(attention.to_audio(number, query).flatten(1)))
        return functional.linear(self.norm(hidden), self.output)

    def teacher_forced(self, tokens: Tensor, texts: Layout, encoded: Tensor, clips: Layout) -> Tensor:
        """The logits after each token of each text, given its clip."""
        audio = self.project_audio(encoded)
        attention = Attention(
            lambda _, query, key, value: attend(query, key, value, texts, texts, causal=True),
            lambda n, query: attend(query, audio[2 * n], audio[2 * n + 1], texts, clips, causal=False),
        )
        return self(tokens, texts.positions, attention)
