"""Made-up scores and decisions for tests of the report and the review."""

import json

from datasets import DatasetDict

from quasr_hf.dataset.build import publish, stage
from quasr_hf.dataset.options import BuildOptions
from tests.corpora import rows_of, write_text


def build_scored(folder, source, **columns):
    """Build with planted columns, each a function of the row. Returns the rows in time order."""
    with stage(folder, BuildOptions(source, language="erk", scores=False)) as staged:
        splits = DatasetDict()
        for name, split in staged.splits.items():
            rows = list(split)
            for column, cell in columns.items():
                split = split.add_column(column, [cell(row) for row in rows])
            splits[name] = split
        publish(staged, splits)
    return rows_of(folder)


def decision(row, verdict, correction="", reviewer="", at="2027-01-02T10:00:00Z"):
    return {
        **{key: row[key] for key in ("id", "source_file", "tier", "recording", "start", "end")},
        **{"verdict": verdict, "correction": correction, "reviewer": reviewer, "decided_at": at},
        "source_text": row["raw_text"],
    }


def save(path, *decisions):
    return write_text(path, json.dumps({"format_version": 1, "decisions": decisions}))
