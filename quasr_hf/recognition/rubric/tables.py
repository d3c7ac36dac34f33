"""One language's errors as small tables, which the terminal and the report both show."""

from dataclasses import dataclass

from quasr_hf.recognition.rubric.diagnosis import LanguageErrors
from quasr_hf.recognition.rubric.summary import (
    NGRAM_KEYS,
    Entry,
    describe_affixes,
    describe_syntax,
    describe_units,
    short_form,
)

CAVEAT = "Affixes and function words are found by spelling rules, not by linguistic analysis."


@dataclass(frozen=True)
class Dimension:
    name: str
    summary: str
    tables: dict[str, dict[str, Entry]]  # title -> what went wrong -> its errors, count and error_rate


def dimensions_of(errors: LanguageErrors) -> list[Dimension]:
    form = short_form({"": errors})
    titles = (f"{errors.unit.capitalize()}s", "Pairs", "Triples")
    sounds = {
        title: {entry["phone"]: entry for entry in form["phonology"][key]}
        for title, key in zip(titles, NGRAM_KEYS.values(), strict=True)
    }
    phonology = Dimension("Phonology", describe_units(errors), sounds)
    if not errors.words:
        return [phonology, Dimension("Morphology and syntax", "not applicable to a script without spaces.", {})]
    affixes = {_affix_label(entry): entry for entry in form["morphology"]["inflection_errors"]}
    function_words = {entry["prep"]: entry for entry in form["syntax"]["prep_errors"]}
    return [
        phonology,
        Dimension("Morphology", describe_affixes(errors.words), {"Affixes": affixes}),
        Dimension("Syntax", describe_syntax(errors.words), {"Function words": function_words}),
    ]


def _affix_label(entry: Entry) -> str:
    letters = entry["marker"].removeprefix("+")
    return (f"-{letters}" if entry["position"] == "suffix" else f"{letters}-") + " added" * (letters != entry["marker"])
