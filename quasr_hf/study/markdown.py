"""The study's report, in words and Markdown tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from quasr_hf.dataset.card import plain, plain_within_line
from quasr_hf.recognition.intervals import FEWEST_UTTERANCES
from quasr_hf.study.results import METRICS, NOT_RUN
from quasr_hf.study.significance import UNCLEAR

FIGURES_FOLDER = "figures"
DIFFERENCES_FIGURE, SCORES_FIGURE, MAP_FIGURE = "differences.png", "scores.png", "map-"
_CONFUSIONS_SHOWN = 6


@dataclass(frozen=True)
class Report:
    record: Mapping[str, Any]  # study.json
    tables: Mapping[str, pd.DataFrame]
    reference: str
    metric: str

    def summary(self) -> str:
        return _joined([*self._error_rates(), *self._problems(), *self._verdicts()])

    def whole(self, figures: Sequence[str]) -> str:
        def shown(prefix: str) -> list[str]:
            return [f"![{name}]({FIGURES_FOLDER}/{name})" for name in figures if name.startswith(prefix)]

        sections = {
            "Corpora (Table I)": [_listing(self.tables["corpora"], {"hours": 2, "mean_seconds": 1}), self._splitting()],
            "Error rates (Tables II to IV)": [*self._error_rates(), *self._by_language(), *self._problems()],
            "Which differences are real": [*self._verdicts(), *shown(DIFFERENCES_FIGURE)],
            "Scores (Figure 1)": [*shown(SCORES_FIGURE), *self._correlations()],
            "Thirds by learnability and by utility (Figure 2)": [
                *shown(MAP_FIGURE),
                _listing(self.tables["thirds"], {"moved_percent": 1}),
            ],
            "Weights": [_listing(self.tables["weights"], {"zero_percent": 1, "batch": 0, "effective_batch": 1}, 2)],
            "Kinds of error": [*self._kinds_of_error(), *self._confusions()],
            "Training time": [self._efforts()],
        }
        parts = [_joined([f"## {title}", *content]) for title, content in sections.items() if any(content)]
        return _joined(["# Study", *parts]) + "\n"

    def _splitting(self) -> str:
        folds, unit = (self.record["shared"][name] for name in ("folds", "split_by"))
        if not folds and not unit:
            return ""
        how = f"into {folds} folds" * bool(folds) + " " * bool(folds and unit) + f"by {unit}" * bool(unit)
        return f"These are the splits as built. The study pooled them, split them {how}, and scored them afresh."

    def _error_rates(self) -> Iterator[str]:
        yield "Test errors in percent: mean ± standard deviation over seeds, and the change in points (and percent)."
        for name, rows in self.tables["summary"].groupby("dataset", sort=False):
            corpus = self.record["corpora"][name]
            synthetic = " (synthetic speech)" * any(each["synthetic"] for each in corpus["datasets"])
            settings = corpus["settings"]
            limit = "max_steps" if settings.get("max_steps", 0) > 0 else "num_train_epochs"
            length = f"--{limit} {settings[limit]:g}"
            mean = " Each figure is the mean over its languages." * (len(corpus["datasets"]) > 1)
            yield f"### {plain(str(name))}{synthetic}"
            yield f"{plain(settings['model'])}, {self.record['shared']['preset']} preset, {length}.{mean}"
            header = ["method", "seeds", "WER", "change", "CER", "change", f"validation {self.metric.upper()}"]
            yield _table(header, map(self._rates_row, rows.to_dict("records")))
            for row in rows[rows["chosen"]].to_dict("records"):
                yield (
                    f"Best on validation: {plain(row['method'])}, whose test {self.metric.upper()} is "
                    f"{row[self.metric]:.2f}."
                )

    def _rates_row(self, row: Mapping[Any, Any]) -> list[str]:
        cells = [
            row["method"],
            f"{row['seeds']}" + f" of {row['seeds_planned']}" * (row["seeds"] < row["seeds_planned"]),
        ]
        for name in METRICS:
            change, percent = row[f"{name}_change"], row[f"{name}_change_percent"]
            changed = f"{change:+.2f}" + f" ({percent:+.1f}%)" * pd.notna(percent)
            cells += [
                _spread(row[name], row[f"{name}_sd"]),
                changed * (pd.notna(change) and row["method"] != self.reference),
            ]
        return [*cells, _number(row[f"validation_{self.metric}"], 2)]

    def _by_language(self) -> Iterator[str]:
        for name, rows in self.tables["results_by_language"].groupby("dataset", sort=False):
            if len(languages := sorted(set(rows["language"]))) > 1:
                yield f"### {plain(str(name))}, by language"
                cells = rows.groupby(["method", "language"])[list(METRICS)].agg(
                    lambda own: _spread(own.mean(), own.std())
                )
                columns = [(language, metric) for language in languages for metric in METRICS]
                yield _table(
                    ["method", *(f"{language} {metric.upper()}" for language, metric in columns)],
                    (
                        [method, *(cells.loc[(method, code), rate] for code, rate in columns)]
                        for method in rows["method"].unique()
                    ),
                )

    def _problems(self) -> Iterator[str]:
        lacking = self.tables["results"].query("status != 'finished'").fillna({"error": NOT_RUN})
        if len(lacking):
            yield "### Runs with no result"
            yield _bullets(
                f"{method} on {dataset}, seed {', '.join(map(str, own['seed']))}: {error}"
                for (dataset, method, error), own in lacking.groupby(["dataset", "method", "error"], sort=False)
            )

    def _verdicts(self) -> Iterator[str]:
        rows = self.tables["comparisons"][self.tables["comparisons"]["metric"] == self.metric]
        if len(rows):
            together = f", which hold for all {len(rows)} comparisons at once" * (len(rows) > 1)
            yield f"Differences in test {self.metric.upper()}, in points, with 95% intervals{together}:"
            yield _bullets(
                f"{method} is {'; '.join(map(_clause, own.to_dict('records')))}."
                for method, own in rows.groupby("method", sort=False)
            )

    def _correlations(self) -> Iterator[str]:
        if len(rows := self.tables["correlations"]):
            yield "Spearman's correlations over the train utterances. A score that never varies has none."
            pairs = rows.assign(pair=rows["one"] + " and " + rows["other"])
            yield _listing(_widened(pairs, ["dataset", "language"], "pair", "spearman"), {}, 2)

    def _kinds_of_error(self) -> Iterator[str]:
        if len(rows := self.tables["errors"]):
            yield "Test errors per 100 words and per 100 letters. A letter includes its combining marks."
            long = rows.melt(["dataset", "method", "unit"]).sort_values("unit", ascending=False, kind="stable")
            long["kind"] = long["unit"] + " " + long["variable"]
            yield _listing(_widened(long, ["dataset", "method"], "kind", "value"), {}, 1)

    def _confusions(self) -> Iterator[str]:
        keys = ["dataset", "method"]
        wanted = self.tables["summary"].loc[lambda rows: rows["chosen"] | (rows["method"] == self.reference), keys]
        rows = self.tables["confusions"].merge(wanted, on=keys).replace({"said": {" ": "␣"}, "heard": {" ": "␣"}})
        if len(rows):
            yield "The commonest substitutions (said → heard, times a run), for the reference and the best method."
            yield _bullets(
                f"{method} on {dataset}, {unit}s: "
                + ", ".join(f"{r.said} → {r.heard} ({r[-1]:.0f})" for r in own[:_CONFUSIONS_SHOWN].itertuples())
                for (dataset, method, unit), own in rows.groupby([*keys, "unit"], sort=False)
            )

    def _efforts(self) -> str:
        rows = self.tables["summary"].query("seeds > 0")[
            ["dataset", "method", "steps", "hours_heard", "training_seconds"]
        ]
        note = "Means for one run, without its decoding or the baseline that it needs. Resumed runs have no time."
        return _joined([note, _listing(rows, {"hours_heard": 2})]) * bool(len(rows))


def _clause(row: Mapping[Any, Any]) -> str:
    link = "from" if row["verdict"] == UNCLEAR else "than"
    interval = f"from {row['low']:+.2f} to {row['high']:+.2f}"
    if pd.isna(row["low"]):
        interval = (
            f"and an interval needs {'2 seeds' if pd.isna(row['seed_se']) else f'{FEWEST_UTTERANCES} test utterances'}"
        )
    return f"{row['verdict']} {link} {row['reference']} on {row['dataset']} ({row['difference']:+.2f}, {interval})"


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {plain(line)}" for line in lines)


def _widened(rows: pd.DataFrame, keys: list[str], names: str, values: str) -> pd.DataFrame:
    """A column for each name. Rows and columns stay in order."""
    wide = rows.pivot(index=keys, columns=names, values=values)[rows[names].unique()]
    return rows[keys].drop_duplicates().join(wide, on=keys)


def _listing(rows: pd.DataFrame, digits: Mapping[str, int], otherwise: int = 0) -> str:
    cells = (
        [
            cell if isinstance(cell, str) else _number(cell, digits.get(str(name), otherwise))
            for name, cell in row.items()
        ]
        for row in rows.to_dict("records")
    )
    return _table([name.replace("_percent", " %").replace("_", " ") for name in rows], cells) * bool(len(rows))


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    lines = [[plain_within_line(str(cell)) for cell in line] for line in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines)


def _spread(mean: float, deviation: float) -> str:
    return _number(mean, 2) + f" ± {deviation:.2f}" * pd.notna(deviation)


def _number(value: float | None, digits: int) -> str:
    return "-" if pd.isna(value) else f"{value:,.{digits}f}"


def _joined(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))
