"""What the hook keeps, and how to have it keep nothing."""

import asyncio
import json

import pytest
from hook_support import ask, conversation, event, fire, kept, line, open_project, remember, run_hook, send, write
from support import cli

from keepwell import credentials, limits

SAID = ["Keep all temperatures in Celsius.", "Celsius it is.", "When does the kiln fire?", "On Fridays."]


@pytest.mark.parametrize("name", ["Stop", "PreCompact", "SessionEnd"])
async def test_messages_become_episodes_of_their_session(shop, transcript, name):
    assert await fire(name, shop, write(transcript, conversation(*SAID))) == ""
    async with open_project(shop) as memory:
        messages = (await memory.resume_session("s1"))["messages"]
        assert (await memory.memory_stats())["by_type"]["episodic"] == len(SAID) + 1  # The digest.
    assert [(m["role"], m["content"]) for m in messages] == list(zip(["user", "assistant"] * 2, SAID, strict=True))
    assert messages[1]["occurred_at"] == "2026-01-01T10:00:01Z"


@pytest.mark.parametrize("missing", [(), ("timestamp",), ("uuid",), ("uuid", "timestamp")])
async def test_capturing_again_adds_only_what_is_new(shop, transcript, missing):
    said = ["yes", "Done.", "yes", "Done.", "and the glaze?", "Celadon."]
    lines = [{key: value for key, value in entry.items() if key not in missing} for entry in conversation(*said)]
    for count in (2, 2, 4, 6, 6):
        await fire("Stop", shop, write(transcript, lines[:count]))
        assert await kept(shop) == said[:count]


async def test_hooks_at_once_keep_one_copy(shop, transcript):
    data = event("Stop", shop, write(transcript, conversation(*SAID)))
    await asyncio.gather(*(asyncio.to_thread(run_hook, data) for _ in range(3)))
    assert await kept(shop) == SAID


async def test_a_reply_that_the_transcript_lacks_yet_is_kept_once(shop, transcript):
    for count in (3, 3, 4, 4):
        await fire("Stop", shop, write(transcript, conversation(*SAID[:count])), last_assistant_message=SAID[3])
        assert await kept(shop) == SAID


async def test_a_forked_session_does_not_repeat_its_history(shop, transcript):
    await fire("Stop", shop, write(transcript, conversation(*SAID[:2])))
    await fire("Stop", shop, write(transcript, conversation(*SAID)), "fork")
    assert await kept(shop) == SAID


@pytest.mark.parametrize("erase", [False, True])
async def test_a_deleted_message_is_not_captured_again(shop, transcript, erase):
    await fire("Stop", shop, write(transcript, conversation(*SAID[:3])), last_assistant_message=SAID[3])
    async with open_project(shop) as memory:
        messages = (await memory.resume_session("s1"))["messages"]
        for message in (messages[0], messages[3]):
            await memory.delete_memory(message["id"], erase=erase)
        await memory.prune(0)
    await fire("Stop", shop, write(transcript, conversation(*SAID)))
    assert await kept(shop) == SAID[1:3]


@pytest.mark.parametrize("order", [("import", "hook"), ("hook", "import")])
async def test_an_import_and_the_hook_do_not_repeat_each_other(shop, transcript, order):
    write(transcript, conversation(*SAID))
    for step in order:
        if step == "hook":
            await fire("Stop", shop, transcript)
        else:
            cli("import", transcript, "--project", shop, embedder="none")
    assert await kept(shop) == SAID


async def test_only_speech_is_kept(shop, transcript):
    call = {"type": "tool_use", "id": "t", "name": "mcp__keepwell__search_memory", "input": {"query": "kiln"}}
    lines = [
        {"type": "summary", "summary": "Kiln scheduler", "leafUuid": "u2"},
        line("user", "Find the kiln day.<system-reminder>Be brief</system-reminder>", 0),
        line("assistant", [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "Looking."}, call], 1),
        line("user", [{"type": "tool_result", "tool_use_id": "t", "content": "[abc] The kiln fires on Fridays"}], 2),
        line("user", "<local-command-stdout>Compacted</local-command-stdout>", 3),
        line("user", "A subagent's task", 4, isSidechain=True),
        line("user", "The summary so far", 5, isCompactSummary=True),
    ]
    with write(transcript, lines).open("ab") as file:
        file.write(b'\xff\xfe\n[1]\n{"type": "user", "mess')
    await fire("Stop", shop, transcript)
    assert await kept(shop) == ["Find the kiln day.", "Looking."]


async def test_recalled_text_is_never_captured(shop, transcript):
    await remember("Ines works in the Lisbon time zone", folder=shop)
    lines = []
    for number in range(5):
        context = await ask(shop, "what time zone is Ines in?", session=f"other{number}")
        assert "Lisbon" in context
        reply = json.dumps({"hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": context}})
        lines += [line("user", context, 3 * number), line("user", reply, 3 * number + 1)]
        lines.append(line("assistant", [{"type": "text", "text": context[:-20]}], 3 * number + 2))
        await fire("Stop", shop, write(transcript, lines), last_assistant_message=context)
    assert await kept(shop) == ["Ines works in the Lisbon time zone"]


async def test_a_credential_reaches_no_file(shop, transcript, home):
    key = "sk-" + "proj-" + "a1b2c3d4" * 4
    write(transcript, conversation(f"Use {key} for the shop", "Noted.", key))
    await fire("Stop", shop, transcript, last_assistant_message="I set DB_PASSWORD=kilnfire9 for you")
    removed = "[credential removed]"
    assert await kept(shop) == [f"Use {removed} for the shop", "Noted.", f"I set DB_PASSWORD={removed} for you"]
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"for the shop" in stored
    assert b"a1b2c3d4" not in stored
    assert b"kilnfire9" not in stored


@pytest.mark.parametrize("erase", [False, True])
async def test_a_message_whose_credential_was_once_missed_is_not_kept_again(shop, transcript, monkeypatch, erase):
    said = ["The password at the cabin is maple2031", "Noted.", "Thanks", "Welcome."]
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(credentials, "removed", lambda text, mark="": text)
        await fire("Stop", shop, write(transcript, conversation(*said[:2])))
        assert await kept(shop) == said[:2]
    if erase:
        async with open_project(shop) as memory:
            await memory.delete_memory((await memory.resume_session("s1"))["messages"][0]["id"], erase=True)
    await fire("Stop", shop, write(transcript, conversation(*said)))
    cleaned = [] if erase else [f"The password at the cabin is {credentials.MARK}"]
    assert await kept(shop) == cleaned + said[1:]


async def test_long_conversations_and_messages_are_kept_whole(shop, transcript):
    long = " ".join(f"word{number}" for number in range(15_000))
    assert len(long) > limits.CONTENT_CHARS
    said = [*(f"crate {number}" for number in range(450)), long]
    await fire("Stop", shop, write(transcript, conversation(*said)))
    assert " ".join(await kept(shop)) == " ".join(said)


async def test_a_transcript_may_be_named_from_home(shop, home):
    write(home / "s1.jsonl", conversation(*SAID))
    await fire("Stop", shop, "~/s1.jsonl")
    assert await kept(shop) == SAID


async def test_half_a_character_loses_nothing_else(shop):
    await fire("Stop", shop, last_assistant_message="cut \ud83c short")
    assert await kept(shop) == ["cut \ufffd short"]


async def test_private_words_are_neither_kept_nor_searched(shop, transcript):
    await remember("Resigning needs a month of notice", folder=shop)
    prompt = "Fix it. <private>I am resigning, and need to give notice.</private>"
    assert await ask(shop, prompt) == ""
    await fire("Stop", shop, write(transcript, conversation(prompt)))
    assert await kept(shop) == ["Fix it.", "Resigning needs a month of notice"]


@pytest.mark.parametrize("way", ["variable", "flag"])
async def test_with_capture_off_it_only_recalls(shop, transcript, monkeypatch, way):
    await remember("Uses tabs", folder=shop)
    monkeypatch.setenv("KEEPWELL_HOOK_CAPTURE", str(way == "flag"))
    write(transcript, conversation(*SAID))
    for name in ("Stop", "PreCompact", "SessionEnd"):
        await send(event(name, shop, transcript), no_capture=way == "flag")
    await send(event("UserPromptSubmit", shop, transcript_path=None, prompt=SAID[0]), no_capture=way == "flag")
    assert await kept(shop) == ["Uses tabs"]
    assert "Uses tabs" in await send(event("SessionStart", shop), no_capture=way == "flag")


@pytest.mark.parametrize("way", ["variable", "file"])
async def test_a_project_can_be_left_out_whatever_the_installed_flags(shop, transcript, monkeypatch, tmp_path, way):
    if way == "variable":
        monkeypatch.setenv("KEEPWELL_STORE", "none")
    else:
        (shop / ".no-keepwell").touch()
    (shop / "web").mkdir()
    write(transcript, conversation(*SAID))
    for name in ("Stop", "SessionStart"):
        assert await send(event(name, shop / "web", transcript), store=str(tmp_path / "m.db"), namespace="all") == ""
    assert not (tmp_path / "m.db").exists()
