"""Verdicts on two facts: that one replaces the other, or that both are true.

A verdict can also be about one observation of an entity. For that, each observation has an id of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from keepwell import limits
from keepwell.errors import InvalidInput, NotFound
from keepwell.facts.similarity import pair_digest
from keepwell.keys import compact_json, folded
from keepwell.model import Record
from keepwell.operations import entity_records, history, records
from keepwell.operations.arguments import distinct
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

# The newest are kept. A fact is only ever asked about beside its few nearest.
_VERDICTS_KEPT = 200
_QUOTED = 160


def of_entity(entity: Record, span: tuple[int, int] | None = None) -> Iterator[Record]:
    """An entity's observations as memories, with its dates. With `span`, only those in that part of its text."""
    for observation in entity.entity.observations:
        start = entity.content.find(observation) if span else 0
        if span is None or (start < span[1] and span[0] < start + len(observation)):
            yield Record(
                id=entity_records.part_id(entity.id, observation),
                kind="long_term",
                content=f"{entity.entity.name}: {observation}",
                created_at=entity.created_at,
                updated_at=entity.updated_at,
                occurred_at=entity.occurred_at,
                derived_from=(entity.id,),
                written_by=entity.written_by,
            )


def find(entity: Record | None, id: str) -> Record | None:
    """The entity's observation with this id, if it has one."""
    if entity is None or entity.kind != "entity":
        return None
    return next((observation for observation in of_entity(entity) if observation.id == id), None)


def resolve(source: Snapshot | Draft, id: str) -> Record | None:
    """The current memory or observation with this id."""
    return source.get(id) or find(source.get(entity_records.owner_id(id) or ""), id)


def text_of(entity: Record, observation: Record) -> str:
    """An observation's text, without the entity's name in front."""
    return observation.content.removeprefix(f"{entity.entity.name}: ")


def dated(snapshot: Snapshot, observations: list[Record]) -> list[Record]:
    """The observations, each with the date of the revision that added it. This is slow, so use it on few."""
    histories: dict[str, list[Record]] = {}
    found = []
    for observation in observations:
        (owner,) = observation.derived_from
        if owner not in histories:
            histories[owner] = [revision.record for revision in snapshot.revisions(owner) if revision.record]
        holders = (old for old in histories[owner] if text_of(old, observation) in old.entity.observations)
        first = next(holders, None)
        if first and first.updated_at != first.created_at:
            found.append(replace(observation, created_at=first.updated_at, occurred_at=first.updated_at))
        else:
            found.append(observation)
    return found


def apply(
    draft: Draft, record: Record, supersedes: Sequence[str], also_true: Sequence[str], *, at_once: bool = False
) -> tuple[Record, list[str]]:
    """Draft a caller's verdicts. Returns the memory as it then is, and sentences that say what happened."""
    for id in set(supersedes) & set(also_true):
        raise InvalidInput(f"{id} is in both supersedes and also_true; give it in one.")
    notices = []
    for id in supersedes:
        record, notice = _supersede(draft, record, id, at_once)
        notices.append(notice)
    for id in also_true:
        record, notice = _keep_both(draft, record, id)
        notices.append(notice)
    return record, notices


def take_back(draft: Draft, id: str, other_id: str) -> None:
    """Remove any verdict on two memories, so that a review may ask again. If `id` replaced the other, restore that."""
    last = draft.snapshot.revisions(other_id)[-1:]
    if last and last[0].successor == id and last[0].record:
        draft.bring_back(other_id, last[0].ref)
    for own, other in ((id, other_id), (other_id, id)):
        if record := draft.get(own):
            fields = {
                "also_true": {judged: texts for judged, texts in record.also_true.items() if judged != other},
                "will_supersede": tuple(waiting for waiting in record.will_supersede if waiting != other),
            }
            records.revise(draft, record, fields)
    if draft.is_empty:
        raise NotFound("That verdict no longer stands, so there is nothing to take back.")


def plain_text(record: Record) -> str:
    """A memory's text, ignoring case and spacing."""
    return " ".join(record.content.casefold().split())


def can_confirm(record: Record) -> bool:
    """Storing an event or a dated fact again says nothing new."""
    return record.kind != "episodic" and record.occurred_at == record.created_at


def confirm(draft: Draft, id: str) -> None:
    """Record that a fact was stored again, so that it counts as later than similar facts."""
    record = draft.get(id)
    # A colleague's memory is theirs to change.
    if record and record.written_by == draft.by:
        records.revise(draft, record, {"confirmed_at": draft.now})


def _supersede(draft: Draft, record: Record, id: str, at_once: bool) -> tuple[Record, str]:
    old = _detach_observation(draft, id)
    if old is None:
        if id == record.id or records.revisions(draft.snapshot, id)[-1].successor == record.id:
            return record, ""
        old = records.drafted(draft, id)
    if old.kind == "entity":
        raise InvalidInput(f"{id} is an entity; supersede one observation by its own id, or use store_entity.")
    # An observation has just left its entity, and that may be this record.
    record = draft.get(record.id) or record
    fields = _inherited(old, record)
    # When an announced change is itself moved, what it was to replace waits for the new day.
    waiting = [other for other in old.will_supersede if not old.has_started(draft.now) and not at_once]
    waiting = [*record.will_supersede, *(waiting if record.starts_at else ())]
    is_announced = not at_once and _is_announced(record, old)
    waiting = [other for other in waiting if other not in (id, record.id)] + [id] * is_announced
    fields["will_supersede"] = tuple(dict.fromkeys(waiting))
    fields["also_true"] = {other: texts for other, texts in record.also_true.items() if other != id}
    record = records.revise(draft, record, fields)
    if record.id in old.will_supersede:
        records.revise(draft, old, {"will_supersede": tuple(set(old.will_supersede) - {record.id})})
    if is_announced and not record.has_started(draft.now):
        # Hiding it later takes no commit, so a token's right to do so is checked now.
        draft.require_right_to(old)
        return record, f"{id} stays current until {record.starts_at}, and is replaced then; at_once replaces it now."
    history.hide_as_superseded(draft, id, record.id)
    return record, f"{id} is replaced, as of now; it said {compact_json(records.brief(old, _QUOTED)['content'])}."


def _is_announced(new: Record, old: Record) -> bool:
    """Whether the new fact replaces the old one only from its start date.

    A rent that rises in May stays the same until May. But an operation that is moved to May is at once no longer in
    March.
    """
    start = new.start
    said_at = new.known_at
    if start is None or start <= said_at or plain_text(new) == plain_text(old):
        return False
    holds = old.has_started(max(said_at, old.known_at)) and old.occurred_at <= max(new.updated_at, old.created_at)
    return holds and old.ends_at is None


def _inherited(old: Record, new: Record) -> dict[str, Any]:
    """The fields that the new fact takes over from the old. A duplicate gives it all that describes it."""
    if new.kind == "entity":
        return {}
    fields: dict[str, Any] = {name: getattr(new, name) or getattr(old, name) for name in ("topic", "cues")}
    if plain_text(old) == plain_text(new):
        other_topic = [old.topic] if old.topic and folded(old.topic) != folded(fields["topic"]) else []
        fields["cues"] = distinct([*new.cues, *old.cues, *other_topic])[: limits.TAGS]
        fields["tags"] = distinct([*new.tags, *old.tags])[: limits.TAGS]
        fields["importance"] = max(old.importance, new.importance)
        fields |= {name: getattr(new, name) or getattr(old, name) for name in ("category", "source", "quality")}
        fields["metadata"] = {**old.metadata, **new.metadata}
        fields["also_true"] = {**old.also_true, **new.also_true}
        if not (new.starts_at or new.ends_at):
            fields |= {name: getattr(old, name) for name in ("starts_at", "ends_at", "repeats")}
    elif old.category == "core_bio":
        fields["category"] = new.category or old.category
    return fields | {"pinned": new.pinned or old.pinned}


def _detach_observation(draft: Draft, id: str) -> Record | None:
    """Turn an observation into a memory, so that it can be superseded. None if the id is not an observation's."""
    entity = draft.get(entity_records.owner_id(id) or "")
    observation = find(entity, id)
    if entity is None or observation is None:
        return None
    gone = text_of(entity, observation)
    kept = tuple(other for other in entity.entity.observations if other != gone)
    (observation,) = dated(draft.snapshot, [observation])
    entity_records.save(draft, entity, replace(entity.entity, observations=kept))
    return draft.put(observation, "created")


def _keep_both(draft: Draft, record: Record, id: str) -> tuple[Record, str]:
    if id == record.id:
        raise InvalidInput("also_true names this memory itself; give the id of the other one.")
    other = resolve(draft, id)
    notice = ""
    if other is None:
        last = records.revisions(draft.snapshot, id)[-1]
        if last.successor != record.id or last.record is None:
            raise NotFound(f"The memory {id} was {last.change}, so there is nothing to judge.")
        other, notice = last.record, f"{id} is current again."
        draft.bring_back(id, last.ref)
    elif record.id in other.will_supersede:
        records.revise(draft, other, {"will_supersede": tuple(set(other.will_supersede) - {record.id})})
    verdicts = {**record.also_true, id: pair_digest(record.content, other.content)}
    fields = {
        "also_true": dict(list(verdicts.items())[-_VERDICTS_KEPT:]),
        "will_supersede": tuple(waiting for waiting in record.will_supersede if waiting != id),
    }
    return records.revise(draft, record, fields), notice
