"""Pangloss (LACITO) XML: texts of sentences, and word lists."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from quasr_hf.corpus.document import Document, MediaLink, Tier
from quasr_hf.corpus.formats.segments import language_code, read_span, with_unique_ids
from quasr_hf.corpus.formats.xml import parse_xml, text_of

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def read_pangloss(path: Path, encoding: str | None) -> Document:
    """The tier is `S/FORM`, or one such as `S/FORM[ortho]` for each kind where a sentence has several."""
    root = parse_xml(path, encoding)
    tag = "W" if root.tag == "WORDLIST" else "S"
    units = [(unit, _forms(unit)) for unit in root.iter(tag)]
    several_kinds = any(len(forms) > 1 for _, forms in units)
    transcriptions, translations = defaultdict(list), defaultdict(list)
    for unit, forms in units:
        times = next((audio.attrib for audio in unit.findall("AUDIO")), {})
        span = read_span(times.get("start", ""), times.get("end", ""))
        id, speaker = unit.get("id", ""), unit.get("who", "").strip()
        for kind, text in (forms or ({} if several_kinds else {"": _joined_words(unit)})).items():
            name = f"{tag}/FORM[{kind}]" if several_kinds and kind else f"{tag}/FORM"
            transcriptions[name].append(span.segment(id, text, speaker))
        for translation in unit.findall("TRANSL"):
            name = f"{tag}/TRANSL[{translation.get(_XML_LANG, '')}]"
            translations[name].append(span.segment(id, text_of(translation), speaker))
    tiers = [
        Tier(name, with_unique_ids(segments), None if several_kinds else True, parent=tag)
        for name, segments in transcriptions.items()
    ]
    tiers += [Tier(name, with_unique_ids(segments), False) for name, segments in translations.items()]
    media = tuple(MediaLink(link) for sound in root.iter("SOUNDFILE") if (link := sound.get("href")))
    return Document("pangloss", tuple(tiers), media, language_code(root.get(_XML_LANG, "")))


def _forms(unit: Element) -> dict[str, str]:
    """The first form of each kind."""
    forms: dict[str, str] = {}
    for form in unit.findall("FORM"):
        if text_of(form).strip():
            forms.setdefault(form.get("kindOf", ""), text_of(form))
    return forms


def _joined_words(sentence: Element) -> str:
    words = (
        word.findtext("FORM") or "".join(part.findtext("FORM", "").strip("-= ") for part in word.findall("M"))
        for word in sentence.findall("W")
    )
    return " ".join(words)
