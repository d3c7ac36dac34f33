"""What guides a beam search beside the decoder: a CTC head within the tuned encoder, and the run's texts."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors.torch import save_file

from quasr_hf.files import write_json, written_whole
from quasr_hf.whisper.file_names import CTC_FILE, DECODING_FILE, TEXT_NETWORK_FILE, TEXTS_FILE
from quasr_hf.whisper.heads import Heads
from quasr_hf.whisper.saved_files import read_object, read_tensors, reading, require
from quasr_hf.whisper.search_weights import SearchWeights
from quasr_hf.whisper.text_network import TextNetwork
from quasr_hf.whisper.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

# What a run of format 1 leaves unsaid.
_FORMAT_1: dict[str, Any] = {
    "guides": [],
    "ctc_layer": None,
    "search_weights": asdict(
        SearchWeights(
            ctc=0.3, text_network=0, long_ngrams=0.7, short_ngrams=-0.55, new_word=-1.7, ctc_without_texts=0.3
        )
    ),
}


@dataclass(frozen=True)
class Guides:
    ctc: Heads | None = None  # over the restricted softmax's tokens, with the blank in the end token's place
    ctc_layer: int | None = None  # the encoder layer that it hears, counted from 1; None for the last
    texts: dict[str, list[str]] = field(default_factory=dict)  # by Whisper language code
    text_network: TextNetwork | None = None  # fitted on the texts
    weights: SearchWeights = field(default_factory=SearchWeights)

    @property
    def names(self) -> list[str]:
        """Saved with a run, so that a lost file is noticed."""
        guides = {"ctc": self.ctc, "ngrams": self.texts, "text_network": self.text_network}
        return [name for name, guide in guides.items() if guide]

    @property
    def settings(self) -> dict[str, Any]:
        return {"guides": self.names, "ctc_layer": self.ctc_layer, "search_weights": asdict(self.weights)}

    def save(self, folder: Path) -> None:
        for name, network in ((CTC_FILE, self.ctc), (TEXT_NETWORK_FILE, self.text_network)):
            if network:
                with written_whole(folder / name) as partial:
                    save_file(network.cpu().state_dict(), partial)  # on a GPU, an LSTM's weights share memory
        if self.texts:
            write_json(folder / TEXTS_FILE, self.texts)

    @classmethod
    def load(cls, folder: Path, settings: Mapping[str, Any], vocabulary: Vocabulary, config: Any) -> Self:
        """The guides in the folder, which was saved with these settings for a Whisper of this config."""
        with reading(folder / DECODING_FILE):
            settings = {**_FORMAT_1, **settings}
            names, layer = list(settings["guides"]), settings["ctc_layer"]
            weights = SearchWeights(**settings["search_weights"])
            require(all(map(math.isfinite, astuple(weights))), "a search weight is not a number")
            is_layer = layer is None or (type(layer) is int and 0 < layer <= config.encoder_layers)
            require(is_layer, "ctc_layer is not a layer of the encoder")
        tokens, ctc = len(vocabulary.token_ids or ()), None
        if "ctc" in names or (folder / CTC_FILE).is_file():
            with reading(folder / CTC_FILE) as path:
                ctc = Heads(1, config.d_model, tokens).eval()
                ctc.load_state_dict(read_tensors(path))
        if not (folder / TEXTS_FILE).is_file():
            if "ngrams" in names:
                logger.warning("Like any run from the Hub, this one has no %s, so it may make more errors.", TEXTS_FILE)
            return cls(ctc, layer, weights=weights)
        with reading(folder / TEXTS_FILE) as path:
            texts = read_object(path)
            is_own = tokens and texts.keys() == set(vocabulary.language_tokens.values())
            require(is_own, "its languages are not this run's")
            require(all(map(_is_list_of_texts, texts.values())), "a language has no list of texts")
        network = None
        if "text_network" in names:
            with reading(folder / TEXT_NETWORK_FILE) as path:
                network = TextNetwork(tokens, list(texts)).eval()
                network.load_state_dict(read_tensors(path))
        return cls(ctc, layer, texts, network, weights)


def _is_list_of_texts(texts: object) -> bool:
    return isinstance(texts, list) and bool(texts) and all(isinstance(text, str) for text in texts)
