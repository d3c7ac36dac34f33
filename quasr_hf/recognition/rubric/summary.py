"""The commonest errors of each dimension, under the paper's keys, for a person or an agent to read."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from quasr_hf.recognition.rubric.counting import Tally, WordErrors
from quasr_hf.recognition.rubric.diagnosis import LanguageErrors
from quasr_hf.recognition.rubric.graphemes import Units

NGRAM_KEYS = {1: "uniphone_errors", 2: "biphone_errors", 3: "triphone_errors"}
NOT_APPLICABLE = "not_applicable"
FEWEST_OCCURRENCES = 5  # a rate over fewer says little
_SHOWN = 5

Entry = dict[str, Any]


def short_form(errors: Mapping[str, LanguageErrors], shown: int = _SHOWN) -> dict[str, Any]:
    """JSON content: `phonology`, `morphology` and `syntax`, each with a `summary` and its lists.

    A list holds the `shown` entries with the most errors, among those that occur often enough. Rates run
    from 0 to 1. It holds short words and affixes from the transcripts, and nothing longer.
    """
    phonology = {key: _most_wrong(_ngram_entries(errors, order), shown) for order, key in NGRAM_KEYS.items()}
    spaced = {language: each.words for language, each in errors.items() if each.words}
    unspaced = {NOT_APPLICABLE: sorted(errors.keys() - spaced.keys())} if len(spaced) < len(errors) else {}
    affixes = (
        {"language": language, "marker": affix.marker, "position": affix.position, **figures}
        for language, words in spaced.items()
        for affix, figures in _each_wrong(words.affixes)
    )
    function_words = (
        {"language": language, "prep": word, **figures}
        for language, words in spaced.items()
        for word, figures in _each_wrong(words.function_words)
    )
    word_order = (
        {"language": language, **_figures(words.word_order.errors.total(), words.word_order.counts.total())}
        for language, words in spaced.items()
    )
    return {
        "phonology": {
            "summary": " ".join(f"{language}: {describe_units(each)}" for language, each in errors.items()),
            "unit": {language: each.unit for language, each in errors.items()},
            **phonology,
        },
        "morphology": {
            "summary": " ".join(f"{code}: {describe_affixes(spaced[code])}" for code in spaced) or NOT_APPLICABLE,
            "inflection_errors": _most_wrong(affixes, shown),
            **unspaced,
        },
        "syntax": {
            "summary": " ".join(f"{code}: {describe_syntax(spaced[code])}" for code in spaced) or NOT_APPLICABLE,
            "prep_errors": _most_wrong(function_words, shown),
            "word_order_errors": _most_wrong(word_order, shown),
            **unspaced,
        },
    }


def describe_units(errors: LanguageErrors) -> str:
    unigrams = errors.ngrams[1]
    return (
        f"{unigrams.errors.total():,} of {unigrams.counts.total():,} {errors.unit}s wrong ({unigrams.error_rate:.1%})."
    )


def describe_affixes(words: WordErrors) -> str:
    changed = Counter(affix.position for affix in words.affixes.errors.elements())
    return (
        f"{words.affixes.errors.total():,} of {words.words.total():,} words wrong only in an affix "
        f"({changed['suffix']:,} at the end, {changed['prefix']:,} at the start)."
    )


def describe_syntax(words: WordErrors) -> str:
    tally = words.function_words
    return (
        f"{tally.errors.total():,} of {tally.counts.total():,} function words wrong ({tally.error_rate:.1%}), "
        f"{words.inserted.total():,} inserted; swapped neighbours: {words.word_order.errors.total():,}."
    )


def _ngram_entries(errors: Mapping[str, LanguageErrors], order: int) -> Iterable[Entry]:
    """Pooled over the languages with the same kind of unit. `languages` are those in which it went wrong."""
    for unit in sorted({each.unit for each in errors.values()}):
        tallies = {language: each.ngrams[order] for language, each in errors.items() if each.unit == unit}
        pooled: Tally[Units] = Tally()
        for tally in tallies.values():
            pooled.errors.update(tally.errors)
            pooled.counts.update(tally.counts)
        for gram, figures in _each_wrong(pooled):
            languages = [language for language, tally in tallies.items() if tally.errors[gram]]
            yield {"phone": " ".join(gram), "unit": unit, "languages": languages, **figures}


def _each_wrong(tally: Tally[Any]) -> Iterable[tuple[Any, Entry]]:
    return ((key, _figures(tally.errors[key], tally.counts[key])) for key in sorted(tally.errors))


def _figures(errors: int, count: int) -> Entry:
    return {"error_rate": round(errors / max(1, count), 3), "errors": errors, "count": count}


def _most_wrong(entries: Iterable[Entry], shown: int) -> list[Entry]:
    telling = (entry for entry in entries if entry["errors"] and entry["count"] >= FEWEST_OCCURRENCES)
    return sorted(telling, key=lambda entry: (-entry["errors"], entry["count"]))[:shown]
