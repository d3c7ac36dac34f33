"""FLEx interlinear texts (.flextext)."""

import unicodedata
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from quasr_hf.corpus.document import Document, MediaLink, Tier
from quasr_hf.corpus.formats.segments import language_code, read_span, with_unique_ids
from quasr_hf.corpus.formats.xml import parse_xml, require_root, text_of


def read_flextext(path: Path, encoding: str | None) -> Document:
    """`phrase/item[txt]` is the baseline; other items are named like `phrase/item[gls:en]`."""
    root = parse_xml(path, encoding)
    require_root(root, "document", path, "a FLEx")
    locations = {medium.get("guid"): medium.get("location", "") for medium in root.iter("media")}
    media = tuple(MediaLink(link) for link in dict.fromkeys(locations.values()) if link)
    baseline, others = [], defaultdict(list)
    languages = set()
    for text in root.iter("interlinear-text"):
        writing_system = _baseline_writing_system(text)
        languages.add(language_code(writing_system))
        for phrase in text.iterfind(".//phrases/*"):  # older exports call a phrase <word>
            span = read_span(phrase.get("begin-time-offset", ""), phrase.get("end-time-offset", ""), 1000)
            id, speaker = phrase.get("guid", ""), phrase.get("speaker", "").strip()
            audio = locations.get(phrase.get("media-file"), "") if len(media) > 1 else ""
            items = defaultdict(list)
            for item in phrase.findall("item"):
                items[item.get("type", ""), item.get("lang", "")].append(text_of(item))
            typed = " ".join(items.pop(("txt", writing_system), []))
            typed = typed if typed.strip() else _joined_words(phrase, writing_system)
            baseline.append(span.segment(id, typed, speaker, audio))
            for key, values in items.items():
                others[key].append(span.segment(id, " ".join(values), speaker, audio))
    tiers = [Tier("phrase/item[txt]", with_unique_ids(baseline), transcribes=True)]
    tiers += [
        Tier(f"phrase/item[{kind}:{tag}]", with_unique_ids(segments), False, language=language_code(tag))
        for (kind, tag), segments in others.items()
    ]
    return Document("flextext", tuple(tiers), media, languages.pop() if len(languages) == 1 else "")


def _baseline_writing_system(text: Element) -> str:
    items = (item for phrases in text.iter("phrases") for item in phrases.iter("item"))
    return next((item.get("lang", "") for item in items if item.get("type") == "txt"), "")


def _joined_words(phrase: Element, writing_system: str) -> str:
    """FLEx often exports only the words, with each punctuation mark as a word of its own."""
    text, space = "", ""
    for word in phrase.iterfind("words/word"):
        items = [item for item in word.findall("item") if item.get("type") in ("txt", "punct")]
        item = min(items, key=lambda item: item.get("lang") != writing_system, default=None)
        if item is None or not (form := text_of(item).strip()):
            continue
        is_mark = item.get("type") == "punct" and not any(map(str.isalnum, form))
        opens = is_mark and (
            unicodedata.category(form[-1]) in ("Ps", "Pi")
            or form[-1] in "¿¡"
            or (form == '"' and text.count('"') % 2 == 0)
        )
        text += form if is_mark and not opens else space + form
        space = "" if opens else " "
    return text
