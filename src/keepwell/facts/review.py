"""Reviewing a namespace, and settling what the review asks: with answers that are given, or with a chat model's."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from keepwell import times
from keepwell.errors import InvalidInput, ModelError
from keepwell.facts import findings, judging, observations
from keepwell.model import MEMORY_TYPES, Record
from keepwell.operations import caps, cursors, storing, sync_state
from keepwell.operations.arguments import Name, Time
from keepwell.operations.base import Base
from keepwell.operations.deleting import delete_all
from keepwell.operations.operation import checked
from keepwell.operations.past import undo
from keepwell.providers.ports import ChatModel
from keepwell.results import Answer, Finding, Reviewed, Settled, add_notice
from keepwell.storage.draft import Draft

_NOT_ANSWERS = "Nothing was done; give one of each finding's answers, with its tool and arguments."


async def review_memory(
    memory: Base, *, cursor: Name | None = None, namespace: Name | None = None, whole: bool = False
) -> Reviewed:
    """Questions about secrets, facts that are alike and days that are past, with their possible answers.

    It changes nothing. `whole` gives them all at once.
    """
    after = cursors.key(cursor)
    questions, notices = await findings.find(memory.engine, memory.resolve_namespace(namespace))
    counts = Counter(question.kind for question in questions)
    result: Reviewed = {"status": "ok", "findings": [], "counts": {kind: counts[kind] for kind in findings.KINDS}}
    add_notice(result, *notices, *await sync_state.problems(memory))
    left = [question for question in questions if after is None or question.place > after]
    if whole:
        result["findings"] = [question.shown() for question in left]
        return result
    shown = caps.fill("review_memory", result, "findings", (question.shown() for question in left))
    if shown < len(left):
        result["next_cursor"] = cursors.encode(left[shown - 1].place)
    return result


async def settle_findings(
    memory: Base,
    answers: Sequence[Mapping[str, Any]],
    *,
    reviewed_at: Time | None = None,
    namespace: Name | None = None,
) -> Settled:
    """Carry out these answers to findings of `review_memory`, in one step that one undo token takes back.

    An answer about a memory that is gone, or has changed since `reviewed_at`, is passed over.
    """
    since = times.parse_optional(reviewed_at, "reviewed_at")
    return await memory._add(namespace, lambda draft: settle(draft, answers, since))


def settle(draft: Draft, answers: Sequence[Mapping[str, Any]], reviewed_at: datetime | None) -> Settled:
    """An answer about a memory that is gone, or that has changed since `reviewed_at`, is passed over."""
    successors: dict[str, str] = {}
    settled = sum(_apply(draft, answer, reviewed_at, successors) for answer in answers)
    result: Settled = {"status": "ok", "settled": settled, "undo": undo.token(draft)}
    if settled < len(answers):
        add_notice(result, f"{len(answers) - settled:,} no longer apply, and were left alone.")
    return result


async def ask_model(
    model: ChatModel, asked: Sequence[Finding], on_batch: Callable[[Sequence[Finding], list[Answer | None]], None]
) -> str | None:
    """Give `on_batch` each batch with its answers. Returns why it stopped early, if it did."""
    for start in range(0, len(asked), judging.BATCH):
        batch = asked[start : start + judging.BATCH]
        try:
            chosen = await judging.ask(model, [judging.Question(each["memories"], each["answers"]) for each in batch])
        except ModelError as error:
            return str(error.__cause__ or error)
        on_batch(batch, chosen)
    return None


def _apply(draft: Draft, answer: Mapping[str, Any], reviewed_at: datetime | None, successors: dict[str, str]) -> bool:
    tool, given = answer.get("tool"), answer.get("arguments")
    if not isinstance(given, Mapping) or tool not in ("update_memory", "delete_memory"):
        raise InvalidInput(_NOT_ANSWERS)
    if tool == "delete_memory" and given.keys() - {"namespace"} != {"id"}:
        raise InvalidInput("Nothing was done; an erase cannot be undone with the rest, so call delete_memory for it.")
    if tool == "delete_memory" and not draft.get(given["id"]) and draft.get(given["id"] + sync_state.CONFLICT_SUFFIX):
        # The other side of a sync's conflict stays deleted, and saying so again is what settles that.
        draft.hide(given["id"])
        return True
    arguments = checked(storing.update_memory, given)
    id, superseded = arguments.pop("id"), arguments.get("supersedes", ())
    arguments.pop("namespace", None)
    # If C replaces B and B replaces A, then A goes too, in whichever order the two are answered.
    while superseded and id in successors:
        id = successors[id]
    named = [id, *superseded, *arguments.get("also_true", ())]
    if id in superseded or not all(_stands(draft, each, reviewed_at, arguments.get("revision")) for each in named):
        return False
    if tool == "delete_memory":
        delete_all(draft, [id])
    else:
        storing.update(draft, id, arguments)
        successors.update((old, id) for old in superseded if draft.get(old) is None)
    return True


def _stands(draft: Draft, id: str, reviewed_at: datetime | None, revision: int | None) -> bool:
    if revision:
        return bool(draft.snapshot.revisions(id))
    record: Record | None = draft.get(id) or observations.find(draft.get(observations.entity_id(id) or ""), id)
    if record is None or record.kind not in MEMORY_TYPES:
        return False
    before = draft.snapshot.get(id)
    return not (reviewed_at and before and reviewed_at < before.updated_at <= times.now())
