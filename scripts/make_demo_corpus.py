"""Make the bundled demo corpus: an invented language, spoken by espeak-ng, with faults planted in it.

    python scripts/make_demo_corpus.py

Each faulty utterance is named on its file's "note" tier, which a build does not read. Needs the dev extra
and espeak-ng.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from damage import KINDS
from pympi import Eaf
from synthesis import synthesise, write_opus

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.dataset.demo import DEMO_CORPUS

# Each letter, and the espeak-ng phonemes that voice it.
CONSONANTS = {
    **{letter: letter for letter in "ptkmnslrwf"},
    **{"p̃": "kp", "m̃": "Nm", "ŋ": "N", "ʼ": "?"},
}
VOWELS = {**{letter: letter for letter in "aeiou"}, "ā": "a_a"}
SPEAKERS = {"S1": ("sw+m3", 150), "S2": ("sw+f2", 160), "S3": ("sw+m7", 170)}  # voice, words a minute
RECORDINGS, UTTERANCES_EACH, WORDS = 6, 64, 70
WRONG_SHARE, NOISY_SHARE = 0.08, 0.08


@dataclass(frozen=True)
class Word:
    spelling: str
    phonemes: str


def invent_word(random: np.random.Generator) -> Word:
    sounds = {**CONSONANTS, **VOWELS}
    syllables = range(random.choice([1, 2, 2, 2, 3]))
    letters = [str(random.choice(list(group))) for _ in syllables for group in (CONSONANTS, VOWELS)]
    return Word("".join(letters), "'" + "".join(sounds[letter] for letter in letters))


def speak(words: list[Word], speaker: str, random: np.random.Generator) -> np.ndarray:
    return synthesise(f"[[{' '.join(word.phonemes for word in words)}]]", *SPEAKERS[speaker], random)


def mistranscribe(words: list[str], other: list[str], random: np.random.Generator) -> tuple[list[str], str]:
    half = len(words) // 2
    faults = [
        (other, "another utterance's transcript"),
        (words[:half], "transcript stops half way"),
        (words + other[:3], "transcript runs past the segment"),
        ([*words[:1], "xxx", *words[half + 1 :]], "words not understood"),
    ]
    return faults[random.integers(len(faults))]


def write_recording(path: Path, speaker: str, lexicon: list[Word], random: np.random.Generator) -> None:
    def sentence() -> list[Word]:
        return [lexicon[number] for number in random.integers(len(lexicon), size=random.integers(4, 8))]

    eaf = Eaf(author="synthetic")
    eaf.remove_tier("default")
    eaf.adocument["DATE"] = "2027-01-01T00:00:00+00:00"
    eaf.add_linked_file(f"{path.stem}.ogg", f"./{path.stem}.ogg", "audio/ogg")
    for tier in ("tx", "note"):
        eaf.add_tier(f"{tier}@{speaker}", part=speaker)
    pieces: list[np.ndarray] = []
    for _ in range(UTTERANCES_EACH):
        words = sentence()
        clip, written, note = speak(words, speaker, random), [word.spelling for word in words], ""
        fate = random.random()
        if fate < WRONG_SHARE:
            written, note = mistranscribe(written, [word.spelling for word in sentence()], random)
        elif fate < WRONG_SHARE + NOISY_SHARE:
            note = str(random.choice(["white_noise", "babble", "reverberation", "mains_buzz"]))
            spoilt = KINDS[note](clip, random, [speak(sentence(), other, random) for other in SPEAKERS])
            clip, note = spoilt * clip.std() / spoilt.std(), f"audio spoilt by {note.replace('_', ' ')}"
        pieces.append(np.zeros(int(random.uniform(0.3, 0.7) * SAMPLE_RATE)))
        start_ms = sum(map(len, pieces)) * 1000 // SAMPLE_RATE
        span = start_ms, start_ms + len(clip) * 1000 // SAMPLE_RATE
        pieces.append(clip)
        eaf.add_annotation(f"tx@{speaker}", *span, " ".join(written))
        if note:
            eaf.add_annotation(f"note@{speaker}", *span, f"planted: {note}")
    sound = np.concatenate([*pieces, np.zeros(SAMPLE_RATE // 2)])
    write_opus(path.with_suffix(".ogg"), 0.6 * sound + random.normal(0, 3e-4, len(sound)))
    path.unlink(missing_ok=True)  # pympi would keep it as a .bak
    eaf.to_file(str(path))


def main() -> None:
    random = np.random.default_rng(0)
    lexicon = list(dict.fromkeys(invent_word(random) for _ in range(WORDS)))
    for number in range(RECORDINGS):
        speaker = list(SPEAKERS)[number % len(SPEAKERS)]
        write_recording(DEMO_CORPUS / f"synthetic-{number + 1}.eaf", speaker, lexicon, random)


if __name__ == "__main__":
    main()
