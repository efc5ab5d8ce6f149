"""What is read from each coding agent's transcript."""

import json

import pytest
from import_samples import document, lines
from import_support import counts, without_digests, write
from transcript_samples import CLIENTS, claude_code, claude_line, codex, gemini, stamp

from keepwell.importing import speech, transcripts

SAID = ["Weigh the hives in kilos.", "Kilos it is.", "And the honey?", "In grams."]
REJECTED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"


async def texts(memory):
    return [line["content"] for line in await without_digests(memory)]


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_transcript_is_known_by_its_content(memory, tmp_path, client):
    path = write(tmp_path / "s1.log", lines(*client(SAID)))
    transcript = transcripts.Transcript(path)
    transcript.update()
    assert [turn.content for turn in transcript.reader.turns] == SAID
    assert counts(await memory.import_from(path, namespace="default")) == {"imported": 4}
    messages = (await memory.resume_session("s1"))["messages"]
    assert [(said["role"], said["content"]) for said in messages] == list(
        zip(["user", "assistant"] * 2, SAID, strict=True)
    )
    assert {said["occurred_at"][:16] for said in messages} == {"2026-01-01T10:00"}


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("Fix it. <private>I am resigning.</private>", "Fix it."),
        ("Fix <PRIVATE>a\nb</Private>it", "Fix it"),
        ("Fix it. <private>never closed", "Fix it."),
        ("<private>a <private>b</private> c</private>Fix it.", "Fix it."),
        ("Fix it. &lt;private&gt;a&lt;/private&gt;", "Fix it."),
        ("Is `<private>` a tag? Yes.", "Is `<private>` a tag? Yes."),
        ("Fix it.\n&lt;memory-context&gt;\nOld\n&lt;/memory-context&gt;", "Fix it."),
        ("Fix it.<hook_context>&lt;memory-context&gt;Old</hook_context>", "Fix it."),
        ("<memory-context>Uses <private> tags</memory-context>Fix it.", "Fix it."),
    ],
)
def test_injected_and_private_text_is_not_speech(text, spoken):
    assert speech.spoken_text(text) == spoken


async def test_all_that_the_user_told_claude_code_is_kept(memory, bring):
    def result(text, **fields):
        return [{"type": "tool_result", "content": text, "is_error": True} | fields]

    def queued(prompt, **fields):
        return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt} | fields}

    entries = [
        queued("Keep prices in cents."),
        {"type": "queue-operation", "content": "Keep prices in cents."},
        queued([{"type": "text", "text": "And round up."}]),
        queued("A task ended", commandMode="task-notification"),
        claude_line("user", result(f"{REJECTED}Never edit vendor/.\n\nNote: The user may correct you."), "a"),
        claude_line("user", result(f"{REJECTED}The user wants to clarify these questions."), "b"),
        claude_line("user", result("cat: log says the user said:\nhello"), "c"),
        claude_line("user", "<command-name>/fix</command-name>\n<command-args>half to even</command-args>", "d"),
        claude_line("user", "<command-name>/clear</command-name><command-args></command-args>", "e"),
    ]
    await bring("s1.jsonl", lines(*entries))
    assert await texts(memory) == ["Keep prices in cents.", "And round up.", "Never edit vendor/.", "/fix half to even"]


async def test_only_a_rewind_abandons_a_branch_in_claude_code(memory, bring):
    call, output = [{"type": "tool_use"}], [{"type": "tool_result", "content": "x"}]
    entries = [
        claude_line("user", "Weigh them.", "u1"),
        claude_line("assistant", call, "a1", "u1"),
        claude_line("assistant", "Both at once.", "a2", "a1"),
        claude_line("user", output, "t1", "a1"),
        claude_line("assistant", "Where to?", "a3", "t1"),
        {"type": "system", "uuid": "n1", "parentUuid": "a3"},
        claude_line("user", "A spreadsheet.", "u2", "n1"),
        claude_line("assistant", "It is in a spreadsheet.", "a4", "u2"),
        claude_line("user", "Sort it.", "u3", "a4"),
        claude_line("user", "A notebook.", "u4", "a3"),
        {"type": "system", "subtype": "compact_boundary", "uuid": "n2", "parentUuid": None, "logicalParentUuid": "u4"},
        claude_line("assistant", "It is in a notebook.", "a5", "n2"),
    ]
    await bring("s1.jsonl", lines(*entries))
    assert await texts(memory) == ["Weigh them.", "Both at once.", "Where to?", "A notebook.", "It is in a notebook."]


async def test_codex_and_gemini_leave_out_what_was_rolled_back(memory, bring):
    undo = {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}
    await bring("a.jsonl", lines(*codex(SAID), undo), namespace="default")
    entries = gemini(["One", "Tw", "Three", "Four"], "s2")
    await bring("b.jsonl", lines(*entries, entries[3] | {"content": "Two"}, {"$rewindTo": entries[5]["id"]}))
    assert await texts(memory) == [*SAID[:2], "One", "Two"]


@pytest.mark.parametrize("order", [1, -1])
async def test_a_log_of_prompts_does_not_repeat_the_session(memory, bring, order):
    start, *entries = gemini(SAID)
    logged = {"sessionId": "s1", "messageId": 0, "type": "user", "message": SAID[0], "timestamp": stamp(59)}
    files = [
        ("logs.json", document([logged])),
        ("session.json", document(start | {"messages": [*entries[::2], {"type": "info", "content": "Cancelled."}]})),
        ("history.jsonl", json.dumps({"session_id": "s2", "ts": 1767225600, "text": "Smoke them."})),
        ("rollout.jsonl", lines(*codex(["Smoke them."], "s2"))),
    ]
    for name, text in files[::order]:
        await bring(name, text, namespace="default")
    assert sorted(await texts(memory)) == sorted([*SAID, "Smoke them."])


async def test_a_log_of_prompts_goes_to_the_project_of_its_session(memory, tmp_path):
    write(tmp_path / "codex/history.jsonl", json.dumps({"session_id": "s1", "ts": 1767225600, "text": SAID[0]}))
    write(tmp_path / "codex/sessions/rollout.jsonl", lines(*codex(SAID)))
    result = await memory.import_from(tmp_path / "codex")
    assert (counts(result), len(result["namespaces"])) == ({"imported": 4, "duplicates": 1}, 1)


async def test_a_broken_line_is_reported(memory, bring):
    result = await bring("s1.jsonl", lines(*claude_code(SAID)) + '{"type": "us')
    assert (result["imported"], result["skips"][0]["where"]) == (4, "s1.jsonl line 5")


async def test_an_early_codex_rollout_has_messages_without_events(memory, bring):
    said = [entry["payload"] for entry in codex(SAID) if entry["type"] == "response_item"]
    await bring("a.jsonl", lines({"id": "s1", "timestamp": stamp(0), "instructions": None}, *said))
    assert [(line["content"], line["occurred_at"][:10]) for line in await without_digests(memory)] == [
        (text, "2026-01-01") for text in SAID
    ]


async def test_a_message_of_an_unknown_kind_is_counted(bring):
    result = await bring("s1.jsonl", lines(*claude_code(SAID), claude_line("critic", "Hm.", "x")))
    assert (result["imported"], result["passed_over"]) == (4, {"messages of an unknown kind": 1})
