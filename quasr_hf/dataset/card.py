"""The dataset card. Its front matter is also what makes the folder open with `datasets.load_dataset`."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from hashlib import sha256
from typing import Any

import yaml
from datasets import DatasetDict

from quasr_hf.corpus.access import strictest
from quasr_hf.corpus.utterance import SPEAKER_JOINER
from quasr_hf.dataset.record import Description

DESCRIPTION_KEY = "quasr"
SYNTHETIC_NOTE = "**Synthetic.** The speech is machine-made, and results on it say nothing about a real language."

_COLUMNS = {
    "id": "unique across corpora, and unchanged as the corpus grows or is corrected",
    "language": "language code",
    "speaker": "who speaks, where the source says",
    "item": "the archive item",
    "access": "open, conditions, unknown or closed",
    "source_file": "the transcript's path within the source",
    "tier": "the tier that the text is from",
    "recording": "the audio file's name, without folder or extension",
    "start": "seconds into that file",
    "end": "seconds into that file",
    "duration": "seconds",
    "overlap": "share of the segment during which another speaker's tier is annotated",
    "audio": "16 kHz mono FLAC, as undecoded `bytes`",
    "raw_text": "the transcript as typed",
    "text": "the training target: NFC, with non-speech notes removed",
    "reviewed": "true where a reviewer marked the transcript right or corrected it",
    "q_raw": "acoustic quality: estimated STOI",
    "t_raw": "transcript regularity, from 0 to 1",
    "a_word": "mean confidence of the force-aligned words",
    "a_ctc": "1 - CER between the transcript and what the aligner heard",
    "a_raw": "mean of `a_word` and `a_ctc`",
    "q_score": "rank of `q_raw` within the language's train split, in (0, 1]",
    "t_score": "rank of `t_raw`, likewise",
    "a_score": "mean of the ranks of `a_word` and `a_ctc`",
    "q_scorer": "the scorer that gave Q",
    "a_scorer": "the scorer that gave A",
    "a_note": "why an utterance could not be aligned",
    "trust": "calibrated probability that the transcript matches the audio",
}
# An underscore within a word means nothing.
_MARKDOWN = re.compile(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])")
_LIST_START = re.compile(r"^(?=[-+])|^\d+(?=[.)](?: |$))")  # up to the sign of a list or a rule
_SEAL = "<!-- Written by quasr_hf. A build replaces this file unless it has been edited. {} -->\n"


def render_card(description: Description, splits: DatasetDict, remark: str = "") -> str:
    """README.md for a dataset: a function of its arguments alone, so it can be made again for the Hub."""
    languages = sorted({code for split in splits.values() for code in split.unique("language")})
    levels = {level for split in splits.values() for level in split.unique("access")}
    front_matter = {
        "pretty_name": description.name,
        "task_categories": ["automatic-speech-recognition"],
        "language": hub_languages(languages),
        "tags": ["quasr", *["synthetic"] * description.synthetic],
        **loading_instructions(description),
        DESCRIPTION_KEY: _shareable(description),
    }
    sections = [
        yaml_block(front_matter),
        f"# {plain(description.name)}",
        SYNTHETIC_NOTE * description.synthetic,
        plain(description.about),
        "Transcribed speech, built with quasr_hf. Open it with `datasets.load_dataset`, and read a row's "
        'samples with `quasr_hf.load_audio(row)` or `soundfile.read(io.BytesIO(row["audio"]["bytes"]))`.',
        "## Contents",
        table(("Language", "Split", "Utterances", "Hours", "Speakers"), _contents(splits)),
        f"Splits not given by the source are made by {plain(description.split_by)}, "
        f"with seed {plain(str(description.seed))}.",
        "## Scores",
        describe_scorers(description.scorers),
        "## Access and sources",
        *describe_access(asdict(description.access) | {"level": strictest(levels), "items": description.items}),
        remark,
        "## Columns",
        table(("Column", "Meaning"), [(f"`{c}`", column_meaning(c)) for c in splits["train"].column_names]),
    ]
    body = "\n\n".join(filter(None, sections)) + "\n\n"
    return body + _seal(body)


def column_meaning(name: str) -> str:
    """Empty for a column that this package did not make."""
    return _COLUMNS.get(name, "explains `trust`" if name.startswith("trust_") else "")


def hub_languages(languages: Iterable[str]) -> list[str]:
    return [code for code in languages if re.fullmatch("[a-z]{2,3}", code) and code != "und"]


def yaml_block(front_matter: Mapping[str, Any]) -> str:
    return f"---\n{yaml.safe_dump(front_matter, sort_keys=False, allow_unicode=True)}---"


def loading_instructions(description: Description) -> dict[str, Any]:
    """`datasets` keys its cache on the config entry, so a hash there keeps it from serving old rows."""
    data_files = [{"split": split, "path": list(paths)} for split, paths in description.data_files.items()]
    config = {"config_name": "default", "description": f"sha256 {description.content_hash}"}
    return {"configs": [config | {"data_files": data_files}]}


def is_generated(card: str) -> bool:
    """True for a card exactly as it was rendered, which can be replaced without losing anyone's words."""
    body = card[: card.rfind("<!--")]
    return card == body + _seal(body)


def _seal(body: str) -> str:
    return _SEAL.format(sha256(body.encode()).hexdigest()[:16])


def _shareable(description: Description) -> dict[str, Any]:
    """The lists in corpus.yaml can name what was left out, and the `access` column has their effect."""
    content = description.as_json()
    content["access"] |= {"closed": [], "allow_closed": []}
    return content


def _contents(splits: DatasetDict) -> Iterator[Sequence[str]]:
    for name, split in splits.items():
        counts: Counter[str] = Counter()
        seconds: dict[str, float] = defaultdict(float)
        speakers: dict[str, set[str]] = defaultdict(set)
        rows = split.select_columns(["language", "duration", "speaker"]).to_dict()
        for language, duration, speaker in zip(rows["language"], rows["duration"], rows["speaker"], strict=True):
            counts[language] += 1
            seconds[language] += duration
            speakers[language].update(filter(None, speaker.split(SPEAKER_JOINER)))
        for code in sorted(counts):
            hours = f"{seconds[code] / 3600:.2f}"
            yield plain(code), name, f"{counts[code]:,}", hours, str(len(speakers[code]) or "not given")


def describe_scorers(scorers: Mapping[str, str]) -> str:
    if not scorers:
        return "This dataset was built without scores."
    used = "; ".join(f"{plain(role)}: {plain(name)}" for role, name in scorers.items())
    return f"The scores follow QuaSR (arXiv 2607.03658) and belong to this train split. Scorers: {used}."


def describe_access(access: Mapping[str, Any]) -> Iterator[str]:
    """The paragraphs for a statement like `OpenedDataset.access`."""
    yield f"The strictest access level among the rows is **{plain(access['level'])}**."
    yield (f"Licence: {plain(access['licence'])}" if access["licence"] else "No licence is stated, so none is granted.")
    yield f"Rights: {plain(access['rights'])}" * bool(access["rights"])
    yield f"Cite as: {plain(access['citation'])}" * bool(access["citation"])
    if access["items"]:
        keys = ("id", "title", "access", "conditions", "citation")
        rows = ([plain(item[key]) for key in keys] for item in access["items"])
        yield table(("Item", "Title", "Access", "Conditions", "Citation"), rows)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def plain(text: str) -> str:
    """Text from a corpus stays text: it opens no tag, link, table cell, list, code block or formula."""
    return _LIST_START.sub(r"\g<0>\\", plain_within_line(text))


def plain_within_line(text: str) -> str:
    """For where no list can begin, so that a number keeps its bare sign."""
    return _MARKDOWN.sub(r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))
