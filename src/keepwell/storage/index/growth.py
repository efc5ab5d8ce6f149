"""Storing an entity that grows without repeating its text in every revision.

A revision that only adds to the one before is logged as that addition. Such revisions form a chain, which starts at a
whole body called the root. In the index the last revision of a chain is whole, and each earlier one is a stub that says
where to cut the last. So no body of a chain holds any text that the later ones lack.
"""

import json
import sqlite3
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any

from pydantic_core import to_json

from keepwell import times
from keepwell.keys import compact_json
from keepwell.model import EntityDetails, Record

# A shorter entity takes little more room whole.
SHORTEST = 1_000
_PADDING = 4_096
_ADDITION_START = '{"details":{"extends":'
# The body that was padded last, and its record.
_latest: tuple[str, Record] | None = None


def addition_body(base_ref: int, base: Record, record: Record) -> str | None:
    """The body that holds only what `record` adds to `base`. None if they also differ in another way."""
    old, new = base.entity, record.entity
    attributes = dict(islice(new.attributes.items(), len(old.attributes), None))
    observations, relations = new.observations[len(old.observations) :], new.relations[len(old.relations) :]
    added = EntityDetails(old.name, None, attributes, observations, relations).as_dict()
    details = {"extends": base_ref, "added": added, "writer": _writer(record)}
    body = compact_json({"details": details, "updated_at": times.show(record.updated_at)})
    is_extension = _grown(old, EntityDetails.from_dict(json.loads(body)["details"]["added"])) == new
    if not is_extension or _first(new, len(old.attributes), len(old.observations), len(old.relations)) != old:
        return None
    for one, other in ((base, record), (record, base)):
        if _revised(one, other.entity, times.show(other.updated_at), _writer(other)) != other:
            return None
    return body


def base_of(body: str) -> int | None:
    """The ref that a body of the log adds to. None if the body is whole."""
    if not body.startswith(_ADDITION_START):
        return None
    return int(json.loads(body)["details"]["extends"])


def extended(base: Record, body: str) -> Record:
    """The revision that an addition makes of its base."""
    values = json.loads(body)
    entity = _grown(base.entity, EntityDetails.from_dict(values["details"]["added"]))
    return _revised(base, entity, values["updated_at"], values["details"]["writer"])


def padded(record: Record) -> str:
    """The body of a chain's last revision, with spaces after its content and at its end for both to grow into.

    While a row keeps its size, SQLite writes only those of its pages that change.
    """
    global _latest  # noqa: PLW0603
    # As `Record.encode`, with an encoder that is several times as quick on long texts.
    values = record.as_dict() | {"token_id": record.token_id}
    start = {name: values.pop(name) for name in ("id", "kind", "content")}
    head, tail = memoryview(to_json(start))[:-1], memoryview(to_json(values))[1:]
    body = b"".join([head, b" " * (-len(head) % _PADDING), b",", tail, b" " * (-(len(tail) + 1) % _PADDING)]).decode()
    _latest = body, record
    return body


def decoded(body: str) -> Record:
    """As `Record.decode`. An entity that has just grown often grows again, and parsing it is most of that work."""
    latest = _latest
    return latest[1] if latest and latest[0] == body else Record.decode(body)


def stub(root: int, record: Record) -> str:
    """What the index keeps of a revision once a later one has added to it."""
    entity = record.entity
    sizes = [len(entity.attributes), len(entity.observations), len(entity.relations)]
    return compact_json([root, *sizes, times.show(record.updated_at), _writer(record)])


def is_stub(body: str) -> bool:
    return body.startswith("[")


def root_in(stub: str) -> int:
    return int(json.loads(stub)[0])


def cut(later: Record, stub: str) -> Record:
    """The revision that a stub stands for, from any later one of its chain."""
    _, attributes, observations, relations, updated_at, writer = json.loads(stub)
    return _revised(later, _first(later.entity, attributes, observations, relations), updated_at, writer)


def last_held(db: sqlite3.Connection, ns: int, root: int) -> Any:
    """The ref and body of the last revision of a chain that the index holds, or None."""
    return db.execute(
        "SELECT g.ref, body FROM growth g INDEXED BY growth_by_root CROSS JOIN records r "
        "ON r.ns = g.ns AND r.ref = g.ref WHERE g.ns = ? AND root = ? ORDER BY g.ref DESC LIMIT 1",
        (ns, root),
    ).fetchone()


def root_of(db: sqlite3.Connection, ns: int, ref: int) -> int | None:
    """None if the body is in no chain."""
    found = db.execute("SELECT root FROM growth WHERE ns = ? AND ref = ?", (ns, ref)).fetchone()
    return found[0] if found else None


def can_grow(db: sqlite3.Connection, ns: int, ref: int) -> bool:
    """False if another revision has added to this one already, as before an undo."""
    query = "SELECT 1 FROM growth INDEXED BY growth_by_root WHERE ns = ? AND root = ? AND ref > ?"
    return db.execute(query, (ns, root_of(db, ns, ref), ref)).fetchone() is None


def split_blanks(db: sqlite3.Connection, ns: int, refs: Collection[int]) -> tuple[set[int], set[int]]:
    """Split bodies that are to go into those that the log can blank now, and those that a later body builds on.

    The second set is called retired. The first also includes bodies retired earlier that nothing builds on any more.
    """
    blanks, retired = set(refs), set[int]()
    query = "SELECT DISTINCT root FROM growth WHERE ns = ? AND ref IN (SELECT value FROM json_each(?))"
    for (root,) in db.execute(query, (ns, compact_json(list(refs)))).fetchall():
        chain = db.execute(
            "SELECT ref, EXISTS (SELECT 1 FROM records r WHERE r.ns = g.ns AND r.ref = g.ref) "
            "FROM growth g INDEXED BY growth_by_root WHERE ns = ? AND root = ?",
            (ns, root),
        ).fetchall()
        last_kept = max((ref for ref, is_held in chain if is_held and ref not in refs), default=0)
        blanks.update(ref for ref, _ in chain if ref > last_kept)
        retired.update(ref for ref, _ in chain if ref < last_kept and ref in refs)
    return blanks - retired, retired


def _grown(old: EntityDetails, added: EntityDetails) -> EntityDetails:
    return replace(
        old,
        attributes={**old.attributes, **added.attributes},
        observations=old.observations + added.observations,
        relations=old.relations + added.relations,
    )


def _first(whole: EntityDetails, attributes: int, observations: int, relations: int) -> EntityDetails:
    return replace(
        whole,
        attributes=dict(islice(whole.attributes.items(), attributes)),
        observations=whole.observations[:observations],
        relations=whole.relations[:relations],
    )


def _writer(record: Record) -> list[str | None]:
    return [record.written_by, record.token_id]


def _revised(record: Record, entity: EntityDetails, updated_at: str, writer: list[str | None]) -> Record:
    at, content = datetime.fromisoformat(updated_at), entity.describe()
    return replace(record, content=content, details=entity, updated_at=at, written_by=writer[0], token_id=writer[1])
