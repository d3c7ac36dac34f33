import io

import numpy as np
import pytest
import soundfile

from quasr_hf.recognition.fingerprints import KnownAudio
from quasr_hf.whisper.features import log_mel


def babble(seed):
    """Three seconds of tones across the spectrum, each swelling and fading in its own way."""
    random, times = np.random.default_rng(seed), np.arange(48000) / 16000
    levels = [np.interp(times, np.linspace(0, 3, 25), random.normal(0, 1, 25)) for _ in range(40)]
    tones = np.sin(2 * np.pi * np.geomspace(100, 7500, 40)[:, None] * random.uniform(0.97, 1.03, (40, 1)) * times)
    return (0.003 * (np.exp(levels) * tones).sum(axis=0)).astype("float32")


@pytest.fixture(scope="module", params=["made up", "real"])
def clips(request):
    if request.param == "made up":
        return [babble(seed) for seed in range(40)]
    paths = sorted((request.getfixturevalue("shared_data") / "mboshi" / "clips").glob("*.ogg"))[:100]
    return [soundfile.read(path, dtype="float32")[0] for path in paths]


def as_mp3(samples):
    soundfile.write(file := io.BytesIO(), samples, 16000, format="MP3")
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]


def test_known_speech_is_found_quieter_recoded_and_inside_other_speech(clips):
    known = KnownAudio(log_mel(clip, 80) for clip in clips[:20])
    disguised = [as_mp3(np.concatenate([clips[20 + n][: 9001 + n], 0.3 * clips[n][1234:]])) for n in range(20)]
    assert all(known.is_heard_in(log_mel(clip, 80)) for clip in disguised)


def test_other_speech_of_the_same_voices_and_silence_are_not(clips):
    silence = np.zeros(32000, np.float32)
    known = KnownAudio(log_mel(clip, 80) for clip in [*clips[:20], silence])
    others = [*clips[20:], np.concatenate([silence, clips[-1]]), clips[0][:3000]]
    assert not any(known.is_heard_in(log_mel(clip, 80)) for clip in [*others, silence])
