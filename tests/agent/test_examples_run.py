"""Each file of examples/, run as its docstring says."""

import subprocess
import sys
from pathlib import Path

import pytest
from agent_support import facts, prompt_of
from scripted_openai import Calls
from support import environment

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path):
    def run(name, *args):
        command = [sys.executable, EXAMPLES / f"{name}.py", *args]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=180, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


def test_every_example_has_a_test():
    assert [path.name for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()] == []


@pytest.mark.sweep
def test_personal_assistant(model, run):
    model.say("Noted.", lambda body: "No: peanuts." if "allergic to peanuts" in prompt_of(body) else "Enjoy it.")
    model.structured(facts("The user is allergic to peanuts"))
    assert run("personal_assistant", "I am allergic to peanuts")[1].startswith("remembered: The user is allergic")
    recalled, reply = run("personal_assistant", "Is satay a good dinner for me?")
    assert "allergic to peanuts" in recalled and reply == "No: peanuts."


@pytest.mark.sweep
def test_research_team(model, run):
    findings = ["Heat pumps move heat", "Heat pumps work in frost"]
    model.say(Calls(*(("store_memory", {"content": finding}) for finding in findings)), "Stored.")
    model.say(Calls(("store_memory", {"content": "Draft on heat pumps"})), "A paragraph.")
    paragraph, cleared, *remaining = run("research_team", "heat pumps")
    assert all(finding in prompt_of(model.chats[2]) for finding in findings)
    assert paragraph == "A paragraph." and cleared.startswith("Cleared 1 ")
    assert sorted(remaining) == [f"researcher: {finding}" for finding in findings]


def test_checkpoint_rollback(model, run):
    model.say(Calls(("delete_memory", {"matching": "staging"})), "Deleted.")
    before, tidied, rolled_back = (line.partition(": ")[2] for line in run("checkpoint_rollback"))
    assert tidied == "Releases ship on Tuesdays"
    assert rolled_back == before and "PostgreSQL 14" in before


def test_sse_client(server, run):
    tools, found = run("sse_client", f"{server}/sse")
    assert "store_memory" in tools and found == "Found: The office plant is watered on Fridays"


def test_python_api(run):
    pet, home, *context = run("python_api")
    assert pet.endswith("My cat is called Miso") and home.endswith("I live in Lyon")
    assert "Lyon" in str(context) and "Ghent" not in str(context)
