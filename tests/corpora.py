"""Made-up corpora for tests of building."""

import csv
import json
import zlib
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import soundfile
from datasets import load_dataset

from quasr_hf.dataset.build import build_dataset


def write_sound(path, seconds=0.5, rate=16_000, samples=None, **format):
    """Noise that differs from one path to the next, unless samples are given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if samples is None:
        seed = zlib.crc32(f"{path.parent.name}/{path.name}".encode())
        samples = np.random.default_rng(seed).uniform(-0.3, 0.3, round(seconds * rate))
    soundfile.write(path, samples, rate, **format)
    return path


def tones(bursts, seconds, rate=16_000):
    """Silence with a tone for each (start, end, hertz)."""
    time = np.arange(round(seconds * rate)) / rate
    return sum(0.5 * np.sin(2 * np.pi * hz * time) * (start <= time) * (time < end) for start, end, hz in bursts)


def find_tone(samples):
    """The (start, end, hertz) of the one tone in a 16 kHz clip."""
    loud = np.flatnonzero(np.abs(samples) > np.abs(samples).max() / 2)
    return loud[0] / 16_000, loud[-1] / 16_000, np.abs(np.fft.rfft(samples, 16_000)).argmax()


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t" if path.suffix == ".tsv" else ",")
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_clips(table, numbers, **columns):
    """A table of clips. Each further column is a function of the clip's number."""
    for number in numbers:
        write_sound(table.parent / "clips" / f"c{number}.wav", 0.2)
    rows = [
        {"path": f"clips/c{n}.wav", "text": f"nafsan {n}"} | {name: cell(n) for name, cell in columns.items()}
        for n in numbers
    ]
    return write_table(table, rows)


def write_elan(path, tiers, links=()):
    """`tiers` maps "tx@Speaker" to (start, end, text) rows; `links` are (URL, offset in ms)."""
    slots, body = [], []
    for name, rows in tiers.items():
        speaker = quoteattr(name.partition("@")[2])
        body.append(f'<TIER TIER_ID={quoteattr(name)} PARTICIPANT={speaker} LINGUISTIC_TYPE_REF="text">')
        for start, end, text in rows:
            n = len(slots)
            slots += [round(start * 1000), round(end * 1000)]
            body.append(
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="t{n}" '
                f'TIME_SLOT_REF2="t{n + 1}"><ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>'
                "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        body.append("</TIER>")
    media = "".join(f'<MEDIA_DESCRIPTOR MEDIA_URL={quoteattr(url)} TIME_ORIGIN="{ms}"/>' for url, ms in links)
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{ms}"/>' for n, ms in enumerate(slots))
    return write_text(
        path,
        f'<?xml version="1.0"?><ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">{media}'
        f"</HEADER><TIME_ORDER>{order}</TIME_ORDER>{''.join(body)}"
        '<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="text" TIME_ALIGNABLE="true"/></ANNOTATION_DOCUMENT>',
    )


def write_story(folder, name="story", count=3, links=()):
    """A recording and its ELAN file, with one annotation a second."""
    write_sound(folder / f"{name}.wav", count)
    rows = [(second, second + 0.8, f"ipi nafsan {second}") for second in range(count)]
    return write_elan(folder / f"{name}.eaf", {"tx": rows}, links)


def write_catalogue(folder, item, languages=("erk",), access="Open (subject to conditions)", **fields):
    listed = "".join(f"<language>A language - {code}</language>" for code in languages)
    return write_text(
        folder / f"{item}-CAT-PDSC_ADMIN.xml",
        f"<item><identifier>{item}</identifier><private>{fields.get('private', 'false')}</private>"
        f"<title>Stories</title><subjectLanguages>{listed}</subjectLanguages>"
        f"<citation>Cite {item}; ask keeper@example.org</citation>"
        f"<adminInfo><dataAccessConditions>{access}</dataAccessConditions></adminInfo><collection><accessInfo>"
        f"<dataAccessConditions>{fields.get('collection', access)}</dataAccessConditions></accessInfo>"
        "</collection></item>",
    )


def build(folder, source=None, settings=None, **flags):
    """Build without scores, and return every row with its split, as plain `datasets` reads them."""
    if settings is not None:
        write_text(folder / "corpus.yaml", settings if isinstance(settings, str) else json.dumps(settings))
    build_dataset(folder, source, **{"scores": False, **flags})
    return rows_of(folder)


def rows_of(folder):
    rows = [row | {"split": name} for name, split in load_dataset(str(folder)).items() for row in split]
    return sorted(rows, key=lambda row: (row["recording"], row["start"]))


def skipped(folder):
    with (folder / "skipped.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
