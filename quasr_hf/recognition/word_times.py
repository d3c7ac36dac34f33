"""When each token of a transcript was said, and how sure the model is of it, from one teacher-forced pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from quasr_hf.recognition.opinions import padded_rows
from quasr_hf.whisper.features import FRAMES_PER_POSITION, FRAMES_PER_S
from quasr_hf.whisper.network import Attention, Decoder
from quasr_hf.whisper.packing import Layout, attend_padded

POSITION_S = FRAMES_PER_POSITION / FRAMES_PER_S


@dataclass(frozen=True)
class Timing:
    bounds_s: list[float]  # in the clip: where each token starts, and then where the last one ends
    confidence: float  # the geometric mean of the probabilities of its tokens, and of its ending there


@torch.inference_mode()
def time_tokens(
    decoder: Decoder,
    audio: Sequence[Tensor],
    clips: Layout,
    prefix: Sequence[int],
    transcripts: Sequence[Sequence[int]],
    token_ids: Tensor,
    end_id: int,
) -> list[Timing]:
    """For each clip's transcript, given the keys and values of its `audio`. `token_ids` are the softmax's, sorted."""
    device = token_ids.device
    texts = Layout.of([len(prefix) + len(each) for each in transcripts]).to(device)
    tokens = torch.tensor([token for each in transcripts for token in (*prefix, *each)], device=device)
    following = torch.tensor([token for each in transcripts for token in (*prefix[1:], *each, end_id)], device=device)
    listener = _Listener(audio, clips, texts)
    logits = decoder(tokens, texts.positions, Attention(listener.attend_to_text, listener.attend_to_audio))
    targets = torch.searchsorted(token_ids, following).clamp_max(len(token_ids) - 1)
    # In parts, as a whole vocabulary's logits are large.
    losses = torch.cat(
        [
            functional.cross_entropy(part.float(), own, reduction="none")
            for part, own in zip(logits.split(256), targets.split(256), strict=True)
        ]
    )

    # A token is heard in the step that predicts it; the steps before and after the text take the silences.
    # The root keeps one sharp peak from deciding a path.
    first = len(prefix) - 1
    counts = torch.tensor([len(each) + 2 for each in transcripts])
    starts = monotonic_starts(listener.heard[:, first - 1 :].sqrt().cpu(), counts, torch.tensor(clips.lengths))
    return [
        Timing([start * POSITION_S for start in own[1:count]], float(loss[first:].mean().neg().exp()))
        for own, count, loss in zip(starts.tolist(), counts.tolist(), losses.cpu().split(texts.lengths), strict=True)
    ]


class _Listener:
    """Attention for whole transcripts, which notes where in the audio the upper half of the decoder listens.

    The heads that Whisper names for timing were chosen before tuning, and follow a tuned model's tokens less well.
    """

    def __init__(self, audio: Sequence[Tensor], clips: Layout, texts: Layout) -> None:
        self._audio = audio
        self._audio_rows, audible = padded_rows(clips)
        self._text_rows, self._written = padded_rows(texts)
        self._mask = audio[0].new_zeros(audible.shape).masked_fill(~audible, -torch.inf)[:, None, None]
        self.heard = torch.zeros(len(audible), texts.longest, clips.longest, device=audible.device)

    def attend_to_text(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = (part[self._text_rows].transpose(1, 2) for part in (query, key, value))
        return attend_padded(query, key, value, causal=True).transpose(1, 2)[self._written]

    def attend_to_audio(self, layer: int, query: Tensor) -> Tensor:
        keys, values = (part[self._audio_rows].transpose(1, 2) for part in self._audio[2 * layer : 2 * layer + 2])
        queries = (query * query.shape[-1] ** -0.5)[self._text_rows].transpose(1, 2)
        weights = (queries.contiguous() @ keys.contiguous().mT).add_(self._mask).softmax(dim=-1)
        if layer >= len(self._audio) // 4:
            self.heard += weights.sum(dim=1)
        return (weights @ values).transpose(1, 2)[self._written]


def monotonic_starts(scores: Tensor, token_counts: Tensor, position_counts: Tensor) -> Tensor:
    """Share each clip's positions among its tokens, in order, for the highest sum of [clips, tokens, positions] scores.

    Gives each token's first position, as [clips, tokens]. A token may get none.
    """
    before = functional.pad(scores.cumsum(dim=2), (1, 0))  # the sum up to each boundary between positions
    best, choices = before[:, 0], []
    for token in range(1, scores.shape[1]):
        entered, choice = (best - before[:, token]).cummax(dim=1)
        best = entered + before[:, token]
        choices.append(choice)
    starts, boundary = torch.zeros(scores.shape[:2], dtype=torch.long), position_counts
    for token in range(scores.shape[1] - 1, 0, -1):
        boundary = torch.where(token < token_counts, choices[token - 1].gather(1, boundary[:, None])[:, 0], boundary)
        starts[:, token] = boundary
    return starts
