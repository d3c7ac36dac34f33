from collections import defaultdict

import pytest

from quasr_hf.corpus.formats import format_of, read_document
from quasr_hf.corpus.tiers import choose_tiers
from quasr_hf.errors import QuasrError

MALFORMED = "transcriber/bad-xml.trs"


@pytest.fixture(scope="module")
def samples(shared_data):
    """Each readable file's document, and its rows of tier, count, first start, first end and first text."""
    folder, rows = shared_data / "formats", defaultdict(list)
    for line in (folder / "EXPECTED.tsv").read_text(encoding="utf-8").splitlines()[1:]:
        name, *row = line.split("\t")
        rows[name] += [row] if row[0] != "-" else []
    return {name: (read_document(folder / name), rows[name]) for name in rows if name != MALFORMED}


def summary(tier):
    timed = [s for s in tier.segments if s.text.strip() and s.start is not None]
    if not timed:
        return [tier.name, "0", "", "", ""]
    first = timed[0]
    return [
        tier.name,
        str(len(timed)),
        f"{first.start:.3f}",
        f"{first.end:.3f}",
        " ".join(first.text.split()),
    ]


def test_every_named_tier_has_the_expected_segments(samples):
    for name, (document, rows) in samples.items():
        tiers = choose_tiers(document, name, [row[0] for row in rows])
        assert sorted(map(summary, tiers)) == sorted(rows), name


def test_transcription_tiers_are_found_unasked(samples):
    for name, (document, rows) in samples.items():
        if document.format != "textgrid":  # their rows cover every interval tier
            assert {tier.name for tier in choose_tiers(document, name)} == {row[0] for row in rows}, name


def test_ids_are_unique_within_each_tier(samples):
    for name, (document, _) in samples.items():
        for tier in document.tiers:
            assert len({segment.id for segment in tier.segments}) == len(tier.segments), name


def test_unclosed_tags_are_reported_with_their_line(shared_data):
    with pytest.raises(QuasrError, match=r"bad-xml\.trs.*line 11"):
        read_document(shared_data / "formats" / MALFORMED)


@pytest.mark.parametrize(
    ("name", "rows"),
    [("mboshi/train.tsv", 892), ("twi-commonvoice/validated.tsv", 225), ("twi-commonvoice/dev.tsv", 0)],
)
def test_tables_keep_every_row(shared_data, name, rows):
    assert len(read_document(shared_data / name).tiers[0].segments) == rows


def test_catalogues_and_notes_are_not_annotations(shared_data):
    others = [*(shared_data / "formats/paradisec-metadata").rglob("*.*")]
    others += [shared_data / "twi-commonvoice" / name for name in ("clip_durations.tsv", "reported.tsv")]
    assert {format_of(path) for path in others} == {None}
