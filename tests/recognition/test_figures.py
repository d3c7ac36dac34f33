import json

import jiwer
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from quasr_hf import QuasrError
from quasr_hf.recognition.figures import also_in_train, measure
from quasr_hf.recognition.intervals import bootstrap_intervals


def predictions(*rows):
    return pd.DataFrame(rows, columns=["language", "speaker", "reference", "hypothesis"]).assign(looped=False)


def test_the_interval_of_one_word_utterances_is_the_binomial_one():
    errors = (np.arange(400) < 100)[:, None].astype(int)
    assert bootstrap_intervals(errors, np.ones_like(errors))[0] == pytest.approx(
        binom.ppf([0.025, 0.975], 400, 0.25) / 4, abs=0.5
    )


def test_errors_are_resampled_with_their_lengths():
    lengths = np.arange(1, 41)[:, None] * [5, 10]
    assert bootstrap_intervals(lengths // [5, 2], lengths) == [[20, 20], [50, 50]]


def test_intervals_cover_the_true_rate_when_errors_cluster_in_utterances():
    random, covered = np.random.default_rng(1), 0
    for _ in range(200):
        lengths = random.integers(3, 20, (100, 1))
        [(low, high)] = bootstrap_intervals(random.binomial(lengths, random.beta(1, 3, (100, 1))), lengths)
        covered += low <= 25 <= high
    assert 180 <= covered <= 198


def test_an_interval_ignores_the_order_of_the_utterances():
    errors, lengths = np.random.default_rng(0).integers(1, 9, (2, 30, 2))
    assert bootstrap_intervals(errors, lengths) == bootstrap_intervals(errors[::-1], lengths[::-1])


def test_rates_agree_with_jiwer():
    random = np.random.default_rng(0)
    said, heard = ([" ".join(random.choice(["a", "p̃a", "ku"], n)) for n in random.integers(0, 6, 50)] for _ in "ab")
    measured = measure(predictions(*(("erk", "", *pair) for pair in zip(said, heard, strict=True))))
    assert (measured["wer"], measured["cer"]) == pytest.approx(
        (100 * jiwer.wer(said, heard), 100 * jiwer.cer(said, heard))
    )
    assert measured["cer_interval"][0] < measured["cer"] < measured["cer_interval"][1]
    assert measured["by_speaker"] == {}


def test_figures_by_language_and_by_speaker():
    table = predictions(
        *[("erk", "A", "ab cd", "ab ce")] * 5, ("lpa", "A", "ab", "ababab"), ("lpa", "", "a", "a"), ("lpa", "B", "", "")
    )
    table = table.assign(looped=table["hypothesis"] == "ababab").set_axis(range(8, 0, -1))
    measured = json.loads(json.dumps(measure(table), allow_nan=False))
    speakers = {name: (own["wer"], own["cer"], own["cer_interval"]) for name, own in measured["by_speaker"].items()}
    assert speakers == {"A (erk)": (50, 20, [20, 20]), "A (lpa)": (100, 200, None)}
    lelepa = measured["by_language"]["lpa"]
    assert (lelepa["utterances"], lelepa["wer"], lelepa["looped"]) == (3, 50, 1)
    assert measured["cer_from_loops"] == pytest.approx(100 * 4 / 28)


def test_no_reference_words_is_an_error():
    with pytest.raises(QuasrError, match="no reference words"):
        measure(predictions(("erk", "A", "", "ab")))


def test_what_test_shares_with_train():
    columns = ["language", "speaker", "item", "recording", "start"]
    train = [("erk", "A + B", "NT1", "story", 0), ("erk", "", "NT1", "1", 0), ("lpa", "C", "NT1", "song", 3)]
    test = [
        ("erk", "B", "NT1", "story", 5),
        ("erk", "B + C", "NT2", "story", 9),  # another item's recording
        ("erk", "C", "NT1", "song", 1),  # these names are in train for another language
        ("erk", "", "NT1", "1", 0),  # another file of the same name
    ]
    assert also_in_train(pd.DataFrame(test, columns=columns), pd.DataFrame(train, columns=columns)) == {
        "speakers": {"named": 2, "shared": 1, "utterances": 2},
        "recordings": {"named": 4, "shared": 1, "utterances": 1},
    }


def test_a_foreign_dataset_may_have_numbers_for_speakers_and_no_recordings():
    rows = pd.DataFrame({"language": "erk", "speaker": pd.array([7, None], dtype="Int64")})
    shared = also_in_train(rows, rows)
    assert (shared["speakers"]["utterances"], shared["recordings"]["named"]) == (1, 0)
