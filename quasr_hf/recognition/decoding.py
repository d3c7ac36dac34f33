"""Transcripts of many clips at once, with the window, language token and vocabulary of training."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm.auto import tqdm

from quasr_hf.processes import is_main_process, share_out
from quasr_hf.recognition.opinions import (
    CtcOpinion,
    DecoderOpinion,
    PatientOpinion,
    TextNetworkOpinion,
    TextOpinion,
    padded_rows,
)
from quasr_hf.recognition.search import Opinion, search
from quasr_hf.whisper.features import FRAMES_PER_POSITION, FRAMES_PER_S, is_steady
from quasr_hf.whisper.loading import Recogniser
from quasr_hf.whisper.network import Decoder, Encoder
from quasr_hf.whisper.packing import Layout
from quasr_hf.whisper.store import FeatureStore

# The audio's keys and values for one batch. A CPU does best with few; a GPU needs many to be kept busy.
_BATCH_BYTES = {"cpu": 96 << 20, "cuda": 1 << 30}
_SILENT_ABOVE = 0.3  # the CTC probability of an empty transcript
_LOOP = re.compile(r"(.{1,80}?)\1{2,}.{0,80}$", re.DOTALL)


@dataclass(frozen=True)
class Hypothesis:
    text: str
    looped: bool  # stopped at the token limit for its clip's length, not by the model
    tokens: list[int]  # the text's, without the prefix or the end


@dataclass(frozen=True)
class DecodedBatch:
    indices: list[int]
    hypotheses: list[Hypothesis]
    # So that a further pass, such as one for word times, need not encode the clips again.
    decoder: Decoder  # its logits cover the run's tokens, in order
    audio: tuple[Tensor, ...]  # as from `Decoder.project_audio`
    clips: Layout


def decode(
    recogniser: Recogniser, features: FeatureStore, languages: Sequence[str], dtype: torch.dtype, greedy: bool = False
) -> list[Hypothesis]:
    """By the run's own beam search, or else greedily by the decoder alone. Processes share the work."""
    listener = _Listener(recogniser, features, languages, dtype, greedy)
    progress = tqdm(
        total=len(features), desc="Decoding", unit="clip", leave=False, disable=None if is_main_process() else True
    )

    def decode_batch(indices: list[int]) -> dict[int, Hypothesis]:
        hypotheses = listener.decode(indices).hypotheses
        progress.update(len(indices))
        return dict(zip(indices, hypotheses, strict=True))

    with progress:
        decoded = share_out(decode_batch, list(listener.batches()))
    hypotheses = {index: hypothesis for batch in decoded for index, hypothesis in batch.items()}
    return [hypotheses[index] for index in range(len(features))]


def decode_batches(
    recogniser: Recogniser, features: FeatureStore, languages: Sequence[str], dtype: torch.dtype, greedy: bool = False
) -> Iterator[DecodedBatch]:
    """As `decode`, a batch at a time and all in this process."""
    listener = _Listener(recogniser, features, languages, dtype, greedy)
    return map(listener.decode, listener.batches())


class _Listener:
    def __init__(
        self, recogniser: Recogniser, features: FeatureStore, languages: Sequence[str], dtype: torch.dtype, greedy: bool
    ) -> None:
        model, vocabulary, self._speller = recogniser.model, recogniser.vocabulary, recogniser.speller
        self._recogniser, self._features, self._device = recogniser, features, model.device
        self._codes = [vocabulary.language_tokens[language] for language in languages]
        self._beams = 1 if greedy else recogniser.beams
        self._token_ids = recogniser.token_ids
        self._softmax = torch.tensor(self._token_ids, device=model.device)
        self._encoder, self._decoder = Encoder(model.get_encoder(), dtype), Decoder(model, dtype, self._softmax)
        self._ctc = recogniser.guides.ctc.to(model.device) if recogniser.guides.ctc and self._beams > 1 else None
        self._text_models = recogniser.text_models if self._beams > 1 else {}

    def batches(self) -> Iterator[list[int]]:
        """Clips of like length together, longest first, so that they finish together."""
        config, counts = self._recogniser.model.config, self._features.frame_counts
        row_bytes = 2 * config.decoder_layers * config.d_model * self._decoder.dtype.itemsize
        row_bytes += row_bytes * (self._beams // 4) + (16 * len(self._token_ids) if self._ctc else 0)
        frames = _BATCH_BYTES.get(self._device.type, _BATCH_BYTES["cpu"]) // row_bytes * FRAMES_PER_POSITION
        remaining = sorted(range(len(counts)), key=lambda index: -counts[index])
        while remaining:
            size = max(1, frames // self._recogniser.window(counts[remaining[0]]))
            yield remaining[:size]
            remaining = remaining[size:]

    @torch.inference_mode()
    def decode(self, indices: list[int]) -> DecodedBatch:
        features = [self._features[index] for index in indices]
        guides, windows = self._recogniser.guides, [self._recogniser.window(len(each)) for each in features]
        inner, encoded, clips = self._encoder.hear_with_layer(guides.ctc_layer, features, windows)
        audio = self._decoder.project_audio(encoded)
        codes, end = [self._codes[index] for index in indices], self._token_ids.index(self._speller.end_id)
        prefix = torch.tensor(list(map(self._speller.prefix, codes)), device=self._device)

        reading = self._decoder, audio, clips, prefix, self._beams, self._softmax
        decoder = DecoderOpinion(*reading) if self._ctc or self._beams == 1 else PatientOpinion(end, *reading)
        has_texts = all(code in self._text_models for code in codes)
        ctc_weight = guides.weights.ctc if has_texts else guides.weights.ctc_without_texts
        opinions: list[tuple[float, Opinion]] = [(1 - ctc_weight if self._ctc else 1, decoder)]
        limits = list(map(self._token_limit, features))
        if self._ctc:
            heard = self._ctc(inner.split(clips.lengths))[:, : clips.longest].log_softmax(dim=2)
            ctc = CtcOpinion(heard, padded_rows(clips)[1], self._beams, end)
            opinions.append((ctc_weight, ctc))
            # The decoder never met a clip without words, and would outvote the head on one.
            silent = (ctc.next_scores()[:, 0, end].exp() > _SILENT_ABOVE).tolist()
            limits = [0 if quiet else limit for quiet, limit in zip(silent, limits, strict=True)]
        if has_texts:
            opinions.append((1, TextOpinion([self._text_models[code] for code in codes], self._beams, self._device)))
            if guides.text_network:
                spelling = TextNetworkOpinion(guides.text_network.to(self._device), codes, self._beams, end)
                opinions.append((guides.weights.text_network, spelling))

        written = search(opinions, torch.tensor(limits, device=self._device), self._beams, end)
        hypotheses = [self._hypothesis(each, limit) for each, limit in zip(written, limits, strict=True)]
        return DecodedBatch(indices, hypotheses, self._decoder, audio, clips)

    def _token_limit(self, features: Tensor) -> int:
        if is_steady(features):
            return 0
        return min(self._recogniser.vocabulary.token_limit(len(features) / FRAMES_PER_S), self._speller.room)

    def _hypothesis(self, written: list[int], limit: int) -> Hypothesis:
        tokens = [self._token_ids[place] for place in written[:limit]]
        text, looped = self._speller.read(tokens), 0 < limit <= len(tokens)
        if looped and self._beams > 1:
            text = _LOOP.sub(r"\1", text).strip()
            tokens = self._speller.spell(text, self._recogniser.vocabulary.by_character)
        return Hypothesis(text, looped, tokens)
