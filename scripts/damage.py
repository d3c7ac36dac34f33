"""Kinds of damage that field recordings suffer, each at a random strength."""

import io
from collections.abc import Callable, Sequence

import numpy as np
import soundfile
from scipy import ndimage, signal, special

from quasr_hf.audio import SAMPLE_RATE

Random = np.random.Generator
Damage = Callable[[np.ndarray, Random, Sequence[np.ndarray]], np.ndarray]  # clip, random, other speech


def mix(clip: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    return clip + noise * clip.std() / (noise.std() + 1e-9) * 10 ** (-snr_db / 20)


def _filter(clip: np.ndarray, order: int, hertz: float | list[float], kind: str) -> np.ndarray:
    return signal.sosfilt(signal.butter(order, hertz, kind, fs=SAMPLE_RATE, output="sos"), clip)


def _log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _seconds(clip: np.ndarray) -> np.ndarray:
    return np.arange(len(clip)) / SAMPLE_RATE


def voices(clip: np.ndarray, random: Random, others: Sequence[np.ndarray], count: int) -> np.ndarray:
    chosen = [others[number] for number in random.integers(len(others), size=count).tolist()]
    return np.sum([np.resize(np.roll(v, random.integers(len(v))), len(clip)) / v.std() for v in chosen], axis=0)


def white_noise(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    return mix(clip, random.normal(size=len(clip)), random.uniform(-10, 30))


def coloured_noise(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    spectrum = np.fft.rfft(random.normal(size=len(clip)))
    slope = np.maximum(np.fft.rfftfreq(len(clip), 1 / SAMPLE_RATE), 50) ** random.uniform(-1, 0.4)
    return mix(clip, np.fft.irfft(spectrum * slope, len(clip)), random.uniform(-12, 25))


def band_noise(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    """Insects, generators and hiss, steady or pulsing."""
    low = _log_uniform(random, 150, 5500)
    band = _filter(random.normal(size=len(clip)), 3, [low, min(7800, low * random.uniform(1.1, 3))], "band")
    pulse = 1 + random.random() * np.sin(2 * np.pi * _log_uniform(random, 0.5, 30) * _seconds(clip))
    return mix(clip, band * pulse, random.uniform(-15, 15))


def rumble(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    """Wind and handling."""
    low = _filter(random.normal(size=len(clip)), int(random.integers(1, 5)), _log_uniform(random, 40, 500), "low")
    gusts = np.interp(_seconds(clip), np.arange(0, 31, 0.4), random.lognormal(0, random.random(), 78))
    return mix(clip, low * gusts, random.uniform(-22, 12))


def babble(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    return mix(clip, voices(clip, random, others, int(random.integers(3, 9))), random.uniform(-8, 25))


def second_talker(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    return mix(clip, voices(clip, random, others, int(random.integers(1, 3))), random.uniform(0, 22))


def mains_buzz(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    harmonics = np.arange(1, random.integers(3, 60), int(random.integers(1, 3)))[:, None]
    waves = np.sin(2 * np.pi * harmonics * (random.choice([50, 60]) * _seconds(clip) + random.random()))
    return mix(clip, (waves / harmonics ** random.uniform(0, 1.3)).sum(axis=0), random.uniform(-18, 20))


def notes(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    """Music, bells and birds."""
    pitch = np.repeat(np.exp(random.uniform(4.7, 7.3, 400)), random.integers(1500, 9000))[: len(clip)]
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    tune = np.sum([np.sin(k * phase) * random.random() / k for k in range(1, 6)], axis=0)
    return mix(clip, tune, random.uniform(-10, 20))


def clicks(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    """Rain, knocks and crackle."""
    strikes = random.normal(size=len(clip)) * (random.random(len(clip)) < _log_uniform(random, 3, 300) / SAMPLE_RATE)
    ring = random.normal(size=2000) * np.exp(-np.arange(2000) / _log_uniform(random, 2, 400))
    return mix(clip, signal.fftconvolve(strikes, ring)[: len(clip)], random.uniform(-12, 18))


def reverberation(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    decay_s = _log_uniform(random, 0.15, 2.0)
    tail = random.normal(size=int(decay_s * SAMPLE_RATE))
    tail *= 10 ** (-3 * _seconds(tail) / decay_s)
    if random.random() < 0.5:
        tail = _filter(tail, 1, _log_uniform(random, 1000, 7000), "low")
    tail *= 10 ** (random.uniform(-10, 28) / 20) / np.linalg.norm(tail)
    return clip + signal.fftconvolve(clip, tail)[: len(clip)]


def echo(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    delay = int(random.uniform(0.03, 0.35) * SAMPLE_RATE)
    return clip + random.uniform(0.1, 0.9) * np.pad(clip, (delay, 0))[: len(clip)]


def clipping(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    driven = clip / (np.abs(clip).max() * _log_uniform(random, 0.004, 0.6))
    return np.clip(driven, -1, 1) if random.random() < 0.7 else np.tanh(driven)


def low_pass(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    muffled = _filter(clip, int(random.integers(2, 11)), _log_uniform(random, 300, 5000), "low")
    return mix(muffled, random.normal(size=len(clip)), random.uniform(40, 110))


def high_pass(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    band = [_log_uniform(random, 150, 2000), random.uniform(2800, 7900)]
    return _filter(clip, int(random.integers(2, 9)), band, "band")


def dropouts(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    block = int(_log_uniform(random, 0.005, 0.2) * SAMPLE_RATE)
    kept = random.random(len(clip) // block + 1) > random.uniform(0.02, 0.5)
    return clip * np.maximum(np.repeat(kept, block)[: len(clip)], random.choice([0, 0, 0.1]))


def quantisation(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    return np.round(clip / np.abs(clip).max() * _log_uniform(random, 2, 100))


def compression(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    file = io.BytesIO()
    level = random.uniform(0.93, 1.0)
    soundfile.write(file, clip / np.abs(clip).max(), SAMPLE_RATE, "OPUS", format="OGG", compression_level=level)
    return np.resize(soundfile.read(io.BytesIO(file.getvalue()))[0], len(clip))


def _random_field(shape: tuple[int, ...], random: Random) -> np.ndarray:
    """Smooth random values over [bins, frames]: a shape in frequency, one in time, and one in both."""
    field = np.zeros(shape)
    for varies in ((1, 0), (0, 1), (1, 1)):
        knots = [int(_log_uniform(random, 2, 150)) if each else 1 for each in varies]
        spread = ndimage.zoom(random.normal(size=knots), np.divide(shape, knots), order=1, mode="nearest")
        field += spread * random.random() ** 5
    return field / field.std()


def _shaped(sound: np.ndarray, gain: Callable[[np.ndarray], np.ndarray], random: Random) -> np.ndarray:
    spectrum = signal.stft(sound, nperseg=512)[2]
    return signal.istft(spectrum * gain(_random_field(spectrum.shape, random)), nperseg=512)[1][: len(sound)]


def any_noise(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    """Noise of no particular source, so that the fit does not learn a list of sounds."""
    low = _filter(random.normal(size=len(clip)), 1, _log_uniform(random, 100, 7000), "low")
    depth_db = random.uniform(3, 20)
    return mix(clip, _shaped(low, lambda field: 10 ** (depth_db * field / 20), random), random.uniform(-15, 15))


def any_loss(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    """Parts of the spectrogram turned down, as by noise suppression, gain control or a failing microphone."""
    depth_db, edge, sharpness = random.uniform(8, 70), random.uniform(-0.3, 1.5), _log_uniform(random, 1, 40)
    return _shaped(clip, lambda field: 10 ** (-depth_db * special.expit((field - edge) * sharpness) / 20), random)


def _wandering(clip: np.ndarray, random: Random, slowest_hz: float, fastest_hz: float) -> np.ndarray:
    knots = np.arange(0, 31, 1 / _log_uniform(random, slowest_hz, fastest_hz))
    return np.interp(_seconds(clip), knots, random.normal(size=len(knots)))


def any_tone(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    """A pitched sound of no particular source, steady or gliding."""
    pitch = _log_uniform(random, 40, 1500) * np.exp(random.random() ** 2 / 2 * _wandering(clip, random, 0.5, 10))
    cycle = np.cumsum(pitch) / SAMPLE_RATE % 1
    points = int(_log_uniform(random, 3, 60))
    tone = np.interp(cycle, np.arange(points) / points, random.normal(size=points), period=1)
    loudness = np.exp(random.random() ** 2 * 2 * _wandering(clip, random, 1, 20))
    return mix(clip, (tone - tone.mean()) * loudness, random.uniform(-15, 18))


def any_distortion(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    """A crooked transfer curve, or a level that will not keep still."""
    if random.random() < 0.5:
        return clip * np.exp(random.uniform(0.2, 1.5) * _wandering(clip, random, 2, 60))
    inputs = np.sinh(np.linspace(-3, 3, 9)) * clip.std() / 2
    outputs = inputs * np.exp(random.normal(size=9) * random.random()) * random.choice([1, -1], 9, p=[0.85, 0.15])
    return np.interp(clip, inputs, outputs)


def notch(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    low = _log_uniform(random, 200, 1500)
    return _filter(clip, 6, [low, low * random.uniform(1.5, 5)], "bandstop")


def flutter(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    return clip * (1 + random.uniform(0.2, 1) * np.sin(2 * np.pi * random.uniform(2, 15) * _seconds(clip)))


def aliasing(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    held = random.integers(3, 17)
    return np.repeat(clip[::held], held)[: len(clip)]


def siren(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    pitch = random.uniform(300, 900) * (1 + 0.5 * np.sin(2 * np.pi * random.uniform(0.3, 4) * _seconds(clip)))
    return mix(clip, signal.square(2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE), random.uniform(-10, 20))


def rectification(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    return clip + random.uniform(0.3, 4) * np.abs(clip)


def applause(clip: np.ndarray, random: Random, others: Sequence[np.ndarray]) -> np.ndarray:
    claps = np.exp(-(_seconds(clip) % random.uniform(0.1, 0.5)) / random.uniform(0.01, 0.1))
    return mix(clip, claps * random.normal(size=len(clip)), random.uniform(-10, 20))


# For checking the estimator. Never fit on these.
HELD_BACK: dict[str, Damage] = {
    damage.__name__: damage for damage in (notch, flutter, aliasing, siren, rectification, applause)
}
KINDS: dict[str, Damage] = {
    damage.__name__: damage
    for damage in (
        *(white_noise, coloured_noise, band_noise, rumble, babble, second_talker, mains_buzz, notes, clicks),
        *(reverberation, echo, clipping, low_pass, high_pass, dropouts, quantisation, compression),
        *(any_noise, any_loss, any_tone, any_distortion),
    )
}
