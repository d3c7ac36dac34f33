"""The opinions of a beam search on what comes next: the decoder's, the CTC head's and two from the texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from quasr_hf.recognition.search import IMPOSSIBLE, inherit
from quasr_hf.whisper.network import Attention, Decoder
from quasr_hf.whisper.packing import Layout, attend_padded, send
from quasr_hf.whisper.text_model import TextModel
from quasr_hf.whisper.text_network import Memory, TextNetwork

_LEAST_LOG = -40.0  # of a frame's probabilities, so that running totals keep their precision
_END_MARGIN = 2.0


def padded_rows(clips: Layout) -> tuple[Tensor, Tensor]:
    """[clips, longest]: the rows of a packed tensor that pad its clips to one length, and which are their own."""
    rows = clips.offsets[:-1, None] + torch.arange(clips.longest, device=clips.offsets.device)
    return rows.clamp_max(len(clips.positions) - 1), rows < clips.offsets[1:, None]


class DecoderOpinion:
    """Whisper's decoder. A clip's beams share its audio's keys and values."""

    def __init__(
        self, decoder: Decoder, audio: Sequence[Tensor], clips: Layout, prefix: Tensor, beams: int, token_ids: Tensor
    ) -> None:
        self._decoder, self._token_ids, self._beams = decoder, token_ids, beams
        rows, audible = padded_rows(clips)
        self._audible = audible[:, None, None]
        self._audio = [part[rows].transpose(1, 2).contiguous() for part in audio]
        count, heads, _, width = self._audio[0].shape
        self._text = [part.new_empty(count * beams, heads, 0, width) for part in audio]
        self._positions = torch.arange(len(decoder.positions), device=prefix.device)
        for forced in prefix.T:
            self._read(forced.repeat_interleave(beams))

    def next_scores(self) -> Tensor:
        return self._logits.log_softmax(dim=1, dtype=torch.float32).unflatten(0, (-1, self._beams))

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        if self._beams > 1:
            rows = (parents + self._beams * torch.arange(len(parents), device=parents.device)[:, None]).flatten()
            self._text = [part.index_select(0, rows) for part in self._text]
        self._read(self._token_ids[tokens.flatten()])

    def keep(self, clips: Tensor) -> None:
        self._audible, self._audio = self._audible[clips], [part[clips] for part in self._audio]
        self._text = [part.unflatten(0, (-1, self._beams))[clips].flatten(0, 1) for part in self._text]

    def _read(self, tokens: Tensor) -> None:
        position = self._positions[self._text[0].shape[2], None]
        self._logits = self._decoder(tokens, position, Attention(self._attend_to_text, self._attend_to_audio))

    def _attend_to_text(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        for number, newest in enumerate((key, value), 2 * layer):
            self._text[number] = torch.cat([self._text[number], newest[:, :, None]], dim=2)
        return attend_padded(query[:, :, None], self._text[2 * layer], self._text[2 * layer + 1])

    def _attend_to_audio(self, layer: int, query: Tensor) -> Tensor:
        keys, values = self._audio[2 * layer : 2 * layer + 2]
        queries = query.unflatten(0, (-1, self._beams)).transpose(1, 2)
        return attend_padded(queries, keys, values, audible=self._audible).transpose(1, 2).flatten(0, 1)


class PatientOpinion(DecoderOpinion):
    """The decoder alone, ending a text only where that is nearly its best choice.

    Every token costs something, so on a long clip a search would prefer an unlikely end to the whole text.
    """

    def __init__(self, end: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._end = end

    def next_scores(self) -> Tensor:
        scores = super().next_scores()
        scores[..., self._end].masked_fill_(scores[..., self._end] < scores.amax(dim=2) - _END_MARGIN, IMPOSSIBLE)
        return scores


class CtcOpinion:
    """The CTC probability that the transcript begins with each beam's text (Watanabe et al., 2017).

    It accounts for every frame once and in order, so a repeated or skipped stretch scores very badly.
    The end token's column holds the blank.
    """

    def __init__(self, log_probabilities: Tensor, own_frames: Tensor, beams: int, end: int) -> None:
        self._end = end
        # Frames that only pad are certain to be blank.
        padding = torch.full_like(log_probabilities[0, 0], _LEAST_LOG)
        padding[end] = 0
        frames = torch.where(own_frames[..., None], log_probabilities.clamp_min(_LEAST_LOG), padding)
        self._frames = frames.double().exp()  # [clips, frames, tokens]
        self._blanks = functional.pad(frames[:, None, :, end].double().cumsum(2), (1, 0))
        # [clips, beams, frames + 1]: that so many frames spell the text, ending in a blank or in anything.
        self._after_blank = self._after_any = self._blanks.expand(-1, beams, -1)
        self._last = torch.full((len(frames), beams), end, device=frames.device)
        self._so_far = torch.zeros_like(self._after_any[..., :1])

    def next_scores(self) -> Tensor:
        peak = self._after_any.amax(dim=2, keepdim=True)
        starts = (self._after_any[..., :-1] - peak).exp() @ self._frames
        # The same token again needs a blank between the two.
        repeats = ((self._after_blank[..., :-1] - peak).exp() * self._column(self._last)).sum(dim=2, keepdim=True)
        self._prefixes = starts.scatter_(2, self._last[..., None], repeats).clamp_min_(1e-300).log_() + peak
        self._prefixes[..., self._end] = self._after_any[..., -1]
        return (self._prefixes - self._so_far).float()

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        self._so_far = inherit(self._prefixes, parents).gather(2, tokens[..., None])
        repeated = (tokens == inherit(self._last, parents))[..., None]
        ready = torch.where(repeated, inherit(self._after_blank, parents), inherit(self._after_any, parents))
        after_token = _held(ready, functional.pad(self._column(tokens).log().cumsum(2), (1, 0)))
        self._after_blank = _held(after_token, self._blanks)
        self._after_any, self._last = torch.logaddexp(after_token, self._after_blank), tokens

    def keep(self, clips: Tensor) -> None:
        for name in ("_frames", "_blanks", "_after_blank", "_after_any", "_last", "_prefixes"):
            setattr(self, name, getattr(self, name)[clips])

    def _column(self, tokens: Tensor) -> Tensor:
        return inherit(self._frames.mT, tokens)


def _held(entries: Tensor, running_total: Tensor) -> Tensor:
    """r[t] = (r[t - 1] + entries[t - 1]) * x[t] for all t at once, in logs, given the running total of log x."""
    held = running_total[..., 1:] + (entries - running_total)[..., :-1].logcumsumexp(dim=2)
    return functional.pad(held, (1, 0), value=IMPOSSIBLE)


class TextOpinion:
    """Each clip has the model of its own language."""

    def __init__(self, models: Sequence[TextModel], beams: int, device: torch.device) -> None:
        self._models, self._device = list(models), device
        self._states = [[model.start] * beams for model in models]

    def next_scores(self) -> Tensor:
        rows = [list(map(model.scores, own)) for model, own in zip(self._models, self._states, strict=True)]
        return send(torch.from_numpy(np.array(rows)), self._device)

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        choices = torch.stack([parents, tokens], dim=2).tolist()
        self._states = [
            [model.after(states[parent], token) for parent, token in own]
            for model, states, own in zip(self._models, self._states, choices, strict=True)
        ]

    def keep(self, clips: Tensor) -> None:
        kept = clips.tolist()
        self._models, self._states = [self._models[n] for n in kept], [self._states[n] for n in kept]


class TextNetworkOpinion:
    def __init__(self, network: TextNetwork, codes: Sequence[str], beams: int, end: int) -> None:
        self._network, self._languages = network, network.numbers_of(codes)[:, None].expand(-1, beams)
        self._memory: list[Tensor]
        self._read(torch.full_like(self._languages, end), None)

    def next_scores(self) -> Tensor:
        return self._scores

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        hidden, cell = (inherit(part, parents).flatten(0, 1)[None] for part in self._memory)
        self._read(tokens, (hidden, cell))

    def keep(self, clips: Tensor) -> None:
        self._languages, self._memory = self._languages[clips], [part[clips] for part in self._memory]

    def _read(self, tokens: Tensor, memory: Memory | None) -> None:
        scores, after = self._network(tokens.reshape(-1, 1), self._languages.flatten(), memory)
        self._scores, *self._memory = (each.view(*tokens.shape, -1) for each in (scores, *after))
