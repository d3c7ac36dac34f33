import pytest

from tests.corpora import write_elan, write_sound, write_text
from tests.reviewing import build_scored

# Text, trust and reason for the clip at each second of the annotation, which starts 2 s into the recording.
PLANTED = [
    ("ipi nafsan", 0.9, ""),
    ("p̃ata m̃ol tesa", 0.1, "shifted boundaries"),
    ("</script><img src=x onerror=alert(1)> <!-- <b>ku", 0.2, "another utterance's text"),
    ("مرحبا بالعالم", 0.3, "overlapping talk"),
    ("a pan", 0.6, ""),
    ("ore", 0.8, ""),
]


@pytest.fixture
def source(tmp_path):
    rows = [(second, second + 0.8, text) for second, (text, _, _) in enumerate(PLANTED)]
    write_sound(tmp_path / "fieldwork" / "story.wav", 9)
    tiers = {"tx@A": rows[:4], "tx@B": [*rows[4:], (6, 6.8, "withheld words")]}
    return write_elan(tmp_path / "fieldwork" / "story.eaf", tiers, [("story.wav", 2000)]).parent


@pytest.fixture
def folder(tmp_path):
    settings = "synthetic: true\nexclude: [{start: 6, end: 7}]\naccess: {closed: [story], rights: Ask first}"
    return write_text(tmp_path / "corpus" / "corpus.yaml", settings).parent


@pytest.fixture
def scores():
    def planted(row):
        return PLANTED[int(row["start"]) - 2]

    return {
        "q_raw": lambda row: 0.7,
        "t_raw": lambda row: 1.0,
        "a_raw": lambda row: 1 - row["start"] / 10,
        "trust": lambda row: planted(row)[1],
        "trust_reason": lambda row: planted(row)[2],
        "trust_words": lambda row: "1" if planted(row)[1] < 0.5 else "",
        "trust_heard": lambda row: "pata tesa",
    }


@pytest.fixture
def rows(folder, source, scores):
    return build_scored(folder, source, **scores)
