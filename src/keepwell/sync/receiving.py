"""Drafting what other machines' versions change in a namespace. A version that was seen before changes nothing."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from keepwell.importing import export_lines
from keepwell.model import MEMORY_TYPES, Record
from keepwell.operations.sync_state import CONFLICT_SUFFIX
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import merging, sending, versions
from keepwell.sync.lines import VersionLine
from keepwell.sync.state import Link
from keepwell.sync.versions import RESTORED, Combined, LocalVersion, Side, Version


class Loss(NamedTuple):
    """The version that lost a conflict, the fields that conflicted, and its id and commit in the history."""

    record: Record
    fields: Sequence[str]
    place: tuple[str, int]


class Receiver:
    """Call `receive`, then apply the store's limits to the draft, then call `finish`."""

    def __init__(self, draft: Draft, link: Link, first_commit: int) -> None:
        self.draft, self._via, self._writer = draft, link.id, link.writer
        draft.via = "sync"
        # The first commit in which this sync received anything.
        self._first_commit = first_commit
        self.conflicts: dict[str, Loss] = {}
        self.erased: list[str] = []
        self._local: dict[str, LocalVersion | None] = {}
        self._records: dict[str, Record | None] = {}
        self._changed: dict[str, None] = {}

    def receive(self, lines: Sequence[VersionLine]) -> None:
        """Draft what these lines change. Their order does not matter."""
        by_id: dict[str, list[Side]] = {}
        for line in lines:
            by_id.setdefault(line.id, []).append(line.side)
        # First, so that no erased text is written only to be destroyed.
        freed = [each for line in lines if line.side.version.hidden == "erased" for each in self._erase(line)]
        # Only now, since a later line may have erased one of these too.
        for id in dict.fromkeys(freed):
            duplicate = self._side(id)
            if duplicate and duplicate.record and self._may_change(id):
                self._write(id, versions.revised(duplicate, hidden=None, successor=None))
        for id, sides in by_id.items():
            for side in sorted(sides, key=lambda side: side.version.rank):
                if self._may_change(id):
                    self._merge(id, side)
        for id in list(self._changed):
            self._break_cycle(id)
            self._separate_duplicates(id)
        for id in list(self._changed):
            self._unite(id)

    def finish(self) -> Counter[str]:
        """Note the new versions, and count the memories that were added, changed and removed."""
        counts = Counter(erased=len(self.erased))
        for id in self._changed:
            side, record = self._side(id), self.draft.get(id)
            if side and record and record != side.record:
                # A limit has promoted it.
                self._remember(id, versions.revised(Side(side.version, record)))
            local = self._local[id]
            assert local
            versions.save(self.draft, id, local)
            counts[_outcome(self.draft.snapshot.get(id), record)] += 1
        for id, loss in self.conflicts.items():
            merging.note_conflict(self.draft, id, loss.fields, loss.place)
        return counts

    @property
    def needs_sending(self) -> bool:
        """Whether the draft holds anything that the machines behind the folder lack, or an erasure to carry out."""
        return bool(self.erased) or any(local and local.via is None for local in map(self._local.get, self._changed))

    def _side(self, id: str) -> Side | None:
        if id not in self._local:
            snapshot = self.draft.snapshot
            steps = changes.steps(snapshot, id)
            local = versions.current(snapshot, id, steps, self._writer)
            if local and local.is_undone:
                local = None
            self._records[id] = snapshot.body(steps[-1].ref) if steps else None
            if local and not local.is_saved:
                local = sending.with_apart(snapshot, local, self._records[id])
            self._local[id] = local
        local = self._local[id]
        return Side(local.version, self._records[id]) if local else None

    def _may_change(self, id: str) -> bool:
        # A session's copy of a memory goes with that memory.
        for each in {id, id.partition("~")[0]}:
            side = self._side(each)
            if each in self.erased or (side and side.version.hidden == "erased"):
                return False
        record = self._records[id]
        return record is None or record.kind in export_lines.KINDS

    def _erase(self, line: VersionLine) -> list[str]:
        """Returns the ids of the entities that had been united into it."""
        if not self._may_change(line.id):
            return []
        erased, freed = _erase_with_copies(self.draft, line.id, line.side.version)
        self.erased += erased
        return freed

    def _merge(self, id: str, other: Side) -> None:
        own = self._side(id)
        if own and own.version.has_seen(other.version.name):
            return
        if own is None or other.version.follows(own.version):
            if own:
                self._close_if_settled(id, own, other)
            self._write(id, other, self._via)
            return
        combined = versions.combine(own, other, lambda: self._history(id))
        side, is_conflict = combined.side, self._keep_loser(id, combined, own, other)
        if side.version.name == own.version.name and not is_conflict:
            local = self._local[id]
            assert local
            self._local[id] = local._replace(version=side.version)
            self._changed[id] = None
        else:
            self._write(id, side, self._via if side.version.name == other.version.name else None, anew=is_conflict)

    def _history(self, id: str) -> list[Record]:
        return [revision.record for revision in self.draft.snapshot.revisions(id) if revision.record]

    def _keep_loser(self, id: str, combined: Combined, own: Side, other: Side) -> bool:
        """Put the edit that lost in the memory's history. False if that changes nothing."""
        loser, winner = combined.loser, combined.side
        if loser is None or loser.kind not in MEMORY_TYPES:
            return False
        if winner.record and not winner.version.hidden and merging.says_the_same(loser, winner.record):
            return False
        place = id, self.draft.seq
        # A deleted memory whose text this machine lacks takes the edit as its own last body.
        if loser != winner.record or loser == own.record:
            place = merging.keep_loser(self.draft, id, loser)
        # Two stores that began with the same import each have a first version, which is no edit.
        is_edit = all(len(side.version.seen) > 1 for side in (own, other))
        if is_edit:
            self.conflicts[id] = Loss(loser, combined.conflicts, place)
        return is_edit or place[0] != id

    def _close_if_settled(self, id: str, own: Side, later: Side) -> None:
        """A conflict ends on every machine once one has chosen a revision, deleted the memory or changed the field."""
        note, loss = self.draft.get(id + CONFLICT_SUFFIX), self.conflicts.get(id)
        fields = loss.fields if loss else note.metadata["fields"] if note else None
        if fields is None:
            return
        is_chosen = later.version.fields.get(RESTORED) != own.version.fields.get(RESTORED)
        is_changed = any(getattr(own.record, name, None) != getattr(later.record, name, None) for name in fields)
        if is_chosen or is_changed or later.version.hidden or own.version.hidden:
            self.conflicts.pop(id, None)
            if note:
                self.draft.hide(note.id)

    def _write(self, id: str, side: Side, via: str | None = None, *, anew: bool = False) -> None:
        """Make the store agree with a version. `anew` writes even the same body, so that it ends the history."""
        draft, before = self.draft, self._side(id)
        version, record = side
        last = self._records[id]
        if record and not version.hidden:
            shown = draft.get(id)
            if anew or record != shown:
                draft.put(merging.with_token_of(last, record), _change(shown, last))
        elif version.hidden and (record or last or changes.steps(draft.snapshot, id)):
            is_new_body = record is not None and record != last
            if record and is_new_body:
                draft.put(record, "created")
            was = before and (before.version.hidden, before.version.successor)
            if is_new_body or was != (version.hidden, version.successor):
                draft.hide(id, version.hidden, successor=version.successor)
        self._remember(id, Side(version, record or last), via)

    def _remember(self, id: str, side: Side, via: str | None = None) -> None:
        self._local[id], self._records[id] = LocalVersion(side.version, self.draft.seq, via), side.record
        self._changed[id] = None

    def _break_cycle(self, start: str) -> None:
        """If memories have superseded one another on different machines, the later decision stands."""
        passed: dict[str, Side] = {}
        id: str | None = start
        while id and id not in passed:
            side = self._side(id)
            if side is None or side.record is None or side.version.hidden != "superseded":
                return
            passed[id], id = side, side.version.successor
        if id == start:
            id, side = min(passed.items(), key=lambda item: item[1].version.name)
            turns = side.version.turns + side.version.is_deleted
            self._write(id, versions.revised(side, hidden=None, successor=None, turns=turns))

    def _separate_duplicates(self, id: str) -> None:
        """Undo a union made earlier in this sync, if later files show that the surviving id was gone or had changed."""
        successor = self.draft.get(id)
        for earlier, seq in self.draft.snapshot.predecessors(id):
            duplicate, own = self._side(earlier), self._side(id)
            local = self._local[earlier]
            if (
                not (own and local and duplicate and duplicate.record and duplicate.version.is_united)
                or own.version.is_united
            ):
                continue
            was_premature = seq >= self._first_commit and local.via is None and duplicate.version.successor == id
            if was_premature and (successor is None or successor.key != duplicate.record.key):
                self._write(earlier, versions.revised(duplicate, hidden=None, successor=None))

    def _unite(self, id: str) -> None:
        record = self.draft.get(id)
        if record is None:
            return
        for duplicate in list(merging.duplicates(self.draft, record)):
            own, other = self._side(id), self._side(duplicate.id)
            if own and other and duplicate.id not in own.version.apart and id not in other.version.apart:
                for side in versions.unite(own, other):
                    assert side.record
                    if side not in (own, other):
                        self._write(side.record.id, side)
                    # The elder goes on, to meet any further duplicates.
                    if not side.version.hidden:
                        id = side.record.id


def _erase_with_copies(draft: Draft, id: str, erasure: Version) -> tuple[list[str], list[str]]:
    """Erase a memory, and the places to which syncs have copied its text here.

    Returns the ids erased, and those of entities that had been united into it and hold none of its text.
    """
    snapshot = draft.snapshot
    record = _last_body(snapshot, id)
    to_erase = [id]
    freed: list[str] = []
    successor = _united_into(snapshot, id)
    if successor and successor != erasure.successor and _is_duplicate(record, _last_body(snapshot, successor)):
        to_erase.append(successor)
    # The list grows as it is read, to reach the duplicates of duplicates.
    for each in to_erase:
        for earlier, _ in snapshot.predecessors(each):
            if earlier not in to_erase + freed and _united_into(snapshot, earlier) == each:
                if record and record.kind == "entity":
                    freed.append(earlier)
                else:
                    to_erase.append(earlier)
        losers = [loser for loser, _ in snapshot.predecessors(each) if _is_kept_loser(snapshot, loser)]
        for holder in [each, *losers, *snapshot.attached_ids(each)]:
            steps = changes.steps(snapshot, holder)
            if not steps:
                # The erasure has arrived before the memory. This record keeps the memory out when it comes.
                draft.put(Record.new(versions.KIND, "", draft.now, id=holder), "created")
            draft.blanks.update(step.ref for step in steps)
            draft.hide(holder, "erased")
    return to_erase, freed


def _last_body(snapshot: Snapshot, id: str) -> Record | None:
    steps = changes.steps(snapshot, id)
    return snapshot.body(steps[-1].ref) if steps else None


def _united_into(snapshot: Snapshot, id: str) -> str | None:
    local = versions.current(snapshot, id, changes.steps(snapshot, id))
    if local and local.version.is_united:
        return local.version.successor
    return None


def _is_duplicate(one: Record | None, other: Record | None) -> bool:
    return bool(one and other and one.key == other.key)


def _is_kept_loser(snapshot: Snapshot, id: str) -> bool:
    return merging.is_loser(id) and snapshot.get(id) is None


def _change(shown: Record | None, last: Record | None) -> str:
    if shown:
        return "updated"
    return "restored" if last else "created"


def _outcome(before: Record | None, after: Record | None) -> str:
    record = before or after
    if before == after or (record and record.kind not in MEMORY_TYPES):
        return "unchanged"
    if before is None:
        return "added"
    if after is None:
        return "removed"
    return "changed"
