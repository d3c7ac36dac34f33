import numpy as np
import pytest
import soundfile
import soxr

from quasr_hf.corpus.formats import read_document
from quasr_hf.dataset.demo import DEMO_CORPUS
from quasr_hf.errors import QuasrError
from quasr_hf.recognition import segmentation
from quasr_hf.recognition.segmentation import cut_file, find_speech, list_recordings
from quasr_hf.recognition.voice import FRAME_S
from quasr_hf.recording import open_recording
from tests.corpora import write_sound, write_text


def speech_of(*seconds, usual_s=4, longest_s=10):
    """Pieces, in seconds, of silence and speech that alternate for these lengths."""
    probabilities = np.concatenate([np.full(round(length / FRAME_S), n % 2) for n, length in enumerate(seconds)])
    return np.array(find_speech(probabilities, usual_s, longest_s)) * FRAME_S


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ((1, 1, 0.5, 1, 1), [(1, 3.5)]),
        ((1, 1, 1.5, 1, 1), [(1, 2), (3.5, 4.5)]),
        ((0, 3, 0.2, 3, 0.8, 3), [(0, 6.2), (7, 10)]),
        ((0, 4, 0.15, 4, 0.25, 4), [(0, 8.15), (8.4, 12.4)]),
        ((1, 0.06, 2, 1), [(3.06, 4.06)]),
    ],
    ids=["a short pause", "a long pause", "longer than usual", "too long", "a click"],
)
def test_pieces_end_at_the_best_pauses(lengths, expected):
    assert speech_of(*lengths) == pytest.approx(np.array(expected), abs=0.06)


def test_unbroken_speech_is_cut_where_it_is_weakest_and_none_is_lost():
    probabilities = np.ones(2000)
    probabilities[200] = 0.6
    pieces = find_speech(probabilities, 4, 10)
    assert pieces[0] == (0, 200) and pieces[-1][1] == 2000
    assert all(before[1] == after[0] for before, after in zip(pieces, pieces[1:], strict=False))
    assert max(end - start for start, end in pieces) * FRAME_S < 10


@pytest.fixture(scope="module")
def spaced(tmp_path_factory):
    """44.1 kHz stereo, with speech across the end of the first block and up to the end of the file."""
    segments = max(read_document(DEMO_CORPUS / "synthetic-1.eaf").tiers, key=lambda tier: len(tier.segments)).segments
    parts, spans = [np.zeros(50 * 16_000)], []
    with open_recording(DEMO_CORPUS / "synthetic-1.ogg") as recording:
        for segment in segments[:8]:
            samples = recording.read(segment.start, segment.end)
            loud = np.flatnonzero(np.abs(samples) > 0.1 * np.abs(samples).max())
            parts += [np.zeros(24_000), samples[loud[0] : loud[-1]]]
            end = sum(map(len, parts))
            spans.append(((end - len(parts[-1])) / 16_000, end / 16_000))
    samples = np.concatenate(parts)
    stereo = np.stack([soxr.resample(samples, 16_000, 44_100)] * 2, axis=1)
    return write_sound(tmp_path_factory.mktemp("spaced") / "a.wav", rate=44_100, samples=stereo), samples, spans


@pytest.mark.parametrize("block_s", [4, 64])
def test_pieces_lie_where_the_speech_was_put_and_hold_its_samples(spaced, block_s, monkeypatch):
    monkeypatch.setattr(segmentation, "_BLOCK_S", block_s)
    path, samples, spans = spaced
    pieces = list(cut_file(path, 6, 12))
    assert np.array([(p.speech_start_s, p.speech_end_s) for p in pieces]) == pytest.approx(np.array(spans), abs=0.25)
    for piece in pieces:
        expected = samples[round(piece.start_s * 16_000) : round(piece.end_s * 16_000)]
        assert np.abs(piece.samples[: len(expected)] - expected).mean() < 1e-3


def test_no_piece_is_too_long_or_overlaps_another():
    pieces = list(cut_file(DEMO_CORPUS / "synthetic-2.ogg", 1, 3))
    assert pieces and all(len(piece.samples) <= 3 * 16_000 for piece in pieces)
    assert all(before.end_s <= after.start_s for before, after in zip(pieces, pieces[1:], strict=False))


@pytest.mark.parametrize("kind", ["nothing", "silence", "hiss", "hum"])
def test_silence_and_steady_noise_give_no_pieces(tmp_path, kind):
    time = np.arange(20 * 16_000) / 16_000
    hum = sum(np.sin(2 * np.pi * 50 * n * time) / n for n in range(1, 9)) / 5
    sounds = {
        "nothing": [],
        "silence": 0 * time,
        "hiss": np.random.default_rng(0).normal(0, 0.1, len(time)),
        "hum": hum,
    }
    assert not list(cut_file(write_sound(tmp_path / "a.wav", samples=np.array(sounds[kind])), 3, 6))


def test_a_truncated_file_is_read_as_far_as_it_goes_with_a_warning(tmp_path, caplog):
    samples = soundfile.read(DEMO_CORPUS / "synthetic-1.ogg", frames=20 * 16_000)[0]
    path = write_sound(tmp_path / "a.wav", samples=samples)
    path.write_bytes(path.read_bytes()[:320_000])
    assert 5 < list(cut_file(path, 3, 6))[-1].end_s <= 10
    assert "holds 10 s of its 20 s" in caplog.text


def test_a_folder_gives_each_recording_once_in_its_best_format(tmp_path):
    for name in ("a.mp3", "a.WAV", "b/a.mp4", "b/._a.wav", "a.eaf", "notes/x.txt"):
        write_text(tmp_path / name, "")
    assert list_recordings([tmp_path, tmp_path / "b/a.mp4"]) == [tmp_path / "a.WAV", tmp_path / "b/a.mp4"]
    with pytest.raises(QuasrError, match="holds no recordings"):
        list_recordings([tmp_path / "notes"])
    with pytest.raises(QuasrError, match="does not exist"):
        list_recordings([tmp_path / "c.wav"])
