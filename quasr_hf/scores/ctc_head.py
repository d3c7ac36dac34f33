"""A small CTC model over frozen encoder states, and its training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from quasr_hf.scores.alignment import BLANK

_WIDTH, _KERNEL, _CONVOLUTIONS = 128, 5, 3
_DROPOUT = 0.15
_BATCH, _EPOCHS, _LEAST_STEPS, _PEAK_RATE = 8, 10, 400, 4e-3
_LENGTH_STEP = 32  # few distinct shapes, for each of which the CPU prepares its own kernels


class CtcHead(nn.Module):
    def __init__(self, input_width: int, labels: int) -> None:
        super().__init__()
        self.mean: Tensor = nn.Buffer(torch.zeros(input_width))
        self.scale: Tensor = nn.Buffer(torch.ones(input_width))
        self.input = nn.Linear(input_width, _WIDTH)
        self.convolutions = nn.ModuleList(nn.Linear(_KERNEL * _WIDTH, _WIDTH) for _ in range(_CONVOLUTIONS))
        self.output = nn.Linear(_WIDTH, labels)

    def forward(self, states: Sequence[Tensor]) -> Tensor:
        """[clips, frames, labels] log-probabilities. What pads a clip has no effect on its own frames."""
        padded = pad_sequence(list(states), batch_first=True)
        padded = functional.pad(padded, (0, 0, 0, -padded.shape[1] % _LENGTH_STEP))
        frames, dtype = padded.shape[1], padded.dtype
        inside = (torch.arange(frames) < torch.tensor([len(each) for each in states])[:, None])[..., None]
        inside = inside.to(padded.device, dtype, non_blocking=True)
        with torch.autocast(padded.device.type, dtype, enabled=dtype != torch.float32):
            hidden = self.input(self._drop_channels((padded - self.mean.to(dtype)) * self.scale.to(dtype)))
            for convolution in self.convolutions:
                normalised = self._drop_channels(functional.layer_norm(hidden, (_WIDTH,)).to(dtype)) * inside
                edged = functional.pad(normalised, (0, 0, _KERNEL // 2, _KERNEL // 2))
                neighbours = torch.cat([edged[:, shift : shift + frames] for shift in range(_KERNEL)], dim=2)
                hidden = hidden + functional.gelu(convolution(neighbours))
            return self.output(hidden).log_softmax(dim=2, dtype=torch.float32)

    def _drop_channels(self, hidden: Tensor) -> Tensor:
        if not self.training:
            return hidden
        return hidden * functional.dropout(torch.ones_like(hidden[:, :1]), _DROPOUT)


def fit_head(states: Sequence[Tensor], targets: Sequence[Sequence[int]], labels: int, seed: int) -> CtcHead:
    """A head in evaluation mode. Each target must fit its clip's frames. The caller's random state is kept."""
    device = states[0].device
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        torch.manual_seed(seed)
        head = CtcHead(states[0].shape[1], labels).to(device)
        sample = torch.cat(list(states[:256])).float()
        head.mean, head.scale = sample.mean(dim=0), 1 / sample.std(dim=0).clamp_min(1e-3)
        batches = _batches([len(each) for each in states], np.random.default_rng(seed))
        optimiser = torch.optim.AdamW(head.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _PEAK_RATE, total_steps=len(batches))
        for batch in batches:
            functional.ctc_loss(
                head([states[i] for i in batch]).transpose(0, 1),
                torch.tensor([label for i in batch for label in targets[i]]).to(device, non_blocking=True),
                [len(states[i]) for i in batch],
                [len(targets[i]) for i in batch],
                blank=BLANK,
            ).backward()
            nn.utils.clip_grad_norm_(head.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return head.eval()


def _batches(lengths: Sequence[int], random: np.random.Generator) -> list[list[int]]:
    """Every step's clips: of about one length, and in other company each epoch."""
    per_epoch = -(-len(lengths) // _BATCH)
    batches = []
    for _ in range(max(_EPOCHS, -(-_LEAST_STEPS // per_epoch))):
        groups = np.array_split(np.argsort(lengths * random.uniform(0.9, 1.1, len(lengths))), per_epoch)
        batches += [groups[number].tolist() for number in random.permutation(per_epoch)]
    return batches
