"""Time `quasr build --no-scores` on a made-up ELAN corpus, and measure its peak memory.

python benchmarks/build_speed.py --hours 15
python benchmarks/build_speed.py --hours 3 --master    # one 96 kHz 24-bit stereo recording
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pympi
import soundfile

SEGMENT_MS = 5000  # every second of the recordings is annotated


def write_recording(path: Path, seconds: int, master: bool) -> None:
    """Noise at the level of speech, which is slower to compress than speech and leaves more to store."""
    rate, channels, subtype = (96_000, 2, "PCM_24") if master else (16_000, 1, "PCM_16")
    random = np.random.default_rng(0)
    with soundfile.SoundFile(path, "w", rate, channels, subtype, format="RF64" if master else "WAV") as file:
        for _ in range(seconds):
            file.write((random.random((rate, channels), dtype=np.float32) - 0.5) / 10)


def write_corpus(folder: Path, hours: int, master: bool) -> None:
    """One-hour recordings are hard links to one file, each with its own text."""
    count, seconds = (1, hours * 3600) if master else (hours, 3600)
    write_recording(folder / "story0.wav", seconds, master)
    for number in range(count):
        if number:
            (folder / f"story{number}.wav").hardlink_to(folder / "story0.wav")
        elan = pympi.Elan.Eaf()
        elan.add_tier("tx")
        for start in range(0, seconds * 1000, SEGMENT_MS):
            elan.add_annotation("tx", start, start + SEGMENT_MS, f"natrauswen {number} ipi nafsan {start}")
        elan.to_file(str(folder / f"story{number}.eaf"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hours", type=int, default=15)
    parser.add_argument("--master", action="store_true")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        source.mkdir()
        write_corpus(source, args.hours, args.master)
        command = ["build", f"{scratch}/dataset", "--source", str(source), "--tier", "tx", "--no-scores"]
        started, resident, cpu_s = time.perf_counter(), 0, 0.0
        build = psutil.Popen([sys.executable, "-m", "quasr_hf", *command], stdout=subprocess.DEVNULL)
        while build.poll() is None:
            with suppress(psutil.NoSuchProcess):
                resident, cpu_s = max(resident, build.memory_info().rss), sum(build.cpu_times()[:2])
            time.sleep(0.05)
        wall_s = time.perf_counter() - started
    if build.returncode:
        raise SystemExit(build.returncode)
    audio_s = args.hours * 3600
    print(
        f"{args.hours} h: {wall_s:.1f} s wall ({audio_s / wall_s:.0f}x real time), "
        f"{cpu_s:.1f} s CPU ({audio_s / cpu_s:.0f}x), peak memory {resident / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    main()
