"""A draft as a Praat TextGrid, as subtitles or as plain text."""

import re
from collections.abc import Callable, Iterator, Sequence

from quasr_hf.audio import MAX_DURATION_S
from quasr_hf.corpus.drafts import CHECKED, CONFIDENCE, DRAFT, STAMP_NAME, WORDS, stamp
from quasr_hf.drafting.draft import Draft

Interval = tuple[float, float, str]
_SUBTITLE_MARKUP = re.compile(r"[<>{\\]|&(?=#?\w+;)")


def as_textgrid(draft: Draft) -> str:
    """In Praat's long text form."""
    tiers = {
        DRAFT: [(line.start_s, line.end_s, line.text) for line in draft.lines],
        WORDS: [(word.start_s, word.end_s, word.text) for line in draft.lines for word in line.words],
        CONFIDENCE: [(line.start_s, line.end_s, f"{line.confidence:.2f}") for line in draft.lines],
        CHECKED: [(line.start_s, line.end_s, "") for line in draft.lines],
    }
    end_s = max(draft.duration_s, *(line.end_s for line in draft.lines), 0.001)
    extent = ["xmin = 0", f"xmax = {end_s:.3f}"]
    rows = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    rows += ["tiers? <exists>", f"size = {len(tiers) + 1}", "item []:"]

    def add_item(number: int, kind: str, name: str, unit: str, entries: Sequence[Sequence[str]]) -> None:
        rows.append(f"    item [{number}]:")
        heading = [f'class = "{kind}"', f'name = "{name}"', *extent, f"{unit}: size = {len(entries)}"]
        rows.extend(f"        {row}" for row in heading)
        for position, entry in enumerate(entries, 1):
            rows.extend([f"        {unit} [{position}]:", *(f"            {row}" for row in entry)])

    for number, (name, intervals) in enumerate(tiers.items(), 1):
        entries = [
            (f"xmin = {start:.3f}", f"xmax = {end:.3f}", f"text = {_quoted(text)}")
            for start, end, text in _without_gaps(intervals, end_s)
        ]
        add_item(number, "IntervalTier", name, "intervals", entries)
    add_item(len(tiers) + 1, "TextTier", STAMP_NAME, "points", [("number = 0", f"mark = {_quoted(_stamp(draft))}")])
    return "\n".join(rows) + "\n"


def _without_gaps(intervals: Sequence[Interval], end_s: float) -> Iterator[Interval]:
    reached = 0.0
    for start, end, text in intervals:
        if round(start, 3) > round(reached, 3):
            yield reached, start, ""
        yield start, end, text
        reached = end
    if round(end_s, 3) > round(reached, 3):
        yield reached, end_s, ""


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def as_subtitles(draft: Draft) -> str:
    """SubRip has no comments, so the stamp is a last cue, a millisecond long."""
    cues = [
        (line.start_s, line.end_s, _SUBTITLE_MARKUP.sub(lambda match: f"&#{ord(match[0])};", line.text))
        for line in draft.lines
    ]
    if cues:
        cues.append((cues[-1][1], cues[-1][1] + 0.001, _stamp(draft)))
    return "".join(
        f"{n}\n{_clock(start)} --> {_clock(end)}\n{text}\n\n" for n, (start, end, text) in enumerate(cues, 1)
    )


def _clock(seconds: float) -> str:
    ms = round(seconds * 1000)
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"


def as_text(draft: Draft) -> str:
    """An utterance a line. Only of a recording short enough to be one clip could a build use it, so that is stamped."""
    text = "".join(f"{line.text}\n" for line in draft.lines)
    return f"{text}{stamp([text])}\n" if text and draft.duration_s < MAX_DURATION_S + 1 else text


def _stamp(draft: Draft) -> str:
    return stamp(line.text for line in draft.lines)


TEXT_FORMATS: dict[str, Callable[[Draft], str]] = {"textgrid": as_textgrid, "srt": as_subtitles, "txt": as_text}
