"""The size of the report of a large made-up dataset, and the time that Chromium takes to open it."""

import argparse
import io
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from datasets import Dataset, DatasetDict
from playwright.sync_api import sync_playwright

from quasr_hf import write_report
from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.dataset.record import BuildRecord, Description
from quasr_hf.dataset.storage import store

WORDS = ["p̃ata", "m̃ol", "nafsan", "ipi", "natrauswen", "tesa", "ŋoŋa", "sām̃a"]
WORDS_PER_S, SPEAKERS = 2.5, 300
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def write_dataset(folder: Path, hours: float, clip_s: float, clips_per_recording: int) -> int:
    random, count = np.random.default_rng(0), round(hours * 3600 / clip_s)
    samples, flac = np.zeros(round(clip_s * SAMPLE_RATE)), io.BytesIO()
    samples[:800] = np.sin(np.arange(800) / 4) / 2  # the report's bit rate is the same for any sound
    soundfile.write(flac, samples, SAMPLE_RATE, format="FLAC")
    texts = [" ".join(random.choice(WORDS, round(WORDS_PER_S * clip_s))) for _ in range(count)]
    recordings = [f"XY1-2027-story-{number // clips_per_recording}" for number in range(count)]
    starts = clip_s * (np.arange(count) % clips_per_recording)
    constant = {"language": "qaa", "item": "", "access": "open", "tier": "tx", "duration": clip_s}
    constant |= {"trust_reason": "", "trust_words": "0 1", "audio": {"bytes": flac.getvalue()}}
    columns = {
        "id": [f"qaa-{number:016x}" for number in range(count)],
        "speaker": [f"Speaker {number % SPEAKERS}" for number in range(count)],
        "recording": recordings,
        "source_file": [f"{name}.eaf" for name in recordings],
        "start": starts,
        "end": starts + clip_s,
        **dict.fromkeys(("raw_text", "text", "trust_heard"), texts),
        **{name: random.beta(4, 1, count) for name in ("q_raw", "t_raw", "a_raw", "trust")},
        **{name: [value] * count for name, value in constant.items()},
    }
    record = BuildRecord(Description("made-up", synthetic=True), {}, [], "", {}, {}, {})
    store(DatasetDict(train=Dataset.from_dict(columns)), record, [], folder / ".staging", folder)
    return count


def opening_times_s(page_file: Path) -> list[float]:
    """From asking for the page to the first frame with the review list, three times."""
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE, chromium_sandbox=not is_root
        )
        times = []
        for _ in range(3):
            with browser.new_page() as page:
                page.goto(page_file.as_uri())
                page.wait_for_selector("#clips .clip")
                times.append(page.evaluate("new Promise(requestAnimationFrame)") / 1000)
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=15)
    parser.add_argument("--clip-seconds", type=float, default=5)
    parser.add_argument("--clips-per-recording", type=int, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch), Path(scratch) / "report.html"
        count = write_dataset(folder, args.hours, args.clip_seconds, args.clips_per_recording)
        started = time.process_time()
        write_report(folder, out)
        cpu_s, sounds = time.process_time() - started, out.read_bytes().count(b'id="sound-')
        print(f"{count:,} clips, {sounds} with sound: {out.stat().st_size / 1e6:.1f} MB, {cpu_s:.0f} s of CPU")
        print("Opened in", ", ".join(f"{each:.2f} s" for each in opening_times_s(out)))


if __name__ == "__main__":
    main()
