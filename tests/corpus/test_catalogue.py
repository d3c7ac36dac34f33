import shutil

import pytest

from quasr_hf.corpus.catalogue import Catalogue
from quasr_hf.corpus.source import Source
from tests.corpora import write_catalogue, write_text

OPEN, CLOSED = "Open (subject to agreeing to PDSC access conditions)", "Closed (subject to the details)"


def item_of(root, name):
    return Catalogue(Source(root)).item_of(root / name, None)


@pytest.mark.parametrize(
    "record, item, languages, access",
    [
        ("NT1-98007-CAT-PDSC_ADMIN.xml", "NT1-98007", ("erk",), "conditions"),
        ("DT1-214-CAT-PDSC_ADMIN.xml", "DT1-214", None, "closed"),
        ("NT1-001/ro-crate-metadata.json", "NT1-001", ("erk",), "conditions"),
        ("NT1-98007/ro-crate-metadata.json", "NT1-98007", ("erk",), "conditions"),
        ("RL1-011/ro-crate-metadata.json", "RL1-011", ("kij",), "closed"),
    ],
)
def test_real_records(shared_data, tmp_path, record, item, languages, access):
    shutil.copy(shared_data / "formats" / "paradisec-metadata" / record, tmp_path)
    found = item_of(tmp_path, "story.eaf")
    assert (found.id, found.languages, found.access) == (item, languages or found.languages, access)
    assert found.title and found.citation and found.conditions and "@" not in str(found)


@pytest.mark.parametrize(
    "own, collection, private, expected",
    [
        (OPEN, OPEN, "false", "conditions"),
        (OPEN, CLOSED, "false", "closed"),
        (CLOSED, OPEN, "false", "closed"),
        (OPEN, "As yet unspecified", "false", "unknown"),
        (OPEN, "Mixed (check individual items)", "false", "conditions"),
        (OPEN, OPEN, "true", "closed"),
        ("", "", "false", "unknown"),
    ],
)
def test_the_stricter_level_wins(tmp_path, own, collection, private, expected):
    write_catalogue(tmp_path, "AB1-001", access=own, collection=collection, private=private)
    assert item_of(tmp_path, "AB1-001-A.eaf").access == expected


def test_an_item_is_not_opened_by_its_neighbours_record(tmp_path):
    write_catalogue(tmp_path, "AB1-001")
    found = item_of(tmp_path, "AB1-002-A.eaf")
    assert (found.id, found.access, found.citation) == ("AB1-002", "unknown", "")


@pytest.mark.parametrize("folder, expected", [("001", "closed"), ("Downloads", "")])
def test_a_record_above_the_source_binds_it_if_the_folder_is_the_items(tmp_path, folder, expected):
    write_catalogue(tmp_path / folder, "AB1-001", access=CLOSED)
    write_text(tmp_path / folder / "transcripts" / "story.eaf", "")
    assert item_of(tmp_path / folder / "transcripts", "story.eaf").access == expected


@pytest.mark.parametrize("name", ["AB1-001-CAT-PDSC_ADMIN.xml", "ro-crate-metadata.json"])
def test_an_unreadable_record_closes_its_item(tmp_path, name):
    write_text(tmp_path / name, "<item")
    found = item_of(tmp_path, "AB1-001-A.eaf")
    assert (found.id, found.access) == ("AB1-001", "closed")
