"""Edits made apart are merged field by field, by a sync and by an import alike; and what the user hears of it."""

import io
import json
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from import_support import open_store
from support import contents
from sync_support import data_files, everything, files, holders, stores, sync_all, texts

from keepwell import InvalidInput, times
from keepwell.access.grants import Grant
from keepwell.model import Record
from keepwell.operations import sync_state
from keepwell.server import running
from keepwell.sync import merging
from keepwell.sync.merging import Branch

VALUES = {
    "content": ["The dose is 25 mg", "The dose is 75 mg"],
    "pinned": [True],
    "topic": ["dose", "pills"],
    "tags": [("a",), ("b",)],
    "importance": [0.1, 0.9],
    "starts_at": ["2031-01-01", "2031-02-01"],
    "ends_at": ["2031-06-01", "2031-07-01"],
    "occurred_at": [datetime(2020, 1, 1, tzinfo=UTC)],
}
CHANGES = st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in VALUES.items()})
VERDICTS = st.sets(st.sampled_from("wxyz"))


@given(CHANGES, CHANGES, VERDICTS, VERDICTS)
def test_only_two_changes_to_one_field_conflict_and_every_verdict_stays(first, second, one, other):
    def edited(changes, ids, moment):
        record = replace(base, also_true=dict.fromkeys(ids, "digest"), will_supersede=tuple(sorted(ids)), **changes)
        return Branch(record, dict.fromkeys(merging.differing_fields(base, record), moment))

    base = Record.new("long_term", "The dose is 50 mg", datetime(2026, 1, 1, tzinfo=UTC))
    record, conflicts, loser = merging.resolve(edited(first, one, "1"), edited(second, other, "2"))
    assert {name: getattr(record, name) for name in first | second} == first | second
    assert conflicts == sorted(name for name in first.keys() & second.keys() if first[name] != second[name])
    assert set(record.also_true) == set(record.will_supersede) == one | other
    assert not conflicts or {name: getattr(loser, name) for name in first | second} == second | first


def test_dates_that_would_not_fit_together_conflict():
    base = Record.new("long_term", "A trip", datetime(2026, 1, 1, tzinfo=UTC))
    older = Branch(replace(base, ends_at="2026-02-01"), {"ends_at": "1"})
    newer = Branch(replace(base, starts_at="2026-03-01"), {"starts_at": "2"})
    record, conflicts, loser = merging.resolve(older, newer)
    assert (record.ends_at, conflicts, loser.starts_at) == (None, ["ends_at", "starts_at"], None)


@pytest.fixture(params=["sync", "import"])
def exchange(request, folder):
    async def by_import(*machines):
        for source, target in (machines, machines[::-1]) * 2:
            stream = io.BytesIO()
            await source.export_to(stream)
            folder.write_bytes(stream.getvalue())
            await target.through("import").import_from(folder)

    return by_import if request.param == "import" else lambda *machines: sync_all(folder, *machines)


async def conflicts(memory):
    return await memory.store.read("default", sync_state.open_conflicts)


async def changed_apart(pair, exchange, clock, first, second):
    id = (await pair[0].store_memory("The dose is 50 mg"))["id"]
    await exchange(*pair)
    for machine, change in zip(pair, (first, second), strict=True):
        clock(minutes=1)
        await machine.update_memory(id, **change)
    clock(minutes=1)
    return id


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("change", [{"pinned": True}, {"topic": "dose"}], ids=str)
async def test_a_change_to_another_field_does_not_reverse_a_correction(pair, exchange, clock, change, order):
    corrected = {"content": "The dose is 25 mg"}
    id = await changed_apart(pair, exchange, clock, *(corrected, change)[::order])
    await exchange(*pair)
    assert await everything(pair[0]) == await everything(pair[1])
    assert (await pair[0].get_memory(id))["memory"].items() >= (corrected | change).items()
    assert await conflicts(pair[0]) == await conflicts(pair[1]) == []


async def test_two_changes_to_one_field_keep_both_and_ask(pair, exchange, clock):
    await changed_apart(pair, exchange, clock, {"content": "25 mg", "pinned": True}, {"content": "75 mg"})
    await exchange(*pair[::-1])
    (conflict,) = await conflicts(pair[0])
    assert (conflict.fields, conflict.kept.content, conflict.other.content) == (["content"], "75 mg", "25 mg")
    assert conflict.kept.pinned
    assert "1 memory was changed on two machines" in (await sync_state.notices(pair[0]))[0]


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize("answer", [0, 1])
@pytest.mark.parametrize("place", [0, 1])
async def test_an_answer_settles_a_conflict_on_every_machine(pair, folder, clock, place, answer, is_deleted):
    id = await changed_apart(pair, lambda *_: sync_all(folder, *pair), clock, {"content": "25"}, {"content": "75"})
    if is_deleted:
        await pair[1].delete_memory(id)
    await sync_all(folder, *pair)
    if not is_deleted:
        await pair[0].update_memory(id, topic="This settles nothing")
        await sync_all(folder, *pair)
    assert await conflicts(pair[1 - place])
    (conflict,) = await conflicts(pair[place])
    call = conflict.answers[answer]
    await getattr(pair[place], call["tool"])(**call["arguments"])
    await sync_all(folder, *pair)
    async with open_store() as newcomer:
        await newcomer.sync(folder)
        for machine in (*pair, newcomer):
            assert await texts(machine) == (["25"] if answer else [] if is_deleted else ["75"])
            assert await sync_state.notices(machine) == []


async def test_a_servers_failing_sync_is_told_until_it_works(tmp_path, monkeypatch, clock):
    folder = tmp_path / "drive" / "folder"
    async with open_store(sync_folder=folder) as memory:
        async with running.in_background(memory):
            pass
        clock(days=3)
        assert "drive is missing" in (await sync_state.notices(memory))[0]
        (told,) = await sync_state.notices(memory.restricted_to(Grant("t", ("default",), True)))
        assert str(tmp_path) not in told
        folder.parent.mkdir()
        await memory.sync()
        assert await sync_state.notices(memory) == []
    monkeypatch.delenv("KEEPWELL_SYNC_PASSPHRASE")
    async with open_store(sync_folder=folder) as memory:
        assert "until it has a passphrase" in (await sync_state.notices(memory))[0]


async def test_undoing_a_first_sync_changes_only_this_machine_until_it_syncs_again(folder):
    async with open_store() as old, open_store(sync_folder=folder) as new:
        for machine, text in ((old, "Has a car"), (new, "Has a cat")):
            await machine.store_memory(text)
            await machine.store_entity("Hive", observations=[text])
        await old.sync(folder)
        before = await everything(new)
        assert (await new.sync())["first"]
        await old.sync(folder)
        joined = await everything(old)
        assert "The other machines keep everything" in (await new.undo_sync())["notice"]
        async with running.in_background(new):
            pass
        await old.sync(folder)
        assert (await everything(new), await everything(old)) == (before, joined)
        await sync_all(folder, new, old)
        assert await everything(new) == await everything(old) == joined


@pytest.mark.parametrize("syncs", ["", "before", "before and after"])
async def test_what_another_machine_stored_while_a_clock_was_ahead_counts_as_later(pair, folder, clock, syncs):
    async def ahead(call):
        clock(days=365)
        await call
        clock(days=-365, minutes=5)

    a, b = pair
    await ahead(a.store_memory("Lives in Ghent"))
    if syncs:
        await ahead(a.sync(folder))
        await b.sync(folder)
    await b.store_memory("Now lives in Tartu")
    await b.sync(folder)
    if "after" in syncs:
        await ahead(a.sync(folder))
    clock(hours=1)
    await sync_all(folder, a, b)
    for machine in pair:
        assert await contents(machine, order="newest") == ["Now lives in Tartu", "Lives in Ghent"]
    assert all(times.parse(line["created_at"], "") < times.now() for line in (await everything(b)).values())


async def test_machines_agree_on_edits_that_were_made_in_the_same_millisecond(pair, folder, monkeypatch):
    moment = times.now()
    monkeypatch.setattr(times, "now", lambda: moment)
    ids = [(await pair[0].store_memory(f"Room {number} is free"))["id"] for number in range(8)]
    await pair[0].store_entity("Hive")
    await sync_all(folder, *pair)
    for machine, word in zip(pair, ("blue", "tall"), strict=True):
        await machine.store_entity("Hive", observations=[word])
        for number, id in enumerate(ids):
            await machine.update_memory(id, f"Room {number} is {word}")
    await sync_all(folder, *pair)
    assert await everything(pair[0]) == await everything(pair[1])
    assert (await texts(pair[0]))[0] in ("Hive: blue; tall", "Hive: tall; blue")
    for machine in pair:
        for number, id in enumerate(ids):
            held = str(await machine.get_memory(id))
            assert f"Room {number} is blue" in held
            assert f"Room {number} is tall" in held


async def test_a_memory_that_is_edited_often_stays_small(pair, folder, clock):
    async def edit(numbers):
        for number in numbers:
            machine = pair[number // 3 % 2]
            await machine.sync(folder)
            await machine.update_memory(id, f"Draft {number}")
            await machine.sync(folder)
        return await machine.store.read("default", lambda snapshot: len(snapshot.get(f"{id}~sync").encode()))

    id = (await pair[0].store_memory("Draft"))["id"]
    assert await edit(range(18)) + 20 > await edit(range(18, 36))
    assert len(data_files(folder)) <= 4
    clock(seconds=1)
    await pair[0].update_memory(id, "Final")
    await pair[1].update_memory(id, pinned=True)
    await sync_all(folder, *pair)
    assert (await pair[0].get_memory(id))["memory"].items() >= {"content": "Final", "pinned": True}.items()


async def test_old_short_term_notes_that_arrive_are_the_ones_to_go(folder, clock):
    async with open_store() as old, open_store(short_term_limit=3) as new:
        for machine, name in ((old, "old 1"), (old, "old 2"), (new, "new 1"), (new, "new 2")):
            await machine.store_memory(name, "short_term")
            clock(minutes=1)
        await sync_all(folder, old, new)
        assert await texts(new) == ["new 1", "new 2", "old 2"]
        await new.store_memory("new 3", "short_term")
        assert await texts(new) == ["new 1", "new 2", "new 3"]


async def test_pruned_text_leaves_the_folder_and_an_erase_says_what_it_cannot_reach(pair, folder, tmp_path):
    a, b = pair
    id = (await a.store_memory("Code zebra"))["id"]
    await sync_all(folder, a, b)
    await a.sync(tmp_path / "second")
    await a.delete_memory(id)
    await a.prune(0)
    await a.sync(folder)
    assert holders(folder, "zebra") == []
    notice = (await a.erase_memories(matching="zebra", everywhere=True))["notice"]
    assert all(part in notice for part in ("Other machines may hold", str(folder), "second", "--everywhere"))
    result = await b.erase_memories(matching="zebra", everywhere=True)
    assert (result["deleted"], result["copies"][0]["command"]) == (1, sync_state.command_for(str(folder)))


async def test_a_deleted_superseded_version_is_gone_on_every_machine(pair, folder):
    a, b = pair
    old = await a.store_memory("Jess is pregnant", occurred_at="2026-01-01")
    await a.store_memory("The baby is here", occurred_at="2026-06-01", supersedes=old["id"])
    await sync_all(folder, a, b)
    deleted = await a.delete_memory(matching="Jess")
    await sync_all(folder, a, b)
    assert await contents(b, as_of="2026-03-01") == []
    await a.restore_checkpoint(deleted["undo"])
    await sync_all(folder, a, b)
    assert await contents(b, as_of="2026-03-01") == ["Jess is pregnant"]


@pytest.mark.parametrize("arguments", [{"passphrase": " "}, {"passphrase": ""}, {"passphrase": "x", "plain": True}])
async def test_a_passphrase_that_cannot_be_meant_is_refused(pair, folder, arguments):
    with pytest.raises(InvalidInput):
        await pair[0].sync(folder, **arguments)
    assert files(folder) == {}


@pytest.mark.parametrize("answer", [0, 1])
@pytest.mark.parametrize("is_corrected_first", [False, True])
@pytest.mark.parametrize(
    ("field", "lost", "won"),
    [("topic", "meds", "blood"), ("tags", ["a"], ["b"]), ("memory_type", "episodic", "short_term")],
)
async def test_an_answer_sets_only_the_fields_in_conflict(
    pair, folder, clock, field, lost, won, is_corrected_first, answer
):
    exchange = partial(sync_all, folder)

    async def correct():
        await pair[0].update_memory(id, "The dose is 30 mg", pinned=True)

    id = await changed_apart(pair, exchange, clock, {field: lost}, {field: won})
    await exchange(*pair[::-1])
    if is_corrected_first:
        await correct()
    (finding,) = (await pair[0].review_memory())["findings"]
    assert f"{field} is now {json.dumps(won)}, and in the other version {json.dumps(lost)}" in finding["reason"]
    assert len({side["content"] for side in finding["memories"]}) == 1
    if not is_corrected_first:
        await correct()
    clock(minutes=1)
    await pair[0].settle_findings([finding["answers"][answer]])
    assert await conflicts(pair[0]) == []
    await exchange(*pair)
    for machine in pair:
        held = (await machine.get_memory(id))["memory"]
        assert (held["content"], held["pinned"], held[field]) == ("The dose is 30 mg", True, (won, lost)[answer])


async def test_a_sync_says_where_two_long_texts_differ(pair, folder, clock):
    edits = ({"content": "Take it with food. " * 40 + dose} for dose in ("25 mg", "75 mg"))
    await changed_apart(pair, lambda *_: sync_all(folder, *pair), clock, *edits)
    conflict = next(each for result in await sync_all(folder, *pair) for each in result["conflicts"])
    assert all(dose in conflict["difference"] for dose in ("25 mg", "75 mg"))


async def test_the_other_value_of_an_attribute_takes_back_no_other_change_to_the_entity(pair, folder, clock):
    await pair[0].store_entity("Mum", attributes={"dose": 5})
    await sync_all(folder, *pair)
    await pair[0].store_entity("Mum", attributes={"town": "Ghent"})
    clock(minutes=1)
    await pair[1].store_entity("Mum", attributes={"town": "Tartu", "dose": 3}, observations=["Has a cat"])
    await sync_all(folder, *pair)
    (conflict,) = await conflicts(pair[0])
    await pair[0].settle_findings([conflict.answers[1]])
    await sync_all(folder, *pair)
    for machine in pair:
        (entity,) = (await machine.get_entities())["entities"]
        assert (entity["attributes"], entity["observations"]) == ({"town": "Ghent", "dose": 3}, ["Has a cat"])
        assert await conflicts(machine) == []


@pytest.mark.parametrize("arguments", [{"only": ["topic"], "pinned": True}, {"only": ["id"], "revision": 1}], ids=str)
async def test_only_needs_a_revision_and_names_of_fields(memory, arguments):
    with pytest.raises(InvalidInput, match="only"):
        await memory.update_memory((await memory.store_memory("Has a cat"))["id"], **arguments)


@pytest.mark.parametrize("erasing", [0, 1])
@pytest.mark.parametrize("word", ["zebra77", "okapi88"])
async def test_an_erased_entity_that_two_machines_began_apart_leaves_both(tmp_path, folder, erasing, word):
    async with stores(tmp_path / "a.db", tmp_path / "b.db") as machines:
        for machine, secret in zip(machines, ("zebra77", "okapi88"), strict=True):
            await machine.store_entity("Mum", observations=[f"Has the word {secret}"])
        await sync_all(folder, *machines)
        await machines[erasing].erase_memories(matching=word, everywhere=True)
        await sync_all(folder, *machines)
        assert [await texts(machine) for machine in machines] == [[], []]
    assert holders(tmp_path, word) == []
