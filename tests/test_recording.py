import shutil
import subprocess

import numpy as np
import pytest
import soundfile

from quasr_hf.recording import UnreadableAudio, open_recording
from tests.corpora import find_tone, tones, write_sound

BURSTS = [(1.2, 1.6, 440), (4.3, 4.7, 880)]
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs FFmpeg")


def assert_tones_in_place(path):
    with open_recording(path) as recording:
        assert find_tone(recording.read(4.0, 5.0)) == pytest.approx((0.3, 0.7, 880), abs=0.01)
        assert find_tone(recording.read(1.0, 2.0)) == pytest.approx((0.2, 0.6, 440), abs=0.01)


@pytest.mark.parametrize(
    "name, rate, channels, format",
    [
        ("a.wav", 16_000, 1, {}),
        ("a.wav", 8_000, 1, {}),
        ("a.wav", 96_000, 2, {"format": "WAVEX", "subtype": "PCM_24"}),
        ("a.wav", 96_000, 6, {"format": "RF64", "subtype": "PCM_24"}),
        ("a.aiff", 44_100, 2, {}),
        ("a.flac", 44_100, 2, {}),
        ("a.mp3", 44_100, 2, {}),
        ("a.ogg", 22_050, 1, {}),
        ("a.ogg", 48_000, 1, {"subtype": "OPUS"}),
    ],
)
def test_clips_are_right_to_10_ms(tmp_path, name, rate, channels, format):
    samples = np.tile(tones(BURSTS, 6, rate)[:, None], channels)
    assert_tones_in_place(write_sound(tmp_path / name, rate=rate, samples=samples, **format))


@needs_ffmpeg
@pytest.mark.parametrize("name", ["a.m4a", "a.webm", "a.mp4"])
def test_clips_through_ffmpeg_are_right_to_10_ms(tmp_path, name):
    wav = write_sound(tmp_path / "in.wav", rate=48_000, samples=tones(BURSTS, 6, 48_000))
    video = ["-f", "lavfi", "-i", "color=s=16x16:d=6", "-c:v", "mpeg4"] if name == "a.mp4" else []
    subprocess.run(["ffmpeg", "-v", "error", "-i", wav, *video, tmp_path / name], check=True)
    assert_tones_in_place(tmp_path / name)


@needs_ffmpeg
def test_an_mp3_with_no_length_header_is_read_to_its_end(tmp_path):
    loud_start = np.concatenate([np.random.default_rng(0).uniform(-0.5, 0.5, 44_100), tones([(8, 9, 440)], 9, 44_100)])
    wav, mp3 = write_sound(tmp_path / "in.wav", rate=44_100, samples=loud_start), tmp_path / "a.mp3"
    subprocess.run(["ffmpeg", "-v", "error", "-i", wav, "-q:a", "2", "-write_xing", "0", mp3], check=True)
    assert soundfile.info(mp3).duration < 9
    with open_recording(mp3) as recording:
        assert find_tone(recording.read(9.2, 9.8))[2] == 440


@needs_ffmpeg
def test_what_ffmpeg_decodes_has_no_name_that_could_outlive_the_command(tmp_path):
    wav, scratch = write_sound(tmp_path / "in.wav", rate=16_000, samples=tones(BURSTS, 6, 16_000)), tmp_path / "scratch"
    subprocess.run(["ffmpeg", "-v", "error", "-i", wav, tmp_path / "a.m4a"], check=True)
    scratch.mkdir()
    with open_recording(tmp_path / "a.m4a", scratch) as recording:
        assert recording.duration_s == pytest.approx(6, abs=0.1)
        assert not list(scratch.iterdir())


def test_without_ffmpeg_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "a.m4a").write_bytes(b"\0\0\0 ftypM4A ")
    with pytest.raises(UnreadableAudio, match="Install FFmpeg"), open_recording(tmp_path / "a.m4a"):
        pass


def test_channels_wired_in_reverse_do_not_cancel(tmp_path):
    left = tones(BURSTS, 6)
    assert_tones_in_place(write_sound(tmp_path / "a.wav", samples=np.stack([left, -left], axis=1)))
