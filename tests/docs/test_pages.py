"""Links lead somewhere, and the reference tables agree with the code."""

import ast
import re
import shlex
from urllib.parse import urlsplit

import pytest
from typer.main import get_command

from tests.docs.pages import BLOCKS, PAGES, section, tokens
from tests.support import ROOT
from triagate import errors
from triagate.cli import app
from triagate.spec import Spec

COMMANDS = get_command(app).commands
SOURCES = sorted((ROOT / "service").rglob("*.py"))
NOT_IN_A_REPLY = {"bad_setup", "caller_gone", "conflict", "other_study", "unexpected_reply"}
CONSOLE_ONLY = {"other_input"}


def anchors(page):
    """As GitHub makes them."""
    titles = [
        "".join(part.content for part in title.children)
        for opening, title in zip(tokens(page), tokens(page)[1:], strict=False)
        if opening.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    parts = [part for token in tokens(page) for part in token.children or ()]
    found = [part.attrs.get("href") or part.attrs.get("src") for part in parts]
    return [link for link in map(urlsplit, filter(None, found)) if not link.scheme]


def options(command):
    own = {name for each in command.params for name in each.opts + each.secondary_opts}
    own = {name for name in own if name.startswith("--")}
    return own.union(*map(options, getattr(command, "commands", {}).values()))


def test_links_and_anchors_resolve():
    broken = []
    for page in PAGES:
        for link in links(page):
            target = page.parent / link.path if link.path else page
            if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
                broken.append(f"{page.name}: {link.geturl()}")
    assert not broken


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.path for link in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) <= linked


def test_every_command_parses_even_if_it_is_not_run():
    shell = [each for each in BLOCKS if each.language in ("sh", "console")]
    for line in (line for each in shell for line in each.commands):
        if line.startswith("triagate "):
            command, words = get_command(app), shlex.split(line.removesuffix("&"))[1:]
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            command.make_context("triagate", words)
        elif module := re.search(r"python -m (loadtests\S+)", line):
            path = ROOT / module[1].replace(".", "/")
            assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), line


def test_options_in_the_text_exist():
    of_scripts = "".join(path.read_text() for path in (ROOT / "loadtests").rglob("*.py"))
    of_others = {"--build-arg", "--gpus", "--data-binary"}
    known = options(get_command(app)) | set(re.findall(r'"(--[\w-]+)"', of_scripts)) | of_others
    named = {
        (page.name, option)
        for page in PAGES
        for option in re.findall(r"`(?:triagate [^`\n]* )?(--[\w-]+)", page.read_text())
    }
    assert {each for each in named if each[1] not in known | {"--help"}} == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_in_the_manual(name):
    pages = {"serve": ["api"], "build": ["model-toml"], "init": ["runtimes"]}.get(name, ["*"])
    text = "".join(path.read_text() for each in pages for path in ROOT.glob(f"docs/{each}.md"))
    named = set(re.findall(r"--[\w-]+", text.replace("--no-", "--")))
    assert {each.replace("--no-", "--") for each in options(COMMANDS[name])} - named == set()


def test_every_key_of_model_toml_is_in_the_manual():
    text = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    tables = Spec.model_json_schema()["$defs"].values()
    keys = {key for table in tables for key in table.get("properties", ())}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`\]]|\b{key} = ", text)} == set()


def test_the_table_of_errors_has_every_code_with_its_status():
    kinds = {name: kind for name, kind in vars(errors).items() if isinstance(kind, type)}
    raised = {(kind.status, kind.code) for kind in kinds.values()}
    for node in (node for path in SOURCES for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Call) and (kind := kinds.get(getattr(node.func, "id", None))):
            match node.args[1:] + [each.value for each in node.keywords]:
                case [ast.Constant(code), ast.Constant(status)]:
                    raised.add((status, code))
                case [ast.Constant(code)]:
                    raised.add((kind.status, code))
                case [ast.Name(name)] if name.isupper():
                    raised.add((kind.status, name.lower()))
    rows = re.findall(r"^\| (\d+) \|(.*)", section("api.md", "Errors"), re.MULTILINE)
    listed = {(int(status), code) for status, row in rows for code in re.findall(r"`(\w+)`", row)}
    assert listed == {each for each in raised if each[1] not in NOT_IN_A_REPLY | CONSOLE_ONLY}
