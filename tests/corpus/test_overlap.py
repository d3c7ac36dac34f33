from quasr_hf.corpus.overlap import Turn, overlap_shares


def test_time_under_two_other_voices_counts_once():
    turns = [Turn(0, 10, "A"), Turn(1, 3, "B"), Turn(2, 4, "C"), Turn(9, 13, "B"), Turn(13, 14, "A")]
    assert overlap_shares(turns) == [0.4, 1, 1, 0.25, 0]


def test_a_voice_does_not_overlap_itself():
    assert overlap_shares([Turn(0, 2, "A"), Turn(1, 3, "A")]) == [0, 0]
