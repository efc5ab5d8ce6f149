"""The limits on each type of memory. Each rule drafts what has to be dropped, and returns a notice about it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from keepwell import credentials
from keepwell.config import Settings
from keepwell.errors import InvalidInput
from keepwell.language import text
from keepwell.model import MEMORY_TYPES, CheckpointDetails, Filters, Record
from keepwell.storage.draft import Draft
from keepwell.storage.index import spans
from keepwell.storage.index.snapshot import Order

_NAMED = 3


def enforce(draft: Draft, settings: Settings, capacity: int | None) -> list[str]:
    """Drop what the limits have no room for after the draft's writes, and return notices that say what went."""
    if not draft.written():
        return []
    notices = _roll_buffer(draft, settings) if _writes(draft, "short_term") else []
    if settings.long_term_limit and _writes(draft, "long_term"):
        notices += _evict_least_important(draft, settings.long_term_limit)
    expired = expire_episodes(draft, settings)
    if expired:
        notices.append(f"Dropped {expired} episodic memories older than {settings.episodic_retention_days} days.")
    if capacity:
        notices += _evict_oldest(draft, capacity)
    return notices


def leave_buffer(draft: Draft, record: Record, settings: Settings, change: str) -> bool:
    """Take an item out of the short-term buffer. True if it was pinned, or important enough, to become long-term."""
    promoted = replace(record, kind="long_term", updated_at=draft.now)
    copies = [known for known in draft.with_key(promoted.key) if not known.is_expired(draft.now)]
    is_important = settings.auto_promote and record.importance >= settings.promotion_importance
    if (is_important and not copies) or (record.pinned and not any(copy.pinned for copy in copies)):
        draft.put(promoted, "promoted")
        return True
    draft.hide(record.id, change)
    return False


def expire_episodes(draft: Draft, settings: Settings) -> int:
    """Drop the episodes that are past their retention and not pinned. Returns how many."""
    if not settings.episodic_retention_days:
        return 0
    cutoff = draft.trusted_now - timedelta(days=settings.episodic_retention_days)
    old = Filters(kinds=("episodic",), until=cutoff)
    pinned = set(draft.snapshot.ids(replace(old, pinned_only=True)))
    ids = [id for id in draft.snapshot.ids(old) if id not in pinned and not draft.touches(id)]
    ids += [r.id for r in draft.written() if r.kind == "episodic" and r.occurred_at <= cutoff and not r.pinned]
    for id in ids:
        draft.hide(id, "expired")
    return len(ids)


def _first_unpinned(draft: Draft, kinds: tuple[str, ...], order: Order, count: int) -> list[Record]:
    pinned = draft.snapshot.count(Filters(kinds=kinds, pinned_only=True))
    return [record for record in draft.first(kinds, order, count + pinned) if not record.pinned]


def _writes(draft: Draft, kind: str) -> bool:
    return any(record.kind == kind for record in draft.written())


def _roll_buffer(draft: Draft, settings: Settings) -> list[str]:
    if not settings.short_term_limit:
        raise InvalidInput("Short-term memory is off (KEEPWELL_SHORT_TERM_LIMIT is 0); use long_term or episodic.")
    excess = draft.count(("short_term",)) - settings.short_term_limit
    if excess <= 0:
        return []
    promoted: list[Record] = []
    dropped: list[Record] = []
    buffer = draft.first(("short_term",), "stored", settings.short_term_limit + excess)
    # What a caller has just stored or resumed stays. What comes from another store may be older than all that is here.
    is_from_elsewhere = draft.via in ("sync", "import")
    buffer.sort(key=lambda record: (draft.touches(record.id) and not is_from_elsewhere, record.created_at))
    for record in buffer[:excess]:
        (promoted if leave_buffer(draft, record, settings, "evicted") else dropped).append(record)
    return _notices("Promoted to long-term", promoted) + _notices("Dropped from the full short-term buffer", dropped)


def _evict_least_important(draft: Draft, limit: int) -> list[str]:
    excess = draft.count(("long_term",)) - limit
    if excess <= 0:
        return []
    expired = filter(None, map(draft.get, draft.snapshot.expired_ids(("long_term",), draft.now)))
    # A summary stays even if it is the least important, because its sources go in the same commit.
    least = [
        r
        for r in _first_unpinned(draft, ("long_term",), "least_important", excess)
        if not (r.derived_from and draft.touches(r.id))
    ]
    evicted = list({r.id: r for r in [*expired, *sorted(least, key=lambda r: r.importance)]}.values())[:excess]
    for record in evicted:
        draft.hide(record.id, "evicted")
    return _notices(f"Evicted as expired or least important, because long-term memory is limited to {limit}", evicted)


def _evict_oldest(draft: Draft, capacity: int) -> list[str]:
    excess = draft.count(MEMORY_TYPES) - capacity
    if excess <= 0:
        return []
    evicted = _first_unpinned(draft, MEMORY_TYPES, "stored", excess)[:excess]
    checkpoints = [
        record.details_as(CheckpointDetails).seq for record in draft.snapshot.select(Filters(kinds=("checkpoint",)))
    ]
    for record in evicted:
        draft.hide(record.id, "evicted")
        # The cap is there to bound the process's memory, so the text goes too, unless a checkpoint needs it.
        draft.blanks |= spans.refs_not_visible_at(draft.snapshot, record.id, checkpoints)
    return _notices(f"Evicted as oldest, because this store holds at most {capacity:,} memories", evicted)


def _notices(what: str, records: Sequence[Record]) -> list[str]:
    # A notice is not masked with the rest of its result.
    starts = {record.id: credentials.masked_part(record.content, 0, 1_000) for record in records[:_NAMED]}
    named = [f'{id} "{text.shorten(" ".join(start.split()), 80)}"' for id, start in starts.items()]
    more = f" and {len(records) - _NAMED} more" if len(records) > _NAMED else ""
    if records:
        return [f"{what}: {', '.join(named)}{more}."]
    return []
