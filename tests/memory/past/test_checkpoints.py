"""Checkpoints, restores and file snapshots."""

import pytest
from support import contents

import keepwell
from keepwell import AccessDenied, InvalidInput, KeepwellError, NotFound, limits


def counts(result):
    return result["added"], result["removed"], result["changed"]


async def test_a_restore_is_previewed_applied_and_undone(memory):
    gone, changed = [(await memory.store_memory(text))["id"] for text in ("The gate is teal", "The van is white")]
    await memory.create_checkpoint("before")
    await memory.delete_memory(gone)
    await memory.update_memory(changed, "The van is red")
    await memory.store_memory("The shed is new")
    after = await contents(memory)
    assert counts(await memory.restore_checkpoint("before", dry_run=True)) == (1, 1, 1)
    assert await contents(memory) == after
    restored = await memory.restore_checkpoint("before")
    assert counts(restored) == (1, 1, 1)
    assert await contents(memory) == ["The van is white", "The gate is teal"]
    assert (await contents(memory, "colour of my vehicle"))[0] == "The van is white"
    await memory.restore_checkpoint(restored["undo"])
    assert await contents(memory) == after


async def test_a_repeated_name_keeps_both_and_means_the_newest(memory):
    first = await memory.create_checkpoint("daily")
    await memory.store_memory("A fact")
    second = await memory.create_checkpoint("daily")
    assert counts(await memory.restore_checkpoint("daily")) == (0, 0, 0)
    assert counts(await memory.restore_checkpoint(first["id"])) == (0, 1, 0)
    assert [entry["id"] for entry in (await memory.list_checkpoints())["checkpoints"]] == [second["id"], first["id"]]
    assert counts(await memory.restore_checkpoint("daily")) == (1, 0, 0)
    await memory.delete_checkpoint("daily")
    with pytest.raises(NotFound, match="list_checkpoints"):
        await memory.restore_checkpoint(second["id"])


async def test_a_checkpoint_writes_one_record_at_any_size(memory):
    await memory.add_messages("s", [{"role": "user", "content": f"message {n}"} for n in range(200)])
    await memory.create_checkpoint()
    (commit,) = await memory.store.log.read("default", 1, 10)
    assert len(commit.changes) == 1
    assert sum(map(len, commit.bodies.values())) < 500


async def test_an_undo_leaves_alone_what_changed_again(memory):
    id = (await memory.store_memory("one"))["id"]
    undo = (await memory.update_memory(id, "two"))["undo"]
    await memory.update_memory(id, "three")
    assert id in (await memory.restore_checkpoint(undo))["notice"]
    assert await contents(memory) == ["three"]


async def test_a_checkpoint_covers_every_type_and_sessions(memory):
    await memory.store_memory("A note", "short_term")
    await memory.store_entity("Ines", relations=[{"type": "knows", "target": "Tomas"}])
    await memory.save_session("s", [{"role": "user", "content": "Hello"}])
    state = [await memory.search_memory(), await memory.get_entities(), await memory.list_sessions()]
    await memory.create_checkpoint("all")
    await memory.clear_memory("all")
    assert (await memory.list_sessions())["sessions"] == []
    await memory.restore_checkpoint("all")
    assert [await memory.search_memory(), await memory.get_entities(), await memory.list_sessions()] == state


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
async def rooted(store, root):
    async with keepwell.open(store, embedder="none", file_roots=[root]) as memory:
        yield memory


async def test_files_come_back_byte_for_byte_and_what_they_overwrite_is_kept(rooted, root):
    binary, deleted = root / "logo.bin", root / "notes.txt"
    binary.write_bytes(bytes(range(256)))
    deleted.write_bytes(b"line\r\n")
    await rooted.create_checkpoint("files", files=[str(binary), str(deleted)])
    binary.write_bytes(b"edited")
    deleted.unlink()
    assert "restore_files" in (await rooted.restore_checkpoint("files"))["notice"]
    await rooted.restore_checkpoint("files", restore_files=True, dry_run=True)
    assert binary.read_bytes() == b"edited"
    restored = await rooted.restore_checkpoint("files", restore_files=True)
    assert (binary.read_bytes(), deleted.read_bytes()) == (bytes(range(256)), b"line\r\n")
    await rooted.restore_checkpoint(restored["undo"])
    assert (binary.read_bytes(), deleted.exists()) == (b"edited", False)


async def test_the_automatic_checkpoint_of_overwritten_files_expires_and_is_pruned(rooted, root, clock):
    (file := root / "a.txt").write_bytes(b"one")
    await rooted.create_checkpoint("mine", files=str(file))
    file.write_bytes(b"two")
    await rooted.restore_checkpoint("mine", restore_files=True)
    assert len((await rooted.list_checkpoints())["checkpoints"]) == 2
    clock(days=31)
    await rooted.prune()
    assert [entry["name"] for entry in (await rooted.list_checkpoints())["checkpoints"]] == ["mine"]
    file.write_bytes(b"three")
    await rooted.restore_checkpoint("mine", restore_files=True)
    assert file.read_bytes() == b"one"


async def test_files_outside_the_roots_are_refused_even_through_a_link(rooted, root, tmp_path):
    (outside := tmp_path / "secret").write_bytes(b"secret")
    (inside := root / "a.txt").write_bytes(b"mine")
    await rooted.create_checkpoint("files", files=[str(inside)])
    inside.unlink()
    inside.symlink_to(outside)
    for path in (outside, inside, root / ".." / "secret"):
        with pytest.raises(AccessDenied, match="KEEPWELL_FILE_ROOTS"):
            await rooted.create_checkpoint(files=[str(path)])
    with pytest.raises(KeepwellError):
        await rooted.restore_checkpoint("files", restore_files=True)
    assert outside.read_bytes() == b"secret"


async def test_a_missing_or_oversized_file_makes_no_checkpoint(rooted, root):
    (root / "big").write_bytes(bytes(limits.SNAPSHOT_BYTES + 1))
    for name in ("big", "absent", "."):
        with pytest.raises((InvalidInput, NotFound)):
            await rooted.create_checkpoint(files=[str(root / name)])
    assert (await rooted.list_checkpoints())["checkpoints"] == []


async def test_file_snapshots_are_off_by_default(memory):
    with pytest.raises(AccessDenied, match="KEEPWELL_FILE_ROOTS"):
        await memory.create_checkpoint(files=[__file__])
