"""A message is there once, however it is captured and imported."""

import random

import pytest
from import_samples import lines
from import_support import open_store, without_digests, write
from transcript_samples import CLIENTS, claude_code, gemini

from keepwell import AccessDenied
from keepwell.access.grants import Grant

SAID = ["yes", "Done.", "Use the <private>I am moving</private>password: hunter22", "Noted.", "yes", "Done."]
KEPT = ["yes", "Done.", "Use the password: [credential removed]", "Noted.", "yes", "Done."]


async def texts(memory):
    return [line["content"] for line in await without_digests(memory)]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("seed", range(6))
async def test_any_mix_of_hooks_and_imports_keeps_each_message_once(tmp_path, client, seed):
    chance, path = random.Random(seed), tmp_path / "s1.jsonl"
    async with open_store() as memory:
        for count, text in enumerate(SAID, 1):
            told = {"prompt": text} if count % 2 else {"reply": text, "prompt": chance.choice([None, SAID[count - 2]])}
            for _ in range(2):
                write(path, lines(*client(SAID[: count - chance.choice([0, 1])])))
                if chance.random() < 0.3 and count > 1:
                    await memory.import_from(path, namespace="default")
                await memory.capture_conversation("s1", transcript=chance.choice([path, None]), **told)
                assert await texts(memory) == KEPT[:count]
        await memory.import_from(write(path, lines(*client(SAID))), namespace="default")
        assert await texts(memory) == KEPT


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("imported", [False, True])
async def test_a_fork_adds_only_its_own_messages(memory, tmp_path, client, imported):
    first = write(tmp_path / "s1.jsonl", lines(*client(SAID[:3])))
    await memory.capture_conversation("s1", transcript=first, reply=SAID[3])
    fork = write(tmp_path / "s2.jsonl", lines(*client([*SAID[:4], "Why?", "Done."], "s2")))
    await (
        memory.import_from(fork, namespace="default")
        if imported
        else memory.capture_conversation("s2", transcript=fork)
    )
    assert await texts(memory) == [*KEPT[:4], "Why?", "Done."]


@pytest.mark.parametrize("erase", [False, True])
@pytest.mark.parametrize("gone", [0, 1])
@pytest.mark.parametrize("first", ["import", "transcript", "told"])
async def test_what_was_removed_is_not_captured_again(memory, tmp_path, erase, gone, first):
    path = write(tmp_path / "s1.jsonl", lines(*claude_code(SAID[:2])))
    ways = {"transcript": {"transcript": path}, "told": {"prompt": SAID[0], "reply": SAID[1]}}
    await (
        memory.import_from(path, namespace="default")
        if first == "import"
        else memory.capture_conversation("s1", **ways[first])
    )
    await memory.delete_memory((await without_digests(memory))[gone]["id"], erase=erase)
    await memory.capture_conversation("s1", **ways.get(first, ways["transcript"]))
    await memory.capture_conversation("s1", **ways["transcript"], **ways["told"])
    if erase:
        assert (await memory.import_from(path, namespace="default"))["skipped"] == 1
    assert await texts(memory) == [SAID[1 - gone]]


async def test_a_reply_of_several_messages_is_not_imported_beside_the_whole(memory, bring):
    await memory.capture_conversation("s1", prompt="Why?", reply="Looking.It is the DNS.")
    entries = gemini(["Why?", "Looking."])
    await bring("s1.jsonl", lines(*entries, entries[3] | {"id": "b", "content": "It is the DNS."}))
    assert await texts(memory) == ["Why?", "Looking.It is the DNS."]


async def test_a_transcript_that_cannot_be_read_is_named_and_the_reply_kept(memory, tmp_path):
    for path, cause in [(tmp_path, "cannot be read"), (write(tmp_path / "a", '{"a": 1}'), "no format")]:
        assert cause in (await memory.capture_conversation("s1", transcript=path, reply="Done."))["notice"]
    assert "notice" not in await memory.capture_conversation("s1", transcript=tmp_path / "absent")
    assert await texts(memory) == ["Done."]


async def test_a_token_cannot_have_a_file_read(memory, tmp_path):
    with pytest.raises(AccessDenied):
        await memory.restricted_to(Grant("t", ("default",), True)).capture_conversation("s1", transcript=tmp_path)
