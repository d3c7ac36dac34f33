import pytest
from datasets import Dataset, DatasetDict

from quasr_hf import QuasrError, add_weights

SCORES = Dataset.from_dict(
    {
        "id": ["a", "b", "c", "d", "e"],
        "language": ["erk", "erk", "erk", "llp", "llp"],
        "q_raw": [0.9, 0.5, 0.7, 0.1, 0.2],
        "t_raw": [1.0, 1.0, 1.0, 1.0, 1.0],
        "a_word": [0.3, 0.2, 0.1, 0.5, 0.6],
        "a_ctc": [0.3, 0.1, 0.2, 0.5, 0.6],
        "q_score": [0.0] * 5,  # stale
    }
)
LEARNABILITY = {"a": 0.5, "b": 0.4, "c": 0.6, "d": 0.2, "e": 0.1}
# erk: R = 1, 5/12, 7/12 and U = 30/60, 10/60, 21/60. llp: R = 1/2, 1 and U = 0.1, 0.1.
AQ_WEIGHTS = [90 / 61, 30 / 61, 63 / 61, 1, 1]


def test_weights_average_one_in_each_language():
    assert add_weights(SCORES, "AQ", LEARNABILITY)["sample_weight"][:] == pytest.approx(AQ_WEIGHTS)


def test_scores_are_joined_on_id():
    features = SCORES.select_columns("id").select([4, 3, 2, 1, 0])
    weighted = add_weights(features, "AQ", LEARNABILITY, scores=SCORES)
    assert weighted.column_names == ["id", "sample_weight"]
    assert weighted["sample_weight"][:] == pytest.approx(AQ_WEIGHTS[::-1])


def test_ranks_are_taken_afresh_over_the_rows_that_are_left():
    weighted = add_weights(add_weights(SCORES, "C", LEARNABILITY).select([0, 1]), "AQ", LEARNABILITY)
    assert weighted["sample_weight"][:] == pytest.approx([10 / 7, 4 / 7])


def test_learnability_alone_needs_no_scores_or_ids_and_keeps_a_transform():
    dataset = Dataset.from_dict({"x": [1, 2]}).with_transform(lambda rows: {"y": rows["x"]})
    weighted = add_weights(dataset, "C", {0: 0.1, 1: 0.3})
    assert weighted.with_format(None)["sample_weight"][:] == pytest.approx([0.5, 1.5])
    assert weighted[1] == {"y": 2}


def test_auto_weights_by_trust_and_evenly_where_there_is_none(caplog):
    weighted = add_weights(SCORES.add_column("trust", [0.9, 0.1, 0.5, None, None]), "auto")
    # The trusted row's a_word is 0.3, so 1, 4/9 and 1/9 of the rows are heard, and that earns half of what trust lacks.
    usable = [0.9 + 0.05, 0.1 + 0.2, 0.5 + 0.25 / 9]
    assert weighted["sample_weight"][:] == pytest.approx([*(3 * each / sum(usable) for each in usable), 1, 1])
    assert "llp was too small or too faulty" in caplog.text


def test_auto_is_trust_alone_where_that_is_the_only_score():
    weighted = add_weights(Dataset.from_dict({"trust": [0.9, 0.1, 0.5]}), "auto")
    assert weighted["sample_weight"][:] == pytest.approx([1.8, 0.2, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: add_weights(SCORES, "XY", LEARNABILITY), "no weighting variant.*ATQ"),
        (lambda: add_weights(SCORES.remove_columns("id").select([1]), "C", {0: 1, 1: 1}), "row numbers cannot"),
        (lambda: add_weights(SCORES, "AQ"), "SampleLossCallback"),
        (lambda: add_weights(SCORES.select_columns("id"), "auto"), "needs trust.*add_scores"),
        (lambda: add_weights(SCORES, "AQ", {"a": 0.5}), "4 of 5 ids have no learnability.*'b'"),
        (lambda: add_weights(SCORES, "AQ", {**LEARNABILITY, "a": float("nan")}), "diverged"),
        (lambda: add_weights(SCORES.remove_columns("a_ctc"), "AQ", LEARNABILITY), "a_ctc.*TQ"),
        (lambda: add_weights(SCORES.select_columns("id"), "AQ", LEARNABILITY), "scores="),
        (lambda: add_weights(SCORES, "AQ", LEARNABILITY, scores=SCORES.select([0])), "have no scores"),
        (lambda: add_weights(SCORES.remove_columns("id"), "AQ", LEARNABILITY, scores=SCORES), "Keep `id`"),
        (lambda: add_weights(SCORES.select([0, 0]), "AQ", LEARNABILITY), "more than once"),
        (lambda: add_weights(DatasetDict(train=SCORES), "AQ", LEARNABILITY), "train split alone"),
    ],
)
def test_mistakes_name_their_fix(call, message):
    with pytest.raises(QuasrError, match=message):
        call()
