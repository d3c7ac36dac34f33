"""What setup.cfg promises, held against the source."""

import ast
import configparser
import re
import sys
from importlib.metadata import packages_distributions

import pytest

from quasr_hf.errors import QuasrError, needing_extra
from tests.launching import ROOT

PACKAGE = ROOT / "quasr_hf"
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg", encoding="utf-8")


def names(requirements):
    return {re.split("[<>=]", each)[0].lower().replace("_", "-") for each in requirements}


def imports(node, extras=()):
    """Each imported library, with the extras that the `needing_extra` blocks around it name."""
    if isinstance(node, ast.Import):
        yield from ((alias.name.partition(".")[0], extras) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield node.module.partition(".")[0], extras
    elif isinstance(node, ast.With):
        extras = (*extras, *re.findall(r"needing_extra\('(\w+)'\)", " ".join(map(ast.unparse, node.items))))
    for child in ast.iter_child_nodes(node):
        yield from imports(child, extras)


def test_every_library_is_required_or_first_imported_under_its_extra():
    distributions, required = packages_distributions(), SETUP["options"]["install_requires"].split()
    for path in PACKAGE.rglob("*.py"):
        seen = {"quasr_hf", *sys.stdlib_module_names}
        for library, extras in imports(ast.parse(path.read_text(encoding="utf-8"))):
            if library not in seen:
                optional = [each for extra in extras for each in SETUP["options.extras_require"][extra].split()]
                assert names(distributions.get(library, [library])) & names(required + optional), f"{path}: {library}"
            seen.add(library)


def test_a_wheel_would_hold_every_file():
    sources = set(PACKAGE.rglob("*.py"))
    assert {path.with_name("__init__.py") for path in sources} <= sources
    listed = {
        path
        for package, patterns in SETUP["options.package_data"].items()
        for pattern in patterns.split()
        for path in ROOT.joinpath(*package.split(".")).glob(pattern)
    }
    files = {path for path in PACKAGE.rglob("[!.]*") if path.is_file() and "__pycache__" not in path.parts}
    assert files - sources == listed


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(QuasrError, match=r'no_such_library.*pip install "\.\[plots\]"'), needing_extra("plots"):
        import no_such_library  # noqa: F401
