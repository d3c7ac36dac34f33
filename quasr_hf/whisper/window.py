"""The short window for a stock transformers model, which otherwise accepts only 30 s."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from quasr_hf.whisper.features import FRAMES_PER_POSITION, fill_window


def pad_windows(clips: Sequence[Tensor], windows: Sequence[int]) -> Tensor:
    """[clips, mel_bins, frames], with zeros past each window: what a convolution assumes at an edge."""
    filled = [fill_window(clip, window) for clip, window in zip(clips, windows, strict=True)]
    return pad_sequence(filled, batch_first=True).mT.float()


@contextmanager
def limited_to_windows(model: Any, windows: Sequence[int]) -> Iterator[None]:
    """Within the block the model takes `pad_windows` features, and each clip attends to its own window alone."""
    encoder, decoder = model.get_encoder(), model.get_decoder()
    full = encoder.config.max_source_positions
    lengths = torch.tensor(windows, device=encoder.conv1.weight.device) // FRAMES_PER_POSITION
    longest = max(windows) // FRAMES_PER_POSITION
    outside = (torch.arange(longest, device=lengths.device) >= lengths[:, None])[:, None, None]

    def add_mask(_: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        hidden = args[0] if args else kwargs["hidden_states"]
        mask = hidden.new_zeros(outside.shape).masked_fill(outside, -torch.inf)
        return args, {**kwargs, "attention_mask": mask.expand(-1, 1, hidden.shape[1], -1)}

    with ExitStack() as hooks:
        if len(set(windows)) > 1:
            hearing = [layer.self_attn for layer in encoder.layers]
            for attention in hearing + [layer.encoder_attn for layer in decoder.layers]:
                hooks.enter_context(attention.register_forward_pre_hook(add_mask, with_kwargs=True))
        encoder.config.max_source_positions = encoder.embed_positions.num_embeddings = longest
        try:
            yield
        finally:
            encoder.config.max_source_positions = encoder.embed_positions.num_embeddings = full
