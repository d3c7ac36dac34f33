"""Fitting the recurrent model of the texts that guides decoding."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from quasr_hf.training.loss import IGNORED
from quasr_hf.whisper.heads import batches_by_length, seeded
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.packing import send
from quasr_hf.whisper.text_network import TextNetwork

_BATCH, _EPOCHS, _PEAK_RATE, _WEIGHT_DECAY = 32, 18, 8e-3, 0.2
_LEAST_STEPS_PER_EPOCH = 16
_MOST_TOKENS = 3_000_000  # read in all, so that a book of further text takes minutes and not an hour
_UNSEEN_COUNT = 0.01
_LONGEST = 256  # a paragraph is read in pieces of so many tokens


@torch.enable_grad()
def fit_text_network(recogniser: Recogniser, texts: Mapping[str, Sequence[str]], seed: int) -> TextNetwork:
    """`texts` are by Whisper language code."""
    device, speller = recogniser.model.device, recogniser.speller
    places = {token: place for place, token in enumerate(recogniser.token_ids)}
    codes, pieces = [], []
    for code, own in texts.items():
        for text in own:
            spelt = [places[speller.end_id], *speller.spell_among(text, places), places[speller.end_id]]
            for start in range(0, len(spelt) - 1, _LONGEST):
                codes.append(code)
                pieces.append(np.array(spelt[start : start + _LONGEST + 1]))
    lengths = [len(piece) - 1 for piece in pieces]
    size = min(_BATCH, -(-len(pieces) // _LEAST_STEPS_PER_EPOCH))
    steps = round(min(_EPOCHS, _MOST_TOKENS / sum(lengths)) * len(pieces) / size)

    with seeded(seed, device) as random:
        network = TextNetwork(len(places), list(texts))
        # Most of the softmax is bytes that never occur, and the first epochs would go on learning that.
        counts = np.bincount(np.concatenate(pieces), minlength=len(places)) + _UNSEEN_COUNT
        network.output.bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))
        network.to(device)
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _PEAK_RATE, total_steps=steps)
        for batch in batches_by_length(lengths, [range(len(pieces))], size, steps, random):
            tokens = send(pad_sequence([torch.from_numpy(pieces[n]) for n in batch], True, IGNORED), device)
            predicted, _ = network(tokens[:, :-1].clamp_min(0), network.numbers_of([codes[n] for n in batch]))
            # By the batch's usual size, or the tokens of short texts would count for more.
            loss = functional.nll_loss(predicted.flatten(0, 1), tokens[:, 1:].flatten(), reduction="sum")
            (loss / (size * np.mean(lengths))).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    return network.eval().cpu()
