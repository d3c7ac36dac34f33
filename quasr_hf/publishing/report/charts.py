"""The shapes of the report's charts, in percent of the plot, for the template to draw."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

_BINS = 25


def histogram(values: pd.Series, top: float, marked: pd.Series) -> dict[str, Any] | None:
    """Bars from 0 to `top`, each with the part of it that is `marked`. None if there are no values."""
    if values.isna().all():
        return None
    counts, of_marked = (
        np.histogram(each.dropna().clip(0, top), _BINS, (0, top))[0] for each in (values, values[marked])
    )
    bars = [
        {
            "left": 100 * number / _BINS,
            "width": 100 / _BINS,
            "count": count,
            "height": _visible(count / counts.max()),
            "marked": _visible(of_marked[number] / counts.max()),
        }
        for number, count in enumerate(counts)
        if count
    ]
    return {"bars": bars, "top": top, "median": values.median()}


def curves(series: Mapping[str, pd.Series]) -> dict[str, Any]:
    """Each named series of losses by epoch, as points on shared axes."""
    joined = pd.concat(series.values())
    first, last, top = joined.index.min(), joined.index.max(), round_up(joined.max())
    points = {
        name: [(100 * (epoch - first) / max(1, last - first), 100 * (1 - loss / top)) for epoch, loss in losses.items()]
        for name, losses in series.items()
    }
    return {"points": points, "first": first, "last": last, "top": top}


def round_up(value: float) -> float:
    """An end for an axis: the next half above."""
    return max(1, math.ceil(2 * value)) / 2


def _visible(share: float) -> float:
    """A bar of one clip among thousands is what a reader is looking for."""
    return round(max(2, 100 * share), 1) if share else 0
