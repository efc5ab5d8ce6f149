"""The review: its questions about secrets, similar facts, duplicates and past days, and settling them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from keepwell import credentials, limits, times
from keepwell.errors import InvalidInput, ModelError
from keepwell.facts import judging, schedule, similar, similarity, verdicts
from keepwell.facts.judging import update
from keepwell.facts.similarity import FactSet
from keepwell.keys import compact_json, folded
from keepwell.language import text
from keepwell.model import MEMORY_TYPES, TEXT_FIELDS, Filters, Record
from keepwell.operations import entity_records, history, paging, storing, sync_state
from keepwell.operations.arguments import Name, Time
from keepwell.operations.deleting import delete_all
from keepwell.operations.operation import checked
from keepwell.providers.ports import ChatModel, Vectors
from keepwell.results import Answer, Finding, Reviewed, Settled, add_notice
from keepwell.search import timing
from keepwell.search.arrays import best
from keepwell.search.engine import SearchEngine
from keepwell.search.vectors import VectorTable
from keepwell.search.view import View
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

Kind = Literal["secret", "conflict", "duplicate", "passed"]
_KINDS: tuple[Kind, ...] = ("secret", "conflict", "duplicate", "passed")
# Each fact is compared with every other, so the time grows with the square of this.
_MOST_FACTS = 20_000
# These are embedded for the review, which takes a few milliseconds each.
_MOST_OBSERVATIONS = 2_000
_WORTH_ASKING = 0.3
_LONGEST_REWRITTEN = 1_000
# The priority of a similar pair is its likeness, plus a little if the earlier fact is important or pinned. The other
# priorities are on the same scale. `_ONE_LIST` is added for two items of one imported list.
_SECRET, _SYNC, _DUPLICATE, _PASSED, _ONE_LIST = 3.0, 2.0, 0.55, 0.45, -1.5
_IMPORTANCE, _PINNED = 0.1, 0.1

# A memory with this tag is not asked about as a secret.
_KEPT_TAG = "credential-kept"
_NOT_ANSWERS = "Nothing was done; give one of each finding's answers, with its tool and arguments."


class ReviewQuestion(NamedTuple):
    kind: Kind
    priority: float
    # The earlier memory comes first.
    records: tuple[Record, ...]
    reason: str
    # Only for a sync's conflict, whose two sides are versions of one memory.
    answers: tuple[Answer, ...] = ()

    @property
    def place(self) -> tuple[int, str]:
        """Its sort key. The priority is rounded, so that settling other questions seldom moves it."""
        return -round(20 * self.priority), " ".join(record.id for record in self.records)

    def shown(self) -> Finding:
        finding: Finding = {
            "kind": self.kind,
            "ids": [record.id for record in self.records],
            "reason": self.reason,
            "memories": [similar.shown(record) for record in self.records],
            "answers": list(self.answers) or _answers(self.kind, self.records[0], self.records[-1]),
        }
        if self.answers:
            finding["from_sync"] = True
        return finding


class Review(NamedTuple):
    questions: list[ReviewQuestion]
    notices: list[str]


async def review_memory(
    memory: "Memory", *, cursor: Name | None = None, namespace: Name | None = None, whole: bool = False
) -> Reviewed:
    """List questions about secrets, similar facts and past dates, each with its possible answers.

    It changes nothing. With `whole`, it returns all the questions in one reply.
    """
    after = paging.key(cursor)
    questions, notices = await find(memory.engine, memory.resolve_namespace(namespace))
    counts = Counter(question.kind for question in questions)
    result: Reviewed = {"status": "ok", "findings": [], "counts": {kind: counts[kind] for kind in _KINDS}}
    add_notice(result, *notices, *await sync_state.problems(memory))
    left = [question for question in questions if after is None or question.place > after]
    if whole:
        result["findings"] = [question.shown() for question in left]
        return result
    # A page starts after the question that its cursor names.
    places = [after, *(question.place for question in left)]
    paging.fill_page("review_memory", result, "findings", zip(places, map(ReviewQuestion.shown, left), strict=False))
    return result


async def settle_findings(
    memory: "Memory",
    answers: Sequence[Mapping[str, Any]],
    *,
    reviewed_at: Time | None = None,
    namespace: Name | None = None,
) -> Settled:
    """Carry out answers to the findings of `review_memory`. One undo token reverses them all.

    An answer is skipped if its memory is gone, or has changed since `reviewed_at`.
    """
    since = times.parse_optional(reviewed_at, "reviewed_at")
    return await memory._add(namespace, lambda draft: settle(draft, answers, since))


async def find(engine: SearchEngine, namespace: str) -> Review:
    """The open questions, by priority. They are cached until the namespace or the day changes."""
    now = times.now()

    def key(table: VectorTable | None) -> object:
        return times.local(now).date(), table and (table.model, table.count)

    def start(snapshot: Snapshot, view: View, table: VectorTable | None) -> Review | list[Record]:
        known_key, known = view.derived.get("review", (None, None))
        if known_key == key(table) and isinstance(known, Review):
            return known
        entities = snapshot.select(Filters(kinds=("entity",), unexpired_at=now), "last_stored")
        return list(islice((each for e in entities for each in verdicts.of_entity(e)), _MOST_OBSERVATIONS + 1))

    def finish(
        observations: list[Record], vectors: Vectors | None, snapshot: Snapshot, view: View, table: Any
    ) -> Review:
        review = _review(snapshot, view, table, observations, vectors, now)
        view.derived["review"] = key(table), review
        return review

    await engine.embed_newest(namespace, for_review=True)
    found = await engine.read_view(namespace, start)
    if isinstance(found, Review):
        return found
    vectors = await engine.embed_if_loaded([observation.content for observation in found])
    return await engine.read_view(namespace, partial(finish, found, vectors))


def settle(draft: Draft, answers: Sequence[Mapping[str, Any]], reviewed_at: datetime | None) -> Settled:
    """Draft what `settle_findings` does."""
    successors: dict[str, str] = {}
    settled = sum(_apply(draft, answer, reviewed_at, successors) for answer in answers)
    result: Settled = {"status": "ok", "settled": settled, "undo": history.token(draft)}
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
            chosen = await judging.ask(
                model, [judging.FactQuestion(each["memories"], each["answers"]) for each in batch]
            )
        except ModelError as error:
            return str(error.__cause__ or error)
        on_batch(batch, chosen)
    return None


def _secret_fields(record: Record) -> dict[str, str]:
    """The fields that hold a credential, each with the credential removed."""
    fields = {}
    for name, held in record.as_dict(TEXT_FIELDS).items():
        value = held if isinstance(held, str) else compact_json(held)
        # What has been taken out already must not count again.
        parts = value.split(credentials.MARK)
        cleaned = [credentials.removed(part) for part in parts] if len(value) > 2 else parts
        if cleaned != parts:
            fields[name] = credentials.MARK.join(cleaned)
    return fields


def _review(
    snapshot: Snapshot,
    view: View,
    table: VectorTable | None,
    observations: list[Record],
    vectors: Vectors | None,
    now: datetime,
) -> Review:
    rows = np.flatnonzero(similarity.current_rows(snapshot, view, now))
    newest = rows[best(view.features["known_at"][rows], _MOST_FACTS)]
    notices = []
    if len(rows) > _MOST_FACTS:
        notices.append(f"Only the newest {_MOST_FACTS:,} facts were compared; {len(rows) - _MOST_FACTS:,} are older.")
    if len(observations) > _MOST_OBSERVATIONS:
        notices.append(f"Only {_MOST_OBSERVATIONS:,} observations of the newest entities were compared.")
    questions = [*_secrets(snapshot), *_sync_conflicts(snapshot)]
    if len(newest):
        facts = FactSet(snapshot, view, table, newest, now)
        duplicates = list(_duplicates(facts))
        copies = {question.records[0].id for question in duplicates}
        others = [
            *_pairs(facts),
            *_passed(facts, now),
            *_with_observations(snapshot, view, facts, observations, vectors),
        ]
        # Other questions are asked only about the copy that stays.
        questions += duplicates + [q for q in others if copies.isdisjoint(record.id for record in q.records)]
    return Review(sorted(questions, key=lambda question: question.place), notices)


def _secrets(snapshot: Snapshot) -> Iterator[ReviewQuestion]:
    reason = "It seems to hold a credential. Its history keeps that unless it is erased."
    for record in snapshot.stream(Filters()):
        if _KEPT_TAG not in record.tags and _secret_fields(record):
            yield ReviewQuestion("secret", _SECRET, (record,), reason)


def _sync_conflicts(snapshot: Snapshot) -> Iterator[ReviewQuestion]:
    for conflict in sync_state.open_conflicts(snapshot):
        yield ReviewQuestion("conflict", _SYNC, tuple(conflict.sides), conflict.reason, tuple(conflict.answers))


def _duplicates(facts: FactSet) -> Iterator[ReviewQuestion]:
    groups: dict[object, list[Record]] = defaultdict(list)
    for place in range(len(facts.rows)):
        record = facts.record(place)
        groups[_identity(record)].append(record)
    for *copies, kept in groups.values():
        for copy in copies:
            are_as_dated = len({(r.starts_at, r.ends_at, r.repeats) for r in (copy, kept)} - {(None,) * 3}) < 2
            if are_as_dated and not similarity.are_judged(copy, kept):
                yield ReviewQuestion("duplicate", _DUPLICATE, (copy, kept), "They have the same text.")


def _identity(record: Record) -> object:
    # The same thing can happen twice, and two people can each say it of themselves.
    moment = record.occurred_at if record.kind == "episodic" else None
    return verdicts.plain_text(record), folded(record.author or ""), record.written_by, moment


def _pairs(facts: FactSet) -> Iterator[ReviewQuestion]:
    pairs = {pair[:2]: pair for pair in facts.pairs(range(len(facts.rows)), _WORTH_ASKING)}
    for pair in filter(facts.is_open, pairs.values()):
        earlier, later = facts.record(pair.earlier), facts.record(pair.later)
        is_said_twice = verdicts.plain_text(earlier) == verdicts.plain_text(later)
        if not is_said_twice or (earlier.starts_at, earlier.ends_at) != (later.starts_at, later.ends_at):
            yield _about_pair(earlier, later, pair.likeness)


def _with_observations(
    snapshot: Snapshot, view: View, facts: FactSet, observations: list[Record], vectors: Vectors | None
) -> Iterator[ReviewQuestion]:
    if not observations:
        return
    scores = facts.likeness_to([observation.content for observation in observations], vectors) - similarity.by_chance(
        view
    )
    nearest = scores.argmax(axis=1).tolist()
    numbers = [number for number, place in enumerate(nearest) if scores[number, place] >= _WORTH_ASKING]
    for number, observation in zip(numbers, verdicts.dated(snapshot, [observations[n] for n in numbers]), strict=True):
        fact = facts.record(nearest[number])
        if not similarity.are_judged(observation, fact):
            earlier, later = sorted((observation, fact), key=lambda record: record.known_at)
            yield _about_pair(earlier, later, float(scores[number, nearest[number]]))


def _about_pair(earlier: Record, later: Record, likeness: float) -> ReviewQuestion:
    priority = likeness + _IMPORTANCE * earlier.importance + _PINNED * earlier.pinned
    # The items under one heading of a file share their topic because they are a list.
    files = {
        record.metadata.get("file") if "file" in record.metadata else record.id
        for record in (earlier, later)
        if isinstance(record.metadata.get("file", ""), str)
    }
    is_as_dated = times.wall_clock(earlier.occurred_at).date() == times.wall_clock(later.occurred_at).date()
    if len(files) == 1 and earlier.topic == later.topic and is_as_dated:
        priority += _ONE_LIST
    reason = "They are alike. Does one replace the other?"
    if _entity_of(earlier) or _entity_of(later):
        reason += " One is an observation of an entity; no answer touches the rest of that entity."
    return ReviewQuestion("conflict", priority, (earlier, later), reason)


def _passed(facts: FactSet, now: datetime) -> Iterator[ReviewQuestion]:
    for place in np.flatnonzero(timing.is_behind(facts.features, now) & ~facts.features["is_event"]).tolist():
        record = facts.record(place)
        if day := schedule.names_day(record, now):
            reason = f"It names {day}, which is past. Did that day end it, or begin it?"
            yield ReviewQuestion("passed", _PASSED + _PINNED * record.pinned, (record,), reason)


def _answers(kind: Kind, earlier: Record, later: Record) -> list[Answer]:
    if kind == "secret":
        return _answers_to_secret(earlier)
    if kind == "passed":
        day = schedule.names_day(earlier, times.now())
        return [update("It is over", earlier.id, ends_at=day), update("It holds since then", earlier.id, starts_at=day)]
    if kind == "duplicate":
        return [
            update("Keep one", later.id, supersedes=earlier.id),
            update("Keep both", later.id, also_true=earlier.id),
        ]
    # An observation cannot be updated. So its entity does the superseding, and the other fact holds `also_true`.
    holder, other = (earlier, later) if _entity_of(later) else (later, earlier)
    return [
        update("The later replaces the earlier", _entity_of(later) or later.id, supersedes=earlier.id),
        update("Both are true", holder.id, also_true=other.id),
        update("Only the earlier is true", _entity_of(earlier) or earlier.id, supersedes=later.id),
    ]


def _entity_of(record: Record) -> str | None:
    owner = entity_records.owner_id(record.id)
    return owner if owner in record.derived_from else None


def _answers_to_secret(record: Record) -> list[Answer]:
    answers: list[Answer] = [
        {"label": "Delete it", "tool": "delete_memory", "arguments": {"id": record.id}},
        {"label": "Erase it for good", "tool": "delete_memory", "arguments": {"id": record.id, "erase": True}},
    ]
    fields = _secret_fields(record)
    is_rewritable = fields.keys() <= {"content", "source"} and record.kind != "entity"
    left = text.content_words(fields.get("content", record.content).replace(credentials.MARK, ""))
    if is_rewritable and len(left) > 3 and len(compact_json(fields)) <= _LONGEST_REWRITTEN:
        answers.insert(0, update("Take the credential out", record.id, **fields))
    # The answer repeats the tags, so it would show a credential among them.
    if "tags" not in fields and len(record.tags) < limits.TAGS:
        answers.append(update("Keep it", record.id, tags=[*record.tags, _KEPT_TAG]))
    return answers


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
    if id in superseded or not all(
        _is_unchanged(draft, each, reviewed_at, arguments.get("revision")) for each in named
    ):
        return False
    if tool == "delete_memory":
        delete_all(draft, [id])
    else:
        storing.update(draft, id, arguments)
        successors.update((old, id) for old in superseded if draft.get(old) is None)
    return True


def _is_unchanged(draft: Draft, id: str, reviewed_at: datetime | None, revision: int | None) -> bool:
    if revision:
        return bool(draft.snapshot.revisions(id))
    record = verdicts.resolve(draft, id)
    if record is None or record.kind not in MEMORY_TYPES:
        return False
    before = draft.snapshot.get(id)
    return not (reviewed_at and before and reviewed_at < before.updated_at <= times.now())
