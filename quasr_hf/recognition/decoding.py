"""Greedy decoding of many clips at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm.auto import tqdm

from quasr_hf.processes import is_main_process, share_out
from quasr_hf.whisper.features import (
    FRAMES_PER_POSITION,
    FRAMES_PER_S,
    FULL_WINDOW_FRAMES,
    fill_window,
    short_window,
)
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.network import Attention, Decoder, Encoder
from quasr_hf.whisper.packing import Layout, attend_padded, send
from quasr_hf.whisper.store import FeatureStore

# The audio's keys and values for one batch. A CPU does best with few; a GPU needs many to be kept busy.
_BATCH_BYTES = {"cpu": 96 << 20, "cuda": 1 << 30}


@dataclass(frozen=True)
class Hypothesis:
    text: str
    looped: bool  # stopped at the token limit for its clip's length, not by the model


def decode(
    recogniser: Recogniser, features: FeatureStore, languages: Sequence[str], dtype: torch.dtype, greedy: bool = False
) -> list[Hypothesis]:
    """A transcript for each clip, with the window, language token and vocabulary of training."""
    model, vocabulary, speller = recogniser.model, recogniser.vocabulary, recogniser.speller
    device = model.device
    token_ids = torch.tensor(vocabulary.token_ids or range(speller.end_id + 1), device=device)
    encoder, decoder = Encoder(model.get_encoder(), dtype), Decoder(model, dtype, token_ids)
    prefixes = {language: speller.prefix(code) for language, code in vocabulary.language_tokens.items()}
    counts = features.frame_counts
    windows = [short_window(count) if recogniser.short_window else FULL_WINDOW_FRAMES for count in counts]
    progress = tqdm(
        total=len(counts), desc="Decoding", unit="clip", leave=False, disable=None if is_main_process() else True
    )

    @torch.inference_mode()
    def decode_batch(batch: list[int]) -> dict[int, Hypothesis]:
        clips = Layout.of([windows[i] // FRAMES_PER_POSITION for i in batch]).to(device)
        frames = send(torch.cat([fill_window(features[i], windows[i]) for i in batch]), device)
        limits = [min(vocabulary.token_limit(counts[i] / FRAMES_PER_S), speller.room) for i in batch]
        prefix = torch.tensor([prefixes[languages[i]] for i in batch], device=device)
        cache = _Cache(decoder.project_audio(encoder(frames, clips)), clips, prefix.shape[1] + max(limits))
        written = _write_greedily(decoder, cache, prefix, limits, token_ids, speller.end_id)
        progress.update(len(batch))
        return {
            index: Hypothesis(speller.read(tokens), len(tokens) >= limit)
            for index, tokens, limit in zip(batch, written, limits, strict=True)
        }

    row_bytes = 2 * model.config.decoder_layers * model.config.d_model * dtype.itemsize
    frames_per_batch = _BATCH_BYTES.get(device.type, _BATCH_BYTES["cpu"]) // row_bytes * FRAMES_PER_POSITION
    with progress:
        decoded = share_out(decode_batch, list(_batches(counts, windows, frames_per_batch)))
    hypotheses = {index: hypothesis for batch in decoded for index, hypothesis in batch.items()}
    return [hypotheses[index] for index in range(len(counts))]


def _batches(counts: Sequence[int], windows: Sequence[int], frames_per_batch: int) -> Iterator[list[int]]:
    """Clips of like length together, longest first, so that they finish together."""
    remaining = sorted(range(len(counts)), key=lambda index: -counts[index])
    while remaining:
        size = max(1, frames_per_batch // windows[remaining[0]])
        yield remaining[:size]
        remaining = remaining[size:]


class _Cache:
    """Keys and values, as [clips, heads, length, width], for the clips that are still being decoded."""

    def __init__(self, audio: Sequence[Tensor], clips: Layout, text_length: int) -> None:
        rows = clips.offsets[:-1, None] + torch.arange(clips.longest, device=clips.offsets.device)
        self.audible = (rows < clips.offsets[1:, None])[:, None, None]
        rows = rows.clamp_max(len(audio[0]) - 1)
        self.audio = [part[rows].transpose(1, 2).contiguous() for part in audio]
        count, heads, _, width = self.audio[0].shape
        self.text = [part.new_empty(count, heads, text_length, width) for part in audio]
        self.length = 0

    def attend_to_text(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = (part[:, :, : self.length + 1] for part in self.text[2 * layer : 2 * layer + 2])
        keys[:, :, -1], values[:, :, -1] = key, value
        return attend_padded(query[:, :, None], keys, values)

    def attend_to_audio(self, layer: int, query: Tensor) -> Tensor:
        keys, values = self.audio[2 * layer : 2 * layer + 2]
        return attend_padded(query[:, :, None], keys, values, audible=self.audible)

    def keep(self, clips: Tensor) -> None:
        self.audible = self.audible[clips]
        for parts in (self.audio, self.text):
            for number, part in enumerate(parts):
                parts[number] = part[clips]


def _write_greedily(
    decoder: Decoder, cache: _Cache, prefix: Tensor, limits: Sequence[int], token_ids: Tensor, end_id: int
) -> list[list[int]]:
    attention = Attention(cache.attend_to_text, cache.attend_to_audio)
    positions = torch.arange(prefix.shape[1] + max(limits), device=prefix.device)

    def next_tokens(tokens: Tensor) -> Tensor:
        logits = decoder(tokens, positions[cache.length, None], attention)
        cache.length += 1
        return token_ids[logits.argmax(dim=1)]

    for forced in prefix.T:
        tokens = next_tokens(forced)
    written: list[list[int]] = [[] for _ in limits]
    in_cache, unfinished = list(range(len(limits))), set(range(len(limits)))
    while True:
        for clip, token in zip(in_cache, tokens.tolist(), strict=True):
            if clip in unfinished and token != end_id:
                written[clip].append(token)
            if token == end_id or len(written[clip]) >= limits[clip]:
                unfinished.discard(clip)
        if not unfinished:
            return written
        if len(unfinished) <= len(in_cache) // 2:
            kept = torch.tensor([n for n, clip in enumerate(in_cache) if clip in unfinished]).to(tokens.device)
            cache.keep(kept)
            tokens, in_cache = tokens[kept], sorted(unfinished)
        tokens = next_tokens(tokens)
