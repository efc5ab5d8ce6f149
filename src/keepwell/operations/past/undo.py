"""Undo tokens. One names a commit, and reversing it touches only what that commit changed."""

import re
from datetime import timedelta

from keepwell.errors import NotFound
from keepwell.results import NOTHING_TO_UNDO
from keepwell.storage.draft import Draft

_TOKEN = re.compile(r"undo-(\d{1,12})-([0-9a-f]+)")


def token(draft: Draft) -> str:
    """Call it once the draft is complete."""
    return NOTHING_TO_UNDO if draft.is_empty else draft.undo


def is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text))


def reversed_commit(draft: Draft, text: str, days: int) -> int:
    """The number of the commit that a token reverses."""
    _, seq, nonce = text.split("-")
    commit = draft.snapshot.commit(int(seq))
    if commit is None or commit[0] != nonce:
        raise NotFound("That undo token is not from this namespace; pass the namespace that it was made in.")
    if draft.now - commit[1] > timedelta(days=days):
        raise NotFound(f"That undo token has expired, after {days} days; get_memory shows a memory's revisions.")
    return int(seq)
