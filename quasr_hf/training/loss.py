"""The losses of the method, on tokens laid end to end. `rows` gives each token's utterance."""

import torch
from torch import Tensor

IGNORED = -100  # the label of padding and of the forced prefix


def token_losses(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> tuple[Tensor, Tensor]:
    """Each token's plain cross-entropy, and its loss with label smoothing. Both are 0 where it is ignored."""
    log_probabilities = logits.log_softmax(dim=-1, dtype=torch.float32)
    plain = torch.nn.functional.nll_loss(log_probabilities, labels, ignore_index=IGNORED, reduction="none")
    if not smoothing:
        return plain, plain
    uniform = -log_probabilities.mean(dim=-1) * (labels != IGNORED)
    return plain, (1 - smoothing) * plain + smoothing * uniform


def focal_factors(plain: Tensor, gamma: float) -> Tensor:
    """(1 - p) ** gamma for each token (arXiv 1708.02002). The clamp keeps the slope finite where p is 1."""
    return (-torch.expm1(-plain)).clamp_min(1e-6) ** gamma


def token_counts(labels: Tensor, rows: Tensor, utterances: int) -> Tensor:
    counted = (labels != IGNORED).float()
    return counted.new_zeros(utterances).index_add_(0, rows, counted)


def utterance_losses(losses: Tensor, labels: Tensor, rows: Tensor, utterances: int) -> Tensor:
    """l(i, e) (eq. 7): the mean loss of each utterance's tokens."""
    sums = losses.new_zeros(utterances).index_add_(0, rows, losses)
    return sums / token_counts(labels, rows, utterances).clamp_min(1)


def weighted_loss(losses: Tensor, token_weights: Tensor, weighted_tokens: Tensor) -> Tensor:
    """Eq. 11: sum(w_i * i's token losses) / sum(w_i * i's token count). With no weight at all it is 0.

    The denominator is given, because it covers the whole optimiser step and not this batch alone.
    """
    return (token_weights * losses).sum() / weighted_tokens.clamp_min(torch.finfo(losses.dtype).tiny ** 0.5)
