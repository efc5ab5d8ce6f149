import asyncio
import json
import sys
from pathlib import Path

import pytest
from backend_support import add, commit_erase, contents, erase, folder_bytes, open_store
from hypothesis import given, settings
from hypothesis import strategies as st

from keepwell.errors import ConfigError, StoreError
from keepwell.storage.adapters.jsonl import JsonlFile
from keepwell.storage.conformance import sample_commit


@pytest.fixture
async def url(tmp_path):
    url = f"jsonl://{tmp_path / 'store'}"
    async with open_store(url) as store:
        for text in ("first", "Đà Lạt → 東京", "third"):
            await add(store, text)
    return url


@pytest.fixture
def file(url, tmp_path):
    return tmp_path / "store" / "a.jsonl"


async def test_each_line_is_readable_json(file):
    lines = file.read_text("utf-8").splitlines()
    assert "Đà Lạt → 東京" in lines[1]
    assert [body["content"] for body in json.loads(lines[2])["bodies"].values()] == ["third"]


@pytest.mark.parametrize("tear", [lambda data: data[:-40], lambda data: data[:-40] + b"\0" * 39 + b"\n"])
async def test_a_torn_last_line_is_dropped(url, file, tear):
    file.write_bytes(tear(file.read_bytes()))
    async with open_store(url) as store:
        await add(store, "fourth")
        assert await contents(store) == ["first", "Đà Lạt → 東京", "fourth"]
    assert [json.loads(line)["seq"] for line in file.read_bytes().splitlines()] == [1, 2, 3]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(), min_size=1, max_size=4), st.floats(0, 1))
def test_a_file_cut_anywhere_keeps_its_whole_lines(tmp_path_factory, texts, share):
    path = tmp_path_factory.mktemp("cut") / "a.jsonl"
    commits = [sample_commit(seq, text) for seq, text in enumerate(texts, 1)]
    for commit in commits:
        JsonlFile(path, "a").append(commit)
    data = path.read_bytes()
    cut = int(len(data) * share)
    path.write_bytes(data[:cut])
    kept = commits[: data[: cut + 1].count(b"\n")]
    assert JsonlFile(path, "a").append(last := sample_commit(len(kept) + 1, "after"))
    assert JsonlFile(path, "a").read(0, 9) == [*kept, last]


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: [lines[0], lines[1].replace(b"long_term", b"long_tern"), lines[2]],
        lambda lines: [lines[0], lines[1][:50] + b"\n", lines[2]],
        lambda lines: [lines[0], lines[2]],
    ],
    ids=["changed", "cut", "removed"],
)
async def test_damage_in_the_middle_is_refused_and_left_alone(url, file, damage):
    file.write_bytes(damaged := b"".join(damage(file.read_bytes().splitlines(keepends=True))))
    async with open_store(url) as store:
        for call in (contents, lambda store: add(store, "fourth")):
            with pytest.raises(StoreError, match="damaged at line 2"):
                await call(store)
        await add(store, "another namespace still works", "b")
    assert file.read_bytes() == damaged


async def test_windows_line_endings_do_no_harm(url, file):
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    async with open_store(url) as store:
        await add(store, "fourth")
        assert len(await contents(store)) == 4


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(b"not a database " * 500)])
async def test_the_index_can_be_lost(url, file, spoil):
    spoil(file.with_name(".index.db"))
    async with open_store(url) as store:
        assert len(await contents(store)) == 3


async def test_an_erase_leaves_the_text_in_no_file(url, file):
    async with open_store(url) as store, open_store(url) as other:
        secret = await add(store, "the code is zxqvortex")
        assert len(await contents(other)) == 4
        await erase(store, secret.id)
        assert b"zxqvortex" not in folder_bytes(file.parent)
        await add(other, "fourth")
        assert await contents(store) == ["first", "Đà Lạt → 東京", "third", "fourth"]


async def test_an_unfinished_erase_spares_a_file_that_was_put_back(url, file, tmp_path):
    async with open_store(f"jsonl://{tmp_path / 'other'}") as other:
        await add(other, "same place, other text")
    async with open_store(url) as store:
        (first, *_) = await store.read("a", lambda snapshot: snapshot.db.execute("SELECT id FROM records").fetchone())
        await commit_erase(store, first)
        file.write_bytes((tmp_path / "other" / "a.jsonl").read_bytes())
        assert await contents(store) == ["same place, other text"]
    assert b"same place" in file.read_bytes()


async def test_processes_write_together(tmp_path):
    url = f"jsonl://{tmp_path / 'new'}"
    script = (
        "import asyncio, sys\n"
        "from backend_support import add, erase, open_store\n"
        "async def main():\n"
        "    async with open_store(sys.argv[1]) as store:\n"
        "        for n in range(25):\n"
        "            await add(store, f'{sys.argv[2]} {n}')\n"
        "            if n % 10 == 0:\n"
        "                await erase(store, (await add(store, 'erased')).id)\n"
        "asyncio.run(main())"
    )
    here = Path(__file__).parent
    writers = [await asyncio.create_subprocess_exec(sys.executable, "-c", script, url, n, cwd=here) for n in "abc"]
    assert [await writer.wait() for writer in writers] == [0, 0, 0]
    async with open_store(url) as store:
        assert sorted(await contents(store)) == sorted(f"{name} {n}" for name in "abc" for n in range(25))


async def test_what_is_not_a_store_is_refused(tmp_path):
    (tmp_path / "notes.jsonl").write_text('{"content": "mine"}\n', "utf-8")
    for place, problem in ((tmp_path, "keepwell import"), (tmp_path / "notes.jsonl", "it is a file")):
        async with open_store(f"jsonl://{place}") as store:
            with pytest.raises(StoreError, match=problem):
                await contents(store)
    with pytest.raises(ConfigError, match="needs a folder"):
        open_store("jsonl://")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_only_the_owner_can_read_it(file):
    assert {path.stat().st_mode & 0o077 for path in (file.parent, *file.parent.iterdir())} == {0}
