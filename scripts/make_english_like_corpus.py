"""Make a corpus of synthetic English, to check that training defaults suit a language that Whisper nearly knows.

    python scripts/make_english_like_corpus.py english
    quasr build corpora/plain --source english/plain.tsv --language eng
    quasr build corpora/respelt --source english/respelt.tsv --language bis

The two tables share their clips and splits. plain.tsv is in English spelling, and respelt.tsv spells the same
words by sound, with Bislama's letters. It is not Bislama. The sentences are examples from WordNet 3.0 (copyright
2006 Princeton University, under the WordNet licence). Needs Debian's espeak-ng and wordnet-base.
"""

import argparse
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from damage import KINDS, mix
from synthesis import synthesise, write_opus

from quasr_hf.audio import SAMPLE_RATE
from quasr_hf.recognition.rubric.phones import Voice

SPLITS = {"train": 500, "validation": 80, "test": 120}
SPEAKERS = {  # voice, words a minute
    "S1": ("en+m3", 160),
    "S2": ("en-us+f2", 170),
    "S3": ("en-029+m7", 155),
    "S4": ("en-gb-x-rp+f4", 165),
    "S5": ("en-gb-scotland+m1", 175),
    "S6": ("en-029+f3", 160),
}
SHORTEST_S, LONGEST_S = 2, 7
# Five vowels, no z or sh, and stops for the dental fricatives. Other IPA letters are written as they are.
RESPELLING = {
    **{"tʃ": "j", "dʒ": "j", "ʃ": "s", "ʒ": "s", "z": "s", "θ": "t", "ð": "d", "ŋɡ": "ng", "ŋ": "ng"},
    **{"ɡ": "g", "ɹ": "r", "j": "y", "x": "k", "ʔ": "t", "ɬ": "l", "n̩": "en"},
    **{"eɪ": "e", "əʊ": "o", "aɪ": "ae", "aʊ": "ao", "ɔɪ": "oe", "əl": "ol", "ə#": "a"},
    **{"ɪ": "i", "ɛ": "e", "ə": "e", "ɜ": "e", "ɐ": "a", "ɑ": "a", "ʌ": "a", "ɒ": "o", "ɔ": "o", "ʊ": "u"},
}
_SOUND = re.compile("|".join(sorted(RESPELLING, key=len, reverse=True)))


def example_sentences(wordnet: Path) -> list[str]:
    """Those of 7 to 19 plain words: no digits, names, abbreviations or punctuation."""
    glosses = "".join((wordnet / f"data.{part}").read_text("utf-8") for part in ("noun", "verb", "adj", "adv"))
    return sorted({found.lower() for found in re.findall(r'"([A-Za-z][a-z]*(?: (?:[a-z]+|I)){6,18})"', glosses)})


def respell(sentences: Sequence[str]) -> list[str]:
    """Each word is read alone, so that it always has the same spelling."""
    words = sorted({word for sentence in sentences for word in sentence.split()})
    sounds = ("".join(phones).replace("ː", "") + "#" for phones in Voice("en").phones(words))
    spelt = (re.sub("[^a-z]", "", _SOUND.sub(lambda sound: RESPELLING[sound[0]], each)) for each in sounds)
    spelling = dict(zip(words, spelt, strict=True)) | {"a": "a"}  # alone, it is read as the letter's name
    return [" ".join(spelling[word] for word in sentence.split()) for sentence in sentences]


def in_a_room(clip: np.ndarray, random: np.random.Generator) -> np.ndarray:
    for kind, level_db in (("reverberation", (10, 22)), ("coloured_noise", (18, 32))):
        clip = mix(clip, KINDS[kind](clip, random, []) - clip, random.uniform(*level_db))
    return clip * random.uniform(0.3, 0.8) / np.abs(clip).max()


def spoken(sentences: Sequence[str], random: np.random.Generator) -> Iterator[tuple[str, str, np.ndarray]]:
    for number in random.permutation(len(sentences)).tolist():
        speaker = str(random.choice(list(SPEAKERS)))
        clip = synthesise(sentences[number], *SPEAKERS[speaker], random)
        if SHORTEST_S <= len(clip) / SAMPLE_RATE <= LONGEST_S:
            yield sentences[number], speaker, in_a_room(clip, random)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"), help="the folder of data.noun")
    args = parser.parse_args()
    utterances = spoken(example_sentences(args.wordnet), np.random.default_rng(0))
    (args.out / "clips").mkdir(parents=True)
    rows = []
    for split, size in SPLITS.items():
        for number in range(size):
            text, speaker, clip = next(utterances)
            rows.append({"path": f"clips/{split}-{number:03}.ogg", "text": text, "speaker": speaker, "split": split})
            write_opus(args.out / rows[-1]["path"], clip)
    table = pd.DataFrame(rows)
    table.to_csv(args.out / "plain.tsv", sep="\t", index=False)
    table.assign(text=respell(table["text"].tolist())).to_csv(args.out / "respelt.tsv", sep="\t", index=False)


if __name__ == "__main__":
    main()
