from quasr_hf import push, write_report
from tests.corpora import build, rows_of
from tests.reviewing import decision, save


def test_neither_decisions_nor_a_report_are_uploaded(hub, corpus):
    row = rows_of(corpus)[0]
    save(corpus / "review-a (1).json", decision(row, "corrected", "mended", "Vexmarrow"))
    build(corpus)
    write_report(corpus, corpus / "report.html")
    push(corpus, "lab/speech")
    assert [name for name in hub.repos["datasets/lab/speech"].files if "parquet" not in name] == ["README.md"]
    assert not hub.leaked("Vexmarrow", row["raw_text"])
