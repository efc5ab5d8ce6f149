"""Each file of examples/frameworks, run by its real framework against a scripted model."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from agent_support import prompt_of, results_in
from scripted_openai import Calls
from support import environment

from keepwell import tools
from keepwell.config import Settings
from keepwell.prompts.instructions import INSTRUCTIONS

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples" / "frameworks").glob("*.py"))
each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)


@pytest.mark.sweep
@each_example
def test_it_stores_in_one_run_and_recalls_in_the_next(example, model, home, tmp_path):
    python = os.environ.get("KEEPWELL_TEST_FRAMEWORKS")
    if not python:
        pytest.skip("Set KEEPWELL_TEST_FRAMEWORKS to a Python that has examples/frameworks/requirements.txt.")
    # A server gets few of its client's variables, so it looks for the model under HOME.
    (home / ".cache").mkdir()
    (home / ".cache" / "huggingface").symlink_to(os.environ["HF_HOME"])
    variables = environment(OPENAI_API_KEY="scripted", PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")

    def run(message):
        command = [python, example, message]
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    model.say(Calls(("store_memory", {"content": "The user's cat is called Miso", "tags": ["pets"]})), "Noted.")
    assert run("My cat is called Miso") == "Noted."
    assert INSTRUCTIONS in str(prompt_of(model.chats[0]))
    assert {tool["function"]["name"] for tool in model.chats[0]["tools"]} == set(tools.of(Settings().toolsets))

    model.say(Calls(("get_memory", {"id": "nothing"})), Calls(("search_memory", {"query": "which pet?"})), "Miso.")
    assert run("What pet do I have?") == "Miso."
    refusal, found = map(str, results_in(model.chats[-1]))
    assert "no memory" in refusal and "cat is called Miso" in found
