"""Writing a study's tables, figures and report from what its runs have left."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from quasr_hf.dataset.weights import ID
from quasr_hf.errors import QuasrError
from quasr_hf.files import write_text
from quasr_hf.study import analysis, markdown, tables
from quasr_hf.study.feature_map import buckets, map_points
from quasr_hf.study.folder import StudyFolder, file_name
from quasr_hf.study.results import CorpusResults, read_results
from quasr_hf.training.methods import BASELINE
from quasr_hf.training.run_folder import write_table

logger = logging.getLogger(__name__)

REPORT_FILE = "report.md"
Buckets = Mapping[str, tuple[str, pd.DataFrame]]  # by corpus, as `buckets` gives them


@dataclass(frozen=True)
class Findings:
    folder: Path
    tables: Mapping[str, pd.DataFrame]  # each is also NAME.csv in the folder
    summary: str  # the error rates and verdicts, as in the report

    @property
    def results(self) -> pd.DataFrame:
        return self.tables["results"]


def write_findings(
    study: StudyFolder, reference: str | None, metric: str, datasets: Sequence[str | Path], figures: bool
) -> Findings:
    """`datasets` says where the sound is now, which only a map that has not been made yet needs."""
    record = study.read_record()
    methods = list(dict.fromkeys(trial.method for trial in record["trials"]))
    reference = reference or (BASELINE if BASELINE in methods else methods[0])
    if reference not in methods:
        raise QuasrError(f'This study has no method "{reference}" to compare with. Choose from {", ".join(methods)}.')
    with study.lock("tables"):
        corpora = read_results(study, record)
        made = _error_rates(corpora, reference, metric)
        thirds = {each.name: found for each in corpora if (found := buckets(each, made["summary"], metric))}
        made |= _explanations(corpora, thirds)
        for name, table in made.items():
            write_table(study.path / f"{name}.csv", table.round(6).astype(object).where(table.notna(), None))
        drawn = _Drawing(study, made, metric).of(corpora, thirds, datasets) if figures else []
        report = markdown.Report(record, made, reference, metric)
        write_text(study.path / REPORT_FILE, report.whole(drawn))
    return Findings(study.path, made, report.summary())


def _error_rates(corpora: Sequence[CorpusResults], reference: str, metric: str) -> dict[str, pd.DataFrame]:
    results = tables.results_table(corpora)
    return {
        "corpora": tables.corpus_table(corpora),
        "results": results,
        "results_by_language": tables.language_table(corpora),
        "summary": tables.summary_table(results, reference, metric),
        "comparisons": tables.comparison_table(corpora, reference),
    }


def _explanations(corpora: Sequence[CorpusResults], thirds: Buckets) -> dict[str, pd.DataFrame]:
    moved = [
        (name, language, variant, 100 * (own["C"] != own["U"]).mean())
        for name, (variant, rows) in thirds.items()
        for language, own in rows.groupby("language")
    ]
    errors, confusions = analysis.error_tables(corpora)
    return {
        "weights": analysis.weight_table(corpora),
        "correlations": analysis.correlation_table(corpora),
        "thirds": pd.DataFrame(moved, columns=["dataset", "language", "variant", "moved_percent"]),
        "errors": errors,
        "confusions": confusions,
    }


@dataclass(frozen=True)
class _Drawing:
    """A figure that cannot be drawn here is no reason to lose the tables, so it only gives a warning."""

    study: StudyFolder
    made: Mapping[str, pd.DataFrame]
    metric: str

    def of(self, corpora: Sequence[CorpusResults], thirds: Buckets, datasets: Sequence[str | Path]) -> list[str]:
        """The names of the files that it drew."""
        try:
            from quasr_hf.study import figures
        except QuasrError as error:
            logger.warning("No figures were drawn. %s, and then repeat with --tables-only.", error)
            return []
        folder, drawn = self.study.path / markdown.FIGURES_FOLDER, []
        if len(comparisons := self.made["comparisons"][self.made["comparisons"]["metric"] == self.metric]):
            figures.draw_differences(folder / markdown.DIFFERENCES_FIGURE, comparisons)
            drawn.append(markdown.DIFFERENCES_FIGURE)
        by_language = {
            f"{corpus.name}: {language}": rows
            for corpus in corpora
            if len(corpus.utterances) and corpus.train_scores.columns.isin(analysis.SCORES).any()
            for language, rows in corpus.train_scores.groupby("language")
        }
        if by_language:
            figures.draw_scores(folder / markdown.SCORES_FIGURE, by_language)
            drawn.append(markdown.SCORES_FIGURE)
        for corpus in (each for each in corpora if each.name in thirds):
            (variant, rows), name = thirds[corpus.name], f"{markdown.MAP_FIGURE}{file_name(corpus.name)}"
            try:
                points = rows.merge(map_points(corpus, rows, folder / f"{name}.csv", datasets), on=ID)
            except QuasrError as error:
                logger.warning("The map of %s was not drawn. %s", corpus.name, error)
                continue
            if len(points):
                moved = self.made["thirds"][self.made["thirds"]["dataset"] == corpus.name].set_index("language")
                figures.draw_map(folder / f"{name}.png", points, variant, moved["moved_percent"].to_dict())
                drawn.append(f"{name}.png")
        return drawn
