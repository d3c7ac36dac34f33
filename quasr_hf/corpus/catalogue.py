"""PARADISEC's catalogue records: each item's languages, citation and access conditions."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from quasr_hf.corpus.access import CLOSED, CONDITIONS, UNKNOWN, strictest
from quasr_hf.corpus.formats.decoding import read_text
from quasr_hf.corpus.formats.xml import parse_xml
from quasr_hf.corpus.selection import folded
from quasr_hf.corpus.source import Source
from quasr_hf.errors import QuasrError, UnsafeInput

log = logging.getLogger(__name__)

_XML_ENDING = "-cat-pdsc_admin.xml"
_CRATE_ENDINGS = ("ro-crate-metadata.json", "ro-crate-metadata.jsonld")
_ARCHIVE_NAME = re.compile(r"([A-Z]{1,6}[0-9]{1,2}-\w+)-")
_EMAIL = re.compile(r"(mailto:)?[\w.+'%-]{1,64}@[\w-]+(\.[\w-]+)+")


@dataclass(frozen=True)
class Item:
    id: str = ""
    title: str = ""
    languages: tuple[str, ...] = ()  # the subject languages, or failing those the content languages
    citation: str = ""
    conditions: str = ""  # in the archive's words
    access: str = ""  # one of access.LEVELS, or empty where no catalogue speaks
    is_collection: bool = False
    covers_subfolders: bool = True  # not so for an XML record that lies outside a folder named for its item


def is_catalogue(path: Path) -> bool:
    return path.name.lower().endswith((_XML_ENDING, *_CRATE_ENDINGS))


def item_in_name(file_name: str) -> str:
    """The item of a file named COLLECTION-ITEM-part, or "" for any other name."""
    return match[1] if (match := _ARCHIVE_NAME.match(file_name)) else ""


class Catalogue:
    """Finds the records that cover a file: those that its name points to, and those in folders above it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._by_folder: dict[Path, list[Item]] = {}
        self._by_id: dict[str, list[Item]] = {}
        for folder in dict.fromkeys(path.parent for path in source.files if is_catalogue(path)):
            self._records_in(folder)

    def item_of(self, transcript: Path, audio: Path | None) -> Item:
        """The item that a transcript and its recording belong to, with the strictest access stated."""
        paths = [transcript, audio] if audio else [transcript]
        records = list(dict.fromkeys(record for path in paths for record in self._covering(path)))
        items = [record for record in records if not record.is_collection]
        named = Item(next(filter(None, (item_in_name(path.name) for path in paths)), ""))
        if not records:
            return named
        # A collection's terms say nothing certain about an item whose own record is missing.
        access = strictest([record.access for record in records] + ([] if items else [UNKNOWN]))
        conditions = "; ".join(dict.fromkeys(filter(None, (record.conditions for record in records))))
        return replace(items[0] if items else named, access=access, conditions=conditions)

    def _covering(self, path: Path) -> Iterator[Item]:
        """Folders are searched up to two above the source, or above a recording that lies outside it."""
        root = self._source.root
        inside = len(path.relative_to(root).parts) if path.is_relative_to(root) else 1
        folders = list(path.parents)[: inside + (0 if self._source.archive else 2)]
        nearby = [(folder, self._records_in(folder)) for folder in folders]
        parts = folded(path.stem).split("-")
        named = [r for n in range(len(parts), 0, -1) for r in self._by_id.get("-".join(parts[:n]), ())]
        yield from named
        has_item = any(not record.is_collection for record in named)
        for folder, records in nearby:
            yield from (record for record in records if record.is_collection)
            items = [
                record
                for record in records
                if not record.is_collection and (folder == path.parent or record.covers_subfolders)
            ]
            if items and not has_item:
                has_item = True
                # A file that may be of another item is bound by its folder's terms, but is not that item.
                foreign = len({item.id for item in items} | {item_in_name(path.name) or items[0].id}) > 1
                yield from (replace(item, is_collection=foreign) for item in items)

    def _records_in(self, folder: Path) -> list[Item]:
        if folder not in self._by_folder:
            records = [_read_record(path) for path in sorted(folder.glob("*")) if is_catalogue(path)]
            self._by_folder[folder] = records
            for record in records:
                self._by_id.setdefault(folded(record.id), []).append(record)
        return self._by_folder[folder]


def _read_record(path: Path) -> Item:
    is_xml = path.name.lower().endswith(_XML_ENDING)
    try:
        record = _from_xml(parse_xml(path)) if is_xml else _from_crate(path)
    except UnsafeInput:
        raise
    except (ValueError, OSError, RecursionError) as error:
        name = path.name[: -len(_XML_ENDING)] if is_xml else f"{path.parent.parent.name}-{path.parent.name}"
        log.warning("The catalogue record of %s cannot be read, so the item counts as closed: %s", name, error)
        known = is_xml or item_in_name(f"{name}-")
        return Item(name if known else "", conditions="The catalogue record cannot be read.", access=CLOSED)
    texts = {name: getattr(record, name) for name in ("id", "title", "citation", "conditions")}
    public: dict[str, Any] = {n: " ".join(_EMAIL.sub("(address removed)", t).split()) for n, t in texts.items()}
    in_own_folder = f"-{folded(record.id)}".endswith(f"-{folded(path.parent.name)}")
    return replace(record, covers_subfolders=in_own_folder or not is_xml, **public)


def _level(conditions: str, private: object, is_collection: bool) -> str:
    """One record's level. "Mixed" on a collection defers to its items; of an item, some is closed."""
    words = set(re.findall(r"[a-z]+", conditions.lower()))
    if str(private).strip().lower() in ("true", "1", "yes") or words & {"closed", "restricted", "private"}:
        return CLOSED
    if "mixed" in words:
        return CONDITIONS if is_collection else CLOSED
    return CONDITIONS if words & {"open", "public"} and "not" not in words else UNKNOWN


def _from_xml(item: Element) -> Item:
    def text(path: str) -> str:
        return (item.findtext(path) or "").strip()

    def codes(tag: str) -> tuple[str, ...]:
        names = (language.text or "" for language in item.iterfind(f"{tag}/*"))
        return tuple(dict.fromkeys(m[1] for name in names if (m := re.search(r"\b([a-z]{3})\s*$", name))))

    if not text("identifier"):
        raise QuasrError("it has no identifier")
    own, shared = text("adminInfo/dataAccessConditions"), text("collection/accessInfo/dataAccessConditions")
    levels = [_level(own, text("private"), is_collection=False)]
    if item.find("collection") is not None:
        levels.append(_level(shared, text("collection/private"), is_collection=True))
    conditions = [own, text("adminInfo/dataAccessNarrative")]
    conditions += [f"Collection: {shared}" if shared not in ("", own) else ""]
    conditions += [text("collection/accessInfo/dataAccessNarrative")]
    return Item(
        id=text("identifier"),
        title=text("title"),
        languages=codes("subjectLanguages") or codes("contentLanguages"),
        citation=text("citation"),
        conditions=". ".join(dict.fromkeys(part.rstrip(".") for part in conditions if part)),
        access=strictest(levels),
    )


def _from_crate(path: Path) -> Item:
    crate = json.loads(read_text(path, None))
    graph = crate.get("@graph") if isinstance(crate, dict) else None
    entities = {str(e.get("@id")): e for e in graph if isinstance(e, dict)} if isinstance(graph, list) else {}

    def linked(entity: dict[str, Any], key: str) -> list[dict[str, Any]]:
        """The entities under `key`. A bare value is an entity with that name."""
        values = entity[key] if isinstance(entity.get(key), list) else [entity.get(key)]
        return [
            entities.get(str(value.get("@id")), value) if isinstance(value, dict) else {"name": value}
            for value in values
            if value is not None
        ]

    def names(entity: dict[str, Any], *keys: str) -> str:
        found = (str(e.get("name", "")) for key in keys for e in linked(entity, key))
        return ", ".join(dict.fromkeys(filter(None, found)))

    descriptors = (e for name, e in entities.items() if name.endswith(_CRATE_ENDINGS))
    root = next((about for e in descriptors for about in linked(e, "about")), entities.get("./"))
    if root is None:
        raise QuasrError("it describes no root entity")

    def codes(*keys: str) -> tuple[str, ...]:
        found = (e.get("iso639-3") or e.get("code") for key in keys for e in linked(root, key))
        return tuple(dict.fromkeys(str(code) for code in found if code))

    ids = {str(e.get("name")): str(e.get("value", "")) for e in linked(root, "identifier")}
    identifier = "-".join(filter(None, (ids.get("collectionIdentifier"), ids.get("itemIdentifier"))))
    is_collection = "collection" in f"{root.get('additionalType')} {root.get('@type')}".lower()
    licence = names(root, "license")
    credit = (names(root, "collector"), names(root, "name"), identifier, ids.get("domain"), ids.get("doi"))
    return Item(
        id=identifier,
        title=names(root, "name"),
        languages=codes("subjectLanguages", "ldac:subjectLanguage") or codes("contentLanguages", "inLanguage"),
        citation=names(root, "creditText") or ". ".join(filter(None, credit)),
        conditions=". ".join(filter(None, [licence, *(e.get("description") for e in linked(root, "license"))])),
        access=_level(licence, names(root, "private"), is_collection),
        is_collection=is_collection,
    )
