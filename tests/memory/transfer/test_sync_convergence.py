"""Three machines, each with its own clock and its own copy of the folder, do anything in any order."""

import random
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from sync_support import PASSPHRASE, carry, everything, holders, in_clear, stores

from keepwell import InvalidInput, NotFound, times
from keepwell.errors import PassphraseNeeded, StoreUnavailable, WrongPassphrase
from keepwell.operations import records

NAMES = ("Ann", "Bo")
FACTS = ("tea", "jam", "figs")
ADDING = ("episode", "observe", "observe", "relate", "session")
CHANGING = ("update", "update", "supersede", "replace", "delete", "undo", "forget", "attribute", "drop", "secret")
CHANGING += ("erase", "checkpoint", "restore", "prune", "undo_sync", "buffer", "tag", "store", "store", "store")
# Each machine sets fields of its own on the same memories, and judges them against others.
FIELDS = (("content", "starts_at"), ("topic", "ends_at"), ("category", "cues"))


class World:
    def __init__(self, machines, root, seed, monkeypatch):
        self.machines, self.chance = machines, random.Random(seed)
        self.folders = [root / name for name in "abc"]
        self.own, self.undo = [], [[], [], []]
        self.added, self.erased, self.erased_ids, self.fields = set(), set(), set(), {}
        # What each machine's user would type if asked; None while the folder is in clear.
        self.passphrase = PASSPHRASE
        self.offsets = [timedelta(days=self.chance.choice([0, 0, 400, -4000])) for _ in machines]
        self.acting, self.now = 0, datetime(2026, 1, 1, tzinfo=UTC)
        monkeypatch.setattr(times, "now", lambda: self.now + self.offsets[self.acting])
        # Ids decide ties, so they follow the seed too.
        ids = random.Random(seed)
        monkeypatch.setattr("secrets.choice", ids.choice)
        monkeypatch.setattr("secrets.token_hex", lambda size: ids.randbytes(size).hex())

    async def sync(self, place):
        self.acting = place
        machine, folder = self.machines[place], self.folders[place]
        try:
            return await machine.sync(folder)
        except PassphraseNeeded:
            # Its copy of the folder may be too far behind to know the passphrase.
            with suppress(WrongPassphrase, StoreUnavailable):
                return await machine.sync(folder, passphrase=self.passphrase, plain=not self.passphrase)
        return None

    async def start(self):
        for place, folder in enumerate(self.folders):
            await self.sync(place)
            self.own += folder.iterdir()

    def carry_badly(self, source, target):
        """Some files arrive, some only by half or under a second name, and old ones may stay."""
        destination = self.folders[target] / self.own[source].name
        destination.mkdir(exist_ok=True)
        for path in sorted(self.own[source].iterdir()):
            fate = self.chance.choice(["whole", "whole", "late", "half", "copy"])
            if fate == "half":
                (destination / path.name).write_bytes(path.read_bytes()[: path.stat().st_size // 2])
            elif fate == "copy":
                shutil.copy(path, destination / f"{path.stem} (conflicted copy){path.suffix}")
            elif fate == "whole":
                shutil.copy(path, destination)

    async def step(self, number, actions):
        place, other = self.chance.sample(range(3), 2)
        self.now += timedelta(seconds=self.chance.choice([0, 1, 1, 1]))
        roll = self.chance.random()
        if roll < 0.35:
            await self.sync(other)
            if roll < 0.2:
                carry(self.own[other], self.folders[place])
            else:
                self.carry_badly(other, place)
            await self.sync(place)
            return
        self.acting = place
        # Such as an undo that has been overtaken, or a memory that is not there yet.
        with suppress(NotFound, InvalidInput):
            result = await self.act(self.machines[place], self.chance.choice(actions), f"n{number}.")
            if result and isinstance(result.get("undo"), str):
                self.undo[place].append(result["undo"])

    async def act(self, memory, action, new):
        choose = self.chance.choice
        lines = list((await everything(memory)).values())
        notes = [line for line in lines if line["memory_type"] in ("long_term", "short_term")]
        ids = [line["id"] for line in notes if "secret" not in line["content"]] or ["none"]
        secrets = [line for line in notes if "secret" in line["content"]]
        name, fact = choose(NAMES), choose(FACTS)
        if action in ADDING:
            self.added.add(new)
        match action:
            case "store":
                return await memory.store_memory(fact, tags=[new])
            case "episode":
                return await memory.store_memory(new, "episodic", namespace=choose(["default", "work"]))
            case "observe":
                return await memory.store_entity(name, observations=[new, fact])
            case "relate":
                return await memory.store_entity(name, relations=[{"type": new, "target": choose(NAMES)}])
            case "session":
                return await memory.save_session(fact, [{"role": "user", "content": new}])
            case "buffer":
                return await memory.store_memory(fact, "short_term")
            case "update":
                return await memory.update_memory(choose(ids), choose([new, fact]))
            case "supersede":
                return await memory.store_memory(choose([new, fact]), supersedes=choose(ids))
            case "replace":
                return await memory.update_memory(choose(ids), supersedes=choose(ids))
            case "delete":
                return await memory.delete_memory(choose(ids))
            case "undo":
                return await memory.restore_checkpoint(choose(self.undo[self.acting][-2:] or ["none"]))
            case "forget":
                return await memory.store_entity(name, forget=[fact])
            case "attribute":
                return await memory.store_entity(name, choose(FACTS), attributes={fact: new})
            case "tag":
                return await memory.update_memory((await memory.store_entity(name))["id"], tags=[new])
            case "drop":
                return await memory.delete_entity(name)
            case "secret":
                return await memory.store_memory(f"secret {new}", choose(["long_term", "short_term"]))
            case "erase" if secrets:
                secret = choose(secrets)
                self.erased.add(secret["content"])
                return await memory.delete_memory(secret["id"], erase=True)
            case "erase_entity":
                entity = choose([line for line in lines if line["memory_type"] == "entity"] or [{"id": "none"}])
                result = await memory.delete_memory(entity["id"], erase=True)
                self.erased_ids.add(entity["id"])
                return result
            case "checkpoint":
                return await memory.create_checkpoint("mark")
            case "restore":
                return await memory.restore_checkpoint("mark")
            case "prune":
                return await memory.prune(0)
            case "field" | "verdict" if notes:
                return await self.set_field(memory, choose(ids), action, new)
            case "undo_sync":
                return await memory.undo_sync()
        return None

    async def set_field(self, memory, id, action, new):
        def decide(draft):
            record = draft.get(id)
            if action == "verdict":
                fields = {"also_true": {**record.also_true, new: "digest"}}
                fields["will_supersede"] = (*record.will_supersede, new)
                self.fields[id, new] = None
            else:
                name = self.chance.choice(FIELDS[self.acting])
                day = f"{10 + len(self.fields) % 9}"
                fields = {
                    name: {"starts_at": f"2031-01-{day}", "ends_at": f"2032-01-{day}", "cues": (new,)}.get(name, new)
                }
                self.fields[id, name] = fields[name]
            records.revise(draft, record, fields)

        await memory.store.write("default", decide)

    async def encrypt(self):
        """One machine gives the folder a passphrase, or a new one."""
        place = self.chance.randrange(3)
        self.acting, is_first = place, self.passphrase is None
        self.passphrase = "the first" if is_first else "the second"
        option = "passphrase" if is_first else "new_passphrase"
        await self.machines[place].sync(self.folders[place], **{option: self.passphrase})

    async def settle(self):
        """Carry everything everywhere, until nobody has anything to send."""
        for _ in range(6):
            for source, own in enumerate(self.own):
                for folder in self.folders:
                    if folder != self.folders[source]:
                        carry(own, folder)
            before = [sorted(own.glob("0*")) for own in self.own]
            results = [await self.sync(place) for place in range(3)]
            is_whole = all(result and result["waiting"] == [] for result in results)
            if is_whole and before == [sorted(own.glob("0*")) for own in self.own]:
                return
        raise AssertionError("The machines keep answering one another.")


async def converged(root, seed, monkeypatch, actions):
    """With an odd seed the folder begins in clear, and with every third its passphrase is changed."""
    monkeypatch.delenv("KEEPWELL_SYNC_PASSPHRASE")
    async with stores(*["memory://"] * 3) as machines:
        world = World(machines, root, seed, monkeypatch)
        world.passphrase = None if seed % 2 else PASSPHRASE
        await world.start()
        if "field" in actions:
            for fact in FACTS[:2]:
                await machines[0].store_memory(fact)
            await world.settle()
        for number in range(50):
            if number == 25 and (seed % 2 or seed % 3 == 2):
                if world.passphrase:
                    await world.settle()
                await world.encrypt()
            await world.step(number, actions)
        await world.settle()
        first, second, third = [await everything(machine) for machine in machines]
        for line in [*first.values(), *second.values(), *third.values()]:
            # An export takes this from the history, which each machine prunes for itself.
            line.pop("supersedes", None)
        assert first == second == third
        names = [line["details"]["name"] for line in first.values() if line["memory_type"] == "entity"]
        assert len(names) == len(set(names))
        for machine in machines:
            past = await machine.store.read("default", lambda snapshot: list(snapshot.past()))
            assert [record for record in past if record.id in world.erased_ids and record.content] == []
        async with stores("memory://") as (newcomer,):
            await newcomer.sync(world.folders[0], passphrase=world.passphrase)
            assert (await everything(newcomer)).keys() == first.keys()
        assert in_clear(root, '"version"') == []
        return world, first


def seeds(quick, all):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(quick, all))]


@pytest.mark.parametrize("seed", seeds(4, 20))
async def test_three_machines_converge_and_erased_text_is_gone(tmp_path, monkeypatch, seed):
    world, held = await converged(tmp_path, seed, monkeypatch, ADDING + CHANGING)
    for secret in world.erased:
        assert secret not in str(held)
        assert holders(tmp_path, secret) == []


@pytest.mark.parametrize("seed", seeds(2, 42))
async def test_an_erased_entity_stays_erased_however_it_was_united(tmp_path, monkeypatch, seed):
    world, held = await converged(tmp_path, seed, monkeypatch, ("observe", "observe", "observe", "erase_entity"))
    assert world.erased_ids.isdisjoint(id for _, id in held)


@pytest.mark.parametrize("seed", seeds(2, 15))
async def test_three_machines_keep_every_addition(tmp_path, monkeypatch, seed):
    world, held = await converged(tmp_path, seed, monkeypatch, ADDING)
    assert [new for new in world.added if new not in str(held)] == []


@pytest.mark.parametrize("seed", seeds(2, 10))
async def test_changes_to_different_fields_and_all_verdicts_are_kept(tmp_path, monkeypatch, seed):
    world, held = await converged(tmp_path, seed, monkeypatch, ("field", "field", "verdict"))
    assert world.fields
    for (id, name), value in world.fields.items():
        line = held["default", id]
        if value is None:
            assert name in line["also_true"]
            assert name in line["will_supersede"]
        else:
            assert line[name] == (list(value) if name == "cues" else value)
