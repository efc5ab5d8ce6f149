"""`keepwell.types` is complete, and a user's type checker sees through the public names."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import keepwell
from keepwell import blocking, results, types

ROOT = Path(__file__).parents[1]
PROGRAM = """
import keepwell
from keepwell.types import Hit, Message

said: list[Message] = [{"role": "user", "content": "Hello"}]
with keepwell.open_sync("memory://", llm=lambda prompt: "{}") as memory:
    memory.add_messages("greeting", said)
    hits: list[Hit] = memory.search_memory("cat", limit=3)["results"]
    memory.search_memory("cat", limit="three")  # wrong
    memory.search_memory("cat")["hits"]  # wrong
    memory.search("cat")  # wrong
keepwell.opensync()  # wrong


async def main() -> keepwell.types.Stored:
    async with keepwell.open() as other:
        await other.store_memory()  # wrong
        return await other.store_memory("Hello")
"""


def classes_in(annotation):
    """Keepwell's own, at any depth."""
    parts = annotation if isinstance(annotation, list) else get_args(annotation)
    if inspect.isclass(annotation) and annotation.__module__.startswith("keepwell"):
        yield annotation
        parts = get_type_hints(annotation).values()
    for part in parts:
        yield from classes_in(part)


def test_every_type_of_an_argument_or_a_result_can_be_imported():
    annotations = list(vars(results).values())
    for function in [*blocking.async_methods().values(), keepwell.Agent.__init__, keepwell.Agent.ask]:
        receiver = next(iter(inspect.signature(function).parameters))
        hints = get_type_hints(function, localns={"Memory": keepwell.Memory})
        annotations += [hint for name, hint in hints.items() if name != receiver]
    used = set(classes_in(annotations))
    assert types.Hit in used and types.Message in used
    assert sorted({cls.__name__ for cls in used} - set(types.__all__)) == [], "Add these to keepwell/types.py."
    for cls in used:
        assert get_type_hints(getattr(types, cls.__name__)) == get_type_hints(cls)


def test_the_package_offers_what_it_lists():
    assert keepwell.types is types
    assert all(name in dir(keepwell) and getattr(keepwell, name) for name in keepwell.__all__)


@pytest.mark.sweep
def test_mypy_finds_the_mistakes_in_a_program_and_nothing_else(tmp_path):
    pytest.importorskip("mypy", reason="Install the lint extra.")
    (tmp_path / "program.py").write_text(PROGRAM, "utf-8")
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program.py:(\d+): error", report))) == wrong, report
