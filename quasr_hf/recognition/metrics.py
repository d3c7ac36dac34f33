"""Word and character error rates, pooled over a split."""

from typing import Any

import datasets
import evaluate
import jiwer

from quasr_hf.errors import QuasrError
from quasr_hf.recognition.figures import NO_REFERENCES, NORMALISATION
from quasr_hf.text import PLAIN, Orthography, normalise


class ErrorRates(evaluate.Metric):
    """WER and CER in percent, as an `evaluate` metric that needs no download.

    `ErrorRates().compute(predictions=[...], references=[...])` normalises both sides first.
    Pass `orthography=` for a corpus with declared letters, or None for texts that are normalised already.
    """

    def __init__(self) -> None:
        super().__init__(keep_in_memory=True)

    def _info(self) -> Any:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description=f"WER and CER after normalisation: {NORMALISATION}.",
            citation="",
            features=datasets.Features({"predictions": text, "references": text}),
        )

    def _compute(
        self, predictions: list[str], references: list[str], orthography: Orthography | None = PLAIN
    ) -> dict[str, float]:
        if orthography:
            predictions = [normalise(text, orthography) for text in predictions]
            references = [normalise(text, orthography) for text in references]
        if not any(references):
            raise QuasrError(NO_REFERENCES)
        return {
            "wer": 100 * jiwer.wer(references, predictions),
            "cer": 100 * jiwer.cer(references, predictions),
        }
