"""A small recurrent model of a run's texts. It spells words that the n-grams have never seen, by their parts."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_EMBEDDING, _WIDTH = 64, 256
_INPUT_DROPOUT, _OUTPUT_DROPOUT = 0.3, 0.5

Memory = tuple[Tensor, Tensor]  # each [1, texts, width]


class TextNetwork(nn.Module):
    """Tokens are numbered by their place in the softmax, and languages by the order of their Whisper codes.

    The end token also stands before each text.
    """

    def __init__(self, tokens: int, codes: Sequence[str]) -> None:
        super().__init__()
        self._codes = sorted(codes)
        self.tokens, self.languages = nn.Embedding(tokens, _EMBEDDING), nn.Embedding(len(codes), _EMBEDDING)
        nn.init.zeros_(self.languages.weight)
        self.recurrence = nn.LSTM(_EMBEDDING, _WIDTH, batch_first=True)
        self.output = nn.Linear(_WIDTH, tokens)

    def numbers_of(self, codes: Sequence[str]) -> Tensor:
        return torch.tensor(list(map(self._codes.index, codes)), device=self.output.weight.device)

    def forward(self, tokens: Tensor, languages: Tensor, memory: Memory | None = None) -> tuple[Tensor, Memory]:
        """The log-probabilities of what follows each of [texts, length] tokens, and the memory to go on from."""
        read = functional.dropout(self.tokens(tokens), _INPUT_DROPOUT, self.training)
        hidden, after = self.recurrence(read + self.languages(languages)[:, None], memory)
        return self.output(functional.dropout(hidden, _OUTPUT_DROPOUT, self.training)).log_softmax(dim=2), after
