"""Fitting the CTC head that guides decoding, once the adapter is trained."""

import logging
import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor
from torch.nn import functional

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.training.examples import Examples, augment
from quasr_hf.whisper.features import FRAMES_PER_POSITION, FRAMES_PER_S, log_mel, short_window
from quasr_hf.whisper.guides import Guides
from quasr_hf.whisper.heads import Heads, batches_by_length, seeded, train_heads
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.network import Encoder
from quasr_hf.whisper.packing import send

logger = logging.getLogger(__name__)

_MOST_FRAMES = 2 * 3600 * FRAMES_PER_S  # so that the encoder's states fit in memory
_BATCH, _EPOCHS, _PEAK_RATE = 16, 16, 4e-3
# The encoder has learnt its train clips by heart, and its last layers most. So the head hears an earlier layer, and
# hears it imperfectly: otherwise it would be too sure of itself on new speech.
_DEPTH, _DROPOUT = 0.75, 0.3
_HEARINGS = 2  # of each clip at most, augmented differently
_MASKED_SHARE, _MASK_POSITIONS = 0.15, 3
_LEAST_STEPS_PER_EPOCH = 40
_NOISE_SHARE = 0.06  # of clips with nothing to write, which no corpus has
# CTC writes one token a position at most. Beyond this share it would cut fast speech short.
_MOST_TOKENS_PER_POSITION = 0.7


def fit_ctc_head(recogniser: Recogniser, examples: Examples, dtype: torch.dtype, seed: int) -> Guides:
    """A head on the frozen tuned encoder, trusting each transcript as training did. No guide if CTC cannot serve."""
    token_ids, device = recogniser.vocabulary.token_ids, recogniser.model.device
    counts = np.array(examples.features.frame_counts)
    targets = [each[examples.prefix_length : -1] for each in examples.targets]
    density = np.array(list(map(len, targets))) * FRAMES_PER_POSITION / counts
    if token_ids is None or np.quantile(density, 0.9) > _MOST_TOKENS_PER_POSITION:
        return Guides()
    logger.info("Fitting the CTC head that guides decoding.")
    blank = token_ids.index(recogniser.speller.end_id)
    layer = math.ceil(_DEPTH * recogniser.model.config.encoder_layers)
    weights = np.ones(len(counts)) if examples.weights is None else np.array(examples.weights)

    with seeded(seed, device) as random:
        trusted = np.flatnonzero(weights > 0.05 * weights.mean())
        rows = np.tile(random.permutation(trusted), _HEARINGS)
        rows = rows[counts[rows].cumsum() <= _MOST_FRAMES]
        features = [augment(examples.features[row], random) for row in rows]
        labels = [torch.from_numpy(np.searchsorted(token_ids, targets[row])) for row in rows]
        noises = [log_mel(_noise(random), features[0].shape[1]) for _ in range(math.ceil(_NOISE_SHARE * len(rows)))]
        states = _encode(recogniser, layer, features + noises, dtype)
        labels += [labels[0][:0]] * len(noises)
        weights = np.append(weights[rows], [weights.mean()] * len(noises))
        head = Heads(1, states[0].shape[1], len(token_ids), _DROPOUT).to(device)
        head.standardise_like(states)
        head.output.bias.data[..., blank] = math.log(len(token_ids))  # most frames are blank

        def loss_of(batch: list[int]) -> Tensor:
            lengths = [len(labels[i]) for i in batch]
            losses = functional.ctc_loss(
                head(_masked([states[i] for i in batch], head.mean, random)).log_softmax(dim=2).transpose(0, 1),
                send(torch.cat([labels[i] for i in batch]), device),
                torch.tensor([len(states[i]) for i in batch]),
                torch.tensor(lengths),
                blank,
                reduction="none",
                zero_infinity=True,
            )
            shares = weights[batch] / (weights[batch] @ np.maximum(lengths, 10))
            return losses @ send(torch.from_numpy(shares).float(), device)

        size, clips = min(_BATCH, len(states)), len(set(rows))
        steps = _EPOCHS * min(clips, max(clips // size, _LEAST_STEPS_PER_EPOCH))
        batches = batches_by_length(list(map(len, states)), [range(len(states))], size, steps, random)
        train_heads(head, batches, loss_of, _PEAK_RATE)
    return Guides(head.cpu(), layer)


def _masked(states: list[Tensor], mean: Tensor, random: np.random.Generator) -> Sequence[Tensor]:
    """With short stretches replaced by the mean state."""
    joined = torch.cat(states)
    starts = random.random(len(joined) + _MASK_POSITIONS - 1) < _MASKED_SHARE / _MASK_POSITIONS
    hidden = send(torch.from_numpy(np.convolve(starts, np.ones(_MASK_POSITIONS), "valid") > 0), joined.device)
    return torch.where(hidden[:, None], mean.to(joined.dtype), joined).split(list(map(len, states)))


def _noise(random: np.random.Generator) -> np.ndarray:
    """Hiss or rumble of any level, which swells and fades, with a few knocks."""
    length = int(random.uniform(1, 5) * SAMPLE_RATE)
    swell = np.exp(np.interp(np.linspace(0, 5, length), range(6), random.normal(0, random.uniform(0, 1), 6)))
    knocks = (random.random(length) < random.uniform(0, 1.5) / SAMPLE_RATE) * random.uniform(10, 500)
    sound = lfilter([1], [1, -random.uniform(0, 0.999)], random.normal(0, 1, length) * swell + knocks)
    return (sound / np.abs(sound).max() * 10 ** random.uniform(-3, 0)).astype(np.float32)


def _encode(recogniser: Recogniser, layer: int, features: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    windows = [recogniser.window(len(each)) for each in features]
    heard = Encoder(recogniser.model.get_encoder(), dtype).up_to(layer).hear_each(features, windows)
    states = {n: own[: short_window(len(features[n])) // FRAMES_PER_POSITION] for n, own in heard}
    return [states[number] for number in range(len(features))]
