import shutil

import pytest
from pympi import Eaf

from quasr_hf import QuasrError, write_report
from tests.corpora import build, write_text
from tests.reviewing import build_scored, decision, save


@pytest.fixture(autouse=True)
def as_elan_saves_it(source):
    path = source / "story.eaf"
    namespace = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="eaf.xsd"'
    text = path.read_text(encoding="utf-8").replace('"t', '"ts').replace('"tsx', '"tx').replace('"tse', '"te')
    text = text.replace("<ANNOTATION_DOCUMENT", f'<ANNOTATION_DOCUMENT VERSION="2.8" {namespace}')
    write_text(path, text.replace('"tsrue"', '"true"'))


def test_a_copy_shows_doubts_and_decisions_at_the_annotated_times(tmp_path, source, folder, scores, rows):
    original = (source / "story.eaf").read_bytes()
    save(folder / "review-a.json", decision(rows[2], "corrected", "ku <pan>"), decision(rows[4], "dropped"))
    build_scored(folder, source, **scores)
    write_report(folder, tmp_path / "r.html", elan=tmp_path / "copies")

    copy, before = Eaf(str(tmp_path / "copies" / "story.eaf")), Eaf(str(source / "story.eaf"))
    assert copy.get_annotation_data_for_tier("review of tx@A") == [
        (1000, 1800, "check: shifted boundaries | trust: 0.10 | doubtful: m̃ol | heard: pata tesa"),
        (2000, 2800, "corrected: ku <pan>"),
        (3000, 3800, "check: overlapping talk | trust: 0.30 | doubtful: بالعالم | heard: pata tesa"),
    ]
    assert copy.get_annotation_data_for_tier("review of tx@B") == [(4000, 4800, "dropped")]
    for tier in ("tx@A", "tx@B"):
        assert copy.get_annotation_data_for_tier(tier) == before.get_annotation_data_for_tier(tier)
    assert len(copy.annotations) == len(before.annotations) + 4
    assert copy.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../fieldwork/story.wav"
    assert (source / "story.eaf").read_bytes() == original


def test_a_copy_can_replace_its_original(tmp_path, source, folder, rows):
    write_report(folder, tmp_path / "r.html", elan=tmp_path / "copies")
    shutil.copy(tmp_path / "copies" / "story.eaf", source)
    assert [(r["id"], r["text"]) for r in build(folder, tiers=["*"])] == [(r["id"], r["text"]) for r in rows]
    write_report(folder, tmp_path / "r.html", elan=tmp_path / "again")
    assert "review of tx (2)@A" in Eaf(str(tmp_path / "again" / "story.eaf")).tiers


def test_a_zip_s_files_are_copied(tmp_path, source, folder):
    build(folder, shutil.make_archive(tmp_path / "archive", "zip", tmp_path, "fieldwork"))
    write_report(folder, tmp_path / "r.html", elan=tmp_path / "copies")
    assert "review of tx@A" in Eaf(str(tmp_path / "copies" / "fieldwork" / "story.eaf")).tiers


def test_copies_go_neither_over_files_nor_into_the_source(tmp_path, source, folder, rows):
    for out, message in ((folder, "not an empty folder"), (source / "new", "inside the source")):
        with pytest.raises(QuasrError, match=message):
            write_report(folder, tmp_path / "r.html", elan=out)
    (source / "story.eaf").unlink()
    with pytest.raises(QuasrError, match="story.eaf is no longer in"):
        write_report(folder, tmp_path / "r.html", elan=tmp_path / "copies")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "fieldwork"]
