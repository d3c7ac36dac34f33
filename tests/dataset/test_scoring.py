import io

import jiwer
import numpy as np
import pytest
import soundfile
from datasets import Audio, Dataset, DatasetDict
from pympi import Eaf
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from quasr_hf import QuasrError, add_scores, load_audio
from quasr_hf.dataset.demo import DEMO_CORPUS


def wav(samples, rate=16_000):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format="WAV")
    return {"bytes": file.getvalue(), "path": None}


def own_dataset(cells, texts, **columns):
    return Dataset.from_dict({"audio": cells, "text": texts, **columns}).cast_column("audio", Audio())


def planted_faults(rows):
    notes = {
        (path.stem, start_ms): note
        for path in DEMO_CORPUS.glob("*.eaf")
        for eaf in [Eaf(str(path))]
        for tier in eaf.get_tier_names()
        if tier.startswith("note")
        for start_ms, _, note in eaf.get_annotation_data_for_tier(tier)
    }
    return [
        notes.get((name, round(start * 1000)), "") for name, start in zip(rows["recording"], rows["start"], strict=True)
    ]


def test_the_demos_wrong_transcripts_align_worst(demo_splits):
    train = demo_splits["train"]
    wrong = [bool(note) and "audio" not in note for note in planted_faults(train)]
    assert roc_auc_score(wrong, -np.array(train["a_raw"])) > 0.93


def test_trust_finds_them_says_why_and_spares_noisy_speech(demo_splits):
    train = demo_splits["train"].remove_columns("audio").to_pandas().assign(note=planted_faults(demo_splits["train"]))
    wrong = train["note"].str.contains("transcript|understood")
    flagged = train["trust"] < 0.5
    assert flagged[wrong].mean() > 0.85
    assert flagged[~wrong].mean() < 0.02
    assert (train["trust_reason"] != "").equals(flagged)
    overrun = train[train["note"].str.contains("runs past")]
    assert set(overrun["trust_reason"]) == {"text runs past the audio"}
    doubtful = [len(row.text.split()) - int(place) for row in overrun.itertuples() for place in row.trust_words.split()]
    assert np.mean(np.array(doubtful) <= 3) > 0.7  # three words were added to each
    assert jiwer.cer(list(train["text"][~wrong]), list(train["trust_heard"][~wrong])) < 0.15


def test_q_falls_with_noise_and_ignores_gain(demo_splits):
    speech = load_audio(demo_splits["train"][0]) / 4
    noise = np.random.default_rng(0).normal(0, speech.std(), len(speech))
    clips = [speech, speech / 10, speech + noise / 3, speech + noise, speech + 2 * noise]
    clean, quiet, *noisy = add_scores(own_dataset(list(map(wav, clips)), ["a"] * 5), aligner="none")["q_raw"]
    assert quiet == pytest.approx(clean, abs=0.02)
    assert clean > noisy[0] > noisy[1] > noisy[2]


def test_ranks_come_from_the_train_split(demo_splits):
    train, test = demo_splits["train"], demo_splits["test"]
    assert train["q_score"][:] == pytest.approx(rankdata(train["q_raw"]) / len(train))
    assert train["a_score"][:] == pytest.approx((rankdata(train["a_word"]) + rankdata(train["a_ctc"])) / 2 / len(train))
    below = [np.mean(np.array(train["q_raw"]) < value) for value in test["q_raw"]]
    assert test["q_score"][:] == pytest.approx(below, abs=2 / len(train))


def test_unusable_rows_are_left_out_and_counted_and_a_small_corpus_gets_no_a(caplog):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, 31 * 16_000)
    cells = [wav(noise[:20_000], 44_100), wav(noise), wav(noise[:10]), wav(noise[:8000] * 0), None]
    cells += [{"bytes": b"not audio", "path": None}, wav(noise[:8000]), wav(noise[:8000])]
    scored = add_scores(own_dataset(cells, ["ab 12", *"bcdef", " ", "[3 s pause] ok"]))
    assert (scored["text"][:], scored["t_raw"][:]) == (["ab 12", "[3 s pause] ok"], [0.5, 1])
    assert np.isfinite(scored["q_raw"]).all()
    assert len(load_audio(scored[0])) == pytest.approx(20_000 * 16_000 / 44_100, abs=1)
    assert not any(name.startswith("a_") for name in scored.column_names)
    for told in (
        "Kept 2 of 8",
        "over 30 s",
        "too short",
        "silent",
        "missing",
        "unreadable",
        "empty",
        "--variant TQ",
    ):
        assert told in caplog.text


def test_each_language_is_ranked_alone_and_ids_are_unique_across_datasets():
    cells = [wav(np.random.default_rng(n).uniform(-0.3, 0.3, 8000)) for n in range(3)]
    first = add_scores(own_dataset(cells, ["a 1", "a", "b 12"], language=["erk", "erk", "llp"]), aligner="none")
    second = add_scores(own_dataset(cells, list("xyz")), aligner="none")
    assert first["t_score"][:] == [0.5, 1, 1]
    assert len({*first["id"], *second["id"]}) == 6


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (lambda rows: DatasetDict(test=rows), {}, '"train" split'),
        (lambda rows: rows.rename_column("text", "sentence"), {}, 'no "text" column.*sentence'),
        (lambda rows: rows, {"acoustic": "pesq"}, "whisper-stoi or squim"),
        (lambda rows: rows, {}, "No row.*silent"),
    ],
)
def test_mistakes_name_their_fix(dataset, options, message):
    with pytest.raises(QuasrError, match=message):
        add_scores(dataset(own_dataset([wav(np.zeros(8000))], ["a"])), **options)
