"""Undo tokens. One names a commit or an import's commits, and reversing it touches only what they changed."""

import re
from datetime import timedelta

from keepwell.errors import NotFound
from keepwell.keys import digest
from keepwell.model import Record
from keepwell.results import NOTHING_TO_UNDO
from keepwell.storage.draft import Draft
from keepwell.storage.store import Store

_TOKEN = re.compile(r"undo-(\d{1,12})-([0-9a-f]+)(-\d{1,12})?")
# Holds the pairs of tokens that are reversed together.
_PAIRS = "/moves"


def token(draft: Draft) -> str:
    """Call it once the draft is complete."""
    return NOTHING_TO_UNDO if draft.is_empty else draft.undo


def spanning(first: str, last: str) -> str:
    """One token for two tokens' commits, and for those between them that came the same way in."""
    return f"{first}-{last.split('-')[1]}"


async def pair(store: Store, one: tuple[str, str], other: tuple[str, str]) -> None:
    """Have either of two tokens, each with its namespace, reverse the other's commit too."""

    def decide(draft: Draft) -> None:
        for own, (namespace, partner) in ((one, other), (other, one)):
            draft.put(Record.new("move", partner, draft.now, id=digest(*own), source=namespace))

    await store.write(_PAIRS, decide)


async def partner_of(store: Store, namespace: str, text: str) -> tuple[str, str] | None:
    record = await store.read(_PAIRS, lambda snapshot: snapshot.get(digest(namespace, text)))
    if record is None or record.source is None or text == NOTHING_TO_UNDO:
        return None
    return record.source, record.content


def is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text))


def reversed_commits(draft: Draft, text: str, days: int) -> tuple[int, int]:
    """The numbers of the first and the last commit that a token reverses."""
    _, seq, nonce, *last = text.split("-")
    commit = draft.snapshot.commit(int(seq))
    if commit is None or commit[0] != nonce:
        raise NotFound("That undo token is not from this namespace; pass the namespace that it was made in.")
    if draft.now - commit[1] > timedelta(days=days):
        raise NotFound(f"That undo token has expired, after {days} days; get_memory shows a memory's revisions.")
    return int(seq), max(map(int, [seq, *last]))
