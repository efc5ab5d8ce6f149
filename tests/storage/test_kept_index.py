"""A machine keeps the index of a store on a server from one run to the next."""

import os

import pytest
from backend_support import add, contents, erase, folder_bytes, open_store

from keepwell import folders
from keepwell.storage.urls import identity_of


@pytest.fixture(params=["postgres", "mongodb"])
def url(request, new_store):
    return new_store(request.param)


def run(url, **options):
    return open_store(url, keep_index=True, **options)


def indexes():
    return sorted(folders.cache_folder().rglob("*.db"))


async def test_a_second_run_reads_only_what_is_new(url):
    async with run(url) as first:
        await add(first, "old")
    async with open_store(url) as elsewhere:
        await add(elsewhere, "new")
    async with run(url) as second:
        read, starts = second.log.read, []
        second.log.read = lambda namespace, after, limit: starts.append(after) or read(namespace, after, limit)
        assert await contents(second) == ["old", "new"]
    assert starts == [1]
    assert os.name == "nt" or {path.stat().st_mode & 0o077 for path in (*indexes(), indexes()[0].parent)} == {0}


async def test_an_erase_reaches_it_at_the_next_run_in_any_namespace(url):
    async with run(url) as first:
        secret = await add(first, "the code is zxqvortex")
    assert b"zxqvortex" in folder_bytes(folders.cache_folder())
    async with open_store(url) as elsewhere:
        await erase(elsewhere, secret.id)
    async with run(url) as second:
        await contents(second, "another")
    assert b"zxqvortex" not in folder_bytes(folders.cache_folder())


async def test_it_is_bounded_across_runs_and_keeps_no_text_of_what_left(url):
    for name in ("zxqvortex", "b", "c"):
        async with run(url, cached_namespaces=2) as store:
            await add(store, f"text of {name}", name)
    held = folder_bytes(folders.cache_folder())
    assert (b"zxqvortex" in held, b"text of b" in held, b"text of c" in held) == (False, True, True)


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: path.write_bytes(b"not a database " * 500)])
async def test_it_can_be_lost(url, spoil):
    async with run(url) as first:
        await add(first, "text")
    spoil(*indexes())
    async with run(url) as second:
        assert await contents(second) == ["text"]


async def test_without_a_cache_folder_the_index_is_temporary(new_store):
    folders.cache_folder().parent.mkdir(parents=True, exist_ok=True)
    folders.cache_folder().touch()
    async with run(new_store("postgres")) as store:
        await add(store, "text")
        assert (await store.database()).path is None


async def test_the_index_of_a_store_that_is_no_longer_used_is_removed(new_store):
    async with run(new_store("postgres")) as store:
        await add(store, "text")
    (unused,) = indexes()
    os.utime(unused, (0, 0))
    async with run(new_store("postgres")) as store:
        await contents(store)
    assert len(indexes()) == 1
    assert not unused.exists()


def test_a_new_password_keeps_the_index_and_another_schema_does_not():
    same = ["postgres://ann:one@db/x", "postgresql://ann:two@db/x", "postgresql://ann@db/x?password=three"]
    others = ["postgresql://bo@db/x", "postgresql://ann@db/x?options=-csearch_path%3Dy"]
    assert len(set(map(identity_of, same))) == 1
    assert len(set(map(identity_of, same + others))) == 3
