"""Drafting what other machines' versions change in a namespace. A version that was seen before changes nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from keepwell.importing import export_lines, twins
from keepwell.importing.record_merging import with_token_of
from keepwell.model import MEMORY_TYPES, Record
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes
from keepwell.sync import combining, erasures, sending, versions
from keepwell.sync.combining import Side
from keepwell.sync.lines import Line
from keepwell.sync.versions import Held


class Receiver:
    """Call `receive`, then apply the store's limits to the draft, then call `finish`."""

    def __init__(self, draft: Draft, via: str, first_commit: int) -> None:
        self.draft, self._via = draft, via
        # The first commit in which this sync received anything.
        self._first_commit = first_commit
        # For each memory that was changed on two machines, the version that gave way.
        self.conflicts: dict[str, Record] = {}
        self.erased: list[str] = []
        self._held: dict[str, Held | None] = {}
        self._records: dict[str, Record | None] = {}
        self._changed: dict[str, None] = {}

    def receive(self, lines: Sequence[Line]) -> None:
        """Draft what these lines change. Their order does not matter."""
        by_id: dict[str, list[Side]] = {}
        for line in lines:
            by_id.setdefault(line.id, []).append(line.side)
        # First, so that no erased text is written only to be destroyed.
        for id, sides in by_id.items():
            for side in sides:
                if side.version.hidden == "erased":
                    self._erase(id, side)
        for id, sides in by_id.items():
            for side in sorted(sides, key=lambda side: side.version.rank):
                if self._may_change(id):
                    self._merge(id, side)
        for id in list(self._changed):
            self._break_circle(id)
            self._part_twins(id)
        for id in list(self._changed):
            self._unite(id)

    def finish(self) -> Counter[str]:
        """Note the new versions, and count the memories that were added, changed and removed."""
        counts = Counter(erased=len(self.erased))
        for id in self._changed:
            side, record = self._side(id), self.draft.get(id)
            if side and record and record != side.record:
                # A limit has promoted it.
                self._hold(id, combining.revised(Side(side.version, record)))
            held = self._held[id]
            assert held
            versions.save(self.draft, id, held)
            counts[_outcome(self.draft.snapshot.get(id), record)] += 1
        return counts

    @property
    def has_news(self) -> bool:
        """Whether the draft holds anything that the machines behind the folder lack, or an erasure to carry out."""
        return bool(self.erased) or any(held and held.via is None for held in map(self._held.get, self._changed))

    def _side(self, id: str) -> Side | None:
        if id not in self._held:
            snapshot = self.draft.snapshot
            steps = changes.steps(snapshot, id)
            held = versions.current(snapshot, id, steps)
            self._records[id] = snapshot.body(steps[-1].ref) if steps else None
            if held and not held.is_saved:
                held = sending.with_apart(snapshot, held, self._records[id])
            self._held[id] = held
        held = self._held[id]
        return Side(held.version, self._records[id]) if held else None

    def _may_change(self, id: str) -> bool:
        # A session's copy of a memory goes with that memory.
        for each in {id, id.partition("~")[0]}:
            side = self._side(each)
            if each in self.erased or (side and side.version.hidden == "erased"):
                return False
        record = self._records[id]
        return record is None or record.kind in export_lines.KINDS

    def _erase(self, id: str, side: Side) -> None:
        if not self._may_change(id):
            return
        erased, freed = erasures.erase(self.draft, id, side.version)
        self.erased += erased
        for twin_id in freed:
            twin = self._side(twin_id)
            if twin and twin.record:
                self._write(twin_id, combining.revised(twin, hidden=None, successor=None))

    def _merge(self, id: str, other: Side) -> None:
        own = self._side(id)
        if own and other.version.name in own.version.seen:
            return
        if own is None or own.version.seen <= other.version.seen:
            self._write(id, other, self._via)
            return
        side, loser = combining.combine(own, other)
        is_conflict = loser is not None and self._keep_loser(id, loser, side, is_own=loser is own)
        if side.version.name == own.version.name and not is_conflict:
            held = self._held[id]
            assert held
            self._held[id] = held._replace(version=side.version)
            self._changed[id] = None
        else:
            self._write(id, side, self._via if side.version.name == other.version.name else None, anew=is_conflict)

    def _keep_loser(self, id: str, loser: Side, winner: Side, *, is_own: bool) -> bool:
        """Put an edit that gave way in the memory's history. False if nothing is lost with it."""
        record = loser.record
        if record is None or record.kind not in MEMORY_TYPES:
            return False
        if winner.record and not winner.version.hidden and versions.says_the_same(record, winner.record):
            return False
        history = [revision.record for revision in self.draft.snapshot.revisions(id) if revision.record]
        is_kept = any(versions.says_the_same(record, earlier) for earlier in history)
        if not is_kept and record != winner.record:
            kept = self.draft.put(replace(record, id=versions.loser_id(id)), "created")
            self.draft.hide(kept.id, "superseded", successor=id)
        # Two stores that began with the same import each have a first version, which is no edit.
        if len(loser.version.seen) > 1:
            self.conflicts[id] = record
        return not (is_kept and is_own) or id in self.conflicts

    def _write(self, id: str, side: Side, via: str | None = None, *, anew: bool = False) -> None:
        """Make the store agree with a version. `anew` writes even the same body, so that it ends the history."""
        draft, before = self.draft, self._side(id)
        version, record = side
        last = self._records[id]
        if record and not version.hidden:
            shown = draft.get(id)
            if anew or record != shown:
                draft.put(with_token_of(last, record), _change(shown, last))
        elif version.hidden and (record or last or changes.steps(draft.snapshot, id)):
            is_new_body = record is not None and record != last
            if record and is_new_body:
                draft.put(record, "created")
            was = before and (before.version.hidden, before.version.successor)
            if is_new_body or was != (version.hidden, version.successor):
                draft.hide(id, version.hidden, successor=version.successor)
        self._hold(id, Side(version, record or last), via)

    def _hold(self, id: str, side: Side, via: str | None = None) -> None:
        self._held[id], self._records[id] = Held(side.version, self.draft.seq, via), side.record
        self._changed[id] = None

    def _break_circle(self, start: str) -> None:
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
            self._write(id, combining.revised(side, hidden=None, successor=None, turns=turns))

    def _part_twins(self, id: str) -> None:
        """Take back a union from earlier in this sync, if later files show that its heir was gone or had changed."""
        heir = self.draft.get(id)
        for earlier, seq in self.draft.snapshot.predecessors(id):
            twin, own = self._side(earlier), self._side(id)
            held = self._held[earlier]
            if not (own and held and twin and twin.record and twin.version.is_united) or own.version.is_united:
                continue
            is_hasty = seq >= self._first_commit and held.via is None and twin.version.successor == id
            if is_hasty and (heir is None or heir.key != twin.record.key):
                self._write(earlier, combining.revised(twin, hidden=None, successor=None))

    def _unite(self, id: str) -> None:
        record = self.draft.get(id)
        if record is None:
            return
        for twin in list(twins.find_all(self.draft, record)):
            own, other = self._side(id), self._side(twin.id)
            if own and other and twin.id not in own.version.apart and id not in other.version.apart:
                for side in combining.unite(own, other):
                    assert side.record
                    if side not in (own, other):
                        self._write(side.record.id, side)
                    # The elder goes on, to meet any further twins.
                    if not side.version.hidden:
                        id = side.record.id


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
