"""The review as a queue of questions.

A review can take seconds and any write outdates it. So the browser keeps the queue, and asks here which of its
questions are still open.
"""

from collections.abc import Sequence

from typing_extensions import TypedDict

from keepwell import credentials
from keepwell.errors import Conflict, InvalidInput
from keepwell.facts import similarity, verdicts
from keepwell.facts.review import ReviewQuestion, find
from keepwell.keys import digest
from keepwell.language import text
from keepwell.memory import Memory
from keepwell.model import Record
from keepwell.operations import entity_records, sync_state
from keepwell.operations.arguments import Batch, Json, Name, Texts
from keepwell.operations.operation import checked, operation
from keepwell.results import Fields, Settled
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.ui import rows
from keepwell.ui.changes import watched

_QUEUED = 200
_MERGED_AT_ONCE = 500
_SIDE_CHARS = 4_000
_CHANGED = "A memory was changed elsewhere just now, so nothing was done."
_ASKED_ABOUT = ("content", "source", "metadata", "starts_at", "ends_at", "repeats")


class Queued(TypedDict):
    """What the browser sends back of a question."""

    ids: Texts
    from_sync: bool
    # A digest of what was asked about.
    shown: Name


@operation
async def questions(memory: Memory, skipped: Texts = (), *, namespace: Name | None = None) -> Fields:
    """The first findings of `review_memory` whose `key` is not in `skipped`, and how many come after them."""
    found, notices = await find(memory.engine, memory.resolve_namespace(namespace))
    passed_over = set(skipped)
    wanted = [question for question in found if _key(question) not in passed_over]
    return {
        "questions": list(map(_queued, wanted[:_QUEUED])),
        "later": len(wanted[_QUEUED:]),
        "later_duplicates": sum(question.kind == "duplicate" for question in wanted[_QUEUED:]),
        "notice": " ".join([*notices, *await sync_state.problems(memory)]),
    }


@operation
async def next_question(memory: Memory, queue: Batch[Queued] = (), *, namespace: Name | None = None) -> Fields:
    """Which questions in the queue are still `open`, and the memories of the first of them."""

    def read(snapshot: Snapshot) -> Fields:
        conflicts = _sync_conflicts(snapshot)
        places = [place for place, question in enumerate(queue) if _is_open(snapshot, conflicts, question)]
        result: Fields = {"open": places, "revision": snapshot.head}
        if places:
            first = queue[places[0]]
            sides = _sides(snapshot, conflicts, first["ids"], first["from_sync"])
            result["sides"] = _compared(snapshot, sides)
            if first["from_sync"] and len(sides) == 2:
                result["fields"] = rows.between(*sides)["fields"]
        return result

    return await memory._read(namespace, read)


@operation
async def answer(memory: Memory, question: Queued, chosen: Json, *, namespace: Name | None = None) -> Fields:
    """Carry out one of a question's answers. It raises `Conflict` unless the question is still as it was shown."""
    tool, given = chosen.get("tool"), chosen.get("arguments")
    if tool not in ("update_memory", "delete_memory") or not isinstance(given, dict) or "id" not in given:
        raise InvalidInput("Give one of the question's answers.")
    method = getattr(Memory, tool)
    arguments = checked(method, {**given, "namespace": namespace})
    return dict(await method(_if_open(memory, [question]), **arguments))


@operation
async def duplicates(memory: Memory, *, namespace: Name | None = None) -> Fields:
    """What `merge_duplicates` would merge, each with the text that its two memories share."""
    review = await find(memory.engine, memory.resolve_namespace(namespace))
    found = [question for question in review.questions if question.kind == "duplicate"]
    return {"questions": list(map(_queued, found[:_MERGED_AT_ONCE])), "later": len(found[_MERGED_AT_ONCE:])}


@operation
async def merge_duplicates(memory: Memory, queue: Batch[Queued], *, namespace: Name | None = None) -> Settled:
    """Keep one of each pair, in one step. No other kind of question can be answered in bulk."""

    def are_duplicates(snapshot: Snapshot) -> bool:
        pairs = [_sides(snapshot, {}, question["ids"], False) for question in queue]
        return all(len(pair) == 2 and len(set(map(verdicts.plain_text, pair))) == 1 for pair in pairs)

    if not await memory._read(namespace, are_duplicates):
        raise Conflict("These are not all exact duplicates, so nothing was done.")
    answers = [
        {"tool": "update_memory", "arguments": {"id": question["ids"][1], "supersedes": question["ids"][0]}}
        for question in queue
    ]
    return await _if_open(memory, queue).settle_findings(answers, namespace=namespace)


def _if_open(memory: Memory, queue: Sequence[Queued]) -> Memory:
    def check(draft: Draft, _: object) -> None:
        conflicts = _sync_conflicts(draft.snapshot)
        if not all(_is_open(draft.snapshot, conflicts, question) for question in queue):
            raise Conflict(_CHANGED)

    return watched(memory, check)


def _key(question: ReviewQuestion) -> str:
    return digest(question.kind, [record.id for record in question.records])


def _queued(question: ReviewQuestion) -> Fields:
    return {"from_sync": False, **question.shown(), "key": _key(question), "shown": _state(question.records)}


def _sync_conflicts(snapshot: Snapshot) -> dict[str, list[Record]]:
    """The versions of each memory that is in conflict, by its id."""
    return {each.id: each.sides for each in sync_state.open_conflicts(snapshot)}


def _sides(snapshot: Snapshot, conflicts: dict[str, list[Record]], ids: Sequence[str], from_sync: bool) -> list[Record]:
    """Those of a question's memories that are still there."""
    if from_sync:
        return next((sides for sides in conflicts.values() if [side.id for side in sides] == list(ids)), [])
    return list(filter(None, (verdicts.resolve(snapshot, id) for id in ids)))


def _state(sides: Sequence[Record]) -> str:
    """A digest of what a question is about. It ignores what other answers may add, such as verdicts and topics."""
    # An observation's date is not stored, but worked out from its entity's history.
    dates = [side.as_dict(("occurred_at",)) for side in sides if not entity_records.owner_id(side.id)]
    # Keeping a credential rewrites the tags of its one memory.
    tags = [side.tags for side in sides if len(sides) == 1]
    return digest(*dates, *tags, *(side.as_dict(_ASKED_ABOUT) for side in sides))


def _is_open(snapshot: Snapshot, conflicts: dict[str, list[Record]], question: Queued) -> bool:
    sides = _sides(snapshot, conflicts, question["ids"], question["from_sync"])
    if _state(sides) != question["shown"]:
        return False
    return question["from_sync"] or len(sides) != 2 or not similarity.are_judged(*sides)


def _compared(snapshot: Snapshot, sides: Sequence[Record]) -> list[Fields]:
    """Each as a row, with who wrote it, and its text as `pieces` that say which words the other lacks."""
    texts = [text.shorten(credentials.masked_part(side.content, 0, _SIDE_CHARS + 1), _SIDE_CHARS) for side in sides]
    pieces = rows.pieces(texts[0], texts[-1])
    described = []
    for side, others in zip(sides, ("added", "removed"), strict=False):
        row = rows.of_record(side)
        revisions = snapshot.revisions(side.id)
        if not revisions and side.derived_from:
            # An observation is opened with its entity.
            (observation,) = verdicts.dated(snapshot, [side])
            row = rows.of_record(observation) | {"id": side.derived_from[0], "memory_type": "entity"}
            revisions = snapshot.revisions(row["id"])
        wrote = (each for each in revisions if each.record and _holds(each.record, side))
        row["via"] = next((each.via for each in wrote), None)
        described.append({**row, "pieces": [piece for piece in pieces if piece[0] != others]})
    return described


def _holds(revision: Record, side: Record) -> bool:
    return revision.content == side.content or verdicts.find(revision, side.id) is not None
