"""One memory with all that surrounds it: its revisions, the verdicts on it, and its conversation."""

from functools import partial

from keepwell import credentials, text, times
from keepwell.facts import neighbours, observations
from keepwell.memory import Memory
from keepwell.model import Record
from keepwell.operations import records
from keepwell.operations.arguments import Count, Name, Positive
from keepwell.operations.operation import operation
from keepwell.operations.past import history
from keepwell.results import Fields
from keepwell.storage.index.snapshot import Revision, Snapshot
from keepwell.ui import briefing, differences, entities, rows

_REVISION_CHARS = 2_000


@operation
async def memory_story(
    memory: Memory,
    id: Name,
    revisions: Positive = 20,
    around: Count = 0,
    reveal: bool = False,
    *,
    namespace: Name | None = None,
) -> Fields:
    """`get_memory`, with what each of the last `revisions` changed. Credentials are masked unless `reveal`."""
    fetched = await memory.get_memory(id, around=around, namespace=namespace)
    own = fetched["memory"]
    home = own.get("namespace") or memory.resolve_namespace(namespace)
    story = {
        "memory": own,
        # From the same read as `memory`, so that a write in between counts as a conflict.
        "revision": fetched["history"][-1]["revision"],
        "is_global": home in briefing.global_namespaces(),
        "has_older": len(fetched["history"]) > revisions,
        "before": fetched.get("before", []),
        "after": fetched.get("after", []),
        **await memory.store.read(home, partial(_surroundings, own, revisions, reveal)),
    }
    if reveal:
        return credentials.Asked(story)
    return story


def _surroundings(own: Fields, revisions: int, reveal: bool, snapshot: Snapshot) -> Fields:
    record = snapshot.get(own["id"])
    found: Fields = {
        "history": _history(snapshot, own["id"], revisions, reveal),
        "verdicts": _verdicts(snapshot, own, record),
    }
    if record and records.whole(record)["updated_at"] == own["updated_at"]:
        found["shown"] = rows.version(record)
    if record and record.kind == "entity":
        found["entity"] = entities.described(snapshot, record)
    return found


def _verdicts(snapshot: Snapshot, own: Fields, record: Record | None) -> list[Fields]:
    """What replaced it, what it replaced, and what is also true. Each has the `pair` that `take_back` needs."""
    id, found = own["id"], list[Fields]()

    def add(verdict: str, other: Record | None, pair: tuple[str, str], day: str | None = None) -> None:
        if other:
            # An entity's predecessor is only its earlier name.
            is_rename = other.kind == own["memory_type"] == "entity" and verdict != "also_true"
            said = {"verdict": verdict, "pair": None if is_rename else pair, "from": day}
            found.append(rows.of_record(other) | said)

    if heir := own.get("superseded_by"):
        add("replaced_by", snapshot.body(snapshot.ref_of(heir)), (heir, id))
    if heir := own.get("will_be_replaced_by"):
        add("will_be_replaced_by", snapshot.get(heir), (heir, id), own["replaced_at"])
    for earlier in dict(snapshot.predecessors(id)):
        last = snapshot.revisions(earlier)[-1]
        # The version that gave way in a sync's conflict is in the history, and nobody judged it.
        if last.successor == id and ".v" not in earlier:
            add("replaces", last.record, (id, earlier))
    if record is None:
        return found
    for earlier, successor in snapshot.announced().items():
        if successor.id == id and record.has_started(times.now()):
            add("replaces", snapshot.get(earlier), (id, earlier))
        elif successor.id == id:
            add("will_replace", snapshot.get(earlier), (id, earlier), record.starts_at)
    selves = {id: record}
    if record.kind == "entity":
        selves |= {observation.id: observation for observation in observations.of_entity(record)}
    pairs = {(id, other): observations.resolve(snapshot, other) for other in record.also_true}
    for holder in snapshot.labelled("also_true", *selves):
        pairs |= {(judged, holder.id): holder for judged in holder.also_true if judged in selves}
    for pair, other in pairs.items():
        # A verdict lapses when either text changes.
        if other and neighbours.are_judged(selves[pair[0]], other):
            add("also_true", other, pair)
    return found


def _history(snapshot: Snapshot, id: str, count: int, reveal: bool) -> list[Fields]:
    """The last revisions, oldest first, each with how it differs from the one before."""
    kept = []
    for number, (owner, revision) in enumerate(history.lineage(snapshot, id), 1):
        if revision.record:
            kept.append((number, owner, revision, revision.record))
    entries = []
    # A lineage can join several memories, so each revision is compared with the last of its own.
    latest: dict[str, Record] = {}
    previous, now = None, snapshot.get(id)
    for place, (number, owner, revision, record) in enumerate(kept):
        before = latest.get(owner, previous)
        if place >= len(kept) - count:
            content = record.content if reveal else credentials.masked_part(record.content, 0, _REVISION_CHARS + 1)
            is_new_text = owner not in latest or latest[owner].content != record.content
            entries.append(
                {
                    "revision": number,
                    "at": times.show(revision.at),
                    "occurred_at": times.show(record.occurred_at),
                    "change": revision.change,
                    "shown": revision.shown,
                    "written_by": _writer(revision),
                    "via": revision.via,
                    "content": text.shorten(content, _REVISION_CHARS),
                    "can_return": now is not None and is_new_text and record.content != now.content,
                    "replaces": owner not in latest and bool(snapshot.predecessors(owner)) and before is not None,
                    "difference": before and _difference(before, record, reveal),
                }
            )
        latest[owner] = previous = record
    return entries


def _writer(revision: Revision) -> str | None:
    """An imported or synced revision has its writer in its body, though no token made the commit."""
    if revision.record and revision.change == "created":
        return revision.by or revision.record.written_by
    return revision.by


def _difference(before: Record, after: Record, reveal: bool) -> Fields:
    difference = differences.between(before, after, reveal=reveal)
    if before.id != after.id and not before.kind == after.kind == "entity":
        # Another memory's fields were not changed; they are just its own.
        difference["fields"] = []
    return difference
