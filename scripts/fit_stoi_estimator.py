"""Fit the STOI estimator that the package ships, on damaged copies of clean speech, and check it.

    python scripts/fit_stoi_estimator.py --clean TABLE_OR_FOLDER ... --check TABLE_OR_FOLDER ...

--clean is joined by espeak-ng speech in many languages. --check should be other languages, and is only
reported on. Needs the dev extra and espeak-ng.
"""

import argparse
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import soxr
import torch
from damage import HELD_BACK, KINDS, coloured_noise, rumble
from numpy.lib.stride_tricks import sliding_window_view
from pystoi import stoi
from pystoi.stoi import OBM
from safetensors.torch import save_file
from scipy.stats import spearmanr
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from tqdm import trange

from quasr_hf import scores
from quasr_hf.audio import SAMPLE_RATE, load_audio
from quasr_hf.scores.acoustic import ESTIMATOR_FILE, pool_stoi, stoi_network
from quasr_hf.scores.clips import Clips
from quasr_hf.whisper.heads import Heads, batches_by_length, seeded, train_heads

CPU = torch.device("cpu")
VOICES = ("am", "ar", "de", "es", "fi", "haw", "hi", "id", "ka", "kl", "mi", "qu", "ru", "sw", "ta", "vi")
VARIANTS = ("m1", "m2", "m3", "m4", "m7", "f1", "f2", "f3", "f4", "klatt", "klatt2", "klatt3")
LONGEST_S, LONGEST_CHECKED_S, CHECKED_CLIPS = 6, 12, 300
STEPS = 2500
COMMON_KINDS = ("white_noise", "babble", "reverberation", "clipping")
LEFT_OUT_ONCE = ("rumble", "low_pass", "dropouts", "mains_buzz")


@dataclass(frozen=True)
class Damaged:
    states: Tensor
    kinds: list[str]
    stoi: float
    frames: Tensor  # [positions, 1 + bands]: whether there is speech, and each band's correlation around it


def read_clips(path: Path, longest_s: int, most: int = 600) -> list[np.ndarray]:
    """Pieces of the audio files in a folder, or of those in the `path` column of a TSV."""
    names = sorted(path.iterdir()) if path.is_dir() else pd.read_csv(path, sep="\t", quoting=3)["path"]
    clips: list[np.ndarray] = []
    for name in names[:most]:
        samples = load_audio({"path": name if path.is_dir() else path.parent / name})
        clips += np.array_split(samples, -(-len(samples) // (longest_s * SAMPLE_RATE)))
    return [clip for clip in clips if len(clip) > 1.5 * SAMPLE_RATE and clip.std() > 1e-3]


def synthesise(random: np.random.Generator) -> np.ndarray:
    syllables = [consonant + vowel for consonant in [*"ptkbdgmnsfhlrwy", "ng", "sh"] for vowel in "aeiou"]
    words = ["".join(random.choice(syllables, random.integers(1, 4))) for _ in range(random.integers(5, 11))]
    voice = f"{random.choice(VOICES)}+{random.choice(VARIANTS)}"
    style = ["-v", voice, "-s", str(random.integers(130, 200)), "-p", str(random.integers(25, 75))]
    speech = subprocess.run(["espeak-ng", "--stdout", *style, " ".join(words)], capture_output=True, check=True)
    return load_audio({"bytes": speech.stdout})[: LONGEST_S * SAMPLE_RATE]


def revoice(clip: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As good a recording, with another pitch, pace, microphone and background: the fit must not lean on a few."""
    clip = load_audio({"array": clip, "sampling_rate": int(SAMPLE_RATE * random.uniform(0.82, 1.22))})
    spectrum = np.fft.rfft(clip)
    gains_db = np.interp(np.linspace(0, 7, len(spectrum)), np.arange(8), random.normal(0, 4, 8))
    pauses = random.integers(0, SAMPLE_RATE, 2) * (random.random(2) < 0.4)
    clip = np.pad(np.fft.irfft(spectrum * 10 ** (gains_db / 20), len(clip)), pauses)
    for background, below_db in ((coloured_noise, (30, 70)), (rumble, (28, 70))):
        added = background(clip, random, ()) - clip
        clip = clip + added * clip.std() / added.std() * 10 ** (-random.uniform(*below_db) / 20)
    return clip


def stoi_by_frame(clean: np.ndarray, spoilt: np.ndarray, positions: int) -> Tensor | None:
    """STOI's terms before their mean (Taal et al., 2011), which teach far more than one figure for a clip."""

    def energies_and_bands(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        resampled = soxr.resample(samples.astype(np.float32), SAMPLE_RATE, 10_000)
        frames = sliding_window_view(resampled, 256)[::128] * np.hanning(258)[1:-1]
        return np.linalg.norm(frames, axis=1), np.sqrt(np.abs(np.fft.rfft(frames, 512)) ** 2 @ OBM.T)

    def size(segments: np.ndarray) -> np.ndarray:
        return np.linalg.norm(segments, axis=2, keepdims=True) + 1e-12

    (energies, reference), (_, heard) = energies_and_bands(clean), energies_and_bands(spoilt)
    speech = energies > energies.max() / 100
    if speech.sum() < 32:
        return None
    reference, heard = (sliding_window_view(bands[speech], 30, axis=0) for bands in (reference, heard))
    heard = np.minimum(heard * size(reference) / size(heard), reference * (1 + 10 ** (15 / 20)))
    reference, heard = (each - each.mean(axis=2, keepdims=True) for each in (reference, heard))
    correlations = (reference * heard / size(reference) / size(heard)).sum(axis=2)
    nearest = np.round(np.arange(positions) * 0.02 / 0.0128 - 1).astype(int).clip(0, len(speech) - 1)
    centred = (np.cumsum(speech)[nearest] - 15).clip(0, len(correlations) - 1)
    return torch.tensor(np.column_stack([speech[nearest], correlations[centred]]), dtype=torch.float32)


def damage(
    clean: Sequence[np.ndarray], count: int, random: np.random.Generator, only: Sequence[str] = ()
) -> list[Damaged]:
    """For a check, each clip gets one of the kinds in `only`. For a fit, it is revoiced and gets up to two."""
    fitting, pool = not only, only or [*KINDS, *COMMON_KINDS * 2]
    damaged = []
    for _ in trange(count, desc="Damaging", leave=False):
        clip = clean[int(random.integers(len(clean)))]
        spoilt = clip = revoice(clip, random) if fitting else clip
        kinds = random.choice(pool, random.choice(3, p=[0.04, 0.66, 0.3]) if fitting else 1).tolist()
        for kind in kinds:
            spoilt = (KINDS | HELD_BACK)[kind](spoilt, random, clean)
        [states] = Clips([spoilt.astype(np.float32)], CPU).states
        if (frames := stoi_by_frame(clip, spoilt, len(states))) is not None:
            whole = float(frames[frames[:, 0] > 0, 1:].mean()) if fitting else stoi(clip, spoilt, SAMPLE_RATE)
            damaged.append(Damaged(states, kinds, whole, frames))
    return damaged


def fit(damaged: Sequence[Damaged], without: Collection[str] = ()) -> Heads:
    kept = [each for each in damaged if not set(each.kinds).intersection(without)]
    with seeded(0, CPU) as random:
        network = stoi_network()
        network.standardise_like([each.states for each in kept])

        def loss_of(batch: list[int]) -> Tensor:
            states = [kept[i].states for i in batch]
            truth = pad_sequence([kept[i].frames for i in batch], batch_first=True)
            logits, speech = network(states)[:, : truth.shape[1]], truth[..., 0]
            inside = pad_sequence([torch.ones(len(each)) for each in states], batch_first=True)
            detection = functional.binary_cross_entropy_with_logits(logits[..., 0], speech, inside)
            by_frame = ((logits[..., 1:].sigmoid() - truth[..., 1:]).abs().mean(dim=2) * speech).sum() / speech.sum()
            whole = functional.l1_loss(pool_stoi(logits, states), torch.tensor([kept[i].stoi for i in batch]))
            return 0.1 * detection + by_frame + 0.5 * whole

        batches = batches_by_length([len(each.states) for each in kept], [range(len(kept))], 16, STEPS, random)
        train_heads(network, batches, loss_of, peak_rate=3e-3)
    return network


@torch.no_grad()
def correlation(check: Sequence[Damaged], network: Heads) -> str:
    """Spearman's, with true STOI."""
    estimates = [float(pool_stoi(network([each.states]), [each.states])) for each in check]
    return f"{spearmanr(estimates, [each.stoi for each in check])[0]:.3f}"


def report(paths: Sequence[Path], network: Heads, damaged: Sequence[Damaged]) -> None:
    lesser, random = fit(damaged, without=LEFT_OUT_ONCE), np.random.default_rng(1)
    for path in paths:
        clean = read_clips(path, LONGEST_CHECKED_S)
        for kinds in (COMMON_KINDS, tuple(KINDS), tuple(HELD_BACK), LEFT_OUT_ONCE):
            check = damage(clean, CHECKED_CLIPS, random, only=kinds)
            print(f"{path}, {', '.join(kinds)}: {correlation(check, network)}")
        print(f"{path}, those last, by a fit that left them out: {correlation(check, lesser)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clean", type=Path, nargs="+", required=True)
    parser.add_argument("--check", type=Path, nargs="*", default=[])
    parser.add_argument("--clips", type=int, default=9000, help="how many damaged clips to fit on")
    parser.add_argument("--out", type=Path, default=Path(scores.__file__).with_name(ESTIMATOR_FILE))
    arguments = parser.parse_args()

    random = np.random.default_rng(0)
    clean = [clip for path in arguments.clean for clip in read_clips(path, LONGEST_S)]
    clean += [synthesise(random) for _ in range(len(clean) // 10)]
    damaged = damage(clean, arguments.clips, random)
    network = fit(damaged)
    save_file({name: tensor.half() for name, tensor in network.state_dict().items()}, arguments.out)
    if arguments.check:
        report(arguments.check, network, damaged)


if __name__ == "__main__":
    main()
