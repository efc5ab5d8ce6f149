"""The hook as Claude Code runs it: a process that never blocks, whatever it is given."""

import json
import sys

import filelock
import pytest
from hook_support import context_in, conversation, event, kept, remember, run_hook, write
from support import KEEPWELL

from keepwell.config import config_file

EVENTS = ("Stop", "PreCompact", "SessionStart", "UserPromptSubmit")


async def test_precompact_saves_what_it_can_and_prints_nothing(shop, transcript):
    write(transcript, conversation("The kiln fires on Fridays"))
    assert run_hook(event("PreCompact", shop, transcript, trigger="auto", custom_instructions=None)) == ("", "")
    transcript.unlink()
    transcript.mkdir()
    stdout, stderr = run_hook(event("PreCompact", shop, transcript, trigger="auto"))
    assert stdout == ""
    assert "transcript" in stderr
    assert await kept(shop) == ["The kiln fires on Fridays"]


async def test_text_comes_back_identical_whatever_the_locale(shop, transcript):
    text = "Đà Lạt → Київ, 東京 🌱"
    write(transcript, conversation(text + " is the route", "Yes."))
    for name in EVENTS:
        data = event(name, shop, transcript if name in EVENTS[:2] else None, name, prompt=text)
        stdout, _ = run_hook(data, "hook", command=KEEPWELL, PYTHONIOENCODING="cp1252", LC_ALL="C", PYTHONUTF8="0")
        if name in EVENTS[:2]:
            assert stdout == ""
        else:
            assert text in context_in(stdout)
            assert json.loads(stdout)["hookSpecificOutput"]["hookEventName"] == name


@pytest.mark.parametrize("data", [b"", b"\xff\x00", b"[]", b'{"hook_event_name": 3}', b"[" * 100_000], ids=len)
def test_input_that_is_no_event_is_named(data):
    stdout, stderr = run_hook(data)
    assert stdout == ""
    assert "not a hook event" in stderr


def test_other_events_and_odd_fields_pass_quietly(shop):
    assert run_hook(event("PostToolUse", shop)) == ("", "")
    odd = {"hook_event_name": "UserPromptSubmit", "prompt": None, "cwd": 5, "session_id": [], "transcript_path": {}}
    assert run_hook(json.dumps(odd).encode(), cwd=shop) == ("", "")


@pytest.mark.parametrize("words", ["hook --bogus", "hook --store", "--bogus hook", "hook Stop"])
def test_wrong_arguments_do_not_block(shop, words):
    stdout, stderr = run_hook(event("UserPromptSubmit", shop), *words.split(), command=KEEPWELL)
    assert stdout == ""
    assert "--help" in stderr


@pytest.mark.parametrize("fault", ["setting", "file", "store"])
def test_a_fault_is_shown_once_a_session_and_blocks_nothing(shop, tmp_path, fault):
    broken = config_file() if fault == "file" else tmp_path / "broken.db"
    broken.parent.mkdir(parents=True, exist_ok=True)
    broken.write_text("neither TOML nor a database")
    settings = {"setting": {"undo_days": "soon"}, "file": {}, "store": {"store": broken}}[fault]
    stdout, stderr = run_hook(event("Stop", shop, last_assistant_message="Done."), **settings)
    assert stdout == ""
    assert ("undo_days" if fault == "setting" else broken.name) in stderr
    assert run_hook(event("Stop", shop, last_assistant_message="Done again."), **settings) == ("", "")
    reply = json.loads(run_hook(event("SessionStart", shop), **settings)[0])
    assert list(reply) == ["systemMessage"]
    assert stderr.splitlines()[-1].removeprefix("keepwell: ") in reply["systemMessage"]


def test_with_no_store_it_does_nothing(shop, home):
    assert run_hook(event("Stop", shop, last_assistant_message="Done."), store="none") == ("", "")
    assert list(home.iterdir()) == []


def test_a_locked_store_does_not_hold_up_a_prompt(shop, store):
    hurried = "import keepwell.cli as c, keepwell.hooks.clients as e; e.SECONDS_ALLOWED['prompt'] = 2; c.run()"
    with filelock.FileLock(f"{store}.lock"):
        data = event("UserPromptSubmit", shop, prompt="the kiln")
        stdout, stderr = run_hook(data, command=[sys.executable, "-c", hurried, "hook"], store=store)
    assert stdout == ""
    assert "ran out of time" in stderr


@pytest.mark.parametrize("name", EVENTS)
async def test_it_imports_no_server_and_a_model_only_for_a_prompt(shop, name):
    await remember("The kiln fires on Fridays")
    data = event(name, shop, prompt="when does the kiln fire?", last_assistant_message="On Fridays.")
    _, stderr = run_hook(data, "hook", command=KEEPWELL, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "keepwell.hooks.handling" in imported
    assert not imported & {"mcp", "mcp_types", "keepwell.server", "keepwell.tools", "starlette", "torch"}
    assert ("onnxruntime" in imported) == (name == "UserPromptSubmit")
