"""What every field of a memory must do. A new field fails here until each part of Keepwell carries it."""

import dataclasses
import inspect

import pytest
from support import in_process_client

import keepwell
from keepwell.model import TEXT_FIELDS, Record

TOKEN = "ghp_" + "a1B2" * 9
SAMPLE = {
    "content": "The pottery class meets in the barn",
    "topic": "kiln",
    "cues": ["glaze"],
    "pinned": True,
    "importance": 0.6,
    "quality": 0.7,
    "tags": ["crafts"],
    "category": "hobby",
    "metadata": {"teacher": "odile"},
    "author": "ines",
    "session": "spring",
    "source": "a leaflet",
    "occurred_at": "2024-03-01T10:00:00Z",
    "expires_at": "2099-01-01T10:00:00Z",
    "starts_at": "2024-03-04",
    "ends_at": "2098-03-04",
    "repeats": "weekly",
}


def sampled(memory):
    return {name: memory.get(name) for name in SAMPLE}


def holding(name, text):
    """A value for this field with the text in it."""
    return {str: text, list: [text], dict: {"note": text}}[type(SAMPLE[name])]


def test_the_sample_has_every_field_and_text_fields_are_declared():
    fields = {field.name: field.type for field in dataclasses.fields(Record)}
    given = fields.keys() & inspect.signature(keepwell.Memory.store_memory).parameters.keys()
    assert given - {"supersedes", "also_true"} == SAMPLE.keys()
    not_free_text = {"author", "session", "starts_at", "ends_at", "repeats"}
    assert {name for name in SAMPLE if "str" in str(fields[name])} - not_free_text == set(TEXT_FIELDS)


async def test_a_search_an_import_and_a_sync_give_it_back(memory, tmp_path):
    await memory.store_memory(**SAMPLE)
    await memory.export_to(tmp_path / "export.jsonl")
    await memory.sync(tmp_path / "folder", plain=True)
    async with keepwell.open(tmp_path / "a.db") as imported, keepwell.open(tmp_path / "b.db") as synced:
        await imported.import_from(tmp_path / "export.jsonl")
        await synced.sync(tmp_path / "folder", plain=True)
        for each in (memory, imported, synced):
            assert list(map(sampled, (await each.search_memory("pottery"))["results"])) == [SAMPLE]


async def test_a_duplicate_that_is_kept_takes_over_the_others_text(memory):
    described = {name: SAMPLE[name] for name in TEXT_FIELDS}
    old = await memory.store_memory(**described)
    await memory.store_memory(SAMPLE["content"].lower(), supersedes=old["id"])
    (kept,) = (await memory.search_memory())["results"]
    assert {name: kept.get(name) for name in TEXT_FIELDS} == described | {"content": SAMPLE["content"].lower()}


@pytest.mark.parametrize("name", TEXT_FIELDS)
async def test_a_credential_in_it_is_warned_of_reviewed_masked_and_erased(memory, name):
    stored = await memory.store_memory(**SAMPLE | {name: holding(name, TOKEN)})
    assert "credential" in stored["notice"]
    assert (await memory.review_memory())["counts"]["secret"] == 1
    async with in_process_client(memory) as client:
        for tool in ("review_memory", "get_context", "search_memory"):
            assert TOKEN not in (await client.call_tool(tool, {})).model_dump_json()
    await memory.erase_memories(matching=TOKEN, everywhere=True)
    assert (await memory.search_memory())["results"] == []
