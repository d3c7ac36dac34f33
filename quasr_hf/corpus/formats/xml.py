"""The one way in for XML, which may come from anyone."""

import io
import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, iterparse

from quasr_hf.corpus.formats.decoding import read_text
from quasr_hf.errors import QuasrError, UnsafeInput

MAX_XML_BYTES = 128 * 2**20
MAX_DEPTH = 100
_COMMENT_OR_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(?:[\w.-]+:)?([A-Za-z_][\w.-]*)", re.DOTALL)


def parse_xml(path: Path, encoding: str | None = None) -> Element:
    """The root element. Tags lose their namespaces; entities and over-limit files are refused."""
    return parse_xml_text(read_text(path, encoding, MAX_XML_BYTES), path.name)


def parse_xml_text(text: str, file_name: str) -> Element:
    parser = DefusedXMLParser(target=TreeBuilder())
    parser.parser.specified_attributes = True  # a DTD's defaults could be copied into every element
    depth = 0
    try:
        for event, element in iterparse(io.StringIO(text.lstrip()), ("start", "end"), parser):
            if event == "end":
                depth -= 1
                continue
            depth += 1
            if depth > MAX_DEPTH:
                raise UnsafeInput(f"{file_name} nests its elements more than {MAX_DEPTH} deep, so it is refused.")
            if element.tag[0] == "{":
                element.tag = element.tag.rpartition("}")[2]
    except DefusedXmlException as error:
        raise UnsafeInput(
            f"{file_name} declares XML entities, which can exhaust memory or read other files, so it is "
            "refused. If you trust it, write the entities out in full and remove its DOCTYPE."
        ) from error
    except (ParseError, UnicodeError) as error:
        raise QuasrError(
            f"{file_name} is not well-formed XML ({error}). Repair that place, or save the file again "
            "from the program that made it."
        ) from error
    return element


def require_root(root: Element, tag: str, path: Path, format_name: str) -> None:
    if root.tag != tag:
        raise QuasrError(
            f"{path.name} is not {format_name} file: it begins with <{root.tag}>, not <{tag}>. "
            "Give it the extension of its own format."
        )


def root_tag(head: str) -> str:
    """The name of the first element in the beginning of a file, found without parsing it."""
    return next((match[1] for match in _COMMENT_OR_TAG.finditer(head) if match[1]), "")


def text_of(element: Element) -> str:
    return "".join(element.itertext())
