"""Cutting 16 kHz mono clips from a recording of any length, without loading the rest of it."""

import math
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
import soxr

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.errors import QuasrError

# Best first: where one recording comes in several formats, the earliest is used.
AUDIO_SUFFIXES = (
    *(".wav", ".bwf", ".rf64", ".w64", ".flac", ".aiff", ".aif", ".aifc", ".caf", ".au", ".sph"),
    *(".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".wma", ".amr"),
)
VIDEO_SUFFIXES = (
    *(".mxf", ".mov", ".mkv", ".mp4", ".m4v", ".webm", ".avi"),
    *(".mpg", ".mpeg", ".mts", ".wmv", ".ogv", ".3gp"),
)
MEDIA_SUFFIXES = AUDIO_SUFFIXES + VIDEO_SUFFIXES

# Playlists are left out: under a media file's name, one could make FFmpeg read other files.
_FFMPEG_FORMATS = "mov,matroska,avi,mpeg,mpegts,mxf,asf,ogg,aac,amr,mp3,wav,w64,flac,aiff,caf,au,nistsphere"
_FFMPEG_LIMITS = ("-protocol_whitelist", "file", "-format_whitelist", _FFMPEG_FORMATS)
_MP3_RUN_UP_S = 0.5  # an MP3 frame borrows bits from earlier ones, so the first after a seek decode wrongly
_RESAMPLER_RUN_UP_S = 0.2  # a whole number of samples at every usual rate
_UNKNOWN_FRAMES = 2**62  # libsndfile reports more than this of a streamed FLAC or a cut-off Ogg
_CANCELLED_POWER = 0.1
_STREAMED_WAV_BYTES = 0x7FFF0000  # recorders write a size like this when they do not know it yet


class UnreadableAudio(QuasrError):
    """A recording, or part of one, that cannot be decoded."""


@dataclass(frozen=True)
class Recording:
    _sound: soundfile.SoundFile
    promised_s: float | None  # the length that the file's header vouches for; a truncated file holds less

    @property
    def duration_s(self) -> float:
        """The length that the decoder expects. Only reading shows whether it is all there."""
        return self._sound.frames / self._sound.samplerate

    @property
    def channels(self) -> int:
        return self._sound.channels

    def read(self, start_s: float, end_s: float, channel: int | None = None) -> np.ndarray:
        """16 kHz mono float32 samples, fewer than asked for if the recording ends first.

        `channel` counts from 1. Without it the channels are mixed.
        """
        rate = self._sound.samplerate
        first, last = round(start_s * rate), min(round(end_s * rate), self._sound.frames)
        run_up = min(first, round(_MP3_RUN_UP_S * rate)) if self._sound.format == "MP3" else 0
        if first >= last:
            return np.zeros(0, dtype=np.float32)
        try:
            if self._sound.seek(first - run_up) != first - run_up:
                return np.zeros(0, dtype=np.float32)
            frames = self._sound.read(last - first + run_up, dtype="float32", always_2d=True)[run_up:]
        except soundfile.LibsndfileError as error:
            raise UnreadableAudio(f"the audio is damaged or cut short here ({error.error_string})") from error
        if not np.isfinite(frames).all():
            raise UnreadableAudio("the audio holds samples that are not numbers")
        samples = _mix(frames) if channel is None else frames[:, channel - 1]
        return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)

    def blocks(self, length_s: int, start_s: float = 0, end_s: float = math.inf) -> Iterator[np.ndarray]:
        """What `read` would give, in blocks of which only the last is shorter."""
        for from_s in count(start_s, length_s):
            before_s = min(from_s - start_s, _RESAMPLER_RUN_UP_S)
            samples = self.read(from_s - before_s, min(from_s + length_s + _RESAMPLER_RUN_UP_S, end_s))
            block = samples[round(before_s * SAMPLE_RATE) :][: length_s * SAMPLE_RATE]
            if len(block):
                yield block
            if len(block) < length_s * SAMPLE_RATE:
                return


@contextmanager
def open_recording(path: Path, scratch: Path | None = None) -> Iterator[Recording]:
    """Open a sound or video file. What libsndfile cannot read, FFmpeg decodes to a file under `scratch`."""
    with ExitStack() as stack:
        try:
            sound = stack.enter_context(soundfile.SoundFile(path))
            promised_s = _promised_s(path, sound)
            stops_early = sound.format == "MP3" and promised_s is None and _stops_early(path)
            readable = sound.frames < _UNKNOWN_FRAMES and not stops_early
        except soundfile.LibsndfileError:
            readable = False
        if not readable:
            # It has no name, so not even a killed command leaves a copy of the recording behind.
            decoded = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            _decode_with_ffmpeg(path, decoded, scratch or Path(tempfile.gettempdir()))
            sound, promised_s = stack.enter_context(soundfile.SoundFile(decoded)), None
        yield Recording(sound, promised_s)


def stated_duration_s(path: Path) -> float:
    """The length that a file's header gives, without decoding it. 0 if it gives none."""
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(path) as sound:
        if sound.frames < _UNKNOWN_FRAMES:
            return sound.frames / sound.samplerate
    command = ["ffprobe", *_FFMPEG_LIMITS, "-show_entries", "format=duration", "-of", "csv=p=0", f"file:{path}"]
    with suppress(OSError, ValueError):
        return float(subprocess.run(command, capture_output=True).stdout)
    return 0.0


def _mix(frames: np.ndarray) -> np.ndarray:
    """The mean of the channels, or the loudest if the mean loses it, as when one is wired in reverse."""
    if frames.shape[1] == 1:
        return frames[:, 0]
    channels = np.ascontiguousarray(frames.T)
    mixed, power = channels.mean(axis=0), np.square(channels).sum(axis=1)
    return channels[power.argmax()] if np.square(mixed).sum() < _CANCELLED_POWER * power.max() else mixed


def _promised_s(path: Path, sound: soundfile.SoundFile) -> float | None:
    duration_s = sound.frames / sound.samplerate
    if sound.format == "MP3":
        return duration_s if _has_length_header(path) else None
    # libsndfile shortens a truncated WAV to what is there, and tells only its log.
    sizes = re.search(r"^data : (\d+) \(should be ([1-9]\d*)\)", sound.extra_info, re.MULTILINE)
    if sizes and int(sizes[1]) < _STREAMED_WAV_BYTES:
        return duration_s * int(sizes[1]) / int(sizes[2])
    return duration_s


def _has_length_header(mp3: Path) -> bool:
    with mp3.open("rb") as file:
        id3 = file.read(10)
        tag_bytes = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(id3[6:])))
        file.seek(tag_bytes if id3.startswith(b"ID3") else 0)
        return re.search(b"Xing|Info", file.read(64)) is not None


def _stops_early(mp3: Path) -> bool:
    """With no length header, libsndfile guesses an MP3's length from one frame and reads no further."""
    with mp3.open("rb") as file, soundfile.SoundFile(file) as sound:
        sound.seek(sound.frames - 1)
        return mp3.stat().st_size - file.tell() > 2048


def _decode_with_ffmpeg(path: Path, decoded: IO[bytes], folder: Path) -> None:
    ffmpeg = shutil.which("ffmpeg")
    if ffmpeg is None:
        raise UnreadableAudio(
            f"{path.name} cannot be read without FFmpeg. Install FFmpeg, or convert the file to WAV or FLAC."
        )
    command = [
        *(ffmpeg, "-nostdin", "-loglevel", "error"),
        *_FFMPEG_LIMITS,
        *("-i", f"file:{path}", "-map", "0:a:0"),
        # Silence fills a late start or a gap in the sound track, so times stay those of the video.
        *("-af", f"aresample={SAMPLE_RATE}:async=1:first_pts=0"),
        *("-codec:a", "pcm_s16be", "-f", "au", "pipe:"),  # AU's header can leave the length open
    ]
    result = subprocess.run(command, stdout=decoded, stderr=subprocess.PIPE, text=True, errors="replace")
    if result.returncode:
        if "No space left" in result.stderr:
            raise OSError(f"The disk filled up while {path.name} was being decoded to {folder}.")
        raise UnreadableAudio(f"{path.name} is damaged or holds no sound: FFmpeg cannot decode it.")
    decoded.seek(0)
