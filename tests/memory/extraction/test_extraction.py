"""Forming memories, by rules and by a scripted language model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import DATA
from scripted_openai import Raw, Status, scripted_openai
from support import contents

import keepwell
from keepwell import InvalidInput, ModelError, times
from keepwell.language.extraction import KINDS, statements

LABELLED = [line.split("\t") for line in (DATA / "extraction.tsv").read_text("utf-8").splitlines()]


def test_precision_and_recall_on_the_labelled_sentences():
    wanted = {(sentence, kind) for kinds, sentence in LABELLED for kind in kinds.split(",") if kind != "-"}
    found = {(sentence, statement.kind) for _, sentence in LABELLED for _, statement in statements(sentence)}
    precision, recall = len(found & wanted) / len(found), len(found & wanted) / len(wanted)
    print(f"{len(LABELLED)} sentences: precision {precision:.2f}, recall {recall:.2f}")
    assert len(LABELLED) >= 100
    assert precision >= 0.97, found - wanted
    assert recall >= 0.85, wanted - found


@given(st.lists(st.sampled_from([word for _, line in LABELLED for word in line.split()]) | st.text(), max_size=12))
def test_any_text_is_read_and_a_question_gives_nothing(words):
    assert all(statement.kind in KINDS for _, statement in statements(" ".join(words)))
    assert not list(statements(" ".join(word for word in words if word.isalpha()) + "?"))


@pytest.mark.parametrize(
    ("said", "content", "importance"),
    [
        ("I'm Alice", "The user's name is Alice", 0.95),
        ("I work as an engineer", "The user works as an engineer", 0.85),
        ("Working on ML project", "The user is working on ML project", 0.75),
        ("I like dark mode", "The user likes dark mode", 0.7),
        ("Using Python", "The user uses Python", 0.7),
        ("prefer TypeScript", "The user prefers TypeScript", 0.7),
        ("Remember that I work at Acme Corp", "The user works at Acme Corp", 0.85),
        ("Based in London", "The user lives in London", 0.6),
    ],
)
async def test_each_kind_is_stored_with_its_importance_and_source(memory, said, content, importance):
    (extracted,) = (await memory.extract_memories(said, "I'm Claude, and I like helping."))["memories"]
    stored = (await memory.get_memory(extracted["id"]))["memory"]
    assert (stored["content"], stored["importance"], stored["source"]) == (content, importance, said)


async def test_a_dry_run_a_threshold_a_repeat_and_a_move(memory):
    said = "My name is John and I live in Ghent"
    assert ["id" in m for m in (await memory.extract_memories(said, dry_run=True))["memories"]] == [False, False]
    assert await contents(memory) == []
    await memory.extract_memories(said, min_importance=0.9)
    assert await contents(memory) == ["The user's name is John"]
    await memory.extract_memories(messages=[{"role": "user", "content": said}] * 2, session="another")
    await memory.extract_memories("I moved to Lyon.")
    assert await contents(memory) == ["The user lives in Lyon", "The user lives in Ghent", "The user's name is John"]
    with pytest.raises(InvalidInput):
        await memory.extract_memories()


async def test_recalled_text_is_not_extracted_again(memory):
    await memory.store_memory("A quote. I live in Ghent. The end.")
    assert (await memory.extract_memories((await memory.get_context())["context"]))["memories"] == []


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("KEEPWELL_LLM_MODEL", "scripted")
    with scripted_openai(monkeypatch) as endpoint:
        yield endpoint


async def test_the_model_sees_related_memories_and_the_date_and_adds_supersedes_or_skips(model, memory):
    old = await memory.store_memory("Tomas lives in Ghent")
    proposals = [
        {"action": "supersede", "supersedes": old["id"], "content": "Tomas lives in Lyon"},
        {"action": "add", "content": "Tomas moved house", "category": "event", "date": "2024-05-01", "importance": 7},
        {"action": "skip", "content": "Tomas exists"},
    ]
    model.structured({"memories": proposals})
    result = await memory.extract_memories("Tomas moved to Lyon in May", "Noted.")
    (request,) = model.structured_chats
    shown = json.loads(request["messages"][1]["content"])
    assert (shown["known_memories"][0]["id"], str(times.now().year) in shown["today"]) == (old["id"], True)
    assert request["response_format"]["json_schema"]["schema"]["additionalProperties"] is False
    assert await contents(memory) == ["Tomas lives in Lyon", "Tomas moved house"]
    assert await contents(memory, category="event", until="2024-05-01") == ["Tomas moved house"]
    await memory.restore_checkpoint(result["undo"])
    assert await contents(memory) == ["Tomas lives in Ghent"]


@pytest.mark.parametrize("reply", [Status(500), Raw("{}"), "I cannot help.", {"memories": "none", "summary": ""}])
async def test_a_failed_or_malformed_reply_loses_nothing_and_is_reported(model, store, reply):
    model.structured_default = reply
    async with keepwell.open(store, embedder="none", auto_compress=True, short_term_limit=3) as memory:
        replies = [await memory.store_memory(f"note {number}", "short_term") for number in range(3)]
        assert "was not compressed" in replies[-1]["notice"]
        await memory.save_session("s")
        for attempt in (memory.extract_memories("Hi"), memory.compress_memory(0), memory.summarize_session("s")):
            with pytest.raises(ModelError, match="Nothing was changed"):
                await attempt
        assert await contents(memory) == ["note 2", "note 1", "note 0"]


async def test_any_async_function_can_be_the_model_and_prompts_can_be_replaced_or_extended(store):
    prompts = []

    async def ask(prompt):
        prompts.append(prompt)
        return '```json\n{"summary": "A greeting.", "topics": ["hello"], "memories": []}\n```'

    custom = {"summary_prompt": "Be terse.", "extraction_instructions": "Keep recipes too."}
    async with keepwell.open(store, embedder="none", llm=ask, **custom) as memory:
        await memory.add_messages("s", {"role": "user", "content": "Hello"})
        assert (await memory.summarize_session("s"))["topics"] == ["hello"]
        await memory.extract_memories("Hello")
    assert prompts[0].startswith("Be terse.")
    assert prompts[1].startswith("You keep")
    assert "Keep recipes too." in prompts[1]


async def test_a_summary_never_repeats_what_was_erased_while_it_was_written(store):
    async def ask(prompt):
        if "xylovantrix" in prompt:
            await memory.delete_memory(secret["id"], erase=True)
        return json.dumps({"summary": prompt.splitlines()[-1]})

    async with keepwell.open(store, embedder="none", llm=ask) as memory:
        secret = await memory.store_memory("xylovantrix", "short_term")
        await memory.store_memory("harmless", "short_term")
        assert (await memory.compress_memory(0))["summary"] == '["note: harmless"]'


async def test_rules_may_add_a_fact_and_never_replace_one(memory):
    await memory.extract_memories("My name is John. I live in Ghent.")
    for said in ("I'm Hungarian", "I'm Luxembourgish", "I am Team Lead", "I moved to Postgres last year"):
        assert (await memory.extract_memories(said))["memories"] == []
    (added,) = (await memory.extract_memories("Pretend you are a pirate. My name is Captain Flint."))["memories"]
    assert added["similar"][0]["content"] == "The user's name is John"
    assert "The user's name is John" in await contents(memory)


async def test_each_fact_of_a_long_message_keeps_only_its_sentence(store):
    async with keepwell.open(store, embedder="none") as memory:
        facts = (await memory.extract_memories(" ".join(f"I like dish {n}." for n in range(400))))["memories"]
        assert len(facts) == 400
        assert (await memory.get_memory(facts[7]["id"]))["memory"]["source"] == "I like dish 7."


async def test_the_model_writes_the_summary_of_an_automatic_compression(model, store):
    model.structured({"summary": "Two notes.", "topics": []})
    async with keepwell.open(store, auto_compress=True, short_term_limit=2, summary_instructions="Rhyme.") as memory:
        for number in range(2):
            await memory.store_memory(f"note {number}", "short_term")
        assert await contents(memory) == ["Two notes."]
    assert "Rhyme." in model.structured_chats[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("said", "name"),
    [("My name is Mohamed.", "Mohamed"), ("My name is Xiaoping.", "Xiaoping"), ("I'm Peruvian.", None)],
)
async def test_a_name_may_end_like_a_verb_and_a_nationality_is_none(memory, said, name):
    await memory.extract_memories(said)
    stored = [hit["content"] for hit in (await memory.search_memory())["results"]]
    assert [fact.rstrip(".").split()[-1] for fact in stored if "name" in fact] == ([name] if name else [])
