"""What a run prints at its end."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from quasr_hf.recognition.evaluation import HELD_OUT_SPLITS

_LOWEST_SHOWN = 8


def results_table(models: Mapping[str, Mapping[str, Any]]) -> str:
    """WER and CER of each named model, given as metrics by split. Several languages get a row each as well."""
    splits = [split for split in HELD_OUT_SPLITS if all(split in metrics for metrics in models.values())]
    if not splits:
        return "There is no validation or test split, so errors were not measured."
    lines = [["", *(f"{split} {rate}" for split in splits for rate in ("WER", "CER"))]]
    notes = []
    for name, metrics in models.items():
        languages = sorted({language for split in splits for language in metrics[split]["by_language"]})
        lines.append([name, *(cell for split in splits for cell in _cells(metrics[split]))])
        for language in languages if len(languages) > 1 else ():
            own = [metrics[split]["by_language"].get(language) for split in splits]
            lines.append([f"  {language}", *(cell for each in own for cell in _cells(each))])
        if (last := metrics[splits[-1]])["looped"]:
            notes.append(
                f"{name}: {last['looped']} of {last['utterances']} {splits[-1]} utterances looped and were cut off; "
                f"they make up {last['cer_from_loops']:.1f} points of CER."
            )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in lines]
    return "\n".join(table + notes)


def _cells(measured: Mapping[str, float] | None) -> list[str]:
    return [f"{measured[rate]:.1f}" if measured else "-" for rate in ("wer", "cer")]


def closing_table(metrics: Mapping[str, Any]) -> str:
    names = [each["name"] + (" (synthetic speech)" if each["synthetic"] else "") for each in metrics["datasets"]]
    models = {name: metrics[name] for name in ("untuned", "baseline") if name in metrics}
    return f"Errors in percent on {', '.join(names)}\n{results_table({**models, metrics['variant']: metrics})}"


def lowest_weighted(rows: pd.DataFrame) -> str:
    lines = ["Lowest-weighted train utterances (the mean weight is 1)"]
    for row in rows.nsmallest(_LOWEST_SHOWN, "weight").to_dict("records"):
        place = f"{row['recording']} at {row['start']:.1f} s" if {"recording", "start"} <= row.keys() else row["id"]
        reason = f"  [{why}]" if isinstance(why := row.get("trust_reason"), str) and why else ""
        lines.append(f"  {row['weight']:.2f}  {place}: {row['text']}{reason}")
    return "\n".join(lines)
