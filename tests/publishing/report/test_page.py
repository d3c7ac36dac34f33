import base64
import io
import json
import re
import subprocess
import sys

import pytest
import soundfile

from quasr_hf import QuasrError, write_report
from quasr_hf.publishing.report import page
from tests.corpora import build, find_tone, tones, write_sound, write_table, write_text
from tests.reviewing import build_scored, decision, save
from tests.stored_examples import run_record


def report(folder, **options):
    """The page's words, its data, and its sounds by utterance key."""
    write_report(folder, folder.parent / "report.html", **options)
    html = (folder.parent / "report.html").read_text(encoding="utf-8")
    data = json.loads(re.search('id="data">(.*?)</script>', html)[1])
    data["clips"] = [dict(zip(data["clips"]["columns"], row, strict=True)) for row in data["clips"]["data"]]
    words = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", html, flags=re.DOTALL)
    return " ".join(words.split()), data, dict(re.findall(r'id="sound-(\w+)">(.*?)<', html))


def starts(data):
    return [clip["start"] for clip in data["clips"]]


def test_the_summary_counts_what_was_planted(tmp_path, folder, rows):
    words, data, _ = report(folder)
    for expected in ("in 6 clips", "2 speakers", "2 probably wrong 33.3%", "story 2 of 6 clips"):
        assert expected in words
    assert "(the text may be right) 1" in words and "excluded in corpus.yaml 1" in words
    assert "closed: do not share" in words and "Ask first" in words and "speech is synthetic" in words
    assert starts(data) == [3, 4, 5, 6, 7, 2]
    [first, second] = data["comparisons"]["speaker"]["groups"]
    assert (first["name"], first["clips"], first["wrong"], second["wrong"]) == ("A", 4, 2, 0)
    assert first["spreads"][2][1:4] == [0.575, 0.65, 0.725]
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not any(secret in html for secret in (tmp_path.name, "fieldwork", "withheld"))


@pytest.mark.parametrize(
    ("columns", "explanation", "order"),
    [
        (("q_raw", "t_raw", "a_raw"), "to calibrate", [7, 6, 5, 4, 3, 2]),
        (("q_raw", "t_raw"), "not compared with their audio", [2, 3, 4, 5, 6, 7]),
        ((), "built without scores", [2, 3, 4, 5, 6, 7]),
    ],
)
def test_missing_scores_are_explained(folder, source, scores, columns, explanation, order):
    build_scored(folder, source, **{name: scores[name] for name in columns})
    words, data, _ = report(folder)
    assert explanation in words and "0 probably wrong" not in words and starts(data) == order


def test_the_least_trusted_get_their_own_sound_within_the_limit(tmp_path, monkeypatch):
    for number in range(8):
        write_sound(tmp_path / "in" / f"{number}.wav", samples=tones([(0, 10, 300 + 100 * number)], 10))
    table = write_table(tmp_path / "in" / "t.csv", [{"path": f"{n}.wav", "text": "ku"} for n in range(8)])
    rows = build_scored(tmp_path / "out", table, t_raw=lambda _: 1.0, trust=lambda r: 1 - int(r["recording"]) / 8)
    monkeypatch.setattr(page, "MAX_PAGE_BYTES", 200_000)
    monkeypatch.setattr(page, "_MAX_LIST_BYTES", 500)
    _, data, sounds = report(tmp_path / "out")
    assert (tmp_path / "report.html").stat().st_size <= 200_000 and 1 < len(sounds) < 8
    for row, (key, sound) in zip(reversed(rows), sounds.items(), strict=False):
        samples, _ = soundfile.read(io.BytesIO(base64.b64decode(sound)))
        assert row["id"].endswith(key) and find_tone(samples)[2] == 300 + 100 * int(row["recording"])
    assert 0 < len(data["unlisted"]) == 8 - len(data["clips"])
    assert data["comparisons"]["recording"] == {"groups": [], "left_out": 8}


def write_run(folder, rows):
    """Rows 0 to 2 are trained on, 3 to 5 tested, and one more row belongs to another dataset."""
    ids = [*(row["id"] for row in rows), "llp-other"]
    run = run_record()
    datasets = [run["datasets"][0] | {"name": name, "folder": str(folder)} for name in ("corpus", "other")]
    run |= {"variant": "AQ", "settings": {"model": str(folder)}, "datasets": datasets}
    write_text(folder / "run.json", json.dumps(run))
    write_table(folder / "weights.csv", [{"id": ids[n], "weight": w} for n, w in {0: 3, 1: 0, 2: 0, 6: 1}.items()])
    write_table(folder / "sample_losses.csv", [{"id": ids[0], "epoch": e, "loss": 2 / e} for e in (1, 2)])
    said_and_heard = {3: ("'-a b", "'-a b"), 4: ("nan", ""), 5: ("ab cd", "ab ce"), 6: ("x", "y")}
    write_table(
        folder / "predictions.csv",
        [{"id": ids[n], "split": "test", "reference": r, "hypothesis": h} for n, (r, h) in said_and_heard.items()],
    )
    return folder


def test_a_run_is_measured_on_this_dataset_alone(tmp_path, folder, rows):
    words, _, _ = report(folder, run=write_run(tmp_path / "run", rows))
    assert "40.0% word errors on 3 test clips" in words  # 2 of 5 words
    assert "33.3% character errors" in words  # 4 of 12
    assert "1 of 3 clips is the effective sample size" in words
    assert "B 66.7 50.0 2 – – A 0.0 0.0 1 3 1.00" in words
    assert words.index("100% errors nan") < words.index("20% errors ab cd")
    assert "1 other dataset" in words and "has changed since" in words and tmp_path.name not in words


def test_the_rubric_is_of_the_validation_clips_and_their_words_stay_text(tmp_path, folder, rows):
    run = write_run(tmp_path / "run", rows)
    words = report(folder, run=run)[0]
    assert "Commonest errors" not in words
    assert "1 of 2 test speakers also occur in training" in words and "1 of 1 test recordings" in words
    texts = {"validation": {"reference": "x<b> " * 4 + "x<b>", "hypothesis": "x " * 4 + "x"}}
    texts["test"] = {"reference": "zzzzzzzz", "hypothesis": ""}
    write_table(run / "predictions.csv", [{"id": rows[n]["id"], "split": s, **texts[s]} for n, s in enumerate(texts)])
    words = report(folder, run=run)[0]
    assert "Phonology: 15 of 20 graphemes wrong (75.0%)" in words
    assert "&lt; b &gt; 5 5 100" in words and "z z" not in words


def test_a_run_on_other_data_is_refused(tmp_path, folder, rows):
    run = write_run(tmp_path / "run", [{"id": f"bis-{n}"} for n in range(6)])
    with pytest.raises(QuasrError, match="no clip of corpus"):
        report(folder, run=run)


def test_what_is_withdrawn_is_not_shown(tmp_path, folder, rows):
    build(folder, review=save(tmp_path / "r.json", decision(rows[0], "dropped")))
    assert 2 in starts(report(folder)[1])  # so that the drop can be undone
    write_text(folder / "corpus.yaml", "exclude: [{start: 0, end: 0.9}]")
    with pytest.raises(QuasrError, match="First run: quasr build"):
        report(folder)
    build(folder)
    assert "ipi nafsan" not in json.dumps(report(folder)[1])


def test_only_a_report_is_overwritten(tmp_path, folder, rows):
    mine = write_text(tmp_path / "report.html", "<p>my notes")
    for out in (mine, tmp_path, folder / "corpus.yaml"):
        with pytest.raises(QuasrError, match="--out"):
            write_report(folder, out)
    assert mine.read_text() == "<p>my notes"


def test_the_command_loads_no_torch(tmp_path, folder, rows):
    code = "import sys; from quasr_hf.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    flags = ["--out", tmp_path / "r.html", "--run", write_run(tmp_path / "run", rows)]
    subprocess.run([sys.executable, "-c", code, "report", folder, *flags], check=True)
