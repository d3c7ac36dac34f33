"""What guides a beam search beside the decoder: a CTC head over the tuned encoder, and text for n-grams."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from safetensors.torch import save_file

from quasr_hf.files import write_json, written_whole
from quasr_hf.whisper.file_names import CTC_FILE, TEXTS_FILE
from quasr_hf.whisper.heads import Heads
from quasr_hf.whisper.saved_files import read_object, read_tensors, reading, require
from quasr_hf.whisper.vocabulary import Vocabulary

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Guides:
    ctc: Heads | None = None  # over the restricted softmax's tokens, with the blank in the end token's place
    texts: dict[str, list[str]] = field(default_factory=dict)  # by Whisper language code

    @property
    def names(self) -> list[str]:
        """Saved with a run, so that a lost file is noticed."""
        return ["ctc"] * bool(self.ctc) + ["ngrams"] * bool(self.texts)

    def save(self, folder: Path) -> None:
        if self.ctc:
            with written_whole(folder / CTC_FILE) as partial:
                save_file(self.ctc.state_dict(), partial)
        if self.texts:
            write_json(folder / TEXTS_FILE, self.texts)

    @classmethod
    def load(cls, folder: Path, names: Collection[str], vocabulary: Vocabulary, encoder_width: int) -> Self:
        """The guides in the folder, which was saved with those of these names."""
        ctc, texts = None, {}
        if "ctc" in names or (folder / CTC_FILE).is_file():
            with reading(folder / CTC_FILE) as path:
                ctc = Heads(1, encoder_width, len(vocabulary.token_ids or ())).eval()
                ctc.load_state_dict(read_tensors(path))
        if (folder / TEXTS_FILE).is_file():
            with reading(folder / TEXTS_FILE) as path:
                texts = read_object(path)
                is_own = vocabulary.token_ids and texts.keys() == set(vocabulary.language_tokens.values())
                require(is_own, "its languages are not this run's")
                require(all(map(_is_list_of_texts, texts.values())), "a language has no list of texts")
        elif "ngrams" in names:
            logger.warning("Like any run from the Hub, this one has no %s, so it may make more errors.", TEXTS_FILE)
        return cls(ctc, texts)


def _is_list_of_texts(texts: object) -> bool:
    return isinstance(texts, list) and bool(texts) and all(isinstance(text, str) for text in texts)
