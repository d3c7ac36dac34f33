"""Our own aligner: CTC heads over the corpus's own letters, cross-fitted on its train split."""

import math
import unicodedata
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from quasr_hf.processes import on_main_process
from quasr_hf.scores.alignment import ANY_LETTER, BLANK, ctc_agreement, frames_needed, greedy_text, with_any_letter
from quasr_hf.scores.clips import Clips
from quasr_hf.whisper.features import FRAMES_PER_POSITION, FRAMES_PER_S
from quasr_hf.whisper.heads import Heads, batches_by_length, seeded, train_heads
from quasr_hf.whisper.packing import send

FOLDS = 3
MOST_FITTING_S = 2 * 3600
LEAST_FITTING_S, LEAST_TRANSCRIPTS = 3 * 60, 45
_BATCH, _EPOCHS, _LEAST_STEPS, _PEAK_RATE = 8, 10, 400, 4e-3
_TRUSTING_SHARE = 0.4  # of the steps, in which every clip counts in full
_TOLERATED = 1.2  # times its batch's median loss, a clip still counts in full
_LEAST_OCCURRENCES = 10  # of a letter, for the heads to learn it
_LEAST_AGREEMENT = 0.15  # below this median a_ctc on unseen clips, the heads have learnt nothing


class CannotFit(Exception):
    """The corpus is too small, or its transcripts too far from its sound. The message says which."""


def letters_of(word: str) -> str:
    """Decomposed, so that a tone mark is learnt once for all vowels. Hyphens make no sound."""
    return "".join(c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Pd")


def fold_of(words: Sequence[str]) -> int:
    """By the text alone, so that no clip is scored by a head that saw its transcript on another clip."""
    return zlib.crc32(letters_of("".join(words)).encode()) % FOLDS


class FittedAligner:
    def __init__(self, states: Sequence[Tensor], transcripts: Sequence[Sequence[str]], seed: int) -> None:
        """Fit on train clips, given as `Clips.states`. Raises CannotFit."""
        texts = [letters_of("".join(words)) for words in transcripts]
        seconds = sum(map(len, states)) * FRAMES_PER_POSITION / FRAMES_PER_S
        if seconds < LEAST_FITTING_S or len(set(texts)) < LEAST_TRANSCRIPTS:
            raise CannotFit(
                f"its train split is too small to fit an aligner on, with {seconds / 60:.1f} minutes and "
                f"{len(set(texts))} different transcripts ({LEAST_FITTING_S // 60} and {LEAST_TRANSCRIPTS} are needed)"
            )
        counts = Counter("".join(set(texts)))
        learnable = sorted(c for c, times in counts.items() if times >= _LEAST_OCCURRENCES and c != ANY_LETTER)
        self.symbols: Sequence[str] = ["", *learnable, ANY_LETTER]
        self._labels = {letter: label for label, letter in enumerate(learnable, start=1)}
        targets = [[self._labels[c] for c in text if c in self._labels] for text in texts]
        usable = [i for i, target in enumerate(targets) if 0 < frames_needed(target) <= len(states[i])]
        folds = [fold_of(words) for words in transcripts]

        if len({folds[i] for i in usable}) < 2:
            raise CannotFit("too few of its transcripts fit their clips and have letters common enough to learn")
        seen = [[i for i in usable if folds[i] != fold] for fold in range(FOLDS)]
        fitted = on_main_process(lambda: _fit_heads(states, targets, seen, len(learnable) + 1, seed).cpu())
        self._heads = fitted.to(states[0].device)
        sample = usable[:96]
        heard = self.hear([states[i] for i in sample], [folds[i] for i in sample])
        agreements = [
            ctc_agreement(
                "".join(self.symbols[label] for label in targets[i]),
                greedy_text(with_any_letter(each), self.symbols),
            )
            for i, each in zip(sample, heard, strict=True)
        ]
        if np.median(agreements) < _LEAST_AGREEMENT:
            raise CannotFit("an aligner learnt nothing from it: it is too small, or most transcripts do not match")

    def spell(self, word: str) -> list[int]:
        """A rare letter matches any sound. A rare mark, which has no sound to itself, is passed over."""
        kept = (c for c in letters_of(word) if c in self._labels or not unicodedata.combining(c))
        return [self._labels.get(letter, len(self.symbols) - 1) for letter in kept]

    def emissions(self, clips: Clips, transcripts: Sequence[Sequence[str]]) -> list[Tensor]:
        return self.hear(clips.states, [fold_of(words) for words in transcripts])

    @torch.no_grad()
    def hear(self, states: Sequence[Tensor], folds: Sequence[int]) -> list[Tensor]:
        """Each clip's log-probabilities from the head that was fitted without its fold."""
        members = [[i for i, own in enumerate(folds) if own == fold] for fold in range(FOLDS)]
        most = max(map(len, members))
        order = [i for group in members for i in [*group, *[None] * (most - len(group))]]
        padded = self._heads([states[0][:1] if i is None else states[i] for i in order]).log_softmax(dim=2).cpu()
        heard = dict(zip(order, padded, strict=True))
        return [heard[i][: len(each)] for i, each in enumerate(states)]


def _fit_heads(
    states: Sequence[Tensor], targets: Sequence[list[int]], seen: Sequence[list[int]], labels: int, seed: int
) -> Heads:
    """One CTC head for each list of clips in `seen`."""
    device = states[0].device
    with seeded(seed, device) as random:
        heads = Heads(len(seen), states[0].shape[1], labels).to(device)
        heads.standardise_like(states)
        # Most frames are blank. A head that must first learn this can stay stuck on it for good.
        heads.output.bias.data[..., BLANK] = math.log(labels)
        steps, steps_taken = max(_LEAST_STEPS, _EPOCHS * max(map(len, seen)) // _BATCH), count()

        def loss_of(batch: list[int]) -> Tensor:
            lengths = torch.tensor([len(targets[i]) for i in batch])
            losses = functional.ctc_loss(
                heads([states[i] for i in batch]).log_softmax(dim=2).transpose(0, 1),
                send(torch.tensor([label for i in batch for label in targets[i]]), device),
                torch.tensor([len(states[i]) for i in batch]),
                lengths,
                reduction="none",
            )
            by_head = (losses / send(lengths, device)).view(len(seen), -1)
            if next(steps_taken) < _TRUSTING_SHARE * steps:  # until the heads can hear, a high loss says nothing
                return by_head.mean(dim=1).sum()
            # A wrong transcript has a far higher loss than its batch's usual one, and would teach deafness.
            usual = by_head.detach().median(dim=1, keepdim=True).values
            belief = (_TOLERATED * usual / by_head.detach().clamp_min(1e-6)).clamp_max(1) ** 2
            return (by_head * belief).mean(dim=1).sum()

        batches = batches_by_length([len(each) for each in states], seen, _BATCH, steps, random)
        train_heads(heads, batches, loss_of, _PEAK_RATE)
    return heads
