"""Each utterance's gradient for the decoder's LoRA factors, from one backward pass a batch.

A layer with input x and output gradient dy has dA = (dy B)' x and dB = dy' (x A'). Both are sums over
positions, so taking each utterance's own positions gives its gradient. No parameter's `.grad` is touched.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from quasr_hf.sampling.probe import Heard, Probe, TokenTally
from quasr_hf.training.adapters import lora_factors
from quasr_hf.training.loss import token_losses
from quasr_hf.whisper.network import Decoder, fuse_frozen
from quasr_hf.whisper.packing import Layout, send

logger = logging.getLogger(__name__)

_BETAS, _ADAM_EPS = (0.9, 0.999), 1e-8  # LESS's constants, whatever the optimiser's
_TINY = 1e-30


class AdamStep:
    """The step that Adam would take from a gradient, given its moments, with no bias correction."""

    def __init__(self, first: Tensor, second: Tensor) -> None:
        # The step is (0.9 m + 0.1 g) / sqrt(0.999 v + 0.001 g^2 + eps).
        self._momentum, self._spread = _BETAS[0] * first, _BETAS[1] * second + _ADAM_EPS

    def __call__(self, gradients: Tensor) -> Tensor:
        """Overwrites them."""
        shrink = torch.addcmul(self._spread, gradients, gradients, value=1 - _BETAS[1]).rsqrt_()
        return torch.add(self._momentum, gradients, alpha=1 - _BETAS[0], out=gradients).mul_(shrink)


def cosines(parts: Iterator[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """dot(unit(vector), target) for vectors that come in [vectors, size] parts. A zero vector gives 0."""
    products, lengths = zip(
        *((part @ target, part.norm(dim=1)) for part, target in zip(parts, targets, strict=True)), strict=True
    )
    return torch.stack(products).sum(dim=0) / torch.stack(lengths).norm(dim=0).clamp_min(_TINY)


class _Tap:
    """A projection of adapted layers that share an input, which keeps its last input and output."""

    def __init__(self, linears: Sequence[Any], dtype: torch.dtype) -> None:
        self._project = fuse_frozen(linears, dtype)
        factors = [each for each in map(lora_factors, linears) if each]
        assert len(factors) == len(linears), "a run adapts every projection of the decoder"
        self.factors: list[list[Tensor]] = [[each[0] for each in factors], [each[1] for each in factors]]
        # The scale is on both, since each factor's gradient passes through only the other.
        self._down = torch.cat([scale * down.detach() for down, _, scale in factors]).to(dtype)
        self._up = torch.stack([scale * up.detach() for _, up, scale in factors]).to(dtype)
        self.kept: list[Tensor] = []

    def __call__(self, hidden: Tensor) -> Tensor:
        output = self._project(hidden)
        self.kept = [hidden.detach(), output if output.requires_grad else output.requires_grad_()]
        return output

    def products(self, inputs: Tensor, gradient: Tensor, rows: Tensor, scales: Tensor) -> Iterator[Tensor]:
        """[groups, size] in float32: the stacked A, then B. `rows` and `scales` are [groups, positions]."""
        layers, groups = len(self._up), len(rows)
        scales = scales.to(inputs.dtype)[:, None, :, None]
        inputs = torch.nn.functional.embedding(rows, inputs)
        by_layer = gradient.unflatten(1, (layers, -1)).transpose(0, 1).index_select(1, rows.flatten())
        narrow_gradient = torch.bmm(by_layer, self._up).unflatten(1, rows.shape).transpose(0, 1) * scales
        yield torch.bmm(narrow_gradient.mT.flatten(1, 2), inputs).flatten(1).float()
        narrow = (inputs @ self._down.T).unflatten(2, (layers, -1)).transpose(1, 2) * scales
        up = torch.bmm(by_layer.view(layers * groups, rows.shape[1], -1).mT, narrow.transpose(0, 1).flatten(0, 1))
        yield (
            up.view(layers, groups, -1)
            .transpose(0, 1)
            .to(torch.float32, memory_format=torch.contiguous_format)
            .flatten(1)
        )


@dataclass(frozen=True)
class _Backward:
    """A batch after the backward pass of its summed loss."""

    heard: Heard
    taps: Sequence[tuple[_Tap, Tensor, Tensor, bool]]  # with its input, its output's gradient, and whether of audio

    def parts(self, scales: Tensor, summed: bool = False) -> Iterator[Tensor]:
        """Each utterance's gradient times its scale, or their sum, a part at a time: whole, they would fill memory."""
        layouts = {False: self.heard.batch.texts, True: self.heard.batch.clips}
        padded = {of_audio: _padded(layout, scales, summed) for of_audio, layout in layouts.items()}
        for tap, inputs, gradient, of_audio in self.taps:
            yield from tap.products(inputs, gradient, *padded[of_audio])

    def total(self, scales: Tensor) -> Tensor:
        return torch.cat(list(self.parts(scales, summed=True)), dim=1)[0]


def _padded(layout: Layout, scales: Tensor, as_one: bool) -> tuple[Tensor, Tensor]:
    """Each sequence's rows, padded to the longest, and their scales, which are 0 on the padding."""
    offsets = layout.offsets.long()
    rows = offsets[:-1, None] + torch.arange(max(layout.lengths), device=offsets.device)
    scales = scales[:, None] * (rows < offsets[1:, None])
    rows = rows.clamp_max(sum(layout.lengths) - 1)
    return (rows.view(1, -1), scales.view(1, -1)) if as_one else (rows, scales)


class Gradients:
    """Of the token-mean loss, flattened to float32 vectors on the model's device. Utterances are given by id."""

    def __init__(self, train: Probe, dev: Probe, weights: np.ndarray, optimizer: Any) -> None:
        self._train, self._dev, self._weights, self._optimizer = train, dev, weights, optimizer
        self._snapshot = snapshot = train.snapshot
        self._taps: list[_Tap] = []
        self._decoder = Decoder(snapshot.model, snapshot.dtype, snapshot.token_ids, self._tapped)
        self._rows = {probe: {each: row for row, each in enumerate(probe.examples.ids)} for probe in (train, dev)}

    def _tapped(self, linears: Sequence[Any]) -> _Tap:
        self._taps.append(_Tap(linears, self._snapshot.dtype))
        return self._taps[-1]

    @property
    def factors(self) -> list[list[Tensor]]:
        """The parameters of each part of a vector, in order."""
        return [factors for tap in self._taps for factors in tap.factors]

    def mean(self, ids: Sequence[str]) -> Tensor:
        """Over the tokens of these train utterances, each counting by its weight, as in a training step."""
        return self._mean(self._train, ids, self._weights)

    def dev_mean(self, ids: Sequence[str]) -> Tensor:
        return self._mean(self._dev, ids, np.ones(len(self._dev.examples)))

    def _mean(self, probe: Probe, ids: Sequence[str], weights: np.ndarray) -> Tensor:
        total, tokens = self._zeros(), _TINY
        for backward in self._passes(probe, ids):
            own = weights[backward.heard.rows]
            total += backward.total(self._sent(own))
            tokens += float(own @ backward.heard.label_counts)
        return total / tokens

    def dev_direction(self, ids: Sequence[str]) -> Tensor:
        """The mean of these validation utterances' gradients, each scaled to length 1."""
        total = self._zeros()
        for backward in self._passes(self._dev, ids):
            scales = self._sent(1 / backward.heard.label_counts)
            lengths = torch.stack([part.norm(dim=1) for part in backward.parts(scales)]).norm(dim=0)
            total += backward.total(torch.where(lengths > 0, scales / lengths, 0))
        return total / len(ids)

    def alignments(self, ids: Sequence[str], target: Tensor, adam: bool) -> np.ndarray:
        """dot(unit(G), target) for each train utterance. G is its gradient, or Adam's step from it if Adam has run."""
        targets = target.split([sum(each.numel() for each in factors) for factors in self.factors])
        steps = self._adam_steps if adam else None
        rows, found = [], []
        for backward in self._passes(self._train, ids):
            parts = backward.parts(self._sent(1 / backward.heard.label_counts))
            if steps:
                parts = (step(part) for step, part in zip(steps, parts, strict=True))
            rows += backward.heard.rows
            found.append(cosines(parts, targets))
        scores = dict(zip(rows, torch.cat(found).tolist(), strict=True))
        if unusable := int((~np.isfinite(list(scores.values()))).sum()):
            logger.warning("%d utterances have a gradient that is not a number. They rank last.", unusable)
        return np.array([scores[self._rows[self._train][each]] for each in ids])

    @cached_property
    def _adam_steps(self) -> list[AdamStep] | None:
        """The fast step stacks the factors in a few parameters, so each one's moments are found by its memory."""
        states = self._optimizer.state.items() if self._optimizer else ()
        owners = {each.untyped_storage().data_ptr(): (each, state) for each, state in states if "exp_avg_sq" in state}
        if not owners:
            return None

        def moment(factor: Tensor, name: str) -> Tensor:
            owner, state = owners[factor.untyped_storage().data_ptr()]
            first = int(factor.storage_offset() - owner.storage_offset())
            return state[name].flatten()[first : first + factor.numel()].float()

        return [
            AdamStep(*(torch.cat([moment(each, name) for each in factors]) for name in ("exp_avg", "exp_avg_sq")))
            for factors in self.factors
        ]

    def _passes(self, probe: Probe, ids: Sequence[str]) -> Iterator[_Backward]:
        tally = TokenTally(probe.examples)
        for heard in probe.hear([self._rows[probe][each] for each in ids]):
            with torch.enable_grad():
                losses, _ = token_losses(heard.logits(self._decoder), heard.batch.labels)
                gradients = torch.autograd.grad(losses.sum(), [tap.kept.pop() for tap in self._taps])
            tally.add(heard, losses)
            of_audio = self._decoder.audio_keys_values
            taps = [(tap, tap.kept.pop(), own, tap is of_audio) for tap, own in zip(self._taps, gradients, strict=True)]
            yield _Backward(heard, taps)
        probe.remember_losses(tally)

    def _sent(self, values: np.ndarray) -> Tensor:
        return send(torch.tensor(values, dtype=torch.float32), self._snapshot.device)

    def _zeros(self) -> Tensor:
        size = sum(each.numel() for factors in self.factors for each in factors)
        return torch.zeros(size, dtype=torch.float32, device=self._snapshot.device)
