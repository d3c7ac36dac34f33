from itertools import combinations_with_replacement, pairwise

import numpy as np
import pytest
import torch

from quasr_hf.recognition.word_times import POSITION_S, monotonic_starts, time_tokens
from quasr_hf.whisper.network import Decoder
from quasr_hf.whisper.packing import Layout
from tests.miniature import DEVICES, END, START, VOCABULARY, whisper


def best_starts(scores):
    """By trying every way to share the positions out."""
    tokens, positions = scores.shape

    def total(cuts):
        return sum(float(scores[n, a:b].sum()) for n, (a, b) in enumerate(pairwise((0, *cuts, positions))))

    return [0, *max(combinations_with_replacement(range(positions + 1), tokens - 1), key=total)]


def test_the_path_is_the_best_of_all_whatever_pads_it():
    scores = torch.rand(20, 5, 9, generator=torch.Generator().manual_seed(0))
    tokens, positions = 1 + torch.arange(20) % 5, 3 + torch.arange(20) % 7
    for own, found, count, length in zip(
        scores, monotonic_starts(scores, tokens, positions), tokens, positions, strict=True
    ):
        assert found[:count].tolist() == best_starts(own[:count, :length])


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_a_batch_gets_the_times_and_confidences_of_the_stock_model_on_each_clip(device):
    model, prefix, transcripts = whisper(attn_implementation="eager").eval(), [START, 3, 4], [[7, 8, 9], [], [10, 11]]
    encoded = [torch.randn(length, 32) for length in (9, 12, 14)]
    expected = []
    for clip, transcript in zip(encoded, transcripts, strict=True):
        tokens = torch.tensor([prefix + transcript])
        output = model(encoder_outputs=(clip[None],), decoder_input_ids=tokens, output_attentions=True)
        loss = torch.nn.functional.cross_entropy(output.logits[0, 2:], torch.tensor([*transcript, END]))
        starts = best_starts(output.cross_attentions[1][0, :, 1:].mean(dim=0).sqrt())
        expected.append((np.array(starts[1:]) * POSITION_S, float((-loss).exp())))

    decoder = Decoder(model.to(device), torch.float32)
    audio, clips = decoder.project_audio(torch.cat(encoded).to(device)), Layout.of([9, 12, 14]).to(torch.device(device))
    token_ids = torch.arange(VOCABULARY, device=device)
    timings = time_tokens(decoder, audio, clips, prefix, transcripts, token_ids, END)
    for timing, (bounds_s, confidence) in zip(timings, expected, strict=True):
        assert timing.bounds_s == pytest.approx(bounds_s)
        assert timing.confidence == pytest.approx(confidence, rel=1e-3)
