"""A draft collects the changes of one write, and turns them into a commit."""

import secrets
from collections.abc import Iterator
from datetime import datetime

from keepwell.model import HIDING_CHANGES, Change, Commit, Filters, Record, body_ref
from keepwell.storage.index import growth, spans
from keepwell.storage.index.snapshot import Order, Snapshot


def undo_token(seq: int, nonce: str) -> str:
    return f"undo-{seq}-{nonce}"


class Draft:
    """Collects changes on top of a snapshot. Its own lookups see them; the snapshot's do not."""

    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self.snapshot = snapshot
        self.now = now
        self.seq = snapshot.head + 1
        self.nonce = secrets.token_hex(6)
        # The name of the token that is writing; None for the store's owner.
        self.by: str | None = None
        self.via: str | None = None
        self.blanks: set[int] = set()
        self._changes: dict[str, Change] = {}
        self._written: dict[str, Record] = {}
        # Entities are cached, since decoding a large one takes longer than the rest of a write.
        self._entities: dict[str, Record] = {}
        self._refs: dict[str, int] = {}
        self._ids_by_key: dict[tuple[str, datetime | None], dict[str, None]] = {}

    @property
    def undo(self) -> str:
        """The token that reverses this commit."""
        return undo_token(self.seq, self.nonce)

    @property
    def is_empty(self) -> bool:
        return not self._changes and not self.blanks

    @property
    def trusted_now(self) -> datetime:
        """The time by which to drop what is old. It stays behind while the clock may have jumped ahead."""
        return spans.trusted_time(self.snapshot, self.now)

    def get(self, id: str) -> Record | None:
        change = self._changes.get(id)
        if change is None:
            return self._stored(id)
        if change.change in HIDING_CHANGES:
            return None
        return self._written.get(id) or self.snapshot.body(change.ref)

    def require_right_to(self, record: Record) -> None:
        """Raise if the writer may not change this record. The store's owner may change any."""

    def touches(self, id: str) -> bool:
        return id in self._changes

    def touched_ids(self) -> list[str]:
        return list(self._changes)

    def count(self, kinds: tuple[str, ...]) -> int:
        before = sum(1 for id in self._changes if (record := self.snapshot.get(id)) and record.kind in kinds)
        after = sum(1 for id in self._changes if (record := self.get(id)) and record.kind in kinds)
        return self.snapshot.count(Filters(kinds=kinds)) - before + after

    def first(self, kinds: tuple[str, ...], order: Order, count: int) -> list[Record]:
        """The first `count` stored records that this draft does not change, then all that it writes."""
        stored = self.snapshot.select(Filters(kinds=kinds), order, count + len(self._changes))
        untouched = [record for record in stored if not self.touches(record.id)][:count]
        return untouched + [record for record in self.written() if record.kind in kinds]

    def written(self) -> list[Record]:
        """The new bodies that this commit leaves visible."""
        return [record for id, record in self._written.items() if self._changes[id].change not in HIDING_CHANGES]

    def entity(self, key: str) -> Record | None:
        """The entity with this key."""
        stored = self.snapshot.entity(key)
        if stored is None or self.touches(stored.id):
            return next(self.with_key(key), None)
        self._entities[stored.id] = stored
        return stored

    def with_key(self, key: str, occurred_at: datetime | None = None) -> Iterator[Record]:
        for stored in self.snapshot.with_key(key, occurred_at):
            if stored.kind == "entity":
                self._entities[stored.id] = stored
            if not self.touches(stored.id):
                yield stored
        for id in self._ids_by_key.get((key, occurred_at), ()):
            record = self.get(id)
            if record and record.key == key and occurred_at in (None, record.occurred_at):
                yield record

    def put(self, record: Record, change: str = "updated") -> Record:
        """Write a new body. Returns it as it will be stored."""
        ref = self._refs.setdefault(record.id, body_ref(self.seq, len(self._refs)))
        earlier = self._changes.get(record.id)
        is_new = earlier is not None and earlier.change == "created"
        self._changes[record.id] = Change(record.id, ref, "created" if is_new else change)
        self._written[record.id] = record
        key = record.key
        for occurred_at in (None, record.occurred_at):
            self._ids_by_key.setdefault((key, occurred_at), {})[record.id] = None
        return record

    def hide(self, id: str, change: str = "deleted", *, successor: str | None = None) -> None:
        ref = self._changes[id].ref if id in self._changes else self.snapshot.ref_of(id)
        self._changes[id] = Change(id, ref, change, successor)

    def bring_back(self, id: str, ref: int) -> None:
        """Show an earlier body again. It keeps its passages and vectors."""
        self._changes[id] = Change(id, ref, "restored")

    def to_commit(self, *, with_additions: bool = False) -> Commit | None:
        """`with_additions` lets an entity that has only grown be written as what was added to it."""
        if self.is_empty:
            return None
        bodies = {}
        for id, record in self._written.items():
            addition = self._addition(record) if with_additions else None
            bodies[self._refs[id]] = addition or record.encode()
        blanks, retired = self.blanks, set[int]()
        if blanks:
            blanks, retired = growth.split_blanks(self.snapshot.db, self.snapshot.ns, blanks)
        changes = tuple(self._changes.values())
        gone, kept = tuple(sorted(blanks)), tuple(sorted(retired))
        return Commit(self.seq, self.nonce, self.now, changes, gone, bodies, self.by, kept, self.via)

    def _stored(self, id: str) -> Record | None:
        return self._entities.get(id) or self.snapshot.get(id)

    def _addition(self, record: Record) -> str | None:
        if record.kind != "entity" or len(record.content) < growth.SHORTEST or self.blanks:
            return None
        base = self._stored(record.id)
        if base is None or base.kind != "entity":
            return None
        ref = self.snapshot.ref_of(record.id)
        if not growth.can_grow(self.snapshot.db, self.snapshot.ns, ref):
            return None
        return growth.addition_body(ref, base, record)
