import pytest
import torch

from quasr_hf.whisper.network import Encoder
from tests.miniature import FRAMES, MEL_BINS, whisper


@pytest.mark.parametrize("layer", [1, 2, None])
@torch.no_grad()
def test_an_inner_layer_is_heard_as_a_stock_encoder_that_ended_there_would_give_it(layer):
    stock, features = whisper(encoder_layers=3).get_encoder().eval(), torch.randn(FRAMES, MEL_BINS)
    encoder, last = Encoder(stock, torch.float32), stock(features.T[None]).last_hidden_state[0]
    stock.layers = stock.layers[:layer]
    inner = stock(features.T[None]).last_hidden_state[0]
    found = encoder.hear_with_layer(layer, [features], [FRAMES])
    torch.testing.assert_close(found[:2], (inner, last), atol=1e-4, rtol=0)
    torch.testing.assert_close(encoder.up_to(layer or 3).hear([features], [FRAMES])[0], inner, atol=1e-4, rtol=0)
