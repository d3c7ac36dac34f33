"""Fit the STOI estimator that the package ships, on damaged copies of clean speech, and check it.

    python scripts/fit_stoi_estimator.py --clean TABLE_OR_FOLDER ... --check TABLE_OR_FOLDER ...

--clean is joined by espeak-ng speech in many languages. --check should be other languages: it is only reported on.
Needs the dev extra and espeak-ng.
"""

import argparse
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from damage import KINDS
from pystoi import stoi
from scipy.stats import spearmanr
from tqdm import trange

from quasr_hf import scores
from quasr_hf.audio import SAMPLE_RATE, load_audio
from quasr_hf.scores.acoustic import ESTIMATOR_FILE, estimate_stoi
from quasr_hf.scores.clips import Clips

VOICES = [
    "am",
    "ar",
    "de",
    "es",
    "fi",
    "haw",
    "hi",
    "id",
    "ka",
    "kl",
    "mi",
    "qu",
    "ru",
    "sw",
    "ta",
    "tn",
    "tr",
    "vi",
]
VARIANTS = ["m1", "m2", "m3", "m4", "m7", "f1", "f2", "f3", "f4", "klatt", "klatt2", "klatt3"]
LONGEST_S = 6
HIDDEN, EPOCHS = 96, 40


@dataclass(frozen=True)
class Damaged:
    statistics: torch.Tensor
    stoi: torch.Tensor
    kinds: list[set[str]]


def read_clips(path: Path, most: int = 600) -> list[np.ndarray]:
    """Pieces of the audio files in a folder, or of those in the `path` column of a TSV."""
    names = sorted(path.iterdir()) if path.is_dir() else pd.read_csv(path, sep="\t", quoting=3)["path"]
    clips: list[np.ndarray] = []
    for name in names[:most]:
        samples = load_audio({"path": name if path.is_dir() else path.parent / name})
        clips += np.array_split(samples, -(-len(samples) // (LONGEST_S * SAMPLE_RATE)))
    return [clip for clip in clips if len(clip) > 1.5 * SAMPLE_RATE and clip.std() > 1e-3]


def synthesise(random: np.random.Generator) -> np.ndarray:
    syllables = [
        c + v
        for c in ["p", "t", "k", "b", "d", "g", "m", "n", "ng", "s", "f", "h", "l", "r", "w", "y", "sh", "ch"]
        for v in "aeiou"
    ]
    text = " ".join(
        "".join(random.choice(syllables, random.integers(1, 4))) for _ in range(random.integers(5, 11))
    )
    voice = f"{random.choice(VOICES)}+{random.choice(VARIANTS)}"
    style = ["-s", str(random.integers(130, 200)), "-p", str(random.integers(25, 75))]
    speech = subprocess.run(
        ["espeak-ng", "--stdout", "-v", voice, *style, text], capture_output=True, check=True
    )
    return load_audio({"bytes": speech.stdout})[: LONGEST_S * SAMPLE_RATE]


def revoice(clip: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As clean, but with another pitch, pace, microphone and pause, so that the fit cannot lean on a few voices."""
    clip = load_audio({"array": clip, "sampling_rate": int(SAMPLE_RATE * random.uniform(0.82, 1.22))})
    spectrum = np.fft.rfft(clip)
    gains_db = np.interp(np.linspace(0, 7, len(spectrum)), np.arange(8), random.normal(0, 4, 8))
    pauses = random.integers(0, SAMPLE_RATE, 2) * (random.random(2) < 0.4)
    clip = np.pad(np.fft.irfft(spectrum * 10 ** (gains_db / 20), len(clip)), pauses)
    return clip + random.normal(0, clip.std() * 10 ** (-random.uniform(40, 80) / 20), len(clip))


def damage(clean: Sequence[np.ndarray], count: int, random: np.random.Generator, *, fitting: bool) -> Damaged:
    """For a fit, clips are revoiced and get up to two kinds of damage. For a check, each gets one."""
    statistics, truth, kinds = [], [], []
    for _ in trange(count, desc="Damaging", leave=False):
        clip = clean[random.integers(len(clean))]
        spoilt = clip = revoice(clip, random) if fitting else clip
        chosen = random.choice(list(KINDS), random.choice(3, p=[0.04, 0.66, 0.3]) if fitting else 1).tolist()
        for kind in chosen:
            spoilt = KINDS[kind](spoilt, random, clean)
        statistics.append(Clips([spoilt.astype(np.float32)], torch.device("cpu")).encoded.statistics)
        truth.append(stoi(clip, spoilt, SAMPLE_RATE))
        kinds.append(set(chosen))
    return Damaged(torch.cat(statistics), torch.tensor(truth, dtype=torch.float32), kinds)


def fit(data: Damaged, without: str = "") -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    kept = torch.tensor([without not in kinds for kinds in data.kinds]) & (
        data.stoi > 1e-4
    )  # pystoi's failure
    statistics, truth = data.statistics[kept], data.stoi[kept]
    trained = {
        "hidden": torch.randn(statistics.shape[1], HIDDEN) * 0.005,
        "hidden_bias": torch.zeros(HIDDEN),
        "output": torch.randn(HIDDEN) * 0.05,
        "output_bias": truth.mean().logit(),
    }
    weights = {"mean": statistics.mean(dim=0), "deviation": statistics.std(dim=0) + 1e-4, **trained}
    optimiser = torch.optim.AdamW(
        [each.requires_grad_() for each in trained.values()], weight_decay=0.3, fused=True
    )
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(truth)).split(128)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=len(batches))
    for batch in batches:
        blurred = statistics[batch] + 0.7 * weights["deviation"] * torch.randn_like(statistics[batch])
        torch.nn.functional.smooth_l1_loss(
            estimate_stoi(blurred, weights), truth[batch], beta=0.05
        ).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return {name: each.detach().half().float() for name, each in weights.items()}


def report(data: Damaged, checks: dict[str, Damaged], weights: dict[str, torch.Tensor]) -> None:
    """Spearman correlations with true STOI. In the second, each clip is scored by a fit that never met its damage."""
    without = {kind: fit(data, without=kind) for kind in KINDS}
    for name, check in checks.items():
        unseen = [
            estimate_stoi(statistics, without[min(kinds)])
            for statistics, kinds in zip(check.statistics, check.kinds, strict=True)
        ]
        print(
            f"{name}: {spearmanr(estimate_stoi(check.statistics, weights), check.stoi)[0]:.3f}; "
            f"with each kind of damage left out of the fit: {spearmanr(unseen, check.stoi)[0]:.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clean", type=Path, nargs="+", required=True)
    parser.add_argument("--check", type=Path, nargs="*", default=[])
    parser.add_argument("--clips", type=int, default=8000, help="how many damaged clips to fit on")
    parser.add_argument("--out", type=Path, default=Path(scores.__file__).with_name(ESTIMATOR_FILE))
    arguments = parser.parse_args()

    random = np.random.default_rng(0)
    clean = [clip for path in arguments.clean for clip in read_clips(path)]
    clean += [synthesise(random) for _ in range(len(clean) // 3)]
    data = damage(clean, arguments.clips, random, fitting=True)
    weights = fit(data)
    np.savez(
        arguments.out, allow_pickle=False, **{name: each.half().numpy() for name, each in weights.items()}
    )
    if arguments.check:
        checks = {str(path): damage(read_clips(path), 680, random, fitting=False) for path in arguments.check}
        report(data, checks, weights)


if __name__ == "__main__":
    main()
