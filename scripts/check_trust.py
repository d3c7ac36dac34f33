"""Plant the faults of real archives in a dataset's train split, and see whether trust finds them.

    python scripts/check_trust.py DATASET_FOLDER

Clips are taken as recordings of 20. Each kind of fault is also judged with the decoys that imitate it left
out. Some speech is made hard but left right, and must keep its trust. Needs the dev extra.
"""

import argparse
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import soxr
from damage import mix, voices
from sklearn.metrics import roc_auc_score

from quasr_hf.audio import SAMPLE_RATE, load_audio
from quasr_hf.dataset.folder import open_dataset
from quasr_hf.scores import decoys
from quasr_hf.scores.alignment import Aligner
from quasr_hf.scores.language import LanguageScoring
from quasr_hf.scores.scorers import load_scorers
from quasr_hf.scores.trust import Transcript
from quasr_hf.scores.verdicts import DOUBTED
from quasr_hf.text import spoken_words

RECORDING = 20
# Each fault, and the decoys that imitate it.
FAULTS = {
    "shifted boundaries": (decoys.boundaries_shifted,),
    "cut short": (decoys.audio_cut_short,),
    "untranscribed speech": (decoys.speech_added,),
    "translation": (decoys.other_text,),
    "recording offset": (decoys.boundaries_shifted, decoys.other_text),
    "wrong file": (decoys.other_text,),
}
HARD = ("noisy recording", "rare speaker", "rare letter", "code-switching")
WHOLE = ("recording offset", "wrong file", "noisy recording", "rare speaker")
TRANSLATION = (
    "in the morning they went down to the river and my grandmother said that the fish had all gone "
    "so we walked back through the forest with nothing and cooked the leaves that grew behind her house"
)


def trimmed(clip: np.ndarray) -> np.ndarray:
    """Without its outer silence, so that cutting a share of it cuts speech."""
    energy = np.cumsum(clip.astype(float) ** 2)
    first, last = np.searchsorted(energy, energy[-1] * np.array([0.005, 0.995]))
    return clip[max(0, first - 1600) : last + 1600]


def plant(kind: str, row: int, clips: list[np.ndarray], texts: list[str], random: np.random.Generator) -> tuple:
    clip, text, following = clips[row], texts[row], clips[(row + 1) % len(clips)]
    own, other, words = trimmed(clip), trimmed(following), text.split()
    lost = int(len(own) * random.uniform(0.3, 0.5))
    first = random.integers(20)
    match kind:
        case "shifted boundaries":
            clip = np.r_[own[lost:], other[:lost]] if row % 2 else np.r_[other[-lost:], own[:-lost]]
        case "cut short":
            clip = own[:-lost]
        case "untranscribed speech":
            clip = np.r_[clip, other[: max(SAMPLE_RATE, lost)]]
        case "translation":
            text = " ".join(TRANSLATION.split()[first : first + len(words) + 1])
        case "recording offset":
            clip = np.r_[clip, following][2 * SAMPLE_RATE :][: len(clip)]
        case "wrong file":
            clip = np.resize(clips[(row + 3 * RECORDING) % len(clips)], len(clip))
        case "noisy recording":
            clip = mix(clip, voices(clip, random, clips, 6), snr_db=6)
        case "rare speaker":
            clip = np.diff(soxr.resample(clip, SAMPLE_RATE, SAMPLE_RATE * 0.76))
        case "rare letter":
            letter = max(set(text) - {" "}, key=lambda each: (text.count(each) == 2, each))
            text = text.replace(letter, chr(0x250 + row % 64))
        case "code-switching":  # a loan that is spelt by other rules than the corpus's
            place = random.integers(len(words))
            words[place] = words[place].translate(str.maketrans({"k": "c", "u": "oo", "i": "ee", "s": "ce"}))
            text = " ".join(words)
    return clip[: 30 * SAMPLE_RATE].astype(np.float32), text


class LeavingOut(LanguageScoring):
    def _trust(self, aligner: Aligner, scored: Mapping[int, Any]) -> dict[int, dict[str, Any]]:
        columns = super()._trust(aligner, scored)
        for fault, imitations in FAULTS.items():
            self._decoys = [decoy for decoy in decoys.DECOYS if decoy.make not in imitations]
            for row, without in super()._trust(aligner, scored).items():
                columns[row][fault] = without["trust"]
        return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    dataset = open_dataset(parser.parse_args().dataset)
    train, random = dataset.splits["train"], np.random.default_rng(0)
    clips, texts = [load_audio(row) for row in train], train["text"][:]

    kinds = np.full(len(clips), "", dtype=object)
    for kind, recording in zip(WHOLE, random.permutation(len(clips) // RECORDING), strict=False):
        kinds[recording * RECORDING : (recording + 1) * RECORDING] = kind
    for kind in (each for each in (*FAULTS, *HARD) if each not in WHOLE):
        kinds[random.choice(np.flatnonzero(kinds == ""), len(clips) // 30, replace=False)] = kind
    planted = [plant(kind, row, clips, texts, random) for row, kind in enumerate(kinds)]
    transcripts = {
        row: Transcript(spoken_words(text, dataset.orthography), row // RECORDING)
        for row, (_, text) in enumerate(planted)
    }
    scorers = load_scorers("default", None, None)
    scoring = LeavingOut(scorers, lambda rows: {r: planted[r][0] for r in rows}, transcripts, list(transcripts), "", 0)
    table = pd.DataFrame.from_dict(scoring.run(), orient="index").sort_index().assign(kind=kinds)

    for kind, rows in table.groupby("kind"):
        line = f"{kind or 'untouched':22} {len(rows):4} clips, {(rows['trust'] < DOUBTED).mean():4.0%} flagged"
        if kind in FAULTS:
            beside = table[(table["kind"] == kind) | ~table["kind"].isin(FAULTS)]
            with_all, without = (roc_auc_score(beside["kind"] == kind, -beside[name]) for name in ("trust", kind))
            reason = rows.loc[rows["trust"] < DOUBTED, "trust_reason"].mode().tolist()
            line += f"; AUROC {with_all:.3f}, or {without:.3f} without its decoys; mostly called {reason}"
        print(line if kind in FAULTS else f"{line}; mean trust {rows['trust'].mean():.2f}")


if __name__ == "__main__":
    main()
