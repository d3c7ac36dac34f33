from quasr_hf.training.preparation import Preparation
from quasr_hf.training.untranscribed import Untranscribed
from tests.corpora import build, write_elan, write_sound, write_text


def test_recordings_of_an_excluded_speaker_or_transcript_are_not_taken(tmp_path, caplog):
    source, lines = tmp_path / "source", [(n, n + 0.8, f"nafsan {n}") for n in range(10)]
    for transcript, recording, speaker in (("a", "story", "A"), ("b", "talk", "B"), ("interview", "ZOOM 12", "A")):
        write_sound(source / f"{recording}.wav", 10)
        link = f"file:///C:/field/{recording.replace(' ', '%20')}.wav"
        write_elan(source / f"{transcript}.eaf", {f"tx@{speaker}": lines}, [(link, 0)])
    write_sound(source / "new.wav")
    write_text(tmp_path / "built" / "corpus.yaml", "exclude:\n  - speaker: B\n  - file: interview.eaf\n")
    build(tmp_path / "built", source, language="erk", scores=False)

    [taken] = Untranscribed.of_all(source, Preparation.of(tmp_path / "built", "paper", {}))
    assert [each.name for each in taken.recordings] == ["new.wav", "story.wav"]
    assert "excludes B, who cannot be told apart" in caplog.text
