import json
import subprocess
import sys

from quasr_hf.cli import main
from tests.corpora import rows_of, write_elan, write_sound, write_story


def test_json_is_as_annotated_and_needs_no_audio_and_no_heavy_library(tmp_path):
    rows = [(1, 2.5, "{SPEAKER=N}  ipi\n[cough] nafsan"), (3, 4, " ")]
    elan = write_elan(tmp_path / "a.eaf", {"tx@A": rows}, [("a.wav", 500)])
    script = (
        "import sys; from quasr_hf.cli import main; main(sys.argv[1:]);"
        "assert not {'torch', 'datasets', 'pandas'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, "inspect", elan, "--json"])
    text = "{SPEAKER=N} ipi [cough] nafsan"
    assert json.loads(printed) == [
        {"file": "a.eaf", "tier": "tx@A", "speaker": "A", "start": 1, "end": 2.5, "text": text}
    ]


def test_the_report_shows_tiers_pairings_leftovers_brackets_and_characters(tmp_path, capsys):
    write_elan(tmp_path / "a.eaf", {"tx": [(0, 1, "(o)do [cough] p̃a"), (1, 2, "(o)la pa")]}, [("gone.wav", 0)])
    write_elan(tmp_path / "lonely.eaf", {"tx": [(0, 1, "ipi nem")]})
    write_sound(tmp_path / "a.wav")
    write_sound(tmp_path / "spare.wav")
    assert main(["inspect", str(tmp_path)]) == 0
    report = " ".join(capsys.readouterr().out.split())
    for expected in (
        "take tx: 2 segments",
        "audio: a.wav, by its base name (its link to gone.wav is stale)",
        "lonely.eaf: missing audio",
        "Recordings with no transcript spare.wav",
        "() 2: (o) (2)",
        "1 ◌̃ U+0303 combining tilde",
    ):
        assert expected in report


def test_build_from_the_command_line(tmp_path, capsys):
    command = ["build", str(tmp_path / "out"), "--source", str(write_story(tmp_path / "in")), "--no-scores"]
    assert main([*command, "--tier", "nope"]) == 1 and "tx" in capsys.readouterr().err
    assert main([*command, "--tier", "t*", "--language", "llp"]) == 0 and main(command[:2]) == 0
    assert [row["language"] for row in rows_of(tmp_path / "out")] == ["llp"] * 3
