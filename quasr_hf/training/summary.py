"""What a run and `quasr evaluate` print."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from quasr_hf.recognition.evaluation import HELD_OUT_SPLITS
from quasr_hf.recognition.figures import BY_SPEAKER, NORMALISATION
from quasr_hf.recognition.rubric import LanguageErrors
from quasr_hf.recognition.rubric.tables import CAVEAT, dimensions_of

_LOWEST_SHOWN, _SPEAKERS_SHOWN = 8, 8
_NAME_WIDTH, _NOTE_WIDTH = 28, 100


def results_table(models: Mapping[str, Mapping[str, Any]]) -> str:
    """WER and CER of each named model, given as metrics by split, and what to know in reading them.

    Several languages get a row each, and so do several speakers under the last model.
    """
    splits = [split for split in HELD_OUT_SPLITS if all(split in metrics for metrics in models.values())]
    if not splits:
        return "There is no validation or test split, so errors were not measured."
    lines = [["", *(f"{split} {rate}" for split in splits for rate in ("WER", "CER"))]]
    notes = []
    for name, metrics in models.items():
        measured = [metrics[split] for split in splits]
        lines.append([name, *_cells(measured)])
        lines += sorted(_group_rows(measured, "by_language", "  "))
        if (last := measured[-1])["looped"]:
            notes.append(
                f"{name}: {last['looped']} of {last['utterances']} {splits[-1]} utterances looped and were cut off; "
                f"they make up {last['cer_from_loops']:.1f} points of CER."
            )
    speakers = _group_rows(measured, BY_SPEAKER, "  speaker ")
    lines += sorted(speakers[:_SPEAKERS_SHOWN])
    if len(speakers) > _SPEAKERS_SHOWN:
        notes.append(f"Of {len(speakers)} speakers, these have the most utterances. The JSON figures have them all.")
    if "also_in_train" in last:
        notes.append(_describe_overlap(last, splits[-1]))
    notes.append(f"Brackets hold 95% bootstrap intervals over utterances. Normalisation: {NORMALISATION}.")
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)]) for name, *cells in lines
    ]
    return "\n".join([*table, *(textwrap.fill(note, _NOTE_WIDTH) for note in notes)])


def _group_rows(measured: Sequence[Mapping[str, Any]], key: str, indent: str) -> list[list[str]]:
    """Largest first. A lone group would only repeat the total."""
    groups = [each.get(key, {}) for each in measured]
    sizes = {name: sum(own[name]["utterances"] for own in groups if name in own) for each in groups for name in each}
    names = sorted(sizes, key=lambda name: -sizes[name]) if len(sizes) > 1 else []
    return [[indent + shortened(name), *_cells([own.get(name) for own in groups])] for name in names]


def shortened(name: str) -> str:
    """Common Voice names a speaker with 128 characters."""
    return name if len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 9]}…{name[-8:]}"


def _cells(measured: Sequence[Mapping[str, Any] | None]) -> Iterator[str]:
    for own in measured:
        for rate in ("wer", "cer"):
            interval = own and own.get(f"{rate}_interval")
            yield (f"{own[rate]:.1f}" if own else "-") + (" [{:.1f}, {:.1f}]".format(*interval) if interval else "")


def _describe_overlap(measured: Mapping[str, Any], split: str) -> str:
    shared, sentences = measured["also_in_train"], []
    for kind, counts in shared.items():
        if not counts["named"]:
            sentences.append(f"The {split} {kind} are not named, so they may also occur in train.")
        elif not counts["shared"]:
            sentences.append(f"No {split} {kind} occur in train.")
        else:
            sentences.append(
                f"{counts['shared']:,} of {counts['named']:,} {split} {kind} also occur in train "
                f"({counts['utterances']:,} of {measured['utterances']:,} utterances)."
            )
    if seen := [kind for kind, counts in shared.items() if counts["shared"]]:
        sentences.append(f"Expect more errors on new {' and '.join(seen)}.")
    return " ".join(sentences)


def rubric_text(errors: Mapping[str, LanguageErrors]) -> str:
    if not errors:
        return "There are no validation rows, so the kinds of error were not counted."
    lines = []
    for language, own in errors.items():
        lines.append(f"Commonest errors in {language} on validation, as wrong/all")
        for dimension in dimensions_of(own):
            lines.append(f"  {dimension.name}: {dimension.summary}")
            for title, table in dimension.tables.items():
                if entries := [f"{label} {entry['errors']}/{entry['count']}" for label, entry in table.items()]:
                    lines.append(f"    {title:<16}{' | '.join(entries)}")
    return "\n".join([*lines, CAVEAT])


def closing_table(metrics: Mapping[str, Any]) -> str:
    names = [each["name"] + (" (synthetic speech)" if each["synthetic"] else "") for each in metrics["datasets"]]
    models = {name: metrics[name] for name in ("untuned", "baseline", "teacher") if name in metrics}
    return f"Errors in percent on {', '.join(names)}\n{results_table({**models, metrics['variant']: metrics})}"


def lowest_weighted(rows: pd.DataFrame) -> str:
    lines = ["Lowest-weighted train utterances (the mean weight is 1)"]
    for row in rows.nsmallest(_LOWEST_SHOWN, "weight").to_dict("records"):
        place = f"{row['recording']} at {row['start']:.1f} s" if {"recording", "start"} <= row.keys() else row["id"]
        reason = f"  [{why}]" if isinstance(why := row.get("trust_reason"), str) and why else ""
        lines.append(f"  {row['weight']:.2f}  {place}: {row['text']}{reason}")
    return "\n".join(lines)
