import numpy as np
import torch

from quasr_hf.scores.fitted import fold_of
from quasr_hf.whisper.heads import Heads, _Neighbours, batches_by_length, seeded, train_heads


def test_padding_and_neighbours_do_not_change_a_clips_output():
    heads = Heads(1, 6, 3).eval()
    short, long = torch.randn(5, 6), torch.randn(40, 6)
    torch.testing.assert_close(heads([long, short])[1, :5], heads([short])[0, :5])


def test_the_gradient_of_joining_neighbours():
    assert torch.autograd.gradcheck(_Neighbours.apply, torch.randn(2, 9, 3, dtype=torch.double, requires_grad=True))


def test_a_head_learns_nothing_from_another_heads_clips():
    def fit(other_target):
        with seeded(0, torch.device("cpu")):
            heads, states = Heads(2, 6, 1), [torch.randn(16, 6), torch.randn(16, 6)]
            targets = torch.tensor([1.0, other_target])[:, None, None]
            train_heads(heads, [[0, 1]] * 5, lambda batch: (heads(states) - targets).square().sum(), 1e-2)
        return heads(states)

    first, second = fit(0.0), fit(1000.0)
    assert torch.equal(first[0], second[0])
    assert not torch.equal(first[1], second[1])


def test_each_head_is_given_all_its_own_clips_and_no_others():
    groups = [range(0, 20), range(10, 27)]
    batches = np.array(batches_by_length(list(range(50, 77)), groups, 4, 10, np.random.default_rng(0)))
    assert batches.shape == (10, 8)
    assert (set(batches[:, :4].flat), set(batches[:, 4:].flat)) == (set(groups[0]), set(groups[1]))


def test_equal_texts_share_a_fold_however_they_are_spaced():
    assert all(fold_of([f"pa{n}", "ta-ā"]) == fold_of([f"pa{n}taa\u0304"]) for n in range(20))
