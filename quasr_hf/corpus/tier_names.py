"""What a tier's name says that it holds, by the conventions of ELAN, FLEx, Toolbox and Praat users."""

import re
import unicodedata
from enum import Enum, auto
from typing import NamedTuple


class Label(Enum):
    """In order of precedence: `transcription notes` are notes, and `word-txt` holds words."""

    TRANSLATION = auto()
    ANALYSIS = auto()  # identifiers, glosses, morphemes, phones, notes, gestures, metadata
    WORDS = auto()
    PHONETIC = auto()
    TRANSCRIPTION = auto()
    UTTERANCES = auto()  # names the unit of speech, and not what is written about it
    NONE = auto()


_WORDS = {
    Label.TRANSLATION: r"""
        transla\w* transl traduc\w* tradu[zc]\w* trad ubersetz\w* vertaling terjemah\w* перевод\w* free
        literal lit meaning ft ft[a-z] fe fn ff fg tl tns tf te tn ltr
    """,
    Label.ANALYSIS: r"""
        refs? references? id ids idx index segnum numbers? num nr gloss\w* glos\w* gls gl g[en] m?gl mg
        morph\w* morf\w* mb mr mph lemmas? lexemes? cf hn msa pos ps graid refind syntax gramm\w*
        phones? phonemes? fonemas? syllables? syll?s? tones? tobi pitch stress prosody intonation mau
        notes? notas? nt nq comments? comment\w* comentario\w* kommentar\w* com cmt remarks? questions?
        gestur\w* gaze actions? events? noises? background context situation topics? description summary
        titles? dates? dt genre metadata addressee addr lg todo
    """,
    Label.WORDS: r"words? wd wrd gw tokens? tok mots? palabras? palavras? wort worter kata",
    Label.PHONETIC: r"ipa fonipa x?sampa phon phono phonet\w* phonem\w+ phonol\w* fonet\w* ph translit\w*",
    Label.TRANSCRIPTION: r"""
        transcri\w* transkri\w* trascri\w* транскрип\w* trs tx txt texte?s? texto teks текст
        orth\w* ortogra\w* ort vernacular verbatim
    """,
    Label.UTTERANCES: r"utterances? utts? sentences? phrases? frases? speech spch spoken ipus? iu enonces?",
}
_PATTERNS = {label: re.compile("|".join(words.split())) for label, words in _WORDS.items()}
# These mean something only as a whole name.
_WHOLE_NAMES = {
    **dict.fromkeys(("t", "or", "st", "po", "tv", "ts"), Label.TRANSCRIPTION),
    **dict.fromkeys(("f", "e"), Label.TRANSLATION),
    **dict.fromkeys(("m", "g", "p", "speaker", "speakers", "participant", "source", "language"), Label.ANALYSIS),
}
# Languages that linguists translate into. Each is also somebody's object of study, so this is only a doubt.
CONTACT_LANGUAGE = re.compile(
    r"en|eng|english|anglais|ingles|fr|fra|fre|french|francais|es|spa|spanish|espanol|castellano|pt|por"
    r"|portuguese|portugues|de|deu|german|deutsch|ru|rus|russian|zh|zho|cmn|chinese|mandarin|ind|indonesian"
    r"|indonesia|malay|tpi|pisin|tokpisin|pidgin|pijin|bis|bislama|swahili|hindi|nep|nepali|arabic"
)
_FLEX_NAME = re.compile(r"(.*-(?:txt|gls|lit|note|segnum|punct|cf|msa|pos|hn))-([\w-]+)")
_TOKEN = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
_SPEAKER_LABEL = re.compile(
    r"(?i:(?:speaker|spkr?|sp|s|participant|locuteur|hablante|sprecher)[ _-]?(?:\d+|[a-z])|interviewe[re])"
    r"|[A-Z]{1,3}\d?"
)
_PROPER_NAME = re.compile(r"(?!Tier|Layer|Track|Default|Misc|Other)[A-Z][a-z]+(?: [A-Z][a-z]*)*")


class Name(NamedTuple):
    label: Label
    keywords: frozenset[str]  # the words that gave the label, which tiers of different speakers share
    rest: str  # the other words, often a speaker's initials
    names_contact_language: bool


def read_name(name: str, speaker: str = "") -> Name:
    stem = name.partition("@")[0].strip("\\ ")
    if flex := _FLEX_NAME.fullmatch(stem):  # its writing system could be mistaken for an abbreviation
        stem = flex[1] + ("-fonipa" if "fonipa" in flex[2] else "")
    tokens = _tokens(stem)
    if "@" not in name:
        tokens = [token for token in tokens if token not in _tokens(speaker)]
    words = [token.casefold() for token in tokens]
    contact = any(map(CONTACT_LANGUAGE.fullmatch, words))
    if stem in _WHOLE_NAMES or len(stem) > 2 and stem.lower() in _WHOLE_NAMES:
        return Name(_WHOLE_NAMES[stem.lower()], frozenset(words), "", contact)
    labels = {token: _label(token) for token in tokens}
    if Label.TRANSCRIPTION in labels.values():  # in `PS transcription`, two capitals are initials
        labels |= {t: Label.NONE for t in tokens if len(t) == 2 and t.isupper() and t not in ("TX", "ID", "FT")}
    label = min(labels.values(), key=lambda label: label.value, default=Label.NONE)
    keywords = frozenset(token.casefold() for token in tokens if labels[token] is label is not Label.NONE)
    return Name(label, keywords, " ".join(t for t in tokens if labels[t] is Label.NONE), contact)


def words_beside(name: str, keywords: frozenset[str]) -> str:
    """The rest of a name that holds all the keywords, or else ""."""
    tokens = _tokens(name)
    rest = [token for token in tokens if token.casefold() not in keywords]
    return " ".join(rest) if keywords <= {token.casefold() for token in tokens} else ""


def is_speaker_label(name: str) -> bool:
    """True of `Speaker 2` and of initials."""
    return bool(_SPEAKER_LABEL.fullmatch(name)) and not CONTACT_LANGUAGE.fullmatch(name.lower())


def could_name_a_person(name: str) -> bool:
    """True of `Mary` too, but not of `Tier 2` or `misc`."""
    return is_speaker_label(name) or bool(_PROPER_NAME.fullmatch(_without_accents(name)))


def _label(token: str) -> Label:
    return next((label for label, words in _PATTERNS.items() if words.fullmatch(token.casefold())), Label.NONE)


def _tokens(name: str) -> list[str]:
    return _TOKEN.findall(_without_accents(name))


def _without_accents(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
