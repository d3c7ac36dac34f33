import math

import pytest
import torch

from quasr_hf.training.loss import token_losses, utterance_losses, weighted_loss

LN2 = math.log(2)
# The right token has probability 1/2 and 1/8 in the first utterance, and 1/4 in the second.
LOGITS = torch.tensor([[1 / 2, 1 / 2], [7 / 8, 1 / 8], [1 / 4, 3 / 4], [0.9, 0.1]]).log()
LABELS, ROWS = torch.tensor([0, 1, 0, -100]), torch.tensor([0, 0, 1, 1])


def test_eq_7_is_the_token_mean_whatever_the_smoothing():
    plain, _ = token_losses(LOGITS, LABELS, smoothing=0.3)
    assert utterance_losses(plain, LABELS, ROWS, 2).tolist() == pytest.approx([(1 + 3) / 2 * LN2, 2 * LN2])


def test_eq_11():
    losses, _ = token_losses(LOGITS * torch.tensor([1, 1, 0, 1])[:, None], LABELS)  # now 1/2 in the second
    loss = weighted_loss(losses, torch.tensor([0.5, 3.0])[ROWS], torch.tensor(0.5 * 2 + 3 * 1))
    assert loss.item() == pytest.approx((0.5 * 4 + 3 * 1) * LN2 / 4)


def test_a_step_without_weight_has_no_loss_and_no_gradient():
    logits = LOGITS.clone().requires_grad_()
    loss = weighted_loss(token_losses(logits, LABELS)[0], torch.zeros(4), torch.tensor(0.0))
    loss.backward()
    assert loss.item() == 0
    assert not logits.grad.any()


def test_smoothing_agrees_with_torch():
    expected = torch.nn.functional.cross_entropy(LOGITS, LABELS, label_smoothing=0.1, reduction="none")
    torch.testing.assert_close(token_losses(LOGITS, LABELS, 0.1)[1], expected)
