import pytest

from quasr_hf import ErrorRates, Orthography, QuasrError


def test_errors_are_pooled_after_normalising():
    rates = ErrorRates().compute(references=["P̃ata, m̃ol.", "ā"], predictions=["pata m̃ol", "a\u0304"])
    assert rates == pytest.approx({"wer": 100 / 3, "cer": 100 / 11})


def test_an_empty_hypothesis_and_declared_letters():
    rates = ErrorRates().compute(references=["a: b", "cd"], predictions=["a b", ""], orthography=Orthography(":"))
    assert rates == pytest.approx({"wer": 200 / 3, "cer": 50})


def test_no_reference_words_is_an_error_not_a_perfect_score():
    with pytest.raises(QuasrError, match="no reference words"):
        ErrorRates().compute(references=["..."], predictions=[""])
