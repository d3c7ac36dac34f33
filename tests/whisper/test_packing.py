import pytest
import torch

from quasr_hf.whisper.packing import attend_padded


@pytest.mark.parametrize("causal", [False, True])
def test_the_cpus_bfloat16_attention_agrees_with_torchs(causal):
    query, key, value = torch.randn(3, 2, 4, 9, 16, generator=torch.Generator().manual_seed(0))
    audible = None if causal else (torch.arange(9) < torch.tensor([[4], [9]]))[:, None, None]
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, audible, is_causal=causal)
    found = attend_padded(query.bfloat16(), key.bfloat16(), value.bfloat16(), causal, audible)
    torch.testing.assert_close(found.float(), expected, atol=0.05, rtol=0)
