import pytest

from quasr_hf.corpus.catalogue import item_in_name
from quasr_hf.corpus.document import MediaLink
from quasr_hf.corpus.pairing import Media
from quasr_hf.corpus.source import Source
from tests.corpora import write_text


def media_of(root, names):
    for name in names:
        write_text(root / name, "")
    return Media(Source(root))


def pair(root, transcript, links, others):
    media = media_of(root, [transcript, *others])
    links = [MediaLink(*link) if isinstance(link, tuple) else MediaLink(link) for link in links]
    pairing = media.pair(root / transcript, links, item_in_name((root / transcript).name))
    return pairing.audio and pairing.audio.relative_to(root).as_posix(), pairing.offset_s


@pytest.mark.parametrize(
    "transcript, links, others, expected",
    [
        ("t/a.eaf", ["../w/b.wav"], ["w/b.wav", "t/a.wav"], "w/b.wav"),
        ("a.eaf", ["file:///C:/My%20Files/b%20c.WAV"], ["w/B C.wav"], "w/B C.wav"),
        ("a.eaf", ["D:\\old\\b.mp3"], ["b.mp3", "b.wav"], "b.wav"),
        ("a.eaf", ["gone.wav"], ["a.MP3"], "a.MP3"),
        ("e\u0301.eaf", [], ["é.wav"], "é.wav"),
        ("1.2.trs", ["1.2"], ["1.2.wav", "1.wav"], "1.2.wav"),
        (
            "x/crdo_DANCE.xml",
            ["Nepal/DANCE.mp3"],
            ["w/DEPOT_DANCE_44k.mp3", "w/B.mp3"],
            "w/DEPOT_DANCE_44k.mp3",
        ),
        ("NT1-001-A.trs", ["m/NT1-001-A.mp3"], ["m/NT1-001-A.mp3", "w/NT1-001-A.wav"], "w/NT1-001-A.wav"),
        ("MP3/a.srt", [], ["MP3/a.mp3", "wav/a.wav"], "wav/a.wav"),
        ("t/a.trs", ["../mp3/a.mp3"], ["mp3/a.mp3", "wav/a.wav"], "wav/a.wav"),
        ("anna/a.srt", [], ["anna/a.mp3", "tom/a.wav"], "anna/a.mp3"),
        ("story_checked.eaf", [], ["story.wav"], "story.wav"),
        ("txt/b/1.txt", [], ["wav/a/1.wav", "wav/b/1.wav", "txt/a/1.txt"], "wav/b/1.wav"),
        ("NT1-001-transcript.eaf", [], ["NT1-001-A.wav", "NT1-001-A.mp3", "NT1-002-A.wav"], "NT1-001-A.wav"),
        # Each of these would pair text with the wrong sound.
        ("NT1-98007-A.trs", ["NT1-98009-A"], ["NT1-98007-A.wav", "NT1-98009-A.wav"], None),
        ("NT1-001-B.eaf", [], ["NT1-001-A.wav"], None),
        ("NT1-001-transcript.eaf", [], ["NT1-001-A.wav", "NT1-001-B.wav"], None),
        ("story_2.eaf", [], ["story.wav"], None),
        ("story.eaf", [], ["story_dog.wav", "story_dog.eaf"], None),
        ("monday/audio.eaf", ["audio.wav"], ["friday/audio.wav", "friday/audio.eaf"], None),
        ("txt/b/1.txt", [], ["wav/a/1.wav", "txt/a/1.txt"], None),
        ("a.eaf", [], ["x/a.wav", "y/a.wav"], None),
    ],
)
def test_pairing(tmp_path, transcript, links, others, expected):
    assert pair(tmp_path, transcript, links, others)[0] == expected


@pytest.mark.parametrize(
    "others, expected",
    [
        (["r.mp4", "r.wav"], ("r.wav", 14.6)),
        (["r.mp4"], ("r.mp4", 2.2)),
        (["r.flac"], ("r.flac", 14.6)),
        (["a.wav"], ("a.wav", 14.6)),
    ],
)
@pytest.mark.parametrize("folder", ["", "file:///Volumes/gone/"])
def test_the_offset_is_that_of_the_medium_in_use(tmp_path, others, expected, folder):
    assert pair(tmp_path, "a.eaf", [(f"{folder}r.mp4", 2.2), (f"{folder}r.wav", 14.6)], others) == expected


@pytest.mark.parametrize(
    "first, second, others, expected",
    [
        ("r.mp3", "r.wav", ["r.mp3", "r.wav"], "r.wav"),
        ("r.wav", "r.mp3", ["r.mp3"], "r.mp3"),
        ("r.mov", "r.mp4", ["r.mp4"], "r.mp4"),
        ("./camera/r.wav", "file:///D:/Zoom%20H4/r.wav", ["zoom h4/r.wav"], "zoom h4/r.wav"),
    ],
)
def test_of_links_with_one_base_name_the_files_own_gives_the_offset(tmp_path, first, second, others, expected):
    assert pair(tmp_path, "a.eaf", [(first, 2), (second, 5)], others) == (expected, 5)


def test_a_missing_clip_is_not_replaced_by_another_speakers(tmp_path):
    media = media_of(tmp_path, ["a/1.wav", "a/2.wav", "b/3.wav"])
    found = media.pair_rows(tmp_path / "t.csv", ["a\\1.wav", "b/1.wav", "b/2.wav", "C:\\old\\3.wav"])
    assert [p.audio for p in found.values()] == [tmp_path / "a/1.wav", None, None, tmp_path / "b/3.wav"]
