from collections import Counter
from pathlib import Path

import pytest

from quasr_hf.corpus.splits import Clip, assign_splits, find_leaks, placement_of
from quasr_hf.corpus.utterance import Utterance
from quasr_hf.errors import QuasrError


def clip(key, recording=None, start=0, end=1, speaker="", split="", language="erk", sound=None):
    audio = Path(str(key if recording is None else recording))
    origin = (str(key), language, speaker, "", "unknown", "a.eaf", "tx", audio, audio.name)
    return Clip(Utterance(*origin, start, end, 0, None, 0, "a", "a", split), start, end, sound or str(key))


def sizes(splits):
    return [splits.count(name) for name in ("train", "validation", "test")]


@pytest.mark.parametrize(
    "count, expected",
    [(1, [1, 0, 0]), (2, [1, 0, 1]), (3, [1, 1, 1]), (50, [40, 5, 5]), (1117, [893, 112, 112])],
)
def test_quotas_are_exact(count, expected):
    assert sizes(assign_splits([clip(n) for n in range(count)], "utterance", 0, {})) == expected


def test_the_split_follows_the_seed_and_not_the_order_of_rows():
    clips = [clip(n) for n in range(100)]
    splits = assign_splits(clips, "utterance", 0, {})
    assert assign_splits(clips[::-1], "utterance", 0, {}) == splits[::-1]
    assert assign_splits(clips, "utterance", 1, {}) != splits


def test_each_language_has_its_own_quota():
    clips = [clip(n, language="erk" if n < 90 else "bis") for n in range(100)]
    splits = assign_splits(clips, "utterance", 0, {})
    assert (sizes(splits[:90]), sizes(splits[90:])) == ([72, 9, 9], [8, 1, 1])


def test_growth_moves_nothing_and_refills_the_quotas():
    before = assign_splits([clip(n) for n in range(30)], "utterance", 0, {})
    earlier = {str(n): placement_of(clip(n), split) for n, split in enumerate(before)}
    after = assign_splits([clip(n) for n in range(100)], "utterance", 0, earlier)
    assert (after[:30], sizes(after)) == (before, [80, 10, 10])


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_segments_share_a_split_and_touching_ones_need_not(seed):
    chains = [clip(n, f"talk{n // 3}", n % 3, n % 3 + 1.2) for n in range(30)]
    touching = [clip(n, "story", n, n + 1) for n in range(30, 100)]
    splits = assign_splits(chains + touching, "utterance", seed, {})
    assert all(len(set(splits[n : n + 3])) == 1 for n in range(0, 30, 3))
    assert sizes(splits) == [80, 10, 10]


def test_speakers_stay_whole_and_the_largest_is_trained_on():
    speakers = ["A"] * 70 + ["B"] * 16 + ["C"] * 14
    splits = assign_splits([clip(n, speaker=s) for n, s in enumerate(speakers)], "speaker", 0, {})
    assert Counter(zip(speakers, splits, strict=True)) == {
        ("A", "train"): 70,
        ("B", "validation"): 16,
        ("C", "test"): 14,
    }


def test_too_few_recordings_to_split_by_is_an_error():
    with pytest.raises(QuasrError, match="at least 3 recordings"):
        assign_splits([clip(n, n % 2, n, n + 1) for n in range(20)], "recording", 0, {})


def test_only_the_missing_split_is_carved():
    splits = assign_splits([clip(n, split="test" if n < 7 else "") for n in range(57)], "utterance", 0, {})
    assert (splits[:7], sizes(splits)) == (["test"] * 7, [45, 5, 7])


def test_a_train_clip_that_shares_held_out_audio_is_a_leak():
    overlapping = [clip(0, "a", 0, 2), clip(1, "a", 1, 3, split="test"), clip(2, "a", 3, 4)]
    copies = [clip(3, sound="x"), clip(4, sound="x"), clip(5, sound="x", split="validation")]
    assert find_leaks(overlapping + copies) == {0, 3, 4}


def test_a_split_that_cannot_be_carved_is_reported(caplog):
    chain = [clip(n, "story", n, n + 1.05) for n in range(30)]
    assert sizes(assign_splits(chain, "utterance", 0, {})) == [30, 0, 0]
    assert "no test or validation split" in caplog.text


def test_refilling_an_emptied_split_from_train_is_reported(caplog):
    earlier = {str(n): placement_of(clip(n), "train" if n else "validation") for n in range(8)}
    assert sizes(assign_splits([clip(n) for n in range(8)], "utterance", 0, earlier)) == [6, 1, 1]
    assert "Moved from train to validation or test: 1." in caplog.text
