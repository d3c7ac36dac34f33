import pytest
import torch

from quasr_hf.scores.alignment import ANY_LETTER, align, ctc_agreement, pair_up


class Letters:
    symbols = ["", "a", "b", "c", ANY_LETTER]

    def spell(self, word):
        return [self.symbols.index(letter) if letter in "abc" else 4 for letter in word if letter != "-"]

    def emissions(self, clips, transcripts):
        return [HEARD]


def aligned(words):
    [pair] = pair_up(Letters(), None, [words])
    return align(pair, Letters.symbols)


def emission(*frames):
    """Each frame is its likeliest symbol and that symbol's probability. The others share the rest."""
    table = torch.stack([torch.full((4,), (1 - probability) / 3) for _, probability in frames])
    for row, (symbol, probability) in zip(table, frames, strict=True):
        row["_abc".index(symbol)] = probability
    return table.log()


HEARD = emission(("a", 0.9), ("a", 0.7), ("_", 0.9), ("b", 0.6), ("_", 0.9), ("c", 0.5), ("_", 0.9))


def test_eq_2_to_4():
    found = aligned(["ab", "c"])
    # "ab": the spans score 0.8 and 0.6, whatever their lengths, and the word lasts 4 frames. "c": 0.5, 1 frame.
    assert found.a_word == pytest.approx((0.7 * 4 + 0.5 * 1) / 5)
    assert found.a_ctc == 1
    assert found.a_raw == pytest.approx((0.66 + 1) / 2)


@pytest.mark.parametrize(
    ("transcript", "heard", "expected"),
    [("abcd", "abd", 0.75), ("abcd", "abxde", 0.5), ("a", "bbbb", 0), ("ab", "", 0)],
)
def test_eq_3(transcript, heard, expected):
    assert ctc_agreement(transcript, heard) == expected


def test_a_letter_too_rare_to_learn_is_not_held_against_a_transcript():
    found = aligned(["aʘ", "c"])
    assert found.a_ctc == 1
    assert found.a_word == pytest.approx((0.8 * 2 + 0.5) / 3)


@pytest.mark.parametrize(
    ("words", "note"),
    [
        (["abcabcab"], "too long"),
        (["aaaaa"], "too long"),
        (["-"], "no letter"),
        (["ʘ"], "no letter"),
        ([], "no letter"),
    ],
)
def test_what_cannot_be_aligned_scores_lowest_and_says_why(words, note):
    found = aligned(words)
    assert (found.a_word, found.a_ctc, found.a_raw) == (0, 0, 0)
    assert note in found.note
