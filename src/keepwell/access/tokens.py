"""Access tokens. They live in the log, so that every server on a store knows them, and only as hashes."""

import hashlib
import hmac
import secrets
from collections.abc import Sequence
from typing import TypedDict

from keepwell import limits, model, times
from keepwell.access.grants import Grant
from keepwell.config import check_namespace
from keepwell.errors import InvalidInput, NotFound
from keepwell.model import Filters, Record
from keepwell.storage import revocations
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

# No caller can name it, because of the slash.
_NAMESPACE = "/tokens"


class ListedToken(TypedDict):
    id: str
    name: str
    namespaces: list[str]
    access: str
    created_at: str


async def create(
    store: Store, name: str | None, namespaces: Sequence[str], can_write: bool, *, contributes: bool = False
) -> tuple[ListedToken, str]:
    """The token as it is listed, and its secret, which is not kept."""
    if name is not None and not 0 < len(name.strip()) <= limits.NAME_CHARS:
        raise InvalidInput(f"A token's name is 1 to {limits.NAME_CHARS} characters.")
    if name is not None and not name.isprintable():
        raise InvalidInput("A token's name is shown beside its memories, so it cannot hold control characters.")
    secret = f"kw_{secrets.token_urlsafe(32)}"
    id = _id_of(secret)
    allowed = [*dict.fromkeys(map(check_namespace, namespaces))]
    rights = model.Token(hashed(secret), allowed, write=can_write and not contributes, contribute=contributes)
    record = Record.new("token", name or id, times.now(), id=id, details=rights)
    return _shown(await store.write(_NAMESPACE, lambda draft: draft.put(record, "created"))), secret


async def listed(store: Store) -> list[ListedToken]:
    """The tokens that are in force, oldest first."""
    return [_shown(record) for record in await store.read(_NAMESPACE, _all)]


async def revoke(store: Store, id_or_name: str) -> list[str]:
    """End every token with this id, name or secret, and return their ids."""

    def decide(draft: Draft) -> list[str]:
        ids = [r.id for r in _all(draft.snapshot) if id_or_name in (r.id, r.content) or _id_of(id_or_name) == r.id]
        if not ids:
            raise NotFound("There is no token or grant with that id or name; `keepwell token list` shows them.")
        for id in ids:
            draft.hide(id)
        return ids

    revoked = await store.write(_NAMESPACE, decide)
    revocations.note(revoked)
    return revoked


async def were_ever_made(store: Store) -> bool:
    """True even if all have been revoked."""
    return await store.catch_up(_NAMESPACE) > 0


async def grant_for(store: Store, secret: str) -> Grant | None:
    """What this secret allows, or None if it is no token's."""
    record = await store.read(_NAMESPACE, lambda snapshot: snapshot.get(_id_of(secret)))
    if record is None or not matches(secret, record.details_as(model.Token).hash):
        return None
    return _grant(record)


async def grant_of(store: Store, id: str) -> Grant | None:
    """What the token with this id allows, or None if it has been revoked."""
    record = await store.read(_NAMESPACE, lambda snapshot: snapshot.get(id))
    return _grant(record) if record else None


def hashed(secret: str) -> str:
    """What is kept in a secret's place. It has 256 random bits, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def matches(secret: str, kept: str | None) -> bool:
    """Whether this is the secret that was hashed, in a time that does not tell how close it is."""
    return kept is not None and hmac.compare_digest(kept, hashed(secret))


def _id_of(secret: str) -> str:
    return f"t{hashed(secret)[:11]}"


def _all(snapshot: Snapshot) -> list[Record]:
    return list(snapshot.select(Filters(kinds=("token",))))


def _grant(record: Record) -> Grant:
    rights = record.details_as(model.Token)
    can_write = rights.write or rights.contribute
    return Grant(record.id, tuple(rights.namespaces), can_write, name=record.content, only_own=rights.contribute)


def _shown(record: Record) -> ListedToken:
    grant = _grant(record)
    return {
        "id": record.id,
        "name": record.content,
        "namespaces": list(grant.namespaces),
        "access": grant.access,
        "created_at": times.show(record.created_at),
    }
