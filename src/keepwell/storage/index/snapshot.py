"""Reading one namespace of the index at one moment."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple

from keepwell import times
from keepwell.keys import compact_json, folded
from keepwell.model import Filters, Record
from keepwell.storage.index import growth

# An id that a record was made from or has a verdict on, the digest of a text that it quotes, or a related entity's key.
Label = Literal["derived_from", "supersedes", "also_true", "quote", "target"]
Order = Literal["newest", "oldest", "stored", "last_stored", "most_important", "least_important"]
_ORDERS: dict[Order, str] = {
    "newest": "occurred_at DESC, ordinal DESC, id DESC",
    "oldest": "occurred_at, ordinal, id",
    "stored": "ordinal",
    "last_stored": "ordinal DESC",
    "most_important": "importance DESC, ordinal DESC",
    "least_important": "importance, ordinal",
}


class Position(NamedTuple):
    """A record's place in the order of time."""

    occurred_at: float
    ordinal: int
    id: str


class Revision(NamedTuple):
    """One change to a record. `record` is None if its body has been erased or pruned."""

    seq: int
    at: datetime
    ref: int
    shown: bool
    change: str
    successor: str | None
    record: Record | None
    # The name of the token that made the change.
    by: str | None
    via: str | None


class Snapshot:
    def __init__(self, db: sqlite3.Connection, namespace: str) -> None:
        self.db = db
        self.namespace = namespace
        query = "SELECT ns, head, epoch, steps, blanked_at FROM namespaces WHERE name = ?"
        found = db.execute(query, (namespace,)).fetchone()
        self.ns: int = found[0] if found else 0
        self.head: int = found[1] if found else 0
        # Changes when the namespace is indexed again or the store is replaced. Caches must then be dropped.
        self.epoch: int = found[2] if found else 0
        self.is_half_applied = bool(found and found[3])
        # The last commit that erased or pruned anything.
        self.blanked_at: int = found[4] if found else 0
        self._last_of_chain: tuple[int, Record] | None = None

    def get(self, id: str) -> Record | None:
        return next(self._records("records_by_id", "id = ? AND live", id), None)

    def ref_of(self, id: str) -> int:
        query = "SELECT ref FROM spans WHERE ns = ? AND id = ? ORDER BY born DESC LIMIT 1"
        return int(self.db.execute(query, (self.ns, id)).fetchone()[0])

    def passages_of(self, id: str) -> list[int]:
        query = (
            "SELECT passage FROM records r INDEXED BY records_by_id CROSS JOIN passages "
            "ON passage BETWEEN first_passage AND last_passage WHERE ns = ? AND id = ? AND r.live"
        )
        return [passage for (passage,) in self.db.execute(query, (self.ns, id))]

    def body(self, ref: int) -> Record | None:
        found = self.db.execute("SELECT body FROM records WHERE ns = ? AND ref = ?", (self.ns, ref)).fetchone()
        return self._decode(found[0]) if found else None

    def bodies(self, refs: list[int]) -> dict[int, Record]:
        query = "SELECT ref, body FROM records WHERE ns = ? AND ref IN (SELECT value FROM json_each(?))"
        rows = self.db.execute(query, (self.ns, compact_json(refs))).fetchall()
        return {ref: self._decode(body) for ref, body in rows}

    def with_key(self, key: str, occurred_at: datetime | None = None) -> Iterator[Record]:
        if occurred_at:
            return self._records("records_by_key", "key = ? AND live AND occurred_at = ?", key, occurred_at.timestamp())
        return self._records("records_by_key", "key = ? AND live", key)

    def entity(self, key: str) -> Record | None:
        """As the first of `with_key`, but quick for an entity with many revisions. The record may be shared."""
        query = "SELECT body FROM records INDEXED BY records_by_key WHERE ns = ? AND key = ? AND live LIMIT 1"
        found = self.db.execute(query, (self.ns, key)).fetchone()
        return growth.decoded(found[0]) if found else None

    def earlier_id(self, key: str) -> str | None:
        """The id that the thing with this key had last, even if it is deleted now."""
        query = "SELECT id FROM records INDEXED BY records_by_key WHERE ns = ? AND key = ? ORDER BY row DESC LIMIT 1"
        found = self.db.execute(query, (self.ns, key)).fetchone()
        return found[0] if found else None

    def attached_to(self, id: str) -> list[Record]:
        """The visible records whose id is `id~something`: a checkpoint's files, a memory's saved copies."""
        return list(self._records("records_by_id", "id > ? AND id < ? AND live", f"{id}~", f"{id}\x7f"))

    def attached_ids(self, id: str) -> list[str]:
        """As `attached_to`, deleted records included."""
        query = "SELECT DISTINCT id FROM records WHERE ns = ? AND id > ? AND id < ?"
        return [found for (found,) in self.db.execute(query, (self.ns, f"{id}~", f"{id}\x7f"))]

    def labelled(self, label: Label, *values: str, past_too: bool = False) -> list[Record]:
        """The visible records that have any of these values under a label, each once."""
        rows = self.db.execute(
            "SELECT body FROM records WHERE row IN (SELECT row FROM labels WHERE ns = ? AND label = ? "
            "AND value IN (SELECT value FROM json_each(?))) AND (live OR ?) ORDER BY ordinal",
            (self.ns, label, compact_json(values), past_too),
        )
        return [self._decode(body) for (body,) in rows]

    def announced(self) -> dict[str, Record]:
        """For each id that a scheduled change will supersede and has not hidden yet, the memory that announces it."""
        rows = self.db.execute(
            "SELECT value, body FROM labels l CROSS JOIN records r USING (row) "
            "WHERE l.ns = ? AND label = 'will_supersede' AND live AND NOT EXISTS "
            "(SELECT 1 FROM spans s WHERE s.ns = l.ns AND s.id = l.value AND s.successor = r.id)",
            (self.ns,),
        )
        return {id: Record.decode(body) for id, body in rows}

    def replaced_on_schedule(self, now: datetime, known_by: datetime | None = None) -> dict[str, Record]:
        """Those of `announced` whose day has come. No commit marks that day, so every reader asks."""
        return {
            id: successor
            for id, successor in self.announced().items()
            if successor.has_started(now) and (known_by is None or successor.known_at <= known_by)
        }

    def past(self) -> Iterator[Record]:
        """The revisions that have been replaced or deleted, and not yet freed."""
        rows = self.db.execute("SELECT body FROM records WHERE ns = ? AND NOT live", (self.ns,))
        return (self._decode(body) for (body,) in rows)

    def select(self, filters: Filters, order: Order = "stored", limit: int = -1) -> Iterator[Record]:
        return (Record.decode(body) for (body,) in self.query("body", filters, order, limit))

    def stream(self, filters: Filters) -> Iterator[Record]:
        """As `select`, for any number of records: SQLite sorts their numbers, so no text spills to a temporary file."""
        return filter(None, (self.body(ref) for (ref,) in self.query("ref", filters, "stored")))

    def ids(self, filters: Filters, order: Order = "stored", limit: int = -1) -> list[str]:
        return [id for (id,) in self.query("id", filters, order, limit)]

    def expired_ids(self, kinds: tuple[str, ...], moment: datetime) -> list[str]:
        rows = self.query("id, expires_at", Filters(kinds=kinds))
        return [id for id, expires_at in rows if expires_at is not None and expires_at <= moment.timestamp()]

    def count(self, filters: Filters) -> int:
        return int(self.query("count(*)", filters).fetchone()[0])

    def page(self, filters: Filters, order: Order, limit: int, after: Position | None) -> list[tuple[Position, Record]]:
        rows = self.query("occurred_at, ordinal, id, body", filters, order, limit, after)
        return [(Position(*row[:3]), Record.decode(row[3])) for row in rows]

    def query(
        self, columns: str, filters: Filters, order: Order | None = None, limit: int = -1, after: Position | None = None
    ) -> sqlite3.Cursor:
        """The one place where filters are given their meaning. `columns` is SQL, and never a user's text."""
        conditions: list[tuple[str, Any]] = [
            ("category = ?", filters.category and folded(filters.category)),
            ("author = ?", filters.author and folded(filters.author)),
            ("session = ?", filters.session),
            ("occurred_at >= ?", filters.since and filters.since.timestamp()),
            ("occurred_at <= ?", filters.until and filters.until.timestamp()),
            ("known_at <= ?", filters.known_by and filters.known_by.timestamp()),
            ("coalesce(quality, 0) >= ?", filters.min_quality),
            ("(expires_at IS NULL OR expires_at > ?)", filters.unexpired_at and filters.unexpired_at.timestamp()),
        ]
        labels: list[tuple[str, str | None]] = [("tag", folded(tag)) for tag in filters.tags]
        labels += [("cue", folded(cue)) for cue in filters.cues]
        labels += [("topic", filters.topic and folded(filters.topic)), ("written_by", filters.written_by)]
        if filters.pinned_only:
            labels.append(("pinned", "yes"))
        for label, value in labels:
            labelled = f"row IN (SELECT row FROM labels WHERE ns = {self.ns} AND label = '{label}' AND value = ?)"
            conditions.append((labelled, value))
        given = [(sql, value) for sql, value in conditions if value is not None]
        where = ["ns = ?", "live", f"kind IN ({', '.join('?' * len(filters.kinds))})", *(sql for sql, _ in given)]
        values = [self.ns, *filters.kinds, *(value for _, value in given)]
        if filters.unexpired_at and (replaced := self.replaced_on_schedule(filters.unexpired_at, filters.known_by)):
            where.append("id NOT IN (SELECT value FROM json_each(?))")
            values.append(compact_json(list(replaced)))
        if filters.messages_only:
            where.append("role IS NOT NULL")
        if after:
            where.append(f"(occurred_at, ordinal, id) {'<' if order == 'newest' else '>'} (?, ?, ?)")
            values += after
        sorting = f"ORDER BY {_ORDERS[order]}" if order else ""
        source = f"records INDEXED BY {_best_index(filters, order)}"
        return self.db.execute(
            f"SELECT {columns} FROM {source} WHERE {' AND '.join(where)} {sorting} LIMIT ?", (*values, limit)
        )

    def sessions(self, summary_category: str) -> list[tuple[str, float]]:
        """Each session that has messages, a summary or a save, with the time of the last. Newest first."""
        return self.db.execute(
            "SELECT session, max(occurred_at) AS at FROM records INDEXED BY records_by_session "
            "WHERE ns = ? AND live AND session IS NOT NULL AND (role IS NOT NULL OR kind = 'session' OR category = ?) "
            "GROUP BY session ORDER BY at DESC, max(row) DESC",
            (self.ns, summary_category),
        ).fetchall()

    def revisions(self, id: str) -> list[Revision]:
        rows = self.db.execute(
            "SELECT born, at, s.ref, shown, change, successor, body, writer, via FROM spans s "
            "JOIN commits c ON c.ns = s.ns AND c.seq = s.born LEFT JOIN records r ON r.ns = s.ns AND r.ref = s.ref "
            "WHERE s.ns = ? AND s.id = ? ORDER BY born",
            (self.ns, id),
        )
        revisions = []
        for seq, at, ref, shown, change, successor, body, by, via in rows:
            moment, record = times.from_timestamp(at), body and self._decode(body)
            revisions.append(Revision(seq, moment, ref, bool(shown), change, successor, record, by, via))
        return revisions

    def predecessors(self, id: str) -> list[tuple[str, int]]:
        """The memories that this one superseded, each with the commit that did it."""
        query = "SELECT id, born FROM spans INDEXED BY spans_by_successor WHERE ns = ? AND successor = ? ORDER BY born"
        return self.db.execute(query, (self.ns, id)).fetchall()

    def commit(self, seq: int) -> tuple[str, datetime] | None:
        """The nonce and time of a commit."""
        found = self.db.execute("SELECT nonce, at FROM commits WHERE ns = ? AND seq = ?", (self.ns, seq)).fetchone()
        if found:
            return (found[0], times.from_timestamp(found[1]))
        return None

    def _decode(self, body: str) -> Record:
        """For a row that may not be live, and so may be a stub."""
        if not growth.is_stub(body):
            return Record.decode(body)
        root = growth.root_in(body)
        if self._last_of_chain is None or self._last_of_chain[0] != root:
            self._last_of_chain = root, Record.decode(growth.last_held(self.db, self.ns, root)[1])
        return growth.cut(self._last_of_chain[1], body)

    def _records(self, index: str, condition: str, *values: object) -> Iterator[Record]:
        query = f"SELECT body FROM records INDEXED BY {index} WHERE ns = ? AND {condition}"
        return (Record.decode(body) for (body,) in self.db.execute(query, (self.ns, *values)).fetchall())


def _best_index(filters: Filters, order: Order | None) -> str:
    # Chosen here because SQLite has no statistics on a store that was never analysed.
    if filters.session is not None:
        return "records_by_session"
    is_rare_kind = not {"long_term", "episodic"} & set(filters.kinds)
    by_time = order in ("newest", "oldest") or filters.since or filters.until
    if by_time and not is_rare_kind:
        return "records_by_time"
    return "records_by_kind"
