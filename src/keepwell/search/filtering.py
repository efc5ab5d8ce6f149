"""Filters applied to one record, for a memory that the index no longer lists and to say why one was left out."""

from keepwell.keys import folded
from keepwell.model import Filters, Record


def fits(record: Record | None, filters: Filters) -> bool:
    return record is not None and not unmet(record, filters)


def unmet(record: Record, filters: Filters) -> list[str]:
    """The names of the arguments whose filters leave this record out."""

    def differs(wanted: str | None, held: str | None) -> bool:
        return wanted is not None and folded(wanted) != folded(held or "")

    failures = {
        "memory_type": record.kind not in filters.kinds,
        "tags": not set(map(folded, filters.tags)) <= set(map(folded, record.tags)),
        "cues": not set(map(folded, filters.cues)) <= set(map(folded, record.cues)),
        "category": differs(filters.category, record.category),
        "author": differs(filters.author, record.author),
        "topic": differs(filters.topic, record.topic),
        "session": filters.session not in (None, record.session),
        "written_by": filters.written_by not in (None, record.written_by),
        "pinned": filters.pinned_only and not record.pinned,
        "since": filters.since and record.occurred_at < filters.since,
        "until": filters.until and record.occurred_at > filters.until,
        "min_quality": (record.quality or 0) < (filters.min_quality or 0),
        "include_expired": filters.unexpired_at and record.is_expired(filters.unexpired_at),
        "as_of": filters.known_by and record.known_at > filters.known_by,
    }
    return [name for name, has_failed in failures.items() if has_failed]
