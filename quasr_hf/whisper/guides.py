"""What guides a beam search beside the decoder: a CTC head over the tuned encoder, and text for n-grams."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from safetensors.torch import load_file, save_file

from quasr_hf.files import write_json, written_whole
from quasr_hf.whisper.heads import Heads

CTC_FILE = "ctc_head.safetensors"
TEXTS_FILE = "ngram_texts.json"  # the train transcripts, so it is never uploaded


@dataclass(frozen=True)
class Guides:
    ctc: Heads | None = None  # over the restricted softmax's tokens, with the blank in the end token's place
    texts: dict[str, list[str]] = field(default_factory=dict)  # by Whisper language code

    def save(self, folder: Path) -> None:
        if self.ctc:
            with written_whole(folder / CTC_FILE) as partial:
                save_file(self.ctc.state_dict(), partial)
        if self.texts:
            write_json(folder / TEXTS_FILE, self.texts)

    @classmethod
    def load(cls, folder: Path) -> Self:
        ctc = None
        if (folder / CTC_FILE).is_file():
            weights = load_file(folder / CTC_FILE)
            ctc = Heads(1, len(weights["mean"]), weights["output.bias"].shape[-1]).eval()
            ctc.load_state_dict(weights)
        return cls(ctc, json.loads((folder / TEXTS_FILE).read_bytes()) if (folder / TEXTS_FILE).is_file() else {})
