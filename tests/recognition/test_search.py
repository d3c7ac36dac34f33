import itertools
import math

import pytest
import torch

from quasr_hf.recognition.opinions import CtcOpinion
from quasr_hf.recognition.search import inherit, search
from tests.miniature import DEVICES

END = 2  # also the blank


class Table:
    """The next token's probabilities, looked up by the text so far."""

    def __init__(self, probabilities, beams):
        self.probabilities, self.texts = probabilities, torch.zeros(1, beams, 0, dtype=torch.long)

    def next_scores(self):
        rows = [self.probabilities.get(tuple(text), [0.01, 0.01, 0.98]) for text in self.texts[0].tolist()]
        return torch.tensor([rows]).log()

    def extend(self, parents, tokens):
        self.texts = torch.cat([inherit(self.texts, parents), tokens[..., None]], dim=2)


@pytest.mark.parametrize(("beams", "expected"), [(1, [0, 0]), (2, [1])])
def test_a_wider_beam_finds_the_text_that_greed_misses(beams, expected):
    # 0 0 has probability 0.59 * 0.4 * 0.98, and 1 has 0.4 * 0.98.
    table = Table({(): [0.59, 0.4, 0.01], (0,): [0.4, 0.3, 0.3]}, beams)
    assert search([(1, table)], torch.tensor([9]), beams, END) == [expected]


def text_probabilities(frames):
    """By adding up every path."""
    totals = {}
    for path in itertools.product(range(3), repeat=len(frames)):
        text = tuple(token for token, _ in itertools.groupby(path) if token != END)
        totals[text] = totals.get(text, 0) + math.prod(frame[token] for frame, token in zip(frames, path, strict=True))
    return totals


def ctc_opinion(device, beams):
    frames = (torch.randn(6, 6, 3, generator=torch.Generator().manual_seed(0)) * 1.5).log_softmax(dim=2)
    lengths = [6, 1, 4, 6, 3, 5]
    own = torch.arange(6) < torch.tensor(lengths)[:, None]
    totals = [text_probabilities(clip[:n].exp().tolist()) for clip, n in zip(frames, lengths, strict=True)]
    return CtcOpinion(frames.to(device), own.to(device), beams, END), totals


@pytest.mark.parametrize("device", DEVICES)
def test_ctc_scores_are_the_probabilities_of_prefixes(device):
    opinion, totals = ctc_opinion(device, beams=1)
    so_far, first = 0, torch.zeros(6, 1, dtype=torch.long, device=device)
    for length, token in enumerate((0, 0, 1), 1):
        so_far += opinion.next_scores()[:, 0, token]
        opinion.extend(first, first + token)
        expected = [sum(p for text, p in own.items() if text[:length] == (0, 0, 1)[:length]) for own in totals]
        assert so_far.exp().tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_a_wide_search_finds_each_clips_likeliest_text(device):
    opinion, totals = ctc_opinion(device, beams=40)
    found = search([(1, opinion)], torch.full((6,), 9, device=device), 40, END)
    assert found == [list(max(own, key=own.get)) for own in totals]
    assert len(set(map(len, found))) > 2
