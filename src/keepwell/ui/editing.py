"""The page's writes. Each can be undone, and none loses what the person was not shown."""

from dataclasses import replace

from keepwell.details import Entity, Relation
from keepwell.errors import InvalidInput
from keepwell.memory import Memory
from keepwell.model import Record
from keepwell.operations import deleting, records
from keepwell.operations.arguments import Content, Json, Name, Positive, Relations, Texts
from keepwell.operations.entities import entity_records
from keepwell.operations.operation import checked, operation
from keepwell.operations.past import undo
from keepwell.results import Deleted, Fields, Result, Stored, Updated
from keepwell.storage.draft import Draft
from keepwell.storage.index import overview
from keepwell.ui.watching import watched


class _Undoable(Result):
    undo: str


class _StoredAlready(Exception):
    """Its argument is the id of the memory that has the same text."""


class Editing(Memory):
    @operation
    async def add_memory(
        self, content: Content, fields: Json | None = None, *, namespace: Name | None = None
    ) -> Fields:
        """As `store_memory`, except that a repeat changes nothing: it only gives the earlier memory's id."""
        tokens = []

        def refuse_a_repeat(draft: Draft, result: Stored) -> None:
            # A compression that follows the write passes here too.
            if "created" not in result:
                return
            if not result["created"]:
                raise _StoredAlready(result["id"])
            tokens.append(draft.undo)

        arguments = checked(Memory.store_memory, {**(fields or {}), "content": content, "namespace": namespace})
        try:
            stored = await watched(self, refuse_a_repeat).store_memory(**arguments)
        except _StoredAlready as repeat:
            return {"status": "ok", "id": repeat.args[0], "created": False}
        return {**stored, "undo": tokens[-1]}

    @operation
    async def bring_back(
        self,
        id: Name,
        revision: Positive,
        if_revision: Positive,
        content: Content | None = None,
        fields: Json | None = None,
        *,
        namespace: Name | None = None,
    ) -> Updated:
        """Restore a revision, with any edits. What went with a deleted memory returns with it, as after an undo."""
        given = {"id": id, "revision": revision, "if_revision": if_revision, "content": content, "namespace": namespace}
        arguments = checked(Memory.update_memory, {**(fields or {}), **given})
        return await watched(self, lambda draft, _: _reattach(draft, id)).update_memory(**arguments)

    @operation
    async def add_to_entity(
        self,
        id: Name,
        observations: Texts | None = None,
        relations: Relations | None = None,
        *,
        namespace: Name | None = None,
    ) -> _Undoable:
        """Unlike `store_entity`, it fails if the entity has been deleted meanwhile."""
        links = tuple(map(Relation.from_dict, relations or ()))

        def decide(draft: Draft) -> _Undoable:
            name = entity_record(records.current(draft.snapshot, id)).entity.name
            entity_records.merge(draft, Entity(name, observations=tuple(observations or ()), relations=links))
            return {"status": "ok", "undo": undo.token(draft)}

        return await self._add(namespace, decide)

    @operation
    async def delete_selected(self, ids: Texts, *, namespace: Name | None = None) -> Deleted:
        """Delete memories in one commit, so that one undo brings all of them back."""

        def decide(draft: Draft) -> Deleted:
            return deleting.delete_all(draft, [records.current(draft.snapshot, id).id for id in dict.fromkeys(ids)])

        return await self._write(namespace, decide)


def entity_record(record: Record) -> Record:
    """The record, which must be an entity's."""
    if record.kind != "entity":
        raise InvalidInput(f"{record.id} is not an entity; open it as a memory.")
    return record


def _reattach(draft: Draft, id: str) -> None:
    """Put back what the commit that deleted a memory took from other records on its account."""
    snapshot, record = draft.snapshot, draft.get(id)
    deletion = snapshot.revisions(id)[-1]
    if deletion.shown or record is None:
        return
    for copy in snapshot.attached_ids(id):
        last = snapshot.revisions(copy)[-1]
        if last.seq == deletion.seq and last.record:
            draft.bring_back(copy, last.ref)
    if record.kind != "entity":
        return
    for _, _, source in overview.changed_in(snapshot, deletion.seq):
        if source and source.kind == "entity" and source.id != id:
            _relink(draft, source, record.key)


def _relink(draft: Draft, earlier: Record, target_key: str) -> None:
    """Give an entity the relations to one target that it had in an earlier revision."""
    lost = tuple(relation for relation in earlier.entity.relations if relation.target_key == target_key)
    known = draft.get(earlier.id)
    if lost and known:
        entity_records.merge(draft, Entity(known.entity.name, relations=lost))
    elif lost and not entity_records.is_node(earlier):
        # It existed only to hold relations, and went with its last.
        entity_records.save(draft, None, replace(earlier.entity, relations=lost))
