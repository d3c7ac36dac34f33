"""What a tier's own lines suggest that it holds, whatever it is called."""

import re
from collections import Counter
from collections.abc import Sequence

# Frequent words of the usual translation languages. Any one of them is also a word elsewhere.
_FUNCTION_WORDS = [
    frozenset(words.split())
    for words in (
        "the and that this was were with they you she his her have had not for from there then what "
        "when are will went said them their who into our it's of is it",
        "les des une est que qui dans pour pas avec sur elle ils nous vous mais sont c'est était son aux et il",
        "los las que una por con para del pero como está estaba sus cuando muy entonces dijo fue el y",
        "que uma não com para ele ela dos das por mas foi está estava então quando muito você",
        "yang dan itu ini tidak dengan untuk dari ada saya dia mereka sudah akan pada juga kami lalu",
        "der die das und ist nicht ein eine ich sie mit den dem auf war dann auch sich",
        "что это как она они был была было его вот так все и не на в",
    )
]
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")
_GLOSS = re.compile(r"(?<![^\W\d])[123]\.?(?:SG|PL|DU|sg|pl|du)\b|[a-z][-=.:][A-Z]{2,}\b|\b[A-Z]{2,}[-=.:][a-z]")
_SERIAL_NUMBER = re.compile(r"[\W\d_]*|.*(?:[._:#-]\d+|(?<!\d)0\d+)[a-z]?")


def words_of(lines: Sequence[str]) -> Counter[str]:
    return Counter(_WORD.findall(" ".join(lines).casefold().replace("’", "'")))


def are_identifiers(lines: Sequence[str]) -> bool:
    """Numbers, dates, or one name with a serial number."""
    serial = [line for line in lines if len(line.split()) <= 3 and _SERIAL_NUMBER.fullmatch(line[:200])]
    return len(serial) >= 0.8 * len(lines)


def are_glosses(lines: Sequence[str]) -> bool:
    tokens = " ".join(lines).split()
    return sum(bool(_GLOSS.search(token)) for token in tokens) >= 0.15 * len(tokens)


def are_morphemes(lines: Sequence[str]) -> bool:
    tokens = " ".join(lines).split()
    return sum(len(t) > 1 and (t[0] in "-=" or t[-1] in "-=") for t in tokens) >= 0.2 * len(tokens)


def are_labels(lines: Sequence[str]) -> bool:
    """A few short values used again and again, perhaps with a number: codes, or names of speakers."""
    distinct = {re.sub(r"\d+", "", line).strip() for line in lines}
    are_short = all(label.count(" ") < 2 for label in distinct)
    return are_short and len(lines) > 1 and len(distinct) <= max(1, len(lines) / 5)


def are_single_words(lines: Sequence[str]) -> bool:
    return sum(" " not in line for line in lines) >= 0.9 * len(lines)


def is_contact_language(words: Counter[str]) -> bool:
    """Whether the text reads as a language that linguists commonly translate into."""
    total = words.total()
    variety = 2 if total < 30 else 4 if total < 300 else 10
    for function_words in _FUNCTION_WORDS:
        found = function_words & words.keys()
        is_varied = len(found) + ("the" in found) >= variety
        if is_varied and sum(words[word] for word in found) >= 0.12 * total:
            return True
    return False


def share_words(words: Counter[str], others: Counter[str]) -> bool:
    """Whether two tiers spell out much the same text."""
    return (words & others).total() > 0.6 * max(words.total(), others.total())
