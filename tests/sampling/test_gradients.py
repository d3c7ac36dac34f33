"""The packed passes against plain autograd on the PEFT model, one utterance at a time."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from quasr_hf.sampling.gradients import Gradients
from quasr_hf.sampling.probe import Probe, Snapshot
from quasr_hf.training.examples import Examples
from quasr_hf.training.trainer import WeightedSeq2SeqTrainer
from quasr_hf.whisper.features import short_window
from quasr_hf.whisper.window import limited_to_windows, pad_windows
from tests import miniature
from tests.miniature import DEVICES, END, MEL_BINS, NEEDS_GPU, START, relative_error

IDS = [f"u{number}" for number in (4, 0, 6, 2, 1, 5, 3)]
WEIGHTS = np.array([0.5, 1, 2, 0, 1, 3, 0.2])
KEPT = [END, *range(4, 32)]


class Clips(list):
    @property
    def frame_counts(self):
        return list(map(len, self))


def make_examples():
    generator = torch.Generator().manual_seed(0)
    clips = Clips(torch.randn(20 + 53 * n % 200, MEL_BINS, generator=generator) for n in range(7))
    texts = [torch.randint(4, 30, (1 + 5 * n % 13,), generator=generator).tolist() for n in range(7)]
    return Examples(sorted(IDS), clips, [[START, 3, *text, END] for text in texts], prefix_length=2)


def trained(folder, device, fast):
    model = miniature.with_lora()
    args = miniature.arguments(folder, device, optim="adamw_torch_fused", learning_rate=0.01, max_steps=2)
    data = {"train_dataset": miniature.examples(), "data_collator": miniature.collate}
    trainer = WeightedSeq2SeqTrainer(model, args, unweighted=True, fast=fast, short_window=False, **data)
    trainer.train()
    return model, trainer.optimizer


def packed(model, optimizer=None, dtype=torch.float32):
    recogniser = SimpleNamespace(model=model, short_window=True, vocabulary=SimpleNamespace(token_ids=KEPT))
    snapshot = Snapshot(recogniser, dtype)
    snapshot.batch_positions = 3 * 128  # three batches, with several windows in each
    probe = Probe(snapshot, make_examples())
    return probe, Gradients(probe, probe, WEIGHTS, optimizer)


def alone(model, factors):
    """Each utterance's log-probabilities and losses, and the gradient of their mean."""
    examples, found = make_examples(), []
    for clip, target in zip(examples.features, examples.targets, strict=True):
        windows, tokens = [short_window(len(clip))], torch.tensor([target[:-1]], device=model.device)
        with limited_to_windows(model, windows):
            logits = model(
                input_features=pad_windows([clip], windows).to(model.device), decoder_input_ids=tokens
            ).logits
        log_p = logits[0, 1:, KEPT].log_softmax(1)
        losses = -log_p[range(len(log_p)), [KEPT.index(token) for token in target[2:]]]
        gradient = torch.cat([each.flatten() for each in torch.autograd.grad(losses.mean(), factors)])
        found.append((log_p.detach().cpu(), losses.detach().cpu(), gradient.cpu()))
    log_ps, losses, gradients = zip(*found, strict=True)
    return log_ps, losses, torch.stack(gradients)


def unit(vectors):
    return vectors / vectors.norm(dim=-1, keepdim=True)


@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        ("cpu", torch.float32, 1e-4),
        pytest.param("cuda", torch.float32, 5e-3, marks=NEEDS_GPU),
        pytest.param("cuda", torch.bfloat16, 0.15, marks=NEEDS_GPU),
    ],
)
def test_losses_and_gradients_match_plain_autograd(device, dtype, tolerance):
    model = miniature.with_lora().to(device)
    probe, gradients = packed(model, dtype=dtype)
    factors = [each for part in gradients.factors for each in part]
    assert set(map(id, factors)) == {
        id(p) for name, p in model.named_parameters() if "decoder" in name and "lora" in name
    }
    log_ps, losses, each = alone(model, factors)
    counts = torch.tensor(list(map(len, losses)), dtype=torch.float32)
    order, random_state = [int(name[1]) for name in IDS], torch.get_rng_state()

    def matches(found, expected):
        return relative_error(torch.as_tensor(found).cpu(), expected) < tolerance

    assert matches(probe.losses([5])[0], losses[5][:-1])  # so that later batches find some clips encoded
    entropies = [-(log_ps[row].exp() * log_ps[row]).sum(1)[:-1] for row in order]
    assert matches(np.concatenate(probe.entropies(order)), torch.cat(entropies))
    masses = counts * torch.tensor(WEIGHTS, dtype=torch.float32)
    assert matches(gradients.mean(IDS), masses @ each / masses.sum())
    assert matches(gradients.dev_mean(IDS), counts @ each / counts.sum())
    target = gradients.dev_direction(IDS[:3])
    assert matches(target, unit(each[order[:3]]).mean(0))
    assert matches(gradients.alignments(IDS, target, adam=True), unit(each[order]) @ target.cpu())
    assert matches(np.concatenate(probe.losses(order)), torch.cat([losses[row][:-1] for row in order]))
    assert matches(probe.mean_loss(order), torch.cat(losses).mean())
    assert all(p.grad is None for p in model.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("device", DEVICES)
def test_adams_moments_are_found_in_the_fast_steps_stacked_parameters(device, tmp_path):
    model, optimizer = trained(tmp_path, device, fast=False)
    _, gradients = packed(model, optimizer)
    factors = [each for part in gradients.factors for each in part]
    *_, each = alone(model, factors)
    m, v = (
        torch.cat([optimizer.state[p][name].flatten() for p in factors]).cpu() for name in ("exp_avg", "exp_avg_sq")
    )
    target = unit(each[0])
    expected = unit((0.9 * m + 0.1 * each) / (0.999 * v + 0.001 * each**2 + 1e-8).sqrt()) @ target
    assert relative_error(unit(each) @ target, expected) > 0.2

    for candidate in (gradients, packed(*trained(tmp_path, device, fast=True))[1]):
        found = candidate.alignments(sorted(IDS), target.to(device), adam=True)
        assert relative_error(torch.tensor(found), expected) < 0.02
