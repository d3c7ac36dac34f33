"""The manual's commands parse, its code imports what exists, and its links lead somewhere."""

import argparse
import ast
import json
import re
import runpy
import shlex
import shutil
import sys
import textwrap
from functools import cache
from pkgutil import resolve_name
from urllib.parse import unquote

import pytest

from quasr_hf.corpus.settings import SETTINGS_FILE, CorpusSettings, read_settings
from tests.launching import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "dataset_builders" / "README.md"])
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
OUR_PROGRAM = re.compile(r"(?:^|\s)(quasr|-m quasr_hf|(?:recipes|scripts|benchmarks|docs)/\w+\.py)(?=\s|$)(.*)")
LOADED_FOLDER = re.compile(r'load_dataset\("(\./[^"]+)"')


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(*languages):
    return [
        (page, textwrap.dedent(code))
        for page in PAGES
        for language, code in FENCE.findall(page.read_text(encoding="utf-8"))
        if language in languages
    ]


def cases(pairs):
    return [pytest.param(content, id=name_of(page)) for page, content in pairs]


def commands_in(script):
    """Our program and its arguments, without any launcher, comment, redirection or [optional] brackets."""
    for line in script.replace("\\\n", " ").splitlines():
        for part in re.split(r"&&|;|\s[|>&]", re.sub(r"(^|\s)#.*", "", line)):
            if found := OUR_PROGRAM.search(part):
                yield [found[1], *shlex.split(re.sub(r"\[(--[^\]]*)\]", r"\1", found[2]))]


class Parsed(Exception):
    """Stops a command once its arguments are accepted."""


@pytest.fixture
def parse(monkeypatch, tmp_path):
    def stopping(real):
        def method(parser, *arguments):
            parser.allow_abbrev = False  # or a flag that has been given a longer name would pass
            parsed = real(parser, *arguments)
            if parser.prog != "quasr":  # which only chooses the command
                raise Parsed
            return parsed

        return method

    for name in ("parse_args", "parse_intermixed_args"):
        monkeypatch.setattr(argparse.ArgumentParser, name, stopping(getattr(argparse.ArgumentParser, name)))
    monkeypatch.chdir(tmp_path)

    def run(program, *arguments):
        script = ROOT / (program if program.endswith(".py") else "quasr_hf/__main__.py")
        if program.endswith(".py"):
            monkeypatch.syspath_prepend(script.parent)
        monkeypatch.setattr(sys, "argv", [program, *arguments])
        with pytest.raises((Parsed, SystemExit)) as stop:
            runpy.run_path(str(script), run_name="__main__")
        return stop.type is Parsed or (stop.value.code == 0 and bool({"--help", "--version"} & set(arguments)))

    return run


@pytest.mark.parametrize(
    "command",
    cases((page, command) for page, script in blocks("sh", "bash", "") for command in commands_in(script)),
)
def test_commands_parse(parse, command):
    assert parse(*command), shlex.join(command)


@pytest.mark.parametrize(
    "line",
    [
        "quasr biuld corpus",
        "quasr report corpus  # --out is missing",
        "accelerate launch recipes/train.py --varian AQ",
        "torchrun -m quasr_hf build corpus \\\n  --split-by village > log",
    ],
)
def test_a_wrong_command_is_noticed(parse, line):
    [command] = commands_in(line)
    assert not parse(*command)


@pytest.mark.parametrize("code", cases(blocks("python")))
def test_python_compiles_and_imports_what_exists(code):
    compile(code, "the manual", "exec")
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom | ast.Import) and "quasr_hf" in ast.unparse(node):
            exec(ast.unparse(node), {})


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_dotted_names_exist(page):
    for name in re.findall(r"`(quasr_hf(?:\.\w+)+)", page.read_text(encoding="utf-8")):
        if name != "quasr_hf.samplers":  # a group of entry points
            resolve_name(name)


@pytest.fixture(scope="module")
def unscored_corpus(tmp_path_factory):
    from quasr_hf.dataset.build import build_dataset
    from quasr_hf.dataset.demo import DEMO_CORPUS

    folder = tmp_path_factory.mktemp("manual") / "corpus"
    build_dataset(folder, DEMO_CORPUS / "synthetic-1.eaf", scores=False)
    return folder


def needs_no_model(code):
    return "Rubric(" in code or (LOADED_FOLDER.search(code) and not re.search("Trainer|add_scores|add_weights", code))


@pytest.mark.parametrize("code", cases(each for each in blocks("python") if needs_no_model(each[1])))
def test_quick_blocks_run_and_give_the_values_in_their_comments(code, unscored_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in set(LOADED_FOLDER.findall(code)):
        shutil.copytree(unscored_corpus, folder)
    exec(code, names := {})
    for expression, comment in re.findall(r"^([^=\n]+)  # (.*)", code, re.MULTILINE):
        try:
            promised = ast.literal_eval(comment)
        except SyntaxError, ValueError:
            continue  # prose
        assert eval(expression, names) == promised


@pytest.mark.parametrize("text", cases(each for each in blocks("yaml") if each[0].stem in ("building", "publishing")))
def test_corpus_settings_are_read(text, tmp_path):
    (tmp_path / SETTINGS_FILE).write_text(text, encoding="utf-8")
    assert read_settings(tmp_path) != CorpusSettings()


@cache
def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ +(.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def test_the_notebook_is_in_step_with_the_tutorial():
    maker = runpy.run_path(str(ROOT / "docs" / "make_notebook.py"))
    assert json.loads(maker["NOTEBOOK"].read_bytes()) == maker["notebook"](), "run: python docs/make_notebook.py"
