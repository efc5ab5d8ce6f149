"""A namespace as a page to read."""

import re
from collections.abc import Iterator
from datetime import datetime

from keepwell import controls, times
from keepwell.model import Filters, Record
from keepwell.prompts import replies
from keepwell.storage.index.snapshot import Snapshot

_TITLES = {"long_term": "Long-term", "entity": "Entities", "short_term": "Short-term", "episodic": "Episodes"}
# What would make a viewer fetch or run something, or start a heading or a block that swallows the page.
_MARKUP = re.compile(r"[\\<]|(?<=!)\[|^ {0,3}(?:#(?=#* )|`(?=``)|~(?=~~)|[=-](?=[=-]*$))", re.MULTILINE)


def texts(snapshot: Snapshot) -> Iterator[str]:
    """One text for each memory, with the headings that come before it."""
    now, announced = times.now(), snapshot.announced()
    headings = f"# Memories: {_one_line(snapshot.namespace)}\n\n"
    for kind, title in _TITLES.items():
        section, session = f"## {title}\n\n", None
        for record in snapshot.stream(Filters(kinds=(kind,))):
            headings, section = headings + section, ""
            if kind == "episodic" and record.session != session:
                session = record.session
                headings += f"### {f'Session {_one_line(session)}' if session else 'No session'}\n\n"
            body = _entity(record) if kind == "entity" else _item(record.content, record.author or record.role)
            yield f"{headings}{body}\n\n  *{_one_line(_about(record, announced.get(record.id), now))}*\n\n"
            headings = ""


def _item(text: str, speaker: str | None = None) -> str:
    label = f"**{_one_line(speaker)}:** " if speaker else ""
    return f"- {label}" + _escaped(text.strip()).replace("\n", "\n  ")


def _entity(record: Record) -> str:
    entity = record.entity
    title = f"- **{_one_line(entity.name)}**"
    if entity.entity_type:
        title += f" ({_one_line(entity.entity_type)})"
    facts = [f"{key}: {text[len(key) + 1 :]}" for key, text in entity.attribute_texts().items()]
    facts += entity.observations
    facts += [f"{relation.type} → {relation.target}" for relation in entity.relations]
    return "\n".join([title, *map(_item, facts)]).replace("\n", "\n  ")


def _about(record: Record, successor: Record | None, now: datetime) -> str:
    marks = replies.when(record.as_dict(("starts_at", "ends_at", "repeats"))) + ["over"] * record.has_ended(now)
    if successor:
        marks.append(f"superseded by {successor.id} from {successor.starts_at}")
    expiry = f"expires {record.expires_at.date()}" if record.expires_at else None
    tags = " ".join(f"#{tag}" for tag in record.tags)
    return " · ".join(
        filter(
            None, [str(times.wall_clock(record.occurred_at).date()), *marks, record.category, tags, expiry, record.id]
        )
    )


def _one_line(text: str) -> str:
    return _escaped(" ".join(text.split()))


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", controls.removed(text))
