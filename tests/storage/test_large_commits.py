"""A large commit holds up no other namespace, and is never seen half applied."""

import asyncio
import threading

import pytest
from backend_support import add, contents, open_store

from keepwell.errors import StoreError
from keepwell.model import Record
from keepwell.storage.index import writer


def add_many(draft):
    for number in range(12):
        draft.put(Record.new("long_term", f"note {number}", draft.now), "created")


@pytest.fixture
def slices(monkeypatch):
    """Each transaction applies one change. Lists the namespace of each."""
    seen, apply = [], writer.apply

    def noting(db, namespace, commits):
        seen.append(namespace)
        return apply(db, namespace, commits)

    monkeypatch.setattr(writer, "SLICE_SECONDS", -1)
    monkeypatch.setattr(writer, "apply", noting)
    return seen


@pytest.mark.parametrize("kind", ["sqlite", "jsonl", "postgres"])
async def test_another_namespace_is_served_while_a_draft_is_made(new_store, kind):
    is_drafting, may_end = threading.Event(), threading.Event()

    def slow(draft):
        is_drafting.set()
        assert may_end.wait(30)
        add_many(draft)

    url = new_store(kind)
    async with open_store(url, keep_index=True) as store, open_store(url, keep_index=True) as other:
        large = asyncio.create_task(store.write("large", slow))
        await asyncio.to_thread(is_drafting.wait)
        await add(store, "here")
        await add(other, "in another process")
        assert await contents(store) == ["here", "in another process"]
        may_end.set()
        await large


async def test_writes_pass_between_its_slices_and_reads_see_all_or_nothing(store, slices):
    async with open_store(store) as opened:
        large = asyncio.create_task(opened.write("large", add_many))
        while not slices:
            await asyncio.sleep(0)
        await add(opened, "small")
        assert slices.count("large") < 12
        query = "SELECT count(*) FROM records WHERE ns = ?"
        count = await opened.read("large", lambda now: now.db.execute(query, (now.ns,)).fetchone(), caught_up_to=0)
        assert count == (12,)
        await large


@pytest.mark.parametrize("is_log_put_back", [False, True])
async def test_a_commit_left_half_applied_is_finished_or_dropped(tmp_path, slices, monkeypatch, is_log_put_back):
    def failing(db, namespace, commits):
        if len(slices) == 5:
            raise StoreError("The process died.")
        return apply(db, namespace, commits)

    url, file, apply = f"jsonl://{tmp_path}", tmp_path / "a.jsonl", writer.apply
    with monkeypatch.context() as patch:
        patch.setattr(writer, "apply", failing)
        async with open_store(url) as store:
            await add(store, "first")
            earlier = file.read_bytes()
            await store.write("a", add_many)
    if is_log_put_back:
        file.write_bytes(earlier)
    async with open_store(url) as store:
        assert len(await contents(store)) == (1 if is_log_put_back else 13)
