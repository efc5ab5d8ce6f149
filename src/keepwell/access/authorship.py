"""Signing what a caller writes, and refusing changes that it may not make. Every caller's write is drafted here."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import islice

from keepwell.access.grants import Grant
from keepwell.errors import AccessDenied
from keepwell.model import HIDING_CHANGES, Change, Filters, Record
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Order, Snapshot

_RULE = "Nothing was done, because this token may change only what it wrote"


class SignedDraft(Draft):
    """A draft by the holder of `grant`, or by the store's owner if that is None."""

    def __init__(self, snapshot: Snapshot, now: datetime, grant: Grant | None) -> None:
        super().__init__(snapshot, now)
        self._grant = grant
        self.by = grant.name if grant else None
        self._only_own = grant is not None and grant.only_own

    def put(self, record: Record, change: str = "updated") -> Record:
        """New words get the caller's name. Words that are only kept, copied or brought back keep their writer's."""
        writers = [
            _signature(source)
            for source in self._sources(record, change)
            if source and _has_all_words_of(source, record)
        ]
        if _signature(record) not in writers:
            own = (self.by, self._grant.id if self._grant else None)
            name, token_id = next(iter(writers), own)
            record = replace(record, written_by=name, token_id=token_id)
        return super().put(record, change)

    def with_key(self, key: str, occurred_at: datetime | None = None) -> Iterator[Record]:
        """Leaves out a colleague's memory of the same words: two who say "I prefer tabs" state two facts."""
        for record in super().with_key(key, occurred_at):
            is_colleagues = self.by is not None and record.written_by not in (None, self.by)
            if record.kind == "entity" or (self._may_change(record) and not is_colleagues):
                yield record

    def first(self, kinds: tuple[str, ...], order: Order, count: int) -> list[Record]:
        """Limits choose from these what to drop, so a contributor makes room among its own records."""
        if not self._only_own:
            return super().first(kinds, order, count)
        stored = self.snapshot.select(Filters(kinds=kinds, written_by=self.by), order)
        own = list(islice((r for r in stored if self._may_change(r) and not self.touches(r.id)), count))
        if not own:
            raise AccessDenied(f"{_RULE}, and others' memories fill the room that there is for this one.")
        return own + [record for record in self.written() if record.kind in kinds]

    def check(self) -> None:
        """Raise if the finished draft changes anything that the caller may not."""
        if not self._only_own:
            return
        for change in self._changes.values():
            for record in self._affected_by(change):
                self.require_right_to(record)
        for ref in self.blanks:
            self.require_right_to(self.snapshot.body(ref))

    def require_right_to(self, record: Record | None) -> None:
        # A sync's note on a memory has no text and no writer, and goes wherever that memory goes.
        if record is None or record.kind == "sync" or self._may_change(record):
            return
        if record.written_by is None:
            writer = "was written by the store's owner"
        elif record.written_by == self.by:
            writer = f"was written with another token called {self.by}"
        else:
            writer = f"was written by {record.written_by}"
        remedy = "add a memory of your own instead"
        if record.kind in ("session", "checkpoint"):
            remedy = "use one under another name"
        raise AccessDenied(f"{_RULE}, and {_describe(record)} {writer}; {remedy}, or ask someone with a --write token.")

    def _sources(self, record: Record, change: str) -> Iterator[Record | None]:
        """The bodies that a record can have been made from."""
        if change == "created":
            return
        yield self.get(record.id)
        if record.kind == "buffered":
            yield self.get(record.id.partition("~")[0])
        if change == "restored":
            # Its own past, that of a memory which it superseded, or a session's copy of it.
            for id in (record.id, *record.derived_from[-1:], *self.snapshot.attached_ids(record.id)):
                yield from (revision.record for revision in self.snapshot.revisions(id))

    def _affected_by(self, change: Change) -> Iterator[Record | None]:
        """The records that one change replaces, hides, brings back or takes the name of."""
        if change.change == "expired":
            # The owner's retention period does this, whoever happens to write next.
            return
        before = self.snapshot.get(change.id)
        after = None if change.change in HIDING_CHANGES else self.get(change.id)
        record = before or after
        if record and record.kind == "buffered" and self._has_saved(record.session):
            return
        yield before
        yield after
        if not before and change.change != "created":
            # It is hidden now, and whoever wrote it last may not be who wrote the revision that comes back.
            yield from (revision.record for revision in self.snapshot.revisions(change.id)[-1:])
        if after and after.kind == "checkpoint":
            # A name finds the newest checkpoint that has it.
            yield from (r for r in self.snapshot.select(Filters(kinds=("checkpoint",))) if r.content == after.content)

    def _has_saved(self, session: str | None) -> bool:
        """Whether the caller saved this session. It may then renew or drop the session's copies of anyone's items."""
        marks = [*self.snapshot.select(Filters(kinds=("session",), session=session))]
        marks = marks or [r for r in self.written() if r.kind == "session" and r.session == session]
        return any(map(self._may_change, marks))

    def _may_change(self, record: Record) -> bool:
        return self._grant is None or not self._only_own or self._grant.may_change(record)


def _signature(record: Record) -> tuple[str | None, str | None]:
    return record.written_by, record.token_id


def _has_all_words_of(source: Record, record: Record) -> bool:
    """Whether the record has no words that the source lacks."""
    if record.kind == source.kind == "entity":
        is_longer = len(record.entity.observations) > len(source.entity.observations)
        return not is_longer and source.entity.merged(record.entity) == source.entity
    return source.content == record.content


def _describe(record: Record) -> str:
    if record.kind == "entity":
        return f"the entity {record.entity.name}"
    if record.kind in ("session", "checkpoint"):
        return f"the {record.kind} {record.content}"
    return f"the memory {record.id.partition('~')[0]}"
