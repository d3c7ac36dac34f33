"""rounds.png: each domain's share of the hours and its errors, round by round."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from quasr_hf.errors import QuasrError, needing_extra
from quasr_hf.files import written_whole
from quasr_hf.sampling.journal import DECISIONS_FILE, RESULT, Line, read_decisions
from quasr_hf.sampling.registry import SAMPLE
from quasr_hf.training.summary import shortened

PLOT_FILE = "rounds.png"
# Okabe and Ito's colours, which people with any colour vision can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_OTHERS_COLOUR = "#bbbbbb"
_MOST_LABELLED_ROUNDS = 16


def plot_rounds(folder: str | Path) -> Path:
    """Needs only the folder's decisions.jsonl, and draws the rounds that have finished."""
    path = Path(folder) / PLOT_FILE
    lines = read_decisions(path.parent)
    results = {line["round"]: line["validation"] for line in lines if line["stage"] == RESULT}
    if not results:
        raise QuasrError(f"{path.with_name(DECISIONS_FILE)} has no finished round to draw yet.")
    with needing_extra("plots"):
        from matplotlib import rc_context
        from matplotlib.figure import Figure

    selected = {line["round"]: line["outcome"] for line in lines if line["stage"] == SAMPLE}
    hours = pd.DataFrame([selected[number]["hours"] for number in results], list(results))
    shares = 100 * hours.div(hours.sum(axis=1), axis=0)
    by_domain: list[dict[str, Any]] = [errors["by_domain"] if errors else {} for errors in results.values()]
    rates = pd.DataFrame([{name: own["cer"] for name, own in each.items()} for each in by_domain], shares.index)
    colours = dict(zip(sorted(hours.sum().nlargest(len(_COLOURS)).index), _COLOURS, strict=False))

    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        width = 2 + 0.95 * min(max(len(results), 5), _MOST_LABELLED_ROUNDS)
        figure = Figure(figsize=(width, 6), layout="constrained")
        above, below = figure.subplots(2, sharex=True)
        legend = _draw_shares(below, shares, colours)
        for name in rates.columns.intersection(list(colours)):
            above.plot(rates[name], color=colours[name], marker="o")
        if pooled := {number: errors["cer"] for number, errors in results.items() if errors}:
            legend.append((above.plot(pd.Series(pooled), color="black", linestyle="--")[0], "all"))
        above.set(ylabel="Validation CER after the round (%)", ylim=(0, None))
        above.grid(axis="y", alpha=0.3)
        if len(results) <= _MOST_LABELLED_ROUNDS:
            below.set_xticks(list(results), [_label(number, lines) for number in results], fontsize=8)
        figure.legend(*zip(*legend, strict=True), loc="outside right upper", frameon=False)
        with written_whole(path) as partial:
            figure.savefig(partial, format="png", dpi=130)
    return path


def _draw_shares(axes: Any, shares: pd.DataFrame, colours: dict[str, str]) -> list[tuple[Any, str]]:
    stacks = [(shortened(name), shares[name], colour) for name, colour in colours.items()]
    if len(others := shares.columns.difference(list(colours))):
        stacks.append((f"{len(others)} more", shares[others].sum(axis=1), _OTHERS_COLOUR))
    legend, bottom = [], 0.0
    for name, own, colour in stacks:
        legend.append((axes.bar(shares.index, own, bottom=bottom, color=colour, edgecolor="white"), name))
        bottom = bottom + own
    axes.set(xlabel="Round", ylabel="Share of the round's hours (%)", ylim=(0, 100))
    return legend


def _label(number: int, lines: Sequence[Line]) -> str:
    own = (line["decision"]["algorithm"] for line in lines if line["round"] == number and line["stage"] != RESULT)
    return "\n".join([str(number), *own])
