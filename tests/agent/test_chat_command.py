"""`keepwell chat`, as a process."""

import json
import os
import signal
import subprocess
import sys

import pytest
from agent_support import facts, prompt_of, said_in
from scripted_openai import Calls, Stall, Status
from support import KEEPWELL, cli, cli_json, environment, http_server

from keepwell.operations import slash

needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")


def test_told_in_one_process_it_knows_in_the_next(model, store):
    model.say("What a nice name.", "She is called Misō.")
    model.structured(facts("The user's cat is called Misō"))
    first = cli("chat", "--message", "My cat is called Misō", "--store", store)
    assert first.stdout == "What a nice name.\n"
    assert "remembered: The user's cat is called Misō" in first.stderr

    second = cli("chat", "--message", "-", "--json", input="What pet do I have?", store=store)
    assert json.loads(second.stdout)["reply"] == "She is called Misō."
    assert "recalled:" in second.stderr and "Misō" in prompt_of(model.chats[1])
    assert "Misō" in cli("list", store=store).stdout


def test_without_a_model_it_says_how_to_set_one():
    done = cli("chat", "--message", "Hi", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "KEEPWELL_LLM_MODEL" in done.stderr and len(done.stderr.splitlines()) == 1


def test_without_the_openai_package_it_names_the_extra(model):
    code = "import sys; sys.modules['openai'] = None; from keepwell.cli import run; run()"
    done = subprocess.run([sys.executable, "-c", code, "chat"], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert ".[openai]" in done.stderr and len(done.stderr.splitlines()) == 1


def test_without_memory_it_chats_on_and_says_so(model):
    model.say("Hello.", "Again.")
    done = cli("chat", "--session", "x", input="Hi\n/memory save y\nHi again\n", store="none")
    hello, saved, again = done.stdout.splitlines()
    assert (hello, again) == ("Hello.", "Again.") and saved.startswith("Memory is not configured")
    assert done.stderr.count("Memory is not configured") == 1
    assert "tools" not in model.chats[0] and model.structured_chats == []


def test_a_store_that_cannot_be_opened_is_an_error(model, tmp_path):
    (tmp_path / "notes.db").write_text("not a database " * 100)
    done = cli("chat", "--message", "Hi", check=False, store=tmp_path / "notes.db")
    assert done.returncode == 1 and "notes.db" in done.stderr and "Traceback" not in done.stderr


def test_every_memory_command_on_its_own_server(model, store):
    id = cli_json("add", "Bees dance", store=store)["id"]
    expected = {
        "add Otters hold hands": "Stored as",
        "show": "2 memories",
        "list": "Bees dance",
        "search otters": "Otters hold hands",
        "checkpoint safe": "Created the checkpoint",
        "checkpoints": "] safe",
        "save monday": "Saved monday",
        "sessions": "monday; saved_at",
        "resume monday": "Resumed monday",
        "compress": "Nothing to compress",
        f"delete {id}": f"Deleted 1 memory: {id}",
        "delete --query hold": "Deleted 1 memory",
        "restore safe": "Restored: 2 added",
        "refresh": "2 memories",
        "clear all\ny": "Deleted 2 memories",
        "help": "/memory add TEXT",
    }
    assert {line.split()[0] for line in expected} == {line.split()[1] for line in slash.HELP.splitlines()}
    done = cli("chat", input="".join(f"/memory {line}\n/recalled\n" for line in expected), store=store, toolsets="core")
    for words, printed in zip(expected.values(), done.stdout.split("Nothing was recalled.\n")[:-1], strict=True):
        assert words in printed
    assert "error" not in done.stderr and "warning" not in done.stderr and model.chats == []


def test_it_asks_before_a_clear_or_an_erase(model, server, namespace):
    def chat(*args, **options):
        return cli("chat", "--url", server, "--namespace", namespace, *args, **options)

    def erase(body):
        return Calls(("delete_memory", {"id": prompt_of(body).rpartition("[")[2].partition("]")[0], "erase": True}))

    model.say(erase, "Kept.")
    done = chat(input="/memory add Precious\n/memory clear all\nn\nErase it\n\n/memory list\n/memory clear all\n")
    assert done.stderr.count("Clear all memories?") == 2 and "It cannot be undone. [y/N]" in done.stderr
    assert "Precious" in done.stdout and "Deleted" not in done.stdout
    assert "Deleted 1 memory" in chat("--yes", "--message", "/memory clear all").stdout


def test_it_says_what_a_remote_server_lacks(model, store):
    with http_server(store=store, embedder="none") as url:
        done = cli("chat", "--url", f"{url}/sse", input="/memory add Bees dance\n/memory save x\n/memory clear\n")
    assert "Stored as" in done.stdout
    for toolset in ("sessions", "admin"):
        assert f"warning: The server lacks the {toolset} toolset" in done.stderr
        assert f"error: The server lacks the {toolset} toolset" in done.stderr


def test_a_conversation_survives_errors_and_resumes(model, server, namespace):
    command = ["chat", "--url", server, "--namespace", namespace, "--session", "monday"]
    model.say(Status(429), "A \x1b[2Jhosts file.", "Yes.", "Hello.", Status(429))
    first = cli(*command, input="Hi\n\n/nonsense\n/etc/hosts is what?\n/exit\nNever sent\n")
    assert first.stdout == "A \\u001b[2Jhosts file.\n"
    assert "error: The model endpoint reports a rate limit" in first.stderr and "no command /nonsense" in first.stderr

    second = cli(*command, input="Sure?\n/new\nHi\n")
    assert "Resumed monday with 2 messages" in second.stderr
    assert [said_in(request)[::2] for request in model.chats[-2:]] == [["/etc/hosts is what?", "Sure?"], ["Hi"]]

    failed = cli(*command, "--message", "Hi", check=False)
    assert (failed.returncode, failed.stdout) == (1, "")


def _interrupted(model, store, *args):
    """Ctrl-C while the model is answering, sent as a terminal sends it: to the whole process group."""
    model.say(Calls(("store_memory", {"content": "Stored before Ctrl-C"})), Stall("Thinking"), "Still here.")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A shell starts its background jobs, such as a test run, with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [*KEEPWELL, "chat", *args]
    with subprocess.Popen(command, env=environment(store=store), text=True, process_group=0, **pipes) as chat:
        signal.signal(signal.SIGINT, handler)
        print("First", file=chat.stdin, flush=True)
        assert model.stalling.wait(120)
        os.killpg(chat.pid, signal.SIGINT)
        printed, notes = chat.communicate("Second\n", timeout=120)
    assert "Traceback" not in notes
    assert "Stored before Ctrl-C" in cli("list", store=store).stdout
    return chat.returncode, printed, notes


@pytest.mark.opt_in
@needs_signals
def test_ctrl_c_stops_the_answer_and_the_chat_goes_on(model, store):
    code, printed, notes = _interrupted(model, store)
    assert (code, printed.splitlines()[-1]) == (0, "Still here.")
    assert "Stopped." in notes and "warning" not in notes
    assert said_in(model.chats[-1]) == ["Second"]


@pytest.mark.opt_in
@needs_signals
@pytest.mark.sweep
def test_ctrl_c_ends_a_single_turn(model, store):
    code, _, notes = _interrupted(model, store, "--message", "First")
    assert (code, notes.splitlines()[-1]) == (130, "Interrupted.")
