"""Exports, and stores that exchange them."""

import asyncio
import itertools
import os
import stat

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from import_samples import lines
from import_support import counts, exported, has, held, open_store, write
from support import contents

from keepwell import InvalidInput


async def swap(first, second, folder):
    for name, memory in (("first", first), ("second", second)):
        await memory.export_to(folder / name)
    results = [await first.import_from(folder / "second"), await second.import_from(folder / "first")]
    return [counts(result) for result in results]


async def by_id(memory):
    return {line["id"]: line for line in await exported(memory)}


async def test_everything_current_round_trips(memory, tmp_path):
    fields = {"importance": 0, "quality": 0, "tags": ["a", "B"], "category": "c", "metadata": {"n": [1, None]}}
    fields |= {"topic": "t", "cues": ["q"], "pinned": True}
    fields |= {"author": "Zoë", "occurred_at": "1999-12-31T23:59:59.000001+02:00", "expires_at": "2001", "source": "s"}
    await memory.store_memory(" Odd\r\n\0text\u2028e\u0301 😀 ", **fields)
    old = await memory.store_memory("Lives in Leeds")
    await memory.store_memory("Lives in York", supersedes=old["id"])
    await memory.update_memory((await memory.store_memory("Twice?"))["id"], "Twice")
    await memory.update_memory((await memory.store_memory("Twice!"))["id"], "Twice")
    await memory.delete_memory((await memory.store_memory("The old gate is painted teal"))["id"])
    await memory.store_memory("Buy wax", "short_term")
    await memory.store_entity("Hive", attributes={"frames": 11}, relations=[{"type": "in", "target": "Orchard"}])
    await memory.save_session("s1", [{"role": "user", "content": text} for text in ("ok", "Mites?", "ok")])
    await memory.summarize_session("s1", "About mites", ["mites"])
    await memory.clear_memory("short_term")
    await memory.create_checkpoint()
    path = tmp_path / "all.jsonl"
    assert (await memory.export_to(path))["exported"] == len(path.read_text("utf-8").splitlines()) == 11
    assert b"teal" not in path.read_bytes()
    assert counts(await memory.import_from(path)) == {"duplicates": 11}
    async with open_store() as other:
        assert counts(await other.import_from(path)) == {"imported": 11}
        await other.export_to(tmp_path / "again.jsonl")
        assert (tmp_path / "again.jsonl").read_bytes() == path.read_bytes()
        assert await other.resume_session("s1") == await memory.resume_session("s1")
        assert await contents(other, memory_type="short_term") == ["Buy wax"]


async def test_two_stores_that_swap_end_up_equal(memory, tmp_path, clock):
    async with open_store() as other:
        elder = await memory.store_memory("Common", tags=["a"])
        await memory.store_memory("Only here", occurred_at="2020-01-01")
        await memory.store_entity("Hive", observations=["Blue"])
        clock(days=1)
        younger = await other.store_memory("Common", tags=["b"], category="fact")
        await other.store_memory("Only there")
        await other.store_entity("hive", "box", observations=["Tall"])
        await swap(memory, other, tmp_path)
        assert await by_id(memory) == await by_id(other)
        assert await swap(memory, other, tmp_path) == [{"duplicates": 4}] * 2
        found = await held(other)
        assert set(found) == {"Common", "Only here", "Only there", "Hive (box): Blue; Tall"}
        has(found["Common"], id=elder["id"], tags=["a", "b"], category="fact")
        has(found["Only here"], occurred_at="2020-01-01T00:00:00Z")
        assert (await other.get_memory(younger["id"]))["memory"]["superseded_by"] == elder["id"]


async def test_updates_and_supersessions_travel(memory, tmp_path, clock):
    async with open_store() as other:
        home, car = [(await memory.store_memory(text))["id"] for text in ("Lives in Leeds", "Has a car")]
        await swap(memory, other, tmp_path)
        clock(days=1)
        await memory.update_memory(car, "Has a bike")
        york = await memory.store_memory("Lives in York", supersedes=home)
        await memory.store_memory("Lives in Hull", supersedes=york["id"])
        clock(days=1)
        await other.update_memory(car, "Has a van")
        await swap(memory, other, tmp_path)
        assert await by_id(memory) == await by_id(other)
        assert set(await held(other)) == {"Lives in Hull", "Has a van"}


async def test_the_later_of_two_opposite_supersessions_stands(memory, tmp_path, clock):
    async with open_store() as other:
        leeds, york = [(await memory.store_memory(text))["id"] for text in ("In Leeds", "In York")]
        await swap(memory, other, tmp_path)
        await memory.store_memory("In Leeds", supersedes=york)
        clock(days=1)
        await other.store_memory("In York", supersedes=leeds)
        await swap(memory, other, tmp_path)
        assert await contents(memory) == await contents(other) == ["In York"]


STEP = st.tuples(
    st.integers(0, 1),
    st.sampled_from(["store", "episode", "entity", "update", "supersede", "session", "send"]),
    st.sampled_from("abc"),
    st.sampled_from("xyz"),
)


@settings(max_examples=40)
@example([(0, "store", "a", "x"), (0, "store", "b", "x"), (0, "send", "a", "x"), (0, "supersede", "a", "x")])
@given(st.lists(STEP, max_size=12))
def test_any_two_histories_converge(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("swap")

    async def run():
        async with open_store() as first, open_store() as second:
            for side, action, text, tag in steps:
                memory, other = (first, second) if side else (second, first)
                ids = [line["id"] for line in await exported(memory) if line["memory_type"] == "long_term"]
                if action == "entity":
                    await memory.store_entity(text, attributes={"tag": tag}, observations=[tag])
                elif action == "session":
                    await memory.save_session(tag, [{"role": "user", "content": text}])
                elif action == "send":
                    await memory.export_to(folder / "sent")
                    await other.import_from(folder / "sent")
                elif action == "update" and ids:
                    await memory.update_memory(ids[0], text)
                elif action == "supersede" and ids:
                    await memory.store_memory(text, supersedes=ids[-1])
                else:
                    await memory.store_memory(text, "episodic" if action == "episode" else "long_term", tags=[tag])
            texts = {*await held(first), *await held(second)}
            for _ in range(2):
                await swap(first, second, folder)
            assert await by_id(first) == await by_id(second)
            if not any(action in ("update", "supersede", "entity") for _, action, _, _ in steps):
                assert set(await held(first)) == texts

    asyncio.run(run())


async def in_every_order(paths):
    """What an empty store holds after these imports, which must be the same whichever comes first."""
    outcomes = []
    for order in itertools.permutations(paths):
        async with open_store() as memory:
            for path in order:
                await memory.import_from(path)
            outcomes.append(await by_id(memory))
    assert outcomes == outcomes[:1] * len(outcomes)
    return sorted(line["content"] for line in outcomes[0].values())


@pytest.mark.parametrize("is_edited_later", [False, True])
async def test_a_superseded_memory_stays_out_in_any_order(tmp_path, clock, is_edited_later):
    async with open_store() as first, open_store() as second:
        leeds = await first.store_memory("In Leeds")
        await first.export_to(tmp_path / "0")
        await second.import_from(tmp_path / "0")
        clock(days=1)
        york = await first.store_memory("In York", supersedes=leeds["id"])
        await first.export_to(tmp_path / "1")
        clock(days=1)
        if is_edited_later:
            await second.update_memory(leeds["id"], "In Leeds again")
        await second.export_to(tmp_path / "2")
        await first.store_memory("In Hull", supersedes=york["id"])
        await first.export_to(tmp_path / "3")
    clock(days=1)
    assert await in_every_order(sorted(tmp_path.iterdir())) == ["In Hull", *["In Leeds again"] * is_edited_later]


async def test_an_entity_keeps_every_addition_and_forgets_in_any_order(tmp_path, clock):
    changes = [
        {"observations": ["Tall"], "attributes": {"frames": 11}},
        {"observations": ["Loud"], "forget": ["Leaks"]},
        {"relations": [{"type": "in", "target": "Orchard"}]},
    ]
    async with open_store() as memory:
        await memory.store_entity("Hive", attributes={"frames": 10}, observations=["Blue", "Leaks"])
        await memory.export_to(tmp_path / "start")
    for number, change in enumerate(changes):
        clock(days=1)
        async with open_store() as memory:
            await memory.import_from(tmp_path / "start")
            await memory.store_entity("Hive", **change)
            await memory.export_to(tmp_path / str(number))
    assert await in_every_order(sorted(tmp_path.iterdir())) == ["Hive: frames=11; Blue; Loud; Tall; in Orchard"]


async def test_an_export_spells_out_what_is_invisible(memory, tmp_path):
    text = "a\u200bb \x1b[31mc \u202ed \U000e0041 é"
    await memory.store_memory(text)
    await memory.export_to(tmp_path / "a.jsonl")
    assert r"a\u200bb \u001b[31mc \u202ed \udb40\udc41 é" in (tmp_path / "a.jsonl").read_text("utf-8")
    assert list(await held(memory)) == [text]


async def test_a_line_edited_by_hand_is_an_update(memory, bring):
    await memory.store_memory("Lives in Leds")
    (line,) = await exported(memory)
    edited = lines(line | {"content": "Lives in Leeds"})
    assert counts(await bring("a.jsonl", edited)) == {"updated": 1}
    assert counts(await bring("a.jsonl", edited + lines(line))) == {"duplicates": 2}
    assert await contents(memory) == ["Lives in Leeds"]


async def test_a_line_can_only_be_a_memory(memory, bring):
    checkpoint = await memory.create_checkpoint("mine")
    line = {
        "id": "a",
        "content": "x",
        "memory_type": "long_term",
        "created_at": "2025-01-01",
        "updated_at": "2099-01-01",
    }
    changes = [{"memory_type": kind} for kind in ("token", "checkpoint", "file", "entity", "session", "buffered")]
    changes += [{"id": checkpoint["id"]}, {"id": f"{checkpoint['id']}~0"}, {"id": "a b"}, {"importance": 2}, {"new": 1}]
    assert counts(await bring("a.jsonl", lines(*(line | change for change in changes)))) == {"skipped": len(changes)}
    assert counts(await bring("a.jsonl", lines(line | {"supersedes": {checkpoint["id"]: "2099"}}))) == {"imported": 1}
    assert "mine" in [each["name"] for each in (await memory.list_checkpoints())["checkpoints"]]


async def test_a_saved_copy_does_not_bring_an_erased_memory_back(memory, tmp_path):
    stored = await memory.store_memory("The code is 4711", "short_term")
    await memory.export_to(tmp_path / "before")
    await memory.save_session("s1")
    await memory.export_to(tmp_path / "after")
    async with open_store() as other:
        await other.import_from(tmp_path / "before")
        await other.delete_memory(stored["id"], erase=True)
        await other.import_from(tmp_path / "after")
        assert list(await held(other)) == ["s1"]


async def test_undoing_a_deletion_leaves_one_entity_of_a_name(memory, tmp_path):
    async with open_store() as other:
        await other.store_entity("Hive")
        await other.export_to(tmp_path / "a")
    await memory.store_entity("Hive")
    deleted = await memory.delete_entity("Hive")
    await memory.import_from(tmp_path / "a")
    await memory.restore_checkpoint(deleted["undo"])
    assert len((await memory.get_entities())["entities"]) == 1


async def test_all_namespaces_keep_their_names(memory, tmp_path):
    for name in ("zoe", "ben"):
        await memory.store_memory(f"For {name}", namespace=name)
    await memory.export_to(tmp_path / "a", all_namespaces=True)
    async with open_store() as other:
        await other.import_from(tmp_path / "a")
        assert await contents(other, namespace="ben") == ["For ben"]


async def test_an_empty_export_imports_as_nothing(memory, tmp_path):
    await memory.export_to(tmp_path / "a.jsonl")
    result = await memory.import_from(tmp_path / "a.jsonl")
    assert (counts(result), result["notice"]) == ({}, "a.jsonl holds no records.")


async def test_markdown_is_readable_and_keeps_text_as_text(memory, tmp_path):
    stored = await memory.store_memory("<img src=x> ![a](b)\n# Title\x1b", tags=["web"], occurred_at="2025-03-14")
    await memory.store_entity("Hive", "box", observations=["Blue"])
    await memory.add_messages("s1", [{"role": "user", "content": "Hello"}])
    assert (await memory.export_to(tmp_path / "a.md"))["format"] == "markdown"
    page = (tmp_path / "a.md").read_text("utf-8")
    assert f"## Long-term\n\n- \\<img src=x> !\\[a](b)\n  \\# Title\n\n  *2025-03-14 · #web · {stored['id']}*" in page
    assert "- **Hive** (box)\n  - Blue" in page
    assert "### Session s1\n\n- **user:** Hello" in page


async def test_a_file_appears_whole_or_not_at_all(memory, store, tmp_path):
    await memory.store_memory("Mine")
    path = write(tmp_path / "out" / "a.jsonl", "The last export")

    def disk_full(done, total):
        raise OSError(28, "No space left on device")

    with pytest.raises(InvalidInput, match="No space left"):
        await memory.export_to(path, progress=disk_full)
    assert [each.read_text() for each in path.parent.iterdir()] == ["The last export"]
    for target in (store, f"{store}-wal", tmp_path / "missing" / "a.jsonl", tmp_path):
        with pytest.raises(InvalidInput, match="Cannot export to"):
            await memory.export_to(target)
    await memory.export_to(path)
    assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600
