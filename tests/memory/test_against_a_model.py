"""Random histories, checked at every step against plain dictionaries."""

import asyncio
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from keepwell import NotFound, wiring
from keepwell.config import load_settings

WORDS = ("amber", "birch", "cedar")
CHOICE = st.integers(0, 50)
INDEX_TABLES = (
    "SELECT id, born, died, ref, shown, change, successor FROM spans",
    "SELECT ref, id, live, kind, key, ordinal, body, last_passage - first_passage FROM records",
    "SELECT label, value, ref FROM labels JOIN records USING (row)",
    "SELECT live, traits FROM passages",
    "SELECT text FROM words",
    "SELECT seq, nonce FROM commits",
)


def pick(items, choice):
    return list(items)[choice % len(items)]


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.runner = asyncio.Runner()
        self.run = self.runner.run
        self.memory = self._open()
        # Each id's content: now, at each checkpoint, and before and after each operation that can be undone.
        self.live, self.checkpoints, self.undos = {}, {}, {}
        self.superseded, self.erased, self.texts = [], set(), {}
        # What has replaced each memory that is superseded now.
        self.successors = {}

    def _open(self):
        return wiring.build(load_settings(store=self.folder / "memory.db", embedder="none"))

    def teardown(self):
        self.run(wiring.close(self.memory))
        self.runner.close()
        shutil.rmtree(self.folder)

    def _new_text(self, word):
        return f"{word} text{len(self.texts)}end"

    def _become(self, state, undo=None):
        state = {id: content for id, content in state.items() if id not in self.erased}
        self.successors = {old: new for old, new in self.successors.items() if old not in state}
        if undo and state != self.live:
            self.undos[undo] = (self.live, state, dict(self.successors))
        self.live = state
        self.texts |= {content: id for id, content in state.items()}

    def _without(self, *ids):
        return {id: content for id, content in self.live.items() if id not in ids}

    @rule(word=st.sampled_from(WORDS))
    def store(self, word):
        stored = self.run(self.memory.store_memory(content := self._new_text(word), tags="tagged"))
        self._become(self.live | {stored["id"]: content})

    @precondition(lambda self: self.live)
    @rule(choice=CHOICE, word=st.sampled_from(WORDS))
    def update(self, choice, word):
        id, content = pick(self.live, choice), self._new_text(word)
        self._become(self.live | {id: content}, self.run(self.memory.update_memory(id, content))["undo"])

    @precondition(lambda self: self.live)
    @rule(choice=CHOICE, word=st.sampled_from(WORDS))
    def supersede(self, choice, word):
        id, content = pick(self.live, choice), self._new_text(word)
        stored = self.run(self.memory.store_memory(content, supersedes=id))
        self.superseded.append((id, stored["id"]))
        self.successors[id] = stored["id"]
        self._become(self._without(id) | {stored["id"]: content}, stored["undo"])

    @rule(word=st.sampled_from(WORDS))
    def delete(self, word):
        deleted = self.run(self.memory.delete_memory(matching=word))
        self._become({id: content for id, content in self.live.items() if word not in content}, deleted["undo"])

    @precondition(lambda self: self.live)
    @rule(choice=CHOICE)
    def erase(self, choice):
        doomed = [pick(self.live, choice)]
        self.run(self.memory.delete_memory(doomed[0], erase=True))
        for id in doomed:
            doomed += [old for old, new in self.superseded if new == id and old not in self.live and old not in doomed]
        self.erased.update(doomed)
        self._become(self.live)
        on_disk = b"".join(path.read_bytes() for path in self.folder.glob("memory.db-wal"))
        with closing(sqlite3.connect(self.folder / "memory.db")) as db:
            on_disk += db.serialize()
        assert [
            text for text, id in self.texts.items() if id in self.erased and text.split()[1].encode() in on_disk
        ] == []

    @rule()
    def checkpoint(self):
        self.checkpoints[self.run(self.memory.create_checkpoint())["id"]] = self.live

    @precondition(lambda self: self.checkpoints)
    @rule(choice=CHOICE)
    def restore(self, choice):
        id, before = pick(self.checkpoints, choice), self.live
        restored = self.run(self.memory.restore_checkpoint(id))
        self._become(self.checkpoints[id], restored["undo"])
        assert restored["added"] == len(self.live.keys() - before.keys())
        assert restored["removed"] == len(before.keys() - self.live.keys())

    @precondition(lambda self: self.checkpoints)
    @rule(choice=CHOICE)
    def delete_checkpoint(self, choice):
        del self.checkpoints[id := pick(self.checkpoints, choice)]
        self.run(self.memory.delete_checkpoint(id))
        with pytest.raises(NotFound):
            self.run(self.memory.restore_checkpoint(id))

    @precondition(lambda self: self.undos)
    @rule(choice=CHOICE)
    def undo(self, choice):
        before, after, successors = self.undos[token := pick(self.undos, choice)]
        ids = [id for id in before | after if before.get(id) != after.get(id) == self.live.get(id)]
        ids = [id for id in ids if successors.get(id) == self.successors.get(id)]
        state = self._without(*ids) | {id: before[id] for id in ids if id in before}
        self._become(state, self.run(self.memory.restore_checkpoint(token))["undo"])

    @rule()
    def prune(self):
        self.run(self.memory.prune(0))
        self.undos.clear()

    @rule()
    def reopen(self):
        self.run(wiring.close(self.memory))
        self.memory = self._open()

    @rule()
    def rebuild_the_index(self):
        def index():
            with closing(sqlite3.connect(self.folder / "memory.db")) as db:
                return [sorted(db.execute(query), key=repr) for query in INDEX_TABLES]

        self.run(self.memory.memory_stats())
        incremental = index()
        self.run(self.memory.reindex(rebuild=True))
        assert index() == incremental

    @invariant()
    def lists_and_finds_what_the_model_holds(self):
        for word in (None, *WORDS):
            hits = self.run(self.memory.search_memory(word, 1000, whole=True))["results"]
            expected = {id: content for id, content in self.live.items() if not word or word in content}
            found = {hit["id"]: hit["content"] for hit in hits}
            assert expected.items() <= found.items() <= self.live.items()
            # The old wording also leads to what has replaced it.
            assert found.keys() - expected.keys() <= self._heirs_of(word)

    def _heirs_of(self, word):
        heirs = {id for text, id in self.texts.items() if word and word in text and id not in self.live}
        while more := {new for old, new in self.superseded if old in heirs} - heirs:
            heirs |= more
        return heirs


@pytest.mark.parametrize("histories", [6, pytest.param(25, marks=pytest.mark.sweep)])
def test_histories(histories):
    run_state_machine_as_test(Histories, settings=settings(max_examples=histories, stateful_step_count=40))
