"""The one way in for YAML that users write or receive."""

import re
from pathlib import Path
from typing import Any, NoReturn

import yaml

from quasr_hf.corpus.formats.decoding import UndecodableText, read_text
from quasr_hf.errors import QuasrError

MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 20
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # an escape can spell these, and no path or file can hold them


def read_yaml(path: Path) -> Any:
    """Every value is text: YAML's own guesses make the language `no` false and the item 010 eight."""
    try:
        text = read_text(path, None, MAX_YAML_BYTES)
    except UndecodableText as error:
        raise QuasrError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    try:
        return yaml.load(text, _TextLoader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two from an escape that is no character
        problem = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise QuasrError(f"{path} is not valid YAML: {problem}") from error


class _TextLoader(yaml.BaseLoader):
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):  # a few of them can stand for gigabytes
            _refuse("write this out in full, or put it in quotes if it is text that begins with *", event)
        if self._depth >= MAX_YAML_DEPTH:
            _refuse(f"it nests more than {MAX_YAML_DEPTH} deep", event)
        if isinstance(event, yaml.ScalarEvent) and _NOT_TEXT.search(event.value):
            _refuse("this has a backslash in double quotes; use single quotes", event)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                _refuse("put this key in quotes", key)
            if key.value in seen:
                _refuse(f'"{key.value}" is given twice, and one would be lost', key)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _refuse(problem: str, place: Any) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)
