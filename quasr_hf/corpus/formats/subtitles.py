"""SubRip (.srt) and WebVTT (.vtt) subtitles."""

import html
import re
from collections import defaultdict
from pathlib import Path

from quasr_hf.corpus.document import Document, Tier
from quasr_hf.corpus.drafts import with_drafts_marked, without_stamp
from quasr_hf.corpus.formats.decoding import read_text
from quasr_hf.corpus.formats.segments import read_span, with_unique_ids
from quasr_hf.errors import QuasrError

_TIMING = re.compile(r"\s*(-?\d+:[\d:.,]+)\s*-->\s*(-?\d+:[\d:.,]+)(?:\s.*)?")
_MEANT_AS_TIMING = re.compile(r"\s*[^\s:]+:\S+\s*-->|\s*\d+:\d+:[\d.,]+\s*[-–—>→]+\s*\d+:\d|\s*-->\s*\d+:")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
# Other angle brackets stay: transcribers write <laugh>, and the corpus decides what that means.
_MARKUP = re.compile(
    r"<rt>[^<]*|</?(?:[bius]|c|v|ruby|rt)(?:\.[^\s<>]*)?>|</?(?:font|lang|span)\b[^<>]*>|<[\d:.]+>"
    r"|\{\\[^{}]*\}|\{[yc]:[^{}]*\}|\{/?[biu]\}",
    re.IGNORECASE,
)
_SPACING = re.compile(r"\\[Nh]|<br\s*/?>")
_ENTITY = re.compile(r"&#?\w{1,20};")


def read_subtitles(path: Path, encoding: str | None) -> Document:
    """One tier, `cue`, without styling. A cue with several voices gives a segment for each."""
    lines = read_text(path, encoding).split("\n")
    is_webvtt = "".join(lines[:5]).lstrip().startswith("WEBVTT")
    timings = {}
    for index, line in enumerate(lines):
        if timing := _TIMING.fullmatch(line):
            timings[index] = read_span(timing[1], timing[2])
        if timings[index].problem if timing else _MEANT_AS_TIMING.match(line):
            raise QuasrError(
                f'{path.name}, line {index + 1}: "{line.strip()[:60]}" is not a pair of times. '
                "Write it as 00:01:02,500 --> 00:01:04,000."
            )
    if not timings and not is_webvtt and any(map(str.strip, lines)):
        raise QuasrError(f"{path.name} has no cues. Each needs a line like 00:01:02,500 --> 00:01:04,000.")
    starts = list(timings)
    numbered = bool(starts) and "".join(lines[: starts[0]]).strip().isdigit()
    segments = []
    for start, stop in zip(starts, [*starts[1:], None], strict=False):
        body = "\n".join(line.strip() for line in lines[start:stop]).strip().split("\n")
        if is_webvtt:
            body = body[: body.index("")] if "" in body else body  # then come notes and the next cue's id
        elif len(body) > 1 and stop and body[-1].isdigit() and (numbered or not body[-2]):
            body.pop()
        cue = "\n".join(body[1:])
        if cue and not without_stamp(cue).strip():
            continue
        for speaker, text in _voices(cue).items():
            segments.append(timings[start].segment("", text, speaker))
    tier = Tier("cue", with_unique_ids(segments), transcribes=True)
    return with_drafts_marked(Document("subtitles", (tier,)), "\n".join(lines))


def _voices(cue: str) -> dict[str, str]:
    parts = ["", *_VOICE.split(cue)]
    texts = defaultdict(list)
    for speaker, marked_up in zip(parts[::2], parts[1::2], strict=True):
        if text := _plain(marked_up):
            texts[_plain(speaker)].append(text)
    return {speaker: " ".join(lines) for speaker, lines in texts.items()} or {"": ""}


def _plain(text: str) -> str:
    text = _SPACING.sub(" ", _MARKUP.sub("", text))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).strip()
