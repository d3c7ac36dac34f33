"""Replaying a training step as a CUDA graph, since launching its kernels takes longer than running them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from quasr_hf.training.batches import PackedBatch

# Forward and backward: (batch, weights, the step's weighted tokens) -> (loss, each utterance's loss).
Step = Callable[[PackedBatch, Tensor, Tensor], tuple[Tensor, Tensor]]

# A graph's sizes are multiples of these, and a batch is filled up to them. A capture costs ten steps, so few is best.
_AUDIO_STEP, _TEXT_STEP = 256, 128
_MOST_GRAPHS = 96
_MOST_AUDIO_ROWS = 12_288  # larger batches keep a card busy without a graph
_TWO_FULL_WINDOWS = 3000  # rows


class _Shape(NamedTuple):
    utterances: int
    longest_clip: int
    longest_text: int
    audio_rows: int
    text_rows: int

    def holds(self, needed: _Shape) -> bool:
        """The filler is a sequence too, and may be no longer than the longest."""
        return (
            self[:3] == needed[:3]
            and 0 <= self.audio_rows - needed.audio_rows <= _AUDIO_STEP * (needed.audio_rows > 12 * _AUDIO_STEP)
            and 0 <= self.text_rows - needed.text_rows <= 2 * _TEXT_STEP
        )


@dataclass(frozen=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: tuple[Tensor, Tensor]


class GraphedStep:
    """Runs `step` through one graph for each size of batch, capturing it when that size first comes."""

    def __init__(self, step: Step, device: torch.device) -> None:
        self._step, self._device = step, device
        self._graphs: dict[_Shape, _Graph] = {}
        self._pool = torch.cuda.graph_pool_handle()  # shared, as only one graph runs at a time
        self._stream = torch.cuda.Stream(device)
        self._warm = False

    def __call__(self, batch: PackedBatch, weights: Tensor, weighted_tokens: Tensor) -> tuple[Tensor, Tensor]:
        shape = self._choose_shape(batch, len(weights)) if self._warm else None
        if shape is None:
            # Libraries set themselves up in a first step, which they could not do during a capture.
            self._warm = True
            return self._step(batch, weights, weighted_tokens)
        if not self._graphs:
            torch.cuda.empty_cache()
            # Later graphs cut their memory from this large one's. Each larger than the last would take its own.
            rows = shape.audio_rows + min(shape.audio_rows, _TWO_FULL_WINDOWS)
            large = shape._replace(utterances=0, longest_clip=rows, audio_rows=rows)
            self._graphs[large] = self._capture(large, batch.filled_to(*large[3:]), weights, weighted_tokens)
        batch = batch.filled_to(shape.audio_rows, shape.text_rows)
        if shape not in self._graphs:
            self._graphs[shape] = self._capture(shape, batch, weights, weighted_tokens)
        captured = self._graphs[shape]
        for static, fresh in zip(captured.inputs, [*batch.tensors(), weights, weighted_tokens], strict=True):
            static.copy_(fresh.pin_memory() if fresh.is_cpu else fresh, non_blocking=True)
        captured.graph.replay()
        return captured.outputs[0].clone(), captured.outputs[1].clone()

    def _choose_shape(self, batch: PackedBatch, utterances: int) -> _Shape | None:
        needed = _Shape(
            utterances,
            _next_multiple(batch.clips.longest - 1, 2 * _AUDIO_STEP),
            _next_multiple(batch.texts.longest - 1, 3 * _TEXT_STEP),
            _next_multiple(len(batch.clips.positions), _AUDIO_STEP),
            _next_multiple(len(batch.tokens), _TEXT_STEP),
        )
        room_for_more = len(self._graphs) < _MOST_GRAPHS and needed.audio_rows <= _MOST_AUDIO_ROWS
        fitting = (shape for shape in self._graphs if shape.holds(needed))
        roomy = needed._replace(text_rows=needed.text_rows + _TEXT_STEP)  # so that it serves wordier batches too
        return min(fitting, default=roomy if room_for_more else None)

    def _capture(self, shape: _Shape, batch: PackedBatch, weights: Tensor, weighted_tokens: Tensor) -> _Graph:
        batch = batch.sent_to(self._device)
        batch = replace(
            batch,
            clips=replace(batch.clips, longest=shape.longest_clip, replayed=True),
            texts=replace(batch.texts, longest=shape.longest_text, replayed=True),
        )
        weights, weighted_tokens = weights.to(self._device), weighted_tokens.clone()
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which waits for the card and empties its caches every time.
        with torch.cuda.stream(self._stream):
            # Other threads, which pin memory or watch other processes, may go on using the card.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                outputs = self._step(batch, weights, weighted_tokens)
            finally:
                graph.capture_end()
        return _Graph(graph, [*batch.tensors(), weights, weighted_tokens], outputs)


def _next_multiple(size: int, step: int) -> int:
    return (size // step + 1) * step
