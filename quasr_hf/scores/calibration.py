"""Learning to tell a corpus's real pairs from decoys, and what share of the real ones are faults too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from quasr_hf.scores.alignment import Pair
from quasr_hf.scores.decoys import Decoy
from quasr_hf.scores.evidence import SHORTFALL, weigh
from quasr_hf.whisper.heads import seeded

RIGHT = 0  # the class of a true transcript; the kinds of decoy follow in order

_HIDDEN, _ROUNDS, _STEPS = 24, 5, 60
_FIRST_DOUBTED = 0.35  # the worst-fitting share of real pairs, which the first round does not take for right
_HARD_WEIGHT = 0.25  # of each class, for the examples whose audio was made hard
_LEAST_FAULTS = 0.02  # no corpus is assumed to be perfect
_SUSPICION = 0.5  # added to the share of faults when choosing examples of right pairs


class _Example(NamedTuple):
    features: np.ndarray
    label: int
    source: int  # the real pair that it was made from, and can only be as sure as
    is_hard: bool


@dataclass(frozen=True)
class Calibration:
    classifier: nn.Module
    mean: np.ndarray
    deviation: np.ndarray
    reasons: Sequence[str]  # for each class; empty for RIGHT
    shares: np.ndarray  # of each class among the real pairs

    @torch.no_grad()
    def likelihoods(self, features: np.ndarray) -> np.ndarray:
        """[pairs, classes]: how likely each class is to look like this, up to a factor for each pair."""
        logits = self.classifier(torch.from_numpy((features - self.mean) / self.deviation))
        return logits.double().softmax(dim=1).numpy()


def posterior(likelihoods: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Bayes' rule."""
    joint = likelihoods * shares
    return joint / joint.sum(axis=1, keepdims=True)


def estimate_shares(likelihoods: np.ndarray) -> np.ndarray:
    """The mix of classes that best explains these pairs, by expectation maximisation."""
    classes = likelihoods.shape[1]
    shares = np.full(classes, 1 / classes)
    for _ in range(50):
        shares = (posterior(likelihoods, shares).mean(axis=0) + _LEAST_FAULTS / classes) / (1 + _LEAST_FAULTS)
    return shares


def calibrate(
    real: np.ndarray,
    pairs: Sequence[Pair],
    hard_pairs: Sequence[Pair],
    decoys: Sequence[Decoy],
    seed: int,
) -> Calibration:
    """`real` holds the features of train pairs. `pairs` are the first of those, and `hard_pairs` the first again.

    Real pairs stand for right ones, but some are faults. So each round trusts only those that the last found
    clearly right: one that kept the doubtful ones would learn to accept their faults.
    """
    with seeded(seed, torch.device("cpu")) as random, torch.enable_grad():
        examples = [_Example(features, RIGHT, number, False) for number, features in enumerate(real)]
        examples += _made_examples(pairs, decoys, random, is_hard=False)
        examples += _made_examples(hard_pairs, decoys, random, is_hard=True)
        features, labels, sources, is_hard = map(np.array, zip(*examples, strict=True))
        reasons = ["", *(decoy.reason for decoy in decoys)]
        classes, groups = len(reasons), 2 * labels + is_hard
        classifier = nn.Sequential(nn.Linear(real.shape[1], _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, classes))
        fitting = Calibration(classifier, features.mean(axis=0), features.std(axis=0) + 1e-6, reasons, np.empty(0))
        inputs, targets = (
            torch.from_numpy((features - fitting.mean) / fitting.deviation),
            torch.from_numpy(labels),
        )
        optimiser = torch.optim.Adam(classifier.parameters(), 0.03, weight_decay=1e-3)

        sureness = (real[:, SHORTFALL] <= np.quantile(real[:, SHORTFALL], 1 - _FIRST_DOUBTED)).astype(float)
        for _ in range(_ROUNDS):
            weights = sureness[sources] + 1e-9
            weights *= np.where(is_hard, _HARD_WEIGHT, 1 - _HARD_WEIGHT) / np.bincount(groups, weights)[groups]
            balanced = torch.from_numpy(weights / classes).float()
            for _ in range(_STEPS):
                optimiser.zero_grad()
                (nn.functional.cross_entropy(classifier(inputs), targets, reduction="none") @ balanced).backward()
                optimiser.step()
            likelihoods = fitting.likelihoods(real)
            shares = estimate_shares(likelihoods)
            suspicious = shares + _SUSPICION / len(decoys) * (np.arange(classes) != RIGHT)
            sureness = posterior(likelihoods, suspicious)[:, RIGHT] ** 3
    return replace(fitting, shares=shares)


def _made_examples(
    pairs: Sequence[Pair], decoys: Sequence[Decoy], random: np.random.Generator, *, is_hard: bool
) -> list[_Example]:
    examples = []
    for source, pair in enumerate(pairs):
        made = {RIGHT: pair} if is_hard else {}
        for label, decoy in enumerate(decoys, start=1):
            if random.random() < 0.5:
                made[label] = decoy.make(
                    pair, pairs[(source + int(random.integers(1, len(pairs)))) % len(pairs)], random
                )
        for label, each in made.items():
            # Where texts repeat, another utterance's may be this one's too.
            is_true = each.emission is pair.emission and each.labels == pair.labels
            if (label == RIGHT or not is_true) and (evidence := weigh(each)):
                examples.append(_Example(evidence.features, label, source, is_hard))
    return examples
