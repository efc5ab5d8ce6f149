"""The tests that every backend passes. They need pytest and pytest-asyncio.

class TestMyLog(LogConformance):
    @pytest.fixture
    def make_log(self):
        url = new_empty_store()
        return lambda: MyLog(url)
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pytest
import pytest_asyncio
from numpy.typing import NDArray

from keepwell import times
from keepwell.errors import StoreUnavailable
from keepwell.keys import compact_json
from keepwell.model import Change, Commit, Filters, Record, body_ref
from keepwell.storage.draft import Draft
from keepwell.storage.ports import Log, VectorStore
from keepwell.storage.store import Store

__all__ = ["LogConformance", "VectorStoreConformance"]

MakeLog = Callable[[], Log]
OpenLog = Callable[[], Awaitable[Log]]

# Keepwell keeps its access tokens under the first. The rest trip up file systems, collations and query languages.
ODD_NAMESPACES = (
    *("/tokens", "tokens", "team", "Team", "TEAM", "team ", " team", "team.", "team:1", "team:", ".", "con", "nul"),
    *("caf\u00e9", "cafe\u0301", "cafe", "東京", "🌱" * 120, "x" * 119 + "a", "x" * 119 + "b", "1", "01"),
    *("a'b\"c", "%", "%25", "_", "*", "[a]?", "$gt", "{a}", "a.b", "a; DROP TABLE b --", "index", ".index.db"),
)


def sample_commit(seq: int, *bodies: str) -> Commit:
    by_ref = {body_ref(seq, position): body for position, body in enumerate(bodies)}
    changes = tuple(Change(f"id{ref}", ref, "created") for ref in by_ref)
    return Commit(seq, secrets.token_hex(6), times.now(), changes, (), by_ref)


@pytest.mark.asyncio
class LogConformance:
    """Subclass it with a `make_log` fixture: a function that gives a new, unopened log on the same empty store."""

    @pytest_asyncio.fixture
    async def open_log(self, make_log: MakeLog) -> AsyncIterator[OpenLog]:
        async with AsyncExitStack() as opened:

            async def open_log() -> Log:
                log = make_log()
                await log.open()
                opened.push_async_callback(log.close)
                return log

            yield open_log

    @pytest_asyncio.fixture
    async def log(self, open_log: OpenLog) -> Log:
        return await open_log()

    async def test_reading_creates_nothing(self, log: Log) -> None:
        assert list(await log.read("a", 0, 10)) == []
        assert await log.nonces("a", 0, 10) == []
        await log.blank("a", [body_ref(1, 0)])
        assert await log.namespaces() == []

    async def test_commits_come_back_in_order_and_in_pages(self, log: Log) -> None:
        commits = [sample_commit(seq, *(f"body {seq} {n}" for n in range(seq % 3))) for seq in range(1, 13)]
        commits[5] = replace(commits[5], changes=(Change("old", body_ref(1, 0), "superseded", "new"),), blanks=(7, 9))
        for commit in commits:
            assert await log.append("a", commit) is True
        for after, limit in ((0, 100), (0, 1), (8, 3), (10, 5), (11, 2), (12, 5), (99, 5)):
            expected = commits[after : after + limit]
            assert list(await log.read("a", after, limit)) == expected
            assert await log.nonces("a", after, limit) == [commit.nonce for commit in expected]

    async def test_a_taken_number_stores_nothing(self, log: Log) -> None:
        first = sample_commit(1, "first")
        await log.append("a", first)
        assert await log.append("a", sample_commit(1, "second", "third")) is False
        assert await log.append("a", first) is False
        assert list(await log.read("a", 0, 10)) == [first]

    async def test_commits_outlive_their_connection(self, make_log: MakeLog, open_log: OpenLog) -> None:
        commit, log = sample_commit(1, "kept"), make_log()
        await log.open()
        await log.append("a", commit)
        await log.close()
        assert list(await (await open_log()).read("a", 0, 10)) == [commit]

    async def test_one_of_racing_writers_wins_and_all_see_it(self, open_log: OpenLog) -> None:
        logs = await asyncio.gather(*(open_log() for _ in range(4)))
        for seq in range(1, 11):
            entries = [(log, sample_commit(seq, *[f"writer {n}"] * (n + 1))) for n, log in enumerate(logs * 2)]
            outcomes = await asyncio.gather(*(log.append("a", commit) for log, commit in entries))
            assert outcomes.count(True) == 1
            for log in logs:
                assert list(await log.read("a", seq - 1, 10)) == [entries[outcomes.index(True)][1]]

    async def test_namespaces_are_kept_apart(self, log: Log) -> None:
        commits = {name: sample_commit(1, name, "other") for name in ODD_NAMESPACES}
        for name, commit in commits.items():
            assert await log.append(name, commit), name
        assert sorted(await log.namespaces()) == sorted(commits)
        for name, commit in commits.items():
            assert list(await log.read(name, 0, 10)) == [commit], name
            await log.blank(name, list(commit.bodies))

    async def test_bodies_come_back_exactly(self, log: Log) -> None:
        texts = ["a\0b", "🌱𝒳\U0010ffff", "line\nline\r\n\u2028\x85\x1a", "'\"\\u0000 %s $1", "\ufeff ", "null"]
        objects = ['{"b": 1.50, "a": 1e3, "a": 2}', '{"$set":{"a.b":123456789012345678901234567890}}', "{"]
        commit = sample_commit(1, *texts, *(compact_json({"content": text}) for text in texts), *objects)
        await log.append("a", commit)
        assert list(await log.read("a", 0, 1)) == [commit]

    async def test_large_commits(self, log: Log) -> None:
        wide = sample_commit(1, *(f"body {n}" for n in range(20_000)))
        heavy = sample_commit(2, "🌱" * 3_000_000, "x" * 6_000_000, "small")
        assert await log.append("a", wide)
        assert await log.append("a", heavy)
        assert not await log.append("a", sample_commit(2, "y" * 18_000_000))
        # Compared first, or pytest would spend minutes describing a difference.
        is_intact = list(await log.read("a", 0, 10)) == [wide, heavy]
        assert is_intact
        await log.blank("a", [*list(wide.bodies)[1:], body_ref(2, 0)])
        sizes = [sorted(map(len, commit.bodies.values())) for commit in await log.read("a", 0, 10)]
        assert sizes == [[6], [5, 6_000_000]]

    async def test_blanking_removes_only_the_named_bodies(self, log: Log, open_log: OpenLog) -> None:
        commits = [sample_commit(1, "secret", "kept"), sample_commit(2, "secret"), sample_commit(3, "kept")]
        for commit in commits:
            await log.append("a", commit)
        other = await open_log()
        assert list(await other.read("a", 0, 10)) == commits
        for _ in range(2):
            await log.blank("a", [body_ref(1, 0), body_ref(2, 0), body_ref(2, 5), body_ref(9, 0)])
        await log.blank("a", [])
        # A late repeat of an append must not bring the text back.
        assert not await other.append("a", commits[0])
        assert await other.append("a", last := sample_commit(4, "later"))
        expected = [replace(commits[0], bodies={body_ref(1, 1): "kept"}), replace(commits[1], bodies={}), commits[2]]
        assert list(await log.read("a", 0, 10)) == list(await other.read("a", 0, 10)) == [*expected, last]

    async def test_blanking_loses_no_concurrent_write(self, log: Log, open_log: OpenLog) -> None:
        other = await open_log()
        await log.append("a", sample_commit(1, *["secret"] * 20))
        for position in range(0, 20, 2):
            await asyncio.gather(
                log.blank("a", [body_ref(1, position)]),
                other.blank("a", [body_ref(1, position + 1)]),
                other.append("a", sample_commit(position // 2 + 2, "kept")),
            )
        assert [list(commit.bodies.values()) for commit in await log.read("a", 0, 99)] == [[]] + [["kept"]] * 10

    async def test_racing_stores_lose_no_update(self, make_log: MakeLog) -> None:
        def add_one(draft: Draft) -> int:
            count = int(found.content) + 1 if (found := draft.get("counter")) else 1
            draft.put(Record.new("long_term", str(count), draft.now, id="counter"))
            return count

        async with Store(make_log()) as one, Store(make_log()) as two, Store(make_log()) as three:
            counts = await asyncio.gather(*(store.write("a", add_one) for store in [one, two, three] * 10))
        assert sorted(counts) == list(range(1, 31))

    @pytest.mark.parametrize("arrives", [True, False], ids=["acknowledgement", "request"])
    async def test_a_lost_message_writes_once(
        self, make_log: MakeLog, monkeypatch: pytest.MonkeyPatch, arrives: bool
    ) -> None:
        log = make_log()
        append = log.append

        async def lose_one(namespace: str, commit: Commit) -> bool:
            monkeypatch.setattr(log, "append", append)
            if arrives:
                await append(namespace, commit)
            raise StoreUnavailable("The connection broke.")

        monkeypatch.setattr(log, "append", lose_one)
        async with Store(log) as store:
            record = await store.write("a", lambda draft: draft.put(Record.new("long_term", "once", draft.now)))
            assert await store.read("a", lambda snapshot: snapshot.ids(Filters())) == [record.id]
            assert len(await log.read("a", 0, 10)) == 1


def _vector(seed: int, dimensions: int = 8) -> NDArray[np.float32]:
    values = np.random.default_rng(seed).normal(size=dimensions)
    return (values / np.linalg.norm(values)).astype(np.float32)


def _assert_same(found: Any, expected: dict[tuple[int, int], NDArray[np.float32]]) -> None:
    assert set(found) == set(expected)
    for passage, vector in expected.items():
        assert found[passage].dtype == np.float32
        assert np.allclose(found[passage], vector, atol=1e-6)


@pytest.mark.asyncio
class VectorStoreConformance:
    """Subclass it with a `vectors` fixture: an empty vector store, ready for use. Every vector has length one."""

    async def test_only_known_vectors_come_back(self, vectors: VectorStore) -> None:
        await vectors.drop("a", [1])
        _assert_same(await vectors.get("a", "model", [(1, 0)]), {})
        known = {(1, 0): _vector(1), (1, 2**63 - 1): _vector(2), (body_ref(2**30, 5), 0): _vector(3)}
        await vectors.put("a", "model", known | {(2, 0): _vector(4)})
        await vectors.put("a", "model", known)
        _assert_same(await vectors.get("a", "model", [*known, (1, 1), (3, 0)]), known)

    async def test_nothing_to_do_does_nothing(self, vectors: VectorStore) -> None:
        await vectors.put("a", "model", known := {(1, 0): _vector(1)})
        await vectors.put("a", "model", {})
        await vectors.drop("a", [])
        _assert_same(await vectors.get("a", "model", []), {})
        _assert_same(await vectors.get("a", "model", [(1, 0)]), known)

    async def test_namespaces_are_kept_apart(self, vectors: VectorStore) -> None:
        for seed, name in enumerate(ODD_NAMESPACES):
            await vectors.put(name, "model", {(1, 0): _vector(seed)})
        for seed, name in enumerate(ODD_NAMESPACES):
            _assert_same(await vectors.get(name, "model", [(1, 0)]), {(1, 0): _vector(seed)})
            await vectors.drop(name, [1])

    async def test_models_are_kept_apart_and_dropped_together(self, vectors: VectorStore) -> None:
        sizes = {"org/model:8:aa": 8, "org/model:8:bb": 8, "C:\\models\\big:3072:cc": 3072}
        for seed, (model, size) in enumerate(sizes.items()):
            await vectors.put("a", model, dict.fromkeys([(1, 0), (1, 1), (2, 0)], _vector(seed, size)))
        for _ in range(2):
            await vectors.drop("a", [1, 99])
        for seed, (model, size) in enumerate(sizes.items()):
            _assert_same(await vectors.get("a", model, [(1, 0), (1, 1), (2, 0)]), {(2, 0): _vector(seed, size)})

    async def test_many_at_once(self, vectors: VectorStore) -> None:
        known = {(ref, 0): _vector(ref) for ref in range(1, 1_101)}
        await vectors.put("a", "model", known)
        _assert_same(await vectors.get("a", "model", list(known)), known)
        await vectors.drop("a", range(2, 40_000))
        _assert_same(await vectors.get("a", "model", list(known)), {(1, 0): known[1, 0]})
