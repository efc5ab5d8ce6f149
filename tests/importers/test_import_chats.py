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
from keepwell.importing import transcripts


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
    transcript = transcripts.Transcript(path)
    transcript.update()
    first = transcript.reader.turns[0]
    await memory.add_messages(
        "s1", [{"role": "user", "content": "Use kilos", "author": "user", "occurred_at": first.occurred_at}]
    )
    assert counts(await memory.import_from(path, namespace="default")) == {"imported": 1, "duplicates": 1}
    assert [line["content"] for line in await exported(memory)] == ["Use kilos", "Kilos"]


async def test_credentials_and_private_passages_leave_every_part_of_a_chat(memory, tmp_path):
    secret = "My password: hunter22 <PRIVATE>and debts"
    instructions = {"content": {"content_type": "user_editable_context", "user_instructions": f"1 {secret}"}}
    said = [("user", "", instructions), ("user", secret, {}), ("assistant", f"2 {secret}", {"recipient": "bio"})]
    members = {
        "a.json": document([chat("c1", *said, title=secret)]),
        "b.json": document([claude_chat("c2", secret, "<private>debts</private>", summary=f"3 {secret}")]),
        "c.jsonl": lines(transcript_line(1, "user", secret)),
        "d.jsonl": lines({"content": secret, "role": "user", "session": "s9"}),
    }
    result = await memory.import_from(zipped(tmp_path / "e.zip", members))
    assert (result["imported"], result["credentials"], result["passed_over"]["private passages"]) == (7, 7, 8)
    stored = str(await exported(memory))
    assert "hunter22" not in stored
    assert "debts" not in stored


async def test_chatgpt_older_instructions_marks_and_canvas(memory, bring):
    older = {"user_context_message_data": {"about_user_message": "Keeps bees", "about_model_message": "Be brief"}}
    canvas = document({"name": "Plan", "type": "document", "content": "Feed in March."})
    marked = '\ue203Ask \ue200entity\ue202["shop","Waxworks",0]\ue201.\ue204 \ue200cite\ue202turn0\ue201\ue206'
    conversation = chat(
        "c1",
        ("system", "", {"metadata": older}),
        ("assistant", marked, {}),
        ("assistant", canvas, {"recipient": "canmore.create_textdoc"}),
        ("tool", "Created", {}),
        ("assistant", ':::writing{id="1"}\nDear Zoë\n:::', {}),
        ("assistant", "", {"content": {"content_type": "thoughts"}}),
    )
    result = await bring("c.json", document([conversation]))
    assert list(await held(memory)) == ["Keeps bees", "Be brief", "Ask Waxworks.", "Plan:\nFeed in March.", "Dear Zoë"]
    assert result["passed_over"] == {"tool calls and their output": 1, "thinking blocks": 1}


async def test_a_chatgpt_conversation_that_was_branched_off_comes_in_once(bring):
    said = [("user", "Which wax?", {}), ("assistant", "Beeswax.", {}), ("user", "Why?", {})]
    first, branch = (document([chat(id, *said[:count])]) for id, count in (("c1", 2), ("c2", 3)))
    await bring("a.json", first.replace('"n', f'"{"0" * 30}n'))
    assert counts(await bring("b.json", branch.replace('"n', f'"{"0" * 30}n'))) == {"imported": 1, "duplicates": 2}


async def test_claude_artifacts_and_their_changes_are_kept_and_retries_are_not(memory, bring):
    conversation = claude_chat("c1", "Plan it", "Abandoned", "x", "x")
    _, _, created, changed = conversation["chat_messages"]
    calls = [{"title": "Plan", "content": "Intro\nFeed at 07:00."}, {"old_str": "07", "new_str": "09"}]
    for message, given in zip((created, changed), calls, strict=True):
        message["content"] = [{"type": "tool_use", "name": "artifacts", "input": {"id": "p"} | given}]
        message |= {"sender": "assistant", "text": "```\nThis block is not supported on your current device yet.\n```"}
    for message, parent in zip(conversation["chat_messages"], ["root", "m0", "m0", "m2"], strict=True):
        message["parent_message_uuid"] = parent
    result = await bring("c.json", document([conversation]))
    assert list(await held(memory)) == ["Plan it", "Plan:\nIntro\nFeed at 07:00.", "Plan, changed to:\nFeed at 09:00."]
    assert result["passed_over"]["messages on abandoned branches"] == 1


async def test_files_that_are_passed_over_are_counted_and_named(memory, tmp_path):
    for name in ("a.txt", "hive.png", "s1/subagents/b.jsonl", ".hidden"):
        write(tmp_path / "f" / name, "A fact")
    result = await memory.import_from(tmp_path / "f")
    assert result["passed_over"] == {"hidden files": 1, "subagents folders": 1, ".png files": 1}
    assert "f/hive.png" in result["notice"]
