"""Small convolutional networks over frozen encoder states, several side by side, and their training."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from quasr_hf.whisper.packing import send

_WIDTH, _KERNEL, _CONVOLUTIONS = 128, 5, 3
_LENGTH_STEP = 16  # few distinct shapes, for each of which a CPU prepares its own kernels


class _Linear(nn.Module):
    """One linear layer for each head."""

    def __init__(self, heads: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(heads, inputs, outputs).uniform_(-1, 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(heads, 1, outputs))

    def forward(self, hidden: Tensor) -> Tensor:
        rows = hidden.reshape(len(self.weight), -1, hidden.shape[-1])
        product = torch.baddbmm(self.bias.to(rows.dtype), rows, self.weight.to(rows.dtype))
        return product.view(*hidden.shape[:-1], -1)


class Heads(nn.Module):
    """Independent networks of one shape. Run as one, they cost a GPU no more than a single one."""

    def __init__(self, heads: int, input_width: int, outputs: int, dropout: float = 0.15) -> None:
        super().__init__()
        self._dropout = dropout
        self.mean: Tensor = nn.Buffer(torch.zeros(input_width))
        self.scale: Tensor = nn.Buffer(torch.ones(input_width))
        self.input = _Linear(heads, input_width, _WIDTH)
        self.convolutions = nn.ModuleList(_Linear(heads, _KERNEL * _WIDTH, _WIDTH) for _ in range(_CONVOLUTIONS))
        self.output = _Linear(heads, _WIDTH, outputs)

    def standardise_like(self, states: Sequence[Tensor]) -> None:
        sample = torch.cat(list(states[:256])).float()
        self.mean, self.scale = sample.mean(dim=0), 1 / sample.std(dim=0).clamp_min(1e-3)

    def forward(self, states: Sequence[Tensor]) -> Tensor:
        """[clips, frames, outputs]. The clips are as many for each head, the first head's first.

        What pads a clip has no effect on its own frames.
        """
        lengths = torch.tensor([len(each) for each in states])[:, None]
        frames = torch.arange(-(-int(lengths.max()) // _LENGTH_STEP) * _LENGTH_STEP)
        rows = lengths.cumsum(0) - lengths + frames.minimum(lengths - 1)
        padded = functional.embedding(send(rows, self.mean.device), torch.cat(list(states)))
        inside = send((frames < lengths)[..., None].to(padded.dtype), padded.device)
        standardised = (padded - self.mean.to(padded.dtype)) * self._dropped(self.scale.to(padded.dtype), padded)
        hidden = self.input(standardised)
        for convolution in self.convolutions:
            normalised = functional.layer_norm(hidden, (_WIDTH,)) * self._dropped(inside, hidden)
            edged = functional.pad(normalised, (0, 0, _KERNEL // 2, _KERNEL // 2))
            hidden = hidden + functional.gelu(convolution(_Neighbours.apply(edged)))
        return self.output(hidden).float()

    def _dropped(self, factor: Tensor, hidden: Tensor) -> Tensor:
        """The factor, with some of each clip's channels dropped in training."""
        if not self.training:
            return factor
        return factor * functional.dropout(torch.ones_like(hidden[:, :1]), self._dropout)


class _Neighbours(torch.autograd.Function):
    """Each frame beside the next ones. Autograd's own gradient of this takes as long as the convolution."""

    @staticmethod
    def forward(ctx: object, edged: Tensor) -> Tensor:
        return edged.unfold(1, _KERNEL, 1).mT.flatten(2)

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> Tensor:  # type: ignore[override]
        shifts = gradient.chunk(_KERNEL, dim=2)
        total = functional.pad(shifts[0], (0, 0, 0, _KERNEL - 1))
        for shift in range(1, _KERNEL):
            total[:, shift : shift + gradient.shape[1]] += shifts[shift]
        return total


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[np.random.Generator]:
    """Torch's random state is the caller's again after the block."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield np.random.default_rng(seed)


def batches_by_length(
    lengths: Sequence[int],
    groups: Sequence[Sequence[int]],
    size: int,
    steps: int,
    random: np.random.Generator,
) -> list[list[int]]:
    """For each step, `size` clips from each head's group: all of about one length, in other company each epoch."""
    per_epoch = -(-max(map(len, groups)) // size)
    batches: list[list[int]] = []
    while len(batches) < steps:
        epoch = []
        for group in groups:
            clips = np.resize(random.permutation(group), per_epoch * size)
            jittered = np.asarray(lengths)[clips] * random.uniform(0.9, 1.1, len(clips))
            epoch.append(clips[np.argsort(jittered)].reshape(per_epoch, size))
        batches += random.permutation(np.hstack(epoch)).tolist()
    return batches[:steps]


@torch.enable_grad()
def train_heads(
    heads: Heads, batches: Sequence[list[int]], loss_of: Callable[[list[int]], Tensor], peak_rate: float
) -> None:
    """Leaves them in evaluation mode."""
    parameters = list(heads.train().parameters())
    optimiser = torch.optim.AdamW(parameters, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, peak_rate, total_steps=len(batches))
    for batch in batches:
        gradients = torch.autograd.grad(loss_of(batch), parameters)
        # Clipped head by head, so that none is affected by the clips that another sees.
        joined = torch.cat([gradient.flatten(1) for gradient in gradients], dim=1)
        shrink = 1 / joined.norm(dim=1).clamp_min(1)[:, None, None]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.mul_(shrink)
        optimiser.step()
        schedule.step()
    optimiser.zero_grad()
    heads.eval()
