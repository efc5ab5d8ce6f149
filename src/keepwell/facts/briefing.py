"""The briefing: which memories a new conversation needs most."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keepwell import times
from keepwell.facts import schedule, similarity
from keepwell.facts.similarity import FactSet
from keepwell.language import text
from keepwell.model import Filters, Record
from keepwell.operations import listing, sync_state
from keepwell.operations.arguments import Name, Positive, QueryText, Time
from keepwell.prompts import context
from keepwell.prompts.context import Item
from keepwell.results import Context, add_notice
from keepwell.search import timing
from keepwell.search.arrays import Rows, Scores, best
from keepwell.search.engine import SearchEngine
from keepwell.search.hits import Match
from keepwell.search.vectors import VectorTable
from keepwell.search.view import View
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

# How many facts are considered, apart from those that are pinned or say who the user is.
_CONSIDERED = 200
_RELEVANT, _RECENT = 10, 10
# No line of context takes fewer tokens than this.
_TOKENS_PER_LINE = 10
_TOKENS_PER_TOPIC, _TOPIC_CHARS, _NEAR_TOPICS = 60, 60, 30
_CLOCK_SLACK = timedelta(days=1)
_COMING_DAYS = 60
# A weekly class is always coming up, so it gives way to what happens once within this many days.
_ROUTINE_DAYS = 14
# A name that starts this share of the facts is taken for the user's.
_OWN_NAME_SHARE = 0.25
# What each of these adds to a fact's importance.
_WORTH = {
    "user": 0.16,
    "rule": 0.08,
    "new": 0.15,
    "first": 0.05,
    "changed": 0.08,
    "ahead": 0.08,
    "behind": -0.25,
    "event": -0.3,
}


class BriefingFact(NamedTuple):
    """A memory that holds now and is no message or entity."""

    namespace: str
    record: Record
    # A later fact that is close to it and that nobody has judged, and a change that is announced to replace it.
    later: str | None
    successor: Record | None
    # In how many days its time comes or ends, if that is soon.
    days_ahead: float | None
    is_about_user: bool
    # It states a preference or a rule.
    is_rule: bool
    worth: float


async def get_context(
    memory: "Memory",
    query: QueryText | None = None,
    max_tokens: Positive = 1_500,
    *,
    as_of: Time | None = None,
    namespace: Name | None = None,
) -> Context:
    """Get a briefing as one block of text. It leaves out what has been superseded or has ended.

    It holds what is pinned, who the user is, their preferences, what is coming up, known entities, and the memories
    that are recent or relevant to `query`.
    """
    namespaces = memory.readable_namespaces(namespace)
    result, _ = await with_left_out(memory, namespaces, (query or "").strip(), max_tokens, *times.viewpoint(as_of))
    return result


async def current_facts(
    engine: SearchEngine,
    namespaces: Sequence[str],
    now: datetime,
    as_of: datetime | None = None,
    most: int = _CONSIDERED,
) -> list[BriefingFact]:
    """The pinned facts, those about who the user is, and the `most` best others. It never waits for a model."""
    facts = []
    for name in namespaces:
        facts += await engine.read_view(name, partial(_top_facts, now, as_of, most))
    return sorted(facts, key=lambda fact: (not fact.record.pinned, not _is_bio(fact.record), -fact.worth))


def profile(facts: Iterable[BriefingFact], caller: str | None) -> list[BriefingFact]:
    """The facts in the order that answers "who am I": by heading, with those that colleagues wrote last."""
    lasting = [fact for fact in facts if fact.record.kind == "long_term" or fact.record.pinned]
    return sorted(
        lasting, key=lambda fact: (fact.record.written_by not in (None, caller), context.HEADINGS.index(_heading(fact)))
    )


async def with_left_out(
    memory: "Memory", namespaces: list[str], query: str, max_tokens: int, now: datetime, as_of: datetime | None
) -> tuple[Context, list[str]]:
    """The briefing, and the ids of the memories that did not fit in it, the most needed first."""
    filters = Filters(unexpired_at=now, known_by=as_of)
    result: Context = {"status": "ok", "context": "", "ids": []}
    most = min(max_tokens // _TOKENS_PER_LINE + 1, 2_000)
    groups: dict[str, list[Item]] = {name: [] for name in context.SHARES}
    hits: list[Match] = []
    if query:
        found = await memory.engine.search(namespaces, query, filters, _NEAR_TOPICS, now=now)
        hits = [hit for hit in found.hits or found.nearest if not hit.record.has_ended(now)]
        groups["relevant"] = [_relevant(hit, now) for hit in hits[:_RELEVANT] if found.hits]
        add_notice(result, *found.notices)

    facts = await current_facts(memory.engine, namespaces, now, as_of, max(most, _CONSIDERED))
    items = {fact.record.id: _item(fact, now) for fact in facts}
    for fact in facts:
        if group := _group(fact):
            groups[group].append(items[fact.record.id])
        if group == "coming" and fact.record.kind == "long_term":
            groups["important"].append(items[fact.record.id])
    groups["coming"].sort(key=lambda item: (item.days_ahead or 0) + _ROUTINE_DAYS * (item.record.repeats == "weekly"))
    pinned, entities = replace(filters, pinned_only=True), replace(filters, kinds=("entity",))
    for group, chosen in {"pinned": pinned, "entities": entities}.items():
        for name in namespaces:
            held = await memory.store.read(name, partial(_most_important, filters=chosen, count=most))
            groups[group] += [Item(record) for record in held if record.id not in items and not record.has_ended(now)]
    groups["recent"] = [items.get(record.id) or Item(record) for record in await _recent(memory, namespaces, filters)]

    result["context"], result["ids"], sections = context.render(groups, items, max_tokens)
    if sections:
        result["sections"] = sections
    elif any(groups.values()):
        add_notice(result, f"No memory fits in {max_tokens} tokens; raise max_tokens.")
    for group, what in (("pinned", "pinned memories"), ("bio", "facts about the user")):
        left_out = {item.record.id for item in groups[group]} - set(result["ids"])
        if left_out:
            add_notice(result, f"{len(left_out):,} more {what} do not fit; raise max_tokens.")
    add_notice(result, *await sync_state.notices(memory, namespaces[0]))
    commonest = [topic for topic, _ in Counter(fact.record.topic for fact in facts).most_common()]
    topics = dict.fromkeys([*(hit.record.topic for hit in hits), *commonest])
    if shown := [topic for topic in topics if topic and len(topic) <= _TOPIC_CHARS]:
        result["topics"] = shown[: max_tokens // _TOKENS_PER_TOPIC]
    wanted = dict.fromkeys(item.record.id for group in groups.values() for item in group)
    included = set(result["ids"])
    return result, [id for id in wanted if id not in included]


def _top_facts(
    now: datetime, as_of: datetime | None, most: int, snapshot: Snapshot, view: View, table: VectorTable | None
) -> list[BriefingFact]:
    rows = np.flatnonzero(similarity.current_rows(snapshot, view, now, as_of))
    if not len(rows):
        return []
    features = view.features[rows]
    days, is_about_user = timing.days_ahead(features, now), _is_about_user(view, rows)
    worth = _worth(snapshot, view, rows, is_about_user, now)
    is_core = features["pinned"] | features["is_bio"]
    soonest = best(-np.nan_to_num(days, nan=np.inf), _RECENT)
    chosen = np.union1d(np.flatnonzero(is_core), best(worth - 10 * is_core, most))
    chosen = np.union1d(chosen, soonest[days[soonest] <= _COMING_DAYS])
    compared = np.union1d(chosen, best(features["known_at"], similarity.ALL_COMPARED))
    near = FactSet.of(snapshot, view, table, rows[compared], now)
    places = {near.places[int(features["ordinal"][place])]: place for place in compared.tolist()}
    wanted = [near.places[ordinal] for ordinal in features["ordinal"][chosen].tolist()]
    laters: dict[int, int] = {}
    for pair in filter(near.is_open, near.ordered_pairs(wanted)):
        laters.setdefault(pair.earlier, pair.later)
    successors = {id: new for id, new in view.announced(snapshot).items() if as_of is None or new.known_at <= as_of}
    announcing = [int(view.features["ordinal"][view.first_row(snapshot, new.id)]) for new in successors.values()]
    facts = []
    for own in dict.fromkeys([*wanted, *laters.values(), *(near.places[o] for o in announcing if o in near.places)]):
        record, place = near.record(own), places[own]
        facts.append(
            BriefingFact(
                snapshot.namespace,
                record,
                later=near.record(laters[own]).id if own in laters else None,
                successor=successors.get(record.id),
                days_ahead=float(days[place]) if days[place] <= _COMING_DAYS else None,
                is_about_user=bool(features["is_about_user"][place]),
                is_rule=bool(features["is_preference"][place]),
                worth=float(worth[place]),
            )
        )
    return facts


def _is_about_user(view: View, rows: Rows) -> Scores:
    subjects = view.features["subject"][rows]
    names, counts = np.unique(subjects[subjects != 0], return_counts=True)
    is_named = np.isin(subjects, names[counts >= _OWN_NAME_SHARE * len(rows)])
    scores: Scores = (view.features["is_about_user"][rows] | is_named).astype(float)
    return scores


def _worth(snapshot: Snapshot, view: View, rows: Rows, is_about_user: Scores, now: datetime) -> Scores:
    features = view.features[rows]
    age = np.argsort(np.argsort(np.maximum(features["known_at"], features["confirmed_at"]), kind="stable"))
    parts = {
        "user": is_about_user,
        "rule": features["is_preference"],
        "new": age / len(rows),
        # People begin by saying who they are.
        "first": 0.5 ** (age / 3),
        # Someone has taken the trouble to keep it up to date.
        "changed": np.isin(features["ref"], index.superseding_refs(snapshot)),
        "ahead": (timing.days_ahead(features, now) <= _COMING_DAYS) & (features["repeats"] == 0),
        "behind": timing.is_behind(features, now),
        "event": features["is_event"],
    }
    worth: Scores = features["importance"] + sum(_WORTH[name] * part for name, part in parts.items())
    return worth


def _most_important(snapshot: Snapshot, filters: Filters, count: int) -> list[Record]:
    return list(snapshot.select(filters, "most_important", count))


async def _recent(memory: "Memory", namespaces: list[str], filters: Filters) -> list[Record]:
    now = filters.unexpired_at or times.now()
    entries = []
    for kinds, count in ((("short_term", "episodic"), _RECENT), (("long_term",), 3)):
        chosen = replace(filters, kinds=kinds, until=now + _CLOCK_SLACK)
        read = partial(listing.page, filters=chosen, order="newest", count=count, after=None)
        entries += [entry for name in namespaces for entry in await memory.store.read(name, read)]
    entries.sort(key=lambda entry: entry.place, reverse=True)
    return [entry.record for entry in entries if not entry.record.has_ended(now)]


def _is_bio(record: Record) -> bool:
    return (record.category or "").casefold() == "core_bio"


def _group(fact: BriefingFact) -> str | None:
    if fact.record.pinned:
        return "pinned"
    if _is_bio(fact.record):
        return "bio"
    if fact.days_ahead is not None:
        return "coming"
    return "important" if fact.record.kind == "long_term" else None


def _heading(fact: BriefingFact) -> str:
    if fact.record.pinned:
        return context.PINNED
    if fact.days_ahead is not None:
        return context.COMING
    if fact.record.kind != "long_term" and not _is_bio(fact.record):
        return context.RECENT
    if fact.is_rule and not _is_bio(fact.record):
        return context.RULES
    if _is_bio(fact.record) or fact.is_about_user:
        return context.ABOUT
    return context.OTHER


def _item(fact: BriefingFact, now: datetime) -> Item:
    record = fact.record
    marks = _marks(record, now, fact.later, fact.successor)
    return Item(record, None, _heading(fact), marks, fact.days_ahead)


def _relevant(hit: Match, now: datetime) -> Item:
    span = hit.span if len(hit.record.content) > text.PASSAGE_WIDTH else None
    return Item(hit.record, span, None, _marks(hit.record, now, hit.later, hit.successor))


def _marks(record: Record, now: datetime, later: str | None, successor: Record | None) -> dict[str, object]:
    marks: dict[str, object] = {**record.as_dict(("starts_at", "ends_at", "repeats")), **schedule.marks(record, now)}
    if successor:
        marks |= {"will_be_replaced_by": successor.id, "replaced_at": successor.starts_at}
    elif later:
        marks["later"] = later
    return marks
