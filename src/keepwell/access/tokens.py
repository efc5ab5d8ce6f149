"""Access tokens. They live in the log, so that every server on a store knows them, and only as hashes."""

import hashlib
import hmac
import secrets
from collections.abc import Sequence
from typing import TypedDict

from keepwell import details, limits, times
from keepwell.access.grants import Grant
from keepwell.config import check_namespace
from keepwell.errors import InvalidInput, NotFound
from keepwell.model import Filters, Record
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

# No caller can name it, because of the slash.
_NAMESPACE = "/tokens"


class Token(TypedDict):
    id: str
    name: str
    namespaces: list[str]
    access: str
    created_at: str


async def create(store: Store, name: str | None, namespaces: Sequence[str], can_write: bool) -> tuple[Token, str]:
    """The token as it is listed, and its secret, which is not kept."""
    if name is not None and not 0 < len(name.strip()) <= limits.NAME_CHARS:
        raise InvalidInput(f"A token's name is 1 to {limits.NAME_CHARS} characters.")
    secret = f"kw_{secrets.token_urlsafe(32)}"
    id, hashed = _identify(secret)
    rights = details.Token(hashed, [*dict.fromkeys(map(check_namespace, namespaces))], can_write)
    record = Record.new("token", name or id, times.now(), id=id, details=rights)
    return _shown(await store.write(_NAMESPACE, lambda draft: draft.put(record, "created"))), secret


async def listed(store: Store) -> list[Token]:
    return [_shown(record) for record in await store.read(_NAMESPACE, _all)]


async def revoke(store: Store, id_or_name: str) -> list[str]:
    def decide(draft: Draft) -> list[str]:
        ids = [
            r.id for r in _all(draft.snapshot) if id_or_name in (r.id, r.content) or _identify(id_or_name)[0] == r.id
        ]
        if not ids:
            raise NotFound("There is no token with that id or name; `keepwell token list` shows them.")
        for id in ids:
            draft.hide(id)
        return ids

    return await store.write(_NAMESPACE, decide)


async def were_ever_made(store: Store) -> bool:
    return await store.catch_up(_NAMESPACE) > 0


async def grant_for(store: Store, secret: str) -> Grant | None:
    id, hashed = _identify(secret)
    record = await store.read(_NAMESPACE, lambda snapshot: snapshot.get(id))
    if record is None:
        return None
    rights = record.details_as(details.Token)
    if not hmac.compare_digest(rights.hash, hashed):
        return None
    return Grant(id, tuple(rights.namespaces), rights.write)


def _identify(secret: str) -> tuple[str, str]:
    # A secret has 256 random bits, so a fast hash is as safe as a slow one.
    hashed = hashlib.sha256(secret.encode(errors="replace")).hexdigest()
    return f"t{hashed[:11]}", hashed


def _all(snapshot: Snapshot) -> list[Record]:
    return list(snapshot.select(Filters(kinds=("token",))))


def _shown(record: Record) -> Token:
    rights = record.details_as(details.Token)
    return {
        "id": record.id,
        "name": record.content,
        "namespaces": rights.namespaces,
        "access": "write" if rights.write else "read",
        "created_at": times.show(record.created_at),
    }
