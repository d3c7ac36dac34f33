"""How much each guide counts in a beam search. A run keeps its own, as they suit the guides that it was given."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchWeights:
    ctc: float = 0.4  # the decoder has the rest
    text_network: float = 0.4
    long_ngrams: float = 0.5
    short_ngrams: float = -0.7
    new_word: float = -2.0  # where none is expected
    ctc_without_texts: float = 0.3  # as in a run from the Hub
