"""The docs' examples run, their links lead somewhere, and they cover what the product has."""

import ast
import asyncio
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from scripted_openai import scripted_openai
from support import quick_keepwell

from keepwell import limits
from keepwell.cli import COMMANDS
from keepwell.config import Settings
from keepwell.search.ranking import WEIGHTS

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


def text_of(name):
    return PAGES[name].read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(name), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return sorted(name for name in PAGES if blocks(name, language))


@pytest.fixture
def new_user(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = tmp_path_factory.mktemp("bin") / "keepwell"
    command.write_text(f'#!/bin/sh\nexec {shlex.join(quick_keepwell())} "$@"\n', "utf-8")
    command.chmod(0o755)
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(command.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    )
    with scripted_openai(monkeypatch) as model:
        model.default = "Noted."
        yield


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", pages_with("sh"))
def test_shell_examples(page, new_user, monkeypatch):
    if page == "agent.md":
        monkeypatch.setenv("KEEPWELL_LLM_MODEL", "scripted")
    lines = [line.replace(".venv/bin/", "") for block in blocks(page, "sh") for line in block.splitlines()]
    # The checkout's own scripts install things, so it is CI that runs them.
    scripts = [line for line in lines if re.match("python3? scripts/", line)]
    assert all(line.split()[1] in (ROOT / ".ci" / "run").read_text("utf-8") for line in scripts)
    script = "\n".join(line for line in lines if line not in scripts)
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], capture_output=True, encoding="utf-8", check=False
    )
    assert done.returncode == 0, done.stderr
    if page == "tutorial.md":
        shown = "".join(blocks(page, "text")).splitlines()
        printed = iter(done.stdout.splitlines())
        for line in shown:
            pattern = re.escape(line).replace("…", ".*")
            assert any(re.fullmatch(pattern, each) for each in printed), f"No {line}, in order, in:\n{done.stdout}"


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(page, new_user, monkeypatch):
    if page == "agent.md":
        monkeypatch.setenv("KEEPWELL_LLM_MODEL", "scripted")
    for block in blocks(page, "python"):
        waiting = eval(compile(block, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {"__name__": "__main__"})
        if waiting:
            asyncio.run(waiting)


def test_configuration_examples_are_valid():
    assert Settings(**tomllib.loads(blocks("configuration.md", "toml")[0])).short_term_limit == 50
    for page in ("README.md", "clients.md"):
        assert json.loads(blocks(page, "json")[0])["mcpServers"]["keepwell"]["args"][-1] == "serve"


def test_the_tour(new_user):
    shown = subprocess.run(
        [sys.executable, ROOT / "scripts" / "tour.py"], capture_output=True, text=True, check=True
    ).stdout
    steps = shown.split("\n> ")
    assert "Miso" in steps[3]
    assert "No memories found" in steps[4]
    assert all(words in steps[5] for words in ("Ghent", "supersedes", "also_true"))
    assert "is replaced" in steps[6]
    assert re.search(r"\] I live in Lyon .*\n +replaces \[\w+\] I live in Ghent", steps[7])
    assert ("Miso" in steps[11], "Lyon" in steps[11], "Ghent" in steps[11]) == (True, True, False)


def test_the_tool_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts" / "write_tool_reference.py"))["page"]()
    assert text_of("tools.md") == page, "Run scripts/write_tool_reference.py."


def test_the_python_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "scripts" / "write_python_reference.py"))["files"]().items():
        assert path.read_text("utf-8") == text, "Run scripts/write_python_reference.py."


@pytest.mark.parametrize(
    ("page", "names"), [("python.md", COMMANDS), ("configuration.md", Settings.model_fields), ("search.md", WEIGHTS)]
)
def test_every_command_setting_and_signal_is_documented(page, names):
    assert [name for name in names if f"`{name}`" not in text_of(page)] == []


def test_every_limit_is_stated():
    numbers = [f"{value:,}" for name, value in vars(limits).items() if name.isupper()]
    assert [number for number in numbers if not re.search(rf" {number}(?![,\d]\d)", text_of("configuration.md"))] == []


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for name, page in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(name)):
            target = page.parent / path if path else page
            assert target.exists(), f"{name}: {path}"
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (name, anchor)
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in text_of("README.md")] == []
