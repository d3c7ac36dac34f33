"""The study's figures. Importing this needs the plots extra."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quasr_hf.errors import needing_extra
from quasr_hf.files import written_whole
from quasr_hf.study.analysis import SCORES
from quasr_hf.study.feature_map import THIRDS
from quasr_hf.study.significance import BETTER, UNCLEAR, WORSE

with needing_extra("plots"):
    from matplotlib.figure import Figure

_ORANGE, _GREY, _BLUE = "#d55e00", "#999999", "#0072b2"  # distinct under the common kinds of colour blindness
_SCORE_TITLES = {"Q": "Acoustic, raw Q", "T": "Transcript, raw T", "A": "Alignment, raw A", "C": "Learnability, C"}


def draw_scores(path: Path, by_language: Mapping[str, pd.DataFrame]) -> None:
    """Figure 1: a row of histograms for each language."""
    scores = [name for name in SCORES if any(name in rows for rows in by_language.values())]
    lowest = pd.concat(by_language.values())[scores].min().clip(0, 0.9)  # Q is often all above 0.9
    figure, axes = _grid(len(by_language), len(scores), 2.3, 1.7, sharex="col")
    for row, (language, rows) in zip(axes, by_language.items(), strict=True):
        row[0].set_ylabel(f"{language}\n% of utterances", parse_math=False)
        for plot, name in zip(row, scores, strict=True):
            if name in rows and len(values := rows[name].dropna().clip(0, 1)):
                plot.hist(
                    values, 25, range=(lowest[name], 1), weights=np.full(len(values), 100 / len(values)), color=_BLUE
                )
    for plot, name in zip(axes[0], scores, strict=True):
        plot.set_title(_SCORE_TITLES.get(name, name.capitalize()), fontsize="medium")
    _save(figure, path)


def draw_map(path: Path, points: pd.DataFrame, variant: str, moved_percent: Mapping[str, float]) -> None:
    """Figure 2: each language's map twice, coloured by the thirds of C and of U."""
    languages = points.groupby("language")
    figure, axes = _grid(languages.ngroups, 2, 4.2, 3.8)
    for row, (language, own) in zip(axes, languages, strict=True):
        titles = ("by learnability, C", f"by utility, U ({variant}): {moved_percent[str(language)]:.0f}% change third")
        for plot, column, title in zip(row, "CU", titles, strict=True):
            colours = np.array([_ORANGE, _GREY, _BLUE])[own[column]]
            plot.scatter(own["x"], own["y"], s=np.clip(6000 / len(own), 7, 30), c=colours, linewidths=0)
            plot.set_title(f"{language} {title}", fontsize="medium", parse_math=False)
            plot.set_axis_off()
    marks = [axes[0, 0].scatter([], [], color=colour) for colour in (_ORANGE, _GREY, _BLUE)]
    figure.legend(marks, [f"{name} third" for name in THIRDS], loc="outside lower center", ncols=3, frameon=False)
    _save(figure, path)


def draw_differences(path: Path, comparisons: pd.DataFrame) -> None:
    """Each method's difference from the reference in one metric, with both of its intervals."""
    methods, datasets = list(comparisons["method"].unique()), comparisons.groupby("dataset", sort=False)
    figure, [axes] = _grid(
        1, datasets.ngroups, max(3.2, 6.5 / datasets.ngroups), 1.3 + 0.28 * len(methods), sharey=True
    )
    for plot, (dataset, own) in zip(axes, datasets, strict=True):
        places = own["method"].map(methods.index)
        colours = own["verdict"].map({BETTER: _BLUE, WORSE: _ORANGE, UNCLEAR: _GREY}).tolist()
        plot.axvline(0, color="black", linewidth=0.6)
        plot.hlines(places, own["low"], own["high"], colours, linewidth=1)
        plot.hlines(places, own["uncorrected_low"], own["uncorrected_high"], colours, linewidth=4)
        plot.scatter(own["difference"], places, s=16, color="black", zorder=3)
        plot.set_title(dataset, fontsize="medium", parse_math=False)
    axes[0].set_yticks(range(len(methods)), methods, parse_math=False)
    axes[0].set_ylim(len(methods) - 0.5, -0.5)
    metric, reference = comparisons.iloc[0][["metric", "reference"]]
    caption = f"Test {metric.upper()} less that of {reference}, in points. Lower is better.\n"
    figure.supxlabel(caption + "95% intervals: thick alone, thin corrected", fontsize="medium", parse_math=False)
    _save(figure, path)


def _grid(rows: int, columns: int, width: float, height: float, **shared: bool | str) -> tuple[Any, Any]:
    figure: Any = Figure((width * columns, height * rows + 0.3), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **shared)
    for plot in axes.flat:
        plot.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _save(figure: Any, path: Path) -> None:
    with written_whole(path) as partial:
        figure.savefig(partial, format="png", dpi=130)
