import numpy as np
import pytest
import torch
from transformers import WhisperFeatureExtractor

from quasr_hf.whisper.features import fill_window, log_mel, trim_padding


@pytest.mark.parametrize("mel_bins", [80, 128])
@pytest.mark.parametrize("length", [1600, 16_000, 47_961, 479_700, 480_000])
def test_features_are_the_stock_extractors(mel_bins, length):
    samples = np.random.default_rng(0).normal(0, 0.1, length).astype(np.float32)
    extractor = WhisperFeatureExtractor(feature_size=mel_bins)
    stock = extractor(samples, sampling_rate=16_000, return_tensors="pt").input_features[0].T
    ours = log_mel(samples, mel_bins)
    torch.testing.assert_close(fill_window(ours, 3000), stock, atol=1e-4, rtol=0)
    assert torch.equal(fill_window(trim_padding(stock), 3000), stock)
    assert len(ours) - 1 <= len(trim_padding(stock)) <= len(ours)
