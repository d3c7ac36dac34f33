import csv
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quasr_hf import QuasrError
from quasr_hf.files import write_csv
from quasr_hf.training.given_weights import read_given_weights
from tests.corpus.samples import damaged

ROWS = pd.DataFrame({"id": ["a", "b"], "language": "erk"})
IDS = st.text("ab=+-@,;|\"' é", max_size=6).map(lambda text: f"{text.lstrip(chr(39) + ' ')}z")


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(weights=st.dictionaries(IDS, st.floats(1e-9, 1e9), min_size=1))
def test_our_own_table_gives_back_any_weights_and_holds_no_formula(tmp_path_factory, weights):
    write_csv(path := tmp_path_factory.getbasetemp() / "weights.csv", ["id", "weight"], reversed(weights.items()))
    rows = pd.DataFrame({"id": list(weights), "language": "erk"})
    assert read_given_weights(path, rows).tolist() == list(weights.values())
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not any(row[0].startswith(tuple("=+-@")) for row in csv.reader(file))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'"id,weight"\n"a,1"\n"b,2"', 'line 1: the header needs one cell "id"'),
        (b"id,weight,Weight\na,1,2\nb,2,1", 'one cell "weight"'),
        (b"id,weight\na,1e308\nb,1e308", "line 2.*scale them down"),
        (b"id;weight\na;1,250\nb;1", "line 2.*with a point"),
        (b"PK\x03\x04\xff", "CSV UTF-8"),
    ],
)
def test_an_unusable_table_is_named(tmp_path, content, message):
    (path := tmp_path / "given.csv").write_bytes(content)
    with pytest.raises(QuasrError, match=f"given.csv.*{message}"):
        read_given_weights(path, ROWS)


def test_a_decimal_comma_is_read(tmp_path):
    (path := tmp_path / "given.csv").write_text("id;weight\na;0,125\nb;1,5")
    assert read_given_weights(path, ROWS).tolist() == [0.125, 1.5]


def test_a_damaged_table_gives_a_message_or_usable_weights(tmp_path):
    generator, path = random.Random(0), tmp_path / "given.csv"
    for _ in range(200):
        path.write_bytes(damaged('id,note,weight\na,"x, y",0.5\nb,,2\n', generator).encode())
        with suppress(QuasrError):
            weights = read_given_weights(path, ROWS)
            assert weights.min() >= 0 and 0 < weights.sum() < np.inf
