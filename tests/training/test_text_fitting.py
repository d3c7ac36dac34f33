"""The recurrent model of a run's texts, and its opinion in a search."""

import pytest
import torch

from quasr_hf.recognition.opinions import TextNetworkOpinion
from quasr_hf.training import text_fitting
from quasr_hf.training.text_fitting import fit_text_network
from quasr_hf.whisper.loading import Recogniser, load_processor, load_whisper
from quasr_hf.whisper.text_network import TextNetwork
from quasr_hf.whisper.vocabulary import Vocabulary
from tests.miniature import DEVICES

LETTERS, END = "abcdefgh", 8
TOKEN_IDS = [*range(64, 72), 50257]


def recogniser(folder, device="cpu"):
    vocabulary = Vocabulary({"erk": "mi", "llp": "sw"}, True, TOKEN_IDS, 4.0, usual_clip_s=3, longest_clip_s=6)
    return Recogniser(load_whisper(folder).to(device), load_processor(folder), vocabulary, True)


@torch.no_grad()
def probability_of(network, code, text):
    tokens = torch.tensor([END, *map(LETTERS.index, text), END])
    scores, _ = network(tokens[None, :-1], network.numbers_of([code]))
    return float(scores[0].gather(1, tokens[1:, None]).sum().exp())


@pytest.mark.parametrize("device", DEVICES)
def test_each_language_learns_the_chances_of_its_own_texts(miniature_whisper, device):
    texts = {"sw": ["abc", "abc", "abc", "abd"] * 16, "mi": ["hgfe"] * 64}
    network = fit_text_network(recogniser(miniature_whisper, device), texts, seed=0)
    found = [probability_of(network, code, text) for code in ("sw", "mi") for text in ("abc", "abd", "hgfe")]
    assert found == pytest.approx([0.75, 0.25, 0, 0, 0, 1], abs=0.1)


def test_a_paragraph_is_read_to_its_end_and_a_book_only_in_part(miniature_whisper, monkeypatch):
    read, forward = [], TextNetwork.forward
    monkeypatch.setattr(TextNetwork, "forward", lambda self, *given: read.append(given[0]) or forward(self, *given))
    monkeypatch.setattr(text_fitting, "_LONGEST", 10)
    monkeypatch.setattr(text_fitting, "_MOST_TOKENS", 1000)
    fit_text_network(recogniser(miniature_whisper), {"mi": ["ab" * 49 + "h"] * 20}, seed=0)
    assert {each.shape[1] for each in read} == {10}
    assert sum(each.numel() for each in read) == pytest.approx(1000, rel=0.1)
    assert LETTERS.index("h") in torch.cat(read)


def test_one_short_text_is_enough_and_the_seed_decides_the_result(miniature_whisper):
    fitted = [fit_text_network(recogniser(miniature_whisper), {"mi": ["a"]}, seed) for seed in (0, 0, 1)]
    first, again, other = (probability_of(network, "mi", "a") for network in fitted)
    assert first == again != other


@torch.no_grad()
def test_the_opinion_follows_each_beam_as_a_reading_of_its_whole_text_would():
    torch.manual_seed(0)
    network, codes = TextNetwork(END + 1, ["mi", "sw"]).eval(), ["sw", "mi", "sw"]
    network.languages.weight.normal_()
    opinion, texts = TextNetworkOpinion(network, codes, 2, END), [[[END], [END]] for _ in codes]
    for step in range(4):
        if step == 2:
            opinion.keep(torch.tensor([1, 2]))
            codes, texts = codes[1:], texts[1:]
        parents, tokens = torch.randint(2, (len(codes), 2)), torch.randint(END, (len(codes), 2))
        opinion.extend(parents, tokens)
        texts = [[[*own[parents[n, b]], int(tokens[n, b])] for b in range(2)] for n, own in enumerate(texts)]
        for code, own, found in zip(codes, texts, opinion.next_scores(), strict=True):
            expected, _ = network(torch.tensor(own), network.numbers_of([code] * 2))
            torch.testing.assert_close(found, expected[:, -1])
