from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import GenerationConfig, WhisperProcessor

from quasr_hf.recognition.decoding import decode
from quasr_hf.whisper.features import fill_window
from quasr_hf.whisper.guides import Guides
from quasr_hf.whisper.heads import Heads
from quasr_hf.whisper.loading import Recogniser, load_whisper
from quasr_hf.whisper.search_weights import SearchWeights
from quasr_hf.whisper.store import FeatureStore
from quasr_hf.whisper.text_network import TextNetwork
from quasr_hf.whisper.vocabulary import Vocabulary
from tests.miniature import DEVICES, save_whisper, with_lora

LETTERS_AND_END = [25, *range(64, 72), 50257]  # ":" is among the tokens that Whisper's own settings ban


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_whisper(tmp_path_factory.mktemp("lively"), init_std=0.5)


@pytest.fixture(scope="module")
def features():
    random = np.random.default_rng(0)
    swelling = [random.normal(0, 0.02 * n, 5000 * n) * np.linspace(0.1, 1, 5000 * n) for n in range(1, 10)]
    return FeatureStore([clip.astype("float32") for clip in swelling], 80)


def recogniser(folder, device, short_window):
    vocabulary = Vocabulary({"erk": "mi"}, True, LETTERS_AND_END, tokens_per_s=4.0, usual_clip_s=3, longest_clip_s=6)
    model = with_lora(load_whisper(folder)).to(device)
    return Recogniser(model, WhisperProcessor.from_pretrained(folder), vocabulary, short_window)


@pytest.mark.parametrize("device", DEVICES)
def test_a_saved_run_decodes_as_stock_generate_does(folder, features, device, tmp_path):
    recogniser(folder, "cpu", short_window=False).save(tmp_path)
    loaded = Recogniser.load(tmp_path)
    padded = torch.stack([fill_window(features[n], 3000).T.float() for n in range(len(features))])
    settings = GenerationConfig.from_pretrained(tmp_path, max_new_tokens=30)
    stock = loaded.model.generate(input_features=padded, generation_config=settings, force_unique_generate_call=True)
    expected = loaded.processor.batch_decode(stock, skip_special_tokens=True)
    loaded.model.to(device)
    hypotheses = decode(loaded, features, ["erk"] * len(features), torch.float32)
    limits = [loaded.vocabulary.token_limit(frames / 100) for frames in features.frame_counts]
    assert len(set(expected)) > 2
    assert [each.text for each in hypotheses] == [text[:n] for text, n in zip(expected, limits, strict=True)]
    assert [each.looped for each in hypotheses] == [len(text) >= n for text, n in zip(expected, limits, strict=True)]


@pytest.mark.parametrize("device", DEVICES)
def test_a_transcript_does_not_depend_on_the_rest_of_its_batch(folder, features, device, monkeypatch):
    arguments = (
        recogniser(folder, device, short_window=True),
        features,
        ["erk"] * len(features),
        torch.float32,
    )
    together = decode(*arguments)
    monkeypatch.setattr("quasr_hf.recognition.decoding._BATCH_BYTES", {"cpu": 1})
    assert decode(*arguments) == together
    assert len({len(each.text) for each in together}) > 2


def test_silence_hiss_and_hum_give_no_words(folder):
    hiss, hum = np.random.default_rng(0).normal(0, 0.05, 40000), 0.1 * np.sin(np.arange(40000) * 0.02)
    clips = [np.zeros(40000), hiss, hum + hiss / 100, hiss * np.linspace(0.1, 1, 40000)]
    store = FeatureStore([clip.astype("float32") for clip in clips], 80)
    *steady, swelling = decode(recogniser(folder, "cpu", True), store, ["erk"] * 4, torch.float32)
    assert [(each.text, each.looped) for each in steady] == [("", False)] * 3
    assert swelling.text


def guided(folder, device, **guides):
    return replace(recogniser(folder, device, short_window=True), beams=4, guides=Guides(**guides))


@pytest.mark.parametrize("device", DEVICES)
def test_every_guide_counts_and_a_saved_search_does_not_depend_on_the_batch(
    folder, features, device, tmp_path, monkeypatch
):
    torch.manual_seed(0)
    width, network = load_whisper(folder).config.d_model, TextNetwork(len(LETTERS_AND_END), ["mi"]).eval()
    network.output.weight.data *= 50  # or it would have no opinion
    guides = {
        "ctc": Heads(1, width, len(LETTERS_AND_END)).eval(),
        "ctc_layer": 1,
        "texts": {"mi": ["abc:de", "hgf"]},
        "text_network": network,
        "weights": SearchWeights(ctc=0.6),
    }
    original, arguments = guided(folder, device, **guides), (features, ["erk"] * len(features), torch.float32)
    together = decode(original, *arguments)
    for left_out in guides:
        rest = {name: guide for name, guide in guides.items() if name != left_out}
        assert decode(guided(folder, device, **rest), *arguments) != together, left_out
    original.save(tmp_path)
    loaded = Recogniser.load(tmp_path)
    loaded.model.to(device)
    monkeypatch.setattr("quasr_hf.recognition.decoding._BATCH_BYTES", {"cpu": 1})
    assert decode(loaded, *arguments) == together


@pytest.mark.parametrize(("texts", "expected"), [({"mi": ["abc"]}, [0.25, 0.75, 1]), ({}, [0.875, 0.125])])
def test_the_ctc_head_has_another_weight_without_the_texts(folder, features, monkeypatch, texts, expected):
    given = []

    def search(opinions, limits, *_):
        given.append([weight for weight, _ in opinions])
        return [[]] * len(limits)

    monkeypatch.setattr("quasr_hf.recognition.decoding.search", search)
    head = Heads(1, load_whisper(folder).config.d_model, len(LETTERS_AND_END)).eval()
    weights = SearchWeights(ctc=0.75, ctc_without_texts=0.125)
    decode(guided(folder, "cpu", ctc=head, texts=texts, weights=weights), features, ["erk"] * 9, torch.float32)
    assert given == [expected]


def test_a_search_that_repeats_itself_keeps_one_turn_of_the_loop(folder, features, monkeypatch):
    looping = [4, *[1, 2, 3] * 20]  # "dabcabc..."
    monkeypatch.setattr("quasr_hf.recognition.decoding.search", lambda _, limits, *__: [looping] * len(limits))
    hypotheses = decode(guided(folder, "cpu"), features, ["erk"] * len(features), torch.float32)
    assert {(each.text, each.looped) for each in hypotheses} == {("dabc", True)}


def test_a_clip_in_which_the_ctc_head_hears_nothing_has_no_words(folder, features):
    deaf = Heads(1, load_whisper(folder).config.d_model, len(LETTERS_AND_END)).eval()
    deaf.output.bias.data[..., -1] = 30
    hypotheses = decode(guided(folder, "cpu", ctc=deaf), features, ["erk"] * len(features), torch.float32)
    assert {each.text for each in hypotheses} == {""}


def test_an_unguided_search_does_not_prefer_an_unlikely_end_to_a_long_text(folder, features, monkeypatch):
    def spelling_out(self):
        """Twelve doubtful letters cost 12 in all, and ending before them 6."""
        scores = torch.full((len(self._audible), self._beams, len(LETTERS_AND_END)), -20.0)
        written = self._text[0].shape[2] - 4
        scores[..., 1 + written % 8], scores[..., -1] = (-1, -6) if written < 12 else (-20, 0)
        return scores

    monkeypatch.setattr("quasr_hf.recognition.opinions.DecoderOpinion.next_scores", spelling_out)
    hypotheses = decode(guided(folder, "cpu"), features, ["erk"] * len(features), torch.float32)
    assert {each.text for each in hypotheses} == {"abcdefghabcd"}
