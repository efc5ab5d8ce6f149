"""A memory as a list shows it."""

from collections.abc import Mapping, Sequence
from typing import Any

from keepwell import text
from keepwell.results import Fields

_EXCERPT_CHARS = 360
_FIELDS = (
    *("id", "memory_type", "occurred_at", "expires_at", "tags", "category", "author", "role", "namespace"),
    *("topic", "cues", "pinned", "outdated_by", "passed", "replaces", "written_by"),
)


def of_hit(hit: Mapping[str, Any], terms: Sequence[str] = ()) -> Fields:
    """A long text is cut to the part that has the longest of the terms."""
    row = {name: hit[name] for name in _FIELDS if hit.get(name)}
    row["content"] = _excerpt(hit["content"], terms)
    return row


def _excerpt(content: str, terms: Sequence[str]) -> str:
    if len(content) <= _EXCERPT_CHARS:
        return content
    places = map(content.lower().find, sorted(terms, key=len, reverse=True))
    found = next((place for place in places if place >= 0), 0)
    if found > _EXCERPT_CHARS // 3:
        return "…" + text.shorten(content[found - 40 :], _EXCERPT_CHARS)
    return text.shorten(content, _EXCERPT_CHARS)
