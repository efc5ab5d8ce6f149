"""What a token's holder has let an OAuth client do. Like tokens, grants live in the log, and only as hashes.

A grant holds no rights of its own: each call looks up its token. Its secrets are `PREFIX_ID_RANDOM`, where the prefix
tells an authorization code, an access token and a refresh token apart, and the id is the grant's.
"""

import re
import secrets
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple, TypedDict

from keepwell import times
from keepwell.access import tokens
from keepwell.access.grants import Grant
from keepwell.model import Filters, OAuthGrant, Record
from keepwell.storage import revocations
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

ACCESS_LIFETIME = timedelta(hours=1)
_CODE_LIFETIME = timedelta(minutes=5)
_IDLE_LIFETIME = timedelta(days=90)
# Within this time, a refresh token that comes again is taken for the client's own retry.
_RETRY_WINDOW = timedelta(minutes=1)
# Some clients ask anew each time they connect, and never give up the old grant.
_MOST_FOR_A_TOKEN = 50

_NAMESPACE = "/grants"
_SECRET = re.compile(r"kw[car]_(g[0-9a-f]{11})_[\w-]+")


class Issued(NamedTuple):
    access_token: str
    refresh_token: str


class ListedGrant(TypedDict):
    id: str
    client: str
    redirect_uri: str
    token_id: str
    access: str
    created_at: str
    renewed_at: str


async def approve(store: Store, client_name: str, terms: OAuthGrant) -> str:
    """Record a new grant, and return the authorization code that its client redeems."""
    id = f"g{secrets.token_hex(6)[:11]}"
    code = _new_secret("kwc", id)

    def decide(draft: Draft) -> None:
        for lapsed in draft.snapshot.expired_ids(("grant",), draft.now):
            draft.hide(lapsed, "expired")
        others = [record for record in _all(draft.snapshot) if _terms(record).approved_by == terms.approved_by]
        others.sort(key=lambda record: record.updated_at, reverse=True)
        for record in others[_MOST_FOR_A_TOKEN - 1 :]:
            draft.hide(record.id, "evicted")
        details, expires_at = replace(terms, code_hash=tokens.hashed(code)), draft.now + _CODE_LIFETIME
        draft.put(Record.new("grant", client_name, draft.now, id=id, details=details, expires_at=expires_at), "created")

    await store.write(_NAMESPACE, decide)
    return code


async def with_code(store: Store, code: str) -> OAuthGrant | None:
    """The grant that waits for this authorization code."""
    record = await _claimed_grant(store, code)
    if record and tokens.matches(code, _terms(record).code_hash):
        return _terms(record)
    return None


async def with_refresh_token(store: Store, secret: str) -> OAuthGrant | None:
    """The grant that this token renews. If a used one comes back, two parties have had it, so its grant ends."""
    record = await _claimed_grant(store, secret)
    if record is None:
        return None
    terms = _terms(record)
    if tokens.matches(secret, terms.used_refresh_hash) and times.now() - record.updated_at > _RETRY_WINDOW:
        await revoke(store, record.id)
    return terms if tokens.matches(secret, terms.refresh_hash) else None


async def with_access_token(store: Store, secret: str) -> OAuthGrant | None:
    """The grant that issued this access token, until the token expires or is replaced."""
    record = await _claimed_grant(store, secret)
    if record is None or record.updated_at + ACCESS_LIFETIME <= times.now():
        return None
    return _terms(record) if tokens.matches(secret, _terms(record).access_hash) else None


async def grant_for(store: Store, access_token: str) -> Grant | None:
    """What an access token allows: what the approving token does now, or less."""
    terms = await with_access_token(store, access_token)
    if terms is None:
        return None
    grant = await tokens.grant_of(store, terms.approved_by)
    if grant and terms.read_only:
        return replace(grant, can_write=False)
    return grant


async def redeem(store: Store, secret: str) -> Issued | None:
    """Swap a code or a refresh token for new tokens. Each works once, even if two servers get it together."""
    record = await _claimed_grant(store, secret)
    if record is None or await tokens.grant_of(store, _terms(record).approved_by) is None:
        return None
    id = record.id
    issued = Issued(_new_secret("kwa", id), _new_secret("kwr", id))

    def decide(draft: Draft) -> Issued | None:
        latest = draft.get(id)
        if latest is None:
            return None
        terms = _terms(latest)
        if not tokens.matches(secret, terms.code_hash or terms.refresh_hash):
            return None
        renewed = replace(
            terms,
            code_hash=None,
            access_hash=tokens.hashed(issued.access_token),
            refresh_hash=tokens.hashed(issued.refresh_token),
            used_refresh_hash=terms.refresh_hash,
        )
        draft.put(replace(latest, details=renewed, updated_at=draft.now, expires_at=draft.now + _IDLE_LIFETIME))
        return issued

    return await store.write(_NAMESPACE, decide)


async def listed(store: Store) -> list[ListedGrant]:
    """The grants that are in force, oldest first."""
    rights = {token["id"]: token["access"] for token in await tokens.listed(store)}
    records = await store.read(_NAMESPACE, _all)
    return [
        _shown(record, rights[_terms(record).approved_by]) for record in records if _terms(record).approved_by in rights
    ]


async def revoke(store: Store, id_or_secret: str) -> list[str]:
    """End the grant that has this id or gave out this secret. Returns its id, if there was one."""
    id = _id_in(id_or_secret) or id_or_secret

    def decide(draft: Draft) -> list[str]:
        ids = [known for known in draft.snapshot.ids(Filters(kinds=("grant",))) if known == id]
        for known in ids:
            draft.hide(known)
        return ids

    revoked = await store.write(_NAMESPACE, decide)
    revocations.note(revoked)
    return revoked


def _new_secret(prefix: str, id: str) -> str:
    return f"{prefix}_{id}_{secrets.token_urlsafe(32)}"


def _id_in(secret: str) -> str | None:
    found = _SECRET.fullmatch(secret)
    return found[1] if found else None


async def _claimed_grant(store: Store, secret: str) -> Record | None:
    """The grant whose id is in a secret. The caller must still check the secret itself."""
    id = _id_in(secret)
    if id is None:
        return None
    record = await store.read(_NAMESPACE, lambda snapshot: snapshot.get(id))
    if record is None or record.is_expired(times.now()):
        return None
    return record


def _all(snapshot: Snapshot) -> list[Record]:
    return list(snapshot.select(Filters(kinds=("grant",), unexpired_at=times.now())))


def _terms(record: Record) -> OAuthGrant:
    return record.details_as(OAuthGrant)


def _shown(record: Record, token_access: str) -> ListedGrant:
    terms = _terms(record)
    return {
        "id": record.id,
        "client": record.content,
        "redirect_uri": terms.redirect_uri,
        "token_id": terms.approved_by,
        "access": "read" if terms.read_only else token_access,
        "created_at": times.show(record.created_at),
        "renewed_at": times.show(record.updated_at),
    }
