"""Each client's own events and replies."""

import asyncio
import json

import pytest
from hook_support import context_in, kept, remember, send

from keepwell.projects import namespace_of

FACT, PROMPT, REPLY = "The kiln fires on Fridays", "When does the kiln fire?", "At the end of each week."
SENT = {"timestamp": "2026-01-01T10:00:00Z"}


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.setenv("KEEPWELL_EMBEDDER", "none")


def turn_of(client, folder):
    """A prompt's event and a reply's, with no transcript."""
    common = {"session_id": "s1", "cwd": str(folder), "transcript_path": None}
    prompt, reply = (
        {"hook_event_name": "UserPromptSubmit"},
        {"hook_event_name": "Stop", "last_assistant_message": REPLY},
    )
    if client == "gemini":
        common |= SENT
        prompt = {"hook_event_name": "BeforeAgent"}
        reply = {"hook_event_name": "AfterAgent", "prompt": PROMPT, "prompt_response": REPLY}
    if client == "cursor":
        common = {"conversation_id": "s1", "workspace_roots": [str(folder)], "cursor_version": "2.4"}
        prompt = {"hook_event_name": "beforeSubmitPrompt"}
        reply = {"hook_event_name": "afterAgentResponse", "text": REPLY}
    if client == "devin":
        common = {"session_id": "s1"}
    return common | prompt | {"prompt": PROMPT}, common | reply


@pytest.mark.parametrize("client", ["codex", "gemini", "cursor", "devin"])
async def test_a_turn_is_answered_and_kept_once_though_it_fires_twice(shop, monkeypatch, client):
    if client == "devin":
        monkeypatch.setenv("DEVIN_PROJECT_DIR", str(shop))
    await remember(FACT, folder=shop)
    prompt, reply = turn_of(client, shop)
    (stdout,) = filter(None, await asyncio.gather(send(prompt), send(prompt)))
    if client == "cursor":
        assert FACT in json.loads(stdout)["additional_context"]
    else:
        assert FACT in context_in(stdout)
        assert json.loads(stdout)["hookSpecificOutput"]["hookEventName"] == prompt["hook_event_name"]
    assert await asyncio.gather(send(reply), send(reply)) == ["", ""]
    assert await kept(shop) == [FACT, PROMPT, REPLY]


async def test_cursor_is_answered_in_its_own_form_under_claude_codes_names(shop):
    await remember(FACT, folder=shop)
    prompt, _ = turn_of("cursor", shop)
    assert FACT in json.loads(await send(prompt | {"hook_event_name": "UserPromptSubmit"}))["additional_context"]
    assert await send(prompt) == ""


async def test_vscode_with_no_session_is_told_once_and_learns_the_namespace(shop):
    await remember(FACT, folder=shop)
    start = {"hook_event_name": "SessionStart", "cwd": str(shop), "source": "new"} | SENT
    context = context_in(await send(start))
    assert FACT in context
    assert f'namespace="{namespace_of(shop)}"' in context
    assert await send(start) == ""
    assert FACT in await send(start | {"timestamp": "2026-01-02T10:00:00Z"})


async def test_geminis_check_before_each_turn_is_no_compaction(shop):
    await remember(FACT, folder=shop)
    prompt, _ = turn_of("gemini", shop)
    assert FACT in await send(prompt)
    for trigger, is_told in (("auto", False), ("manual", True)):
        await send(prompt | {"hook_event_name": "PreCompress", "trigger": trigger, "prompt": None})
        assert (FACT in await send(prompt)) == is_told


async def test_a_prompt_that_is_tried_by_hand_is_not_kept(shop):
    await remember(FACT, folder=shop)
    for _ in range(2):
        assert FACT in await send({"hook_event_name": "UserPromptSubmit", "cwd": str(shop), "prompt": PROMPT})
    assert await kept(shop) == [FACT]
