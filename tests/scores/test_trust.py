import numpy as np
import pytest

from quasr_hf.scores.alignment import Pair
from quasr_hf.scores.calibration import Calibration, calibrate, estimate_shares, posterior
from quasr_hf.scores.decoys import DECOYS
from quasr_hf.scores.evidence import Evidence, weigh
from quasr_hf.scores.trust import Hearing, Transcript, judge
from quasr_hf.scores.verdicts import EXTRA_SPEECH, EXTRA_TEXT, OTHER_TEXT

RIGHT, SWAPPED, GAP, UNSURE = [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [1, 3, 0, 0]


class AsGiven(Calibration):
    def likelihoods(self, features):
        return features + 1e-9


CALIBRATION = AsGiven(None, None, None, ["", OTHER_TEXT, EXTRA_SPEECH, EXTRA_TEXT], np.array([0.9, 0.05, 0.04, 0.01]))


def judged(*cases, held_out=0):
    """Each case is its likelihoods and its transcript's fields. Twenty right transcripts follow them."""
    cases = [*cases, *[(RIGHT, {})] * 20]
    transcripts = {n: Transcript(**{"words": ["pata", "mola"], **fields}) for n, (_, fields) in enumerate(cases)}
    hearings = {
        n: Hearing(seen and Evidence(np.array(seen), [-0.5, -0.5 if seen == RIGHT else -5.0], []), not seen, "")
        for n, (seen, _) in enumerate(cases)
    }
    return judge(CALIBRATION, transcripts, hearings, list(range(held_out, len(cases))))


def test_bayes_rule_and_the_estimated_share_of_faults():
    assert posterior(np.array([[1.0, 3.0]]), np.array([0.9, 0.1]))[0] == pytest.approx([0.75, 0.25])
    sample = np.random.default_rng(0).normal([0] * 3000 + [2] * 1000)
    likelihoods = np.exp(-((sample[:, None] - [0, 2]) ** 2) / 2)
    assert estimate_shares(likelihoods)[1] == pytest.approx(0.25, abs=0.03)


def test_trust_reason_and_doubtful_words():
    found = judged((SWAPPED, {}), (UNSURE, {}), (None, {}), (SWAPPED, {"words": ["which", "they"]}))
    assert [found[n]["trust"] for n in range(3)] == pytest.approx([0, 0.9 / 1.05, 0], abs=1e-6)
    assert [found[n]["trust_reason"] for n in range(4)] == [OTHER_TEXT, "", EXTRA_TEXT, "another language"]
    assert (found[0]["trust_words"], found[1]["trust_words"]) == ("1", "")


def test_overlapping_talk_is_no_wrong_transcript_and_a_reviewer_has_the_last_word():
    found = judged((GAP, {"overlap": 0.4}), (SWAPPED, {"overlap": 0.2}), (SWAPPED, {"reviewed": True}))
    assert [found[n]["trust"] for n in range(3)] == pytest.approx([1, 0.2, 1], abs=1e-6)
    assert [found[n]["trust_reason"] for n in range(3)] == ["overlapping talk", OTHER_TEXT, ""]


def test_a_recording_that_is_out_of_step_takes_its_unclear_clips_with_it_but_only_by_its_train_rows():
    recording = [(SWAPPED, {"recording": "r"})] * 9 + [(UNSURE, {"recording": "r"})]
    assert judged(*recording)[9]["trust_reason"] == "whole recording out of step"
    assert judged(*recording, held_out=9)[9]["trust"] == pytest.approx(0.9 / 1.05)


def spoken(random):
    """A made-up aligner's output: a spike for each letter, one in seven of them misheard."""
    words = [random.integers(1, 15, random.integers(2, 6)).tolist() for _ in range(random.integers(4, 8))]
    labels = [label if random.random() > 1 / 7 else random.integers(1, 15) for word in words for label in word]
    logits = random.normal(size=(4 * len(labels) + 20, 15))
    logits[:, 0] += 6
    logits[10 + 4 * np.arange(len(labels)), labels] += 9
    emission = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return Pair(np.column_stack([emission, emission[:, 1:].max(axis=1)]).astype(np.float32), words)


@pytest.mark.parametrize("faults", [0, 60])
def test_the_share_of_faults_is_found_without_being_told(faults):
    random = np.random.default_rng(0)
    pairs = [spoken(random) for _ in range(200)]
    wrong = random.permutation(200) < faults
    for number in np.flatnonzero(wrong):
        emission, words = pairs[number]
        pairs[number] = Pair(emission, words[: len(words) // 2])
    features = np.stack([weigh(pair).features for pair in pairs])
    calibration = calibrate(features, pairs, pairs[:50], DECOYS, seed=0)
    flagged = posterior(calibration.likelihoods(features), calibration.shares)[:, 0] < 0.5
    assert 1 - calibration.shares[0] == pytest.approx(faults / 200, abs=0.04)
    assert (flagged != wrong).sum() <= 3
