"""What comes in from chat exports and transcripts."""

import pytest
from import_samples import (
    chat,
    claude_chat,
    document,
    lines,
    transcript_line,
)
from import_support import counts, exported, has, held, write, zipped
from support import contents

from keepwell import InvalidInput
from keepwell.importers import transcripts


async def test_chatgpt_conversations_without_title_or_time(memory, bring):
    chats = [
        chat("c1", ("user", "One", {})),
        chat("c2", ("user", "Two", {}), title=None),
        chat("c3", ("user", "yes", {}), ("assistant", "Sure?", {}), ("user", "yes", {}), started=None),
    ]
    assert counts(await bring("conversations.json", document(chats))) == {"imported": 5}
    assert counts(await bring("conversations.json", document(chats))) == {"duplicates": 5}
    has(
        (await held(memory))["One"],
        session="c1",
        role="user",
        occurred_at="2026-01-01T00:00:01Z",
        metadata={"title": "Hives"},
    )
    assert [said["content"] for said in (await memory.resume_session("c3"))["messages"]] == ["yes", "Sure?", "yes"]


async def test_chatgpt_keeps_only_what_was_said_on_the_current_branch(memory, tmp_path):
    spoken = {"content_type": "multimodal_text", "parts": [{"asset_pointer": "x"}, {"text": "Spoken"}]}
    saved = {"content_type": "model_editable_context", "model_set_context": "1. [2024-05-01]. Is vegan\n\n2. Has a van"}
    first = chat(
        "c1",
        ("system", "Hidden", {}),
        ("user", "", {"content": {"content_type": "user_editable_context", "user_instructions": "Be brief"}}),
        ("assistant", "", {"content": saved}),
        ("user", "", {"content": spoken}),
        ("assistant", "search('x')", {"recipient": "browser"}),
        ("tool", "Output", {}),
        ("assistant", "Keeps bees.", {"recipient": "bio"}),
        ("assistant", "Cited【3†source】 【重要】", {}),
    )
    first["mapping"]["old"] = {
        "parent": "n4",
        "message": {"author": {"role": "user"}, "content": {"parts": ["Abandoned"]}},
    }
    second = [chat("c2", ("user", "Secret", {}), is_do_not_remember=True), {"id": "c3", "mapping": None}]
    members = {"conversations-000.json": document([first]), "conversations-001.json": document(second)}
    result = await memory.import_from(zipped(tmp_path / "e.zip", members | {"user.json": "{}", "chat.html": "<p>"}))
    assert (result["format"], result["skipped"]) == ("chatgpt", 2)
    assert {text: line["memory_type"] for text, line in (await held(memory)).items()} == {
        **dict.fromkeys(["Be brief", "Is vegan", "Has a van", "Keeps bees."], "long_term"),
        **dict.fromkeys(["Spoken", "Cited 【重要】"], "episodic"),
    }


async def test_a_message_too_long_for_one_memory_comes_in_parts(memory, bring):
    text = " ".join(f"word{number}" for number in range(15_000))
    assert counts(await bring("c.json", document([chat("c1", ("user", text, {}))]))) == {"imported": 2}
    assert " ".join(await held(memory)) == text


async def test_claude_chats_are_apart_and_an_empty_one_is_skipped(memory, bring):
    chats = [
        claude_chat("c1", "About wax", "Melt it", summary="Wax talk"),
        claude_chat("c2", "About mites"),
        claude_chat("c3"),
    ]
    result = await bring("conversations.json", document(chats))
    assert result["skips"] == [{"where": "conversations.json record 3", "reason": "The conversation has no messages."}]
    assert await contents(memory, session="c2") == ["About mites"]
    resumed = await memory.resume_session("c1")
    assert [(said["role"], said["content"]) for said in resumed["messages"]] == [
        ("user", "About wax"),
        ("assistant", "Melt it"),
    ]
    assert resumed["summary"] == "Wax talk"
    with pytest.raises(InvalidInput, match=r"Cannot import foo\.json: it is JSON, but not in a format"):
        await bring("foo.json", '{"foo":1}')


async def test_claude_memories_and_projects(memory, tmp_path):
    memories = [{"conversations_memory": "**Work**\n\nKeeps bees.", "project_memories": {"p1": "Plans a fair."}}]
    project = {
        "uuid": "p1",
        "name": "Fair",
        "prompt_template": "Be brief.",
        "docs": [{"filename": "a", "content": "Stall 4"}],
    }
    await memory.import_from(
        zipped(tmp_path / "c.zip", {"memories.json": document(memories), "projects/p1.json": document(project)})
    )
    assert list(await held(memory)) == ["Work: Keeps bees.", "Plans a fair.", "Be brief.", "Stall 4"]


async def test_a_transcript_gives_only_speech_and_does_not_repeat_the_hook(memory, tmp_path):
    text = lines(
        {"type": "system", "sessionId": "s1", "content": "Compacted"},
        transcript_line(1, "user", "<memory-context>\nOld fact\n</memory-context>\nUse kilos"),
        transcript_line(2, "user", [{"type": "tool_result", "content": "Output"}]),
        transcript_line(3, "user", "<local-command-stdout>\x1b[1mDone</local-command-stdout>"),
        transcript_line(4, "user", "Caveat", isMeta=True),
        transcript_line(5, "assistant", [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "Kilos"}]),
    )
    path = write(tmp_path / "s1.jsonl", text)
    first, _ = next(transcripts.read_turns(path))
    await memory.add_messages("s1", [first.as_message()])
    assert counts(await memory.import_from(path)) == {"imported": 1, "duplicates": 1}
    assert [line["content"] for line in await exported(memory)] == ["Use kilos", "Kilos"]
