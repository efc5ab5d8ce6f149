"""Importing from mem0's hosted service, and exporting to it, as `mem0://USER`.

Each memory that Keepwell sends carries its Keepwell id and a digest of its text. Both import and export use these to
recognise it later.
"""

import asyncio
import io
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import httpx2
from pydantic import BaseModel, ValidationError

from keepwell import controls, credentials, folders, times
from keepwell.errors import ConfigError, InvalidInput, StoreError
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.fields import read_record
from keepwell.importing.formats import mem0
from keepwell.importing.items import Counted, Item, Note, by_origin
from keepwell.importing.sources import Source
from keepwell.keys import digest
from keepwell.language import text
from keepwell.model import Filters, Record
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

SERVICE = "https://api.mem0.ai"
QUEUE_SECONDS = 300
POLL_SECONDS = 1.0
_PAGE_SIZE = 100
_TRIES = 6
_LONGEST_PAUSE = 60
# Anything with a slash, a port or options is a folder or a server of mem0's open-source store.
_URL = re.compile(r"mem0://([^./\\:?~][^/\\:?]*)", re.IGNORECASE)
# A memory's own metadata stays here: it is free-form, so nothing can tell which of its values are secret.
_SENT_FIELDS = ("topic", "tags", "category", "author", "occurred_at", "starts_at", "ends_at", "repeats")
_ID, _TEXT_DIGEST = "keepwell_id", "keepwell_digest"


class HostedMemory(BaseModel, extra="allow"):
    id: str
    memory: str | None = None
    metadata: dict[str, Any] | None = None
    updated_at: datetime | None = None

    @property
    def keepwell_id(self) -> str:
        return str((self.metadata or {}).get(_ID, ""))

    @property
    def is_as_sent(self) -> bool:
        """Keepwell wrote its text, and nobody has edited it in mem0 since."""
        return (self.metadata or {}).get(_TEXT_DIGEST) == _digest(self.memory or "")


class Service:
    """One user's memories. mem0's own client is not used, since it is large and sends telemetry."""

    def __init__(self, http: httpx2.AsyncClient, user: str) -> None:
        self._http, self.user = http, user
        self.host = http.base_url.host
        # The writes that mem0 has accepted and not yet carried out, which its list does not show.
        account = digest(str(http.base_url), http.headers["Authorization"], user)
        self._queued = folders.cache_folder() / "mem0" / account

    async def memories(self, **options: bool) -> list[HostedMemory]:
        found: dict[str, HostedMemory] = {}
        number = 1
        while True:
            # Ask by page number, so that the key is never sent to whatever host `next` names.
            query = {"page": number, "page_size": _PAGE_SIZE}
            body = {"filters": {"user_id": self.user}, **options}
            try:
                page = _Page.model_validate(await self._request("POST", "/v3/memories/", params=query, json=body))
            except ValidationError:
                raise StoreError(f"{self.host} did not answer with a page of memories.") from None
            count = len(found)
            found |= {memory.id: memory for memory in page.results}
            if not page.next:
                return list(found.values())
            if len(found) == count:
                raise StoreError(f"Page {number} from {self.host} has nothing new, yet is not the last; try again.")
            number += 1

    async def add(self, memory: dict[str, Any]) -> None:
        fields = {name: value for name, value in memory.items() if name != "text" and value is not None}
        body = {"messages": [{"role": "user", "content": memory["text"]}], "user_id": self.user, "infer": False}
        reply = await self._request("POST", "/v3/memories/add/", can_repeat=False, json=body | fields)
        if isinstance(reply, dict) and reply.get("event_id"):
            self._queued.mkdir(parents=True, exist_ok=True)
            (self._queued / quote(str(reply["event_id"]), safe="")).write_text(memory["metadata"][_ID], "utf-8")

    async def update(self, id: str, memory: dict[str, Any]) -> None:
        await self._request("PUT", f"/v1/memories/{quote(id, safe='')}/", json=memory)

    async def delete(self, id: str) -> None:
        await self._request("DELETE", f"/v1/memories/{quote(id, safe='')}/", may_be_gone=True)

    async def wait_for_queue(self) -> list[str]:
        """Wait for the writes of this and earlier runs. Returns the ids of the memories whose writes failed."""
        failed = []
        for event in sorted(self._queued.glob("*")):
            deadline = time.monotonic() + QUEUE_SECONDS
            while (status := await self._status(event.name)) in ("PENDING", "RUNNING"):
                if time.monotonic() > deadline:
                    raise StoreError("mem0 has not finished its queued writes; run the export again later.")
                await asyncio.sleep(POLL_SECONDS)
            if status == "FAILED":
                failed.append(event.read_text("utf-8"))
            event.unlink(missing_ok=True)
        return failed

    async def _status(self, event: str) -> str:
        reply = await self._request("GET", f"/v1/event/{event}/", may_be_gone=True)
        if reply is None:
            # mem0 has forgotten the event, so its list shows the outcome by now.
            return "GONE"
        if not isinstance(reply, dict) or reply.get("status") not in ("PENDING", "RUNNING", "SUCCEEDED", "FAILED"):
            raise StoreError(f"{self.host} did not say what became of a queued write; run the export again later.")
        return str(reply["status"])

    async def _request(
        self, method: str, path: str, *, can_repeat: bool = True, may_be_gone: bool = False, **content: Any
    ) -> Any:
        """Send a request, with retries. Without `can_repeat`, retry only if mem0 cannot have acted on it."""
        for attempt in range(1, _TRIES + 1):
            try:
                response = await self._http.request(method, path, **content)
            except httpx2.HTTPError as error:
                raise StoreError(f"Cannot reach {self.host} ({type(error).__name__}); check the connection.") from None
            may_pass = response.status_code == 429 or (can_repeat and response.status_code in (408, 500, 502, 503, 504))
            asked = response.headers.get("Retry-After", "")
            pause = int(asked) if asked.isdecimal() else POLL_SECONDS * 2 ** (attempt - 1)
            if not may_pass or attempt == _TRIES or pause > _LONGEST_PAUSE:
                break
            await asyncio.sleep(pause)
        if response.status_code == 204 or (may_be_gone and response.status_code == 404):
            return None
        if not response.is_success:
            raise _error_for(response)
        try:
            return response.json()
        except ValueError:
            raise StoreError(f"{self.host} did not answer with JSON; check for a proxy in between.") from None


@dataclass
class ExportPlan:
    """What an export would do. Memories are as they would be sent, and ids are mem0's."""

    new: list[dict[str, Any]] = field(default_factory=list)
    changed: dict[str, dict[str, Any]] = field(default_factory=dict)
    outdated: list[str] = field(default_factory=list)
    unchanged: int = 0
    # Of the new and changed ones, how many have had credentials taken out.
    masked: int = 0


class Refusal(NamedTuple):
    id: str
    reason: str


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Service]:
    user = _URL.fullmatch(url)
    if not user:
        raise InvalidInput("Write it as mem0://USER, with any / \\ : or ? in the user's id as %2F %5C %3A or %3F.")
    key, address = os.environ.get("MEM0_API_KEY", "").strip(), os.environ.get("MEM0_BASE_URL") or SERVICE
    if not re.fullmatch(r"[!-~]+", key):
        raise ConfigError("mem0://USER is mem0's hosted service; set MEM0_API_KEY. Write a folder as mem0://./NAME.")
    parts = urlsplit(address)
    if parts.scheme != "https" and (parts.scheme != "http" or parts.hostname not in ("localhost", "127.0.0.1", "::1")):
        raise ConfigError("MEM0_BASE_URL must start with https://, because the key is sent to it.")
    async with httpx2.AsyncClient(base_url=address, headers={"Authorization": f"Token {key}"}, timeout=60) as http:
        yield Service(http, unquote(user[1]))


async def hosted_source(location: str | Path, store: Store, place: Callable[[str | None], str]) -> Source | None:
    """The user's current memories, if the location names a user. `place` gives the namespace for an owner."""
    url = str(location)
    named = _URL.fullmatch(url)
    if not named or Path(named[1], "meta.json").is_file():
        return None
    async with connect(url) as service:
        memories = await service.memories(latest_only=True)
    sent = [memory for memory in memories if memory.is_as_sent]
    own: set[str] = set()
    for namespace in {place(None), place(service.user)}:
        own |= await store.read(namespace, lambda snapshot: {m.id for m in sent if snapshot.revisions(m.keepwell_id)})
    return _HostedSource(url, _items(service.user, memories, own))


async def plan_export(service: Service, store: Store, namespace: str) -> ExportPlan:
    """Work out what an export would do, without sending any memory."""
    await service.wait_for_queue()
    hosted = await service.memories(show_expired=True)
    return await store.read(namespace, lambda snapshot: _plan(snapshot, service.user, hosted))


async def export(service: Service, plan: ExportPlan, on_sent: Callable[[], object]) -> list[Refusal]:
    """Carry out the plan, and wait until mem0 has finished. A memory that mem0 refuses does not stop the others."""
    refusals = []
    for id, memory in [*((None, new) for new in plan.new), *plan.changed.items()]:
        try:
            await (service.update(id, memory) if id else service.add(memory))
        except InvalidInput as error:
            refusals.append(Refusal(memory["metadata"][_ID], str(error)))
        on_sent()
    refusals += [Refusal(id, "mem0 queued it, and then failed to store it.") for id in await service.wait_for_queue()]
    # Last, so that a fact is not deleted before its successor is there.
    for id in () if refusals else plan.outdated:
        await service.delete(id)
    return refusals


class _Page(BaseModel):
    results: list[HostedMemory]
    next: str | int | None = None


def _error_for(response: httpx2.Response) -> Exception:
    status = response.status_code
    if status in (401, 403):
        return ConfigError(f"mem0 refused the key (HTTP {status}); check MEM0_API_KEY.")
    if status == 429:
        return StoreError("mem0's rate limit has been reached; run this again later.")
    if status == 413:
        return StoreError("mem0's quota is used up, or a memory is too large for it (HTTP 413).")
    if status in (400, 409, 422):
        said = response.text.replace(response.request.headers["Authorization"].removeprefix("Token "), "…")
        return InvalidInput(f"mem0 refused the request (HTTP {status}): {text.shorten(controls.removed(said), 200)}")
    return StoreError(f"mem0 answered with HTTP {status}; run this again later.")


class _HostedSource(Source):
    def __init__(self, url: str, items: Iterable[Item]) -> None:
        super().__init__(url)
        self._formats["mem0"] = None
        self._items = items

    def items(self) -> Iterator[Item]:
        yield from self._items


def _items(user: str, memories: Sequence[HostedMemory], own: set[str]) -> Iterator[Item]:
    file = SourceFile(PurePosixPath("mem0"), 0, io.BytesIO)
    for memory in memories:
        if memory.id in own:
            yield Counted("memories exported from this store")
            continue
        values = memory.model_dump(mode="json") | {"user_id": user}
        for item in read_record(mem0.read_memory, values, f"mem0 memory {memory.id[:40]!r}", file):
            if isinstance(item, Note) and memory.keepwell_id:
                metadata = item.arguments["metadata"]
                item.arguments |= {name: metadata.pop(name) for name in _SENT_FIELDS if name in metadata}
                item.arguments["metadata"] = {k: v for k, v in metadata.items() if k not in (_ID, _TEXT_DIGEST)}
            yield item


def _plan(snapshot: Snapshot, user: str, hosted: Sequence[HostedMemory]) -> ExportPlan:
    plan = ExportPlan()
    by_id = {by_origin(user, f"mem0:{memory.id}"): memory for memory in hosted}
    by_id |= {memory.keepwell_id: memory for memory in hosted if memory.keepwell_id}
    # The texts that another program or store put there. This store's own may be about to change.
    texts = {_digest(m.memory or "") for m in hosted if not (m.is_as_sent and snapshot.revisions(m.keepwell_id))}
    current = set()
    for record in snapshot.stream(Filters(unexpired_at=times.now())):
        outgoing, there = _outgoing(record), by_id.get(record.id)
        if there:
            current.add(there.id)
        if there and _is_behind(there, record, outgoing):
            plan.changed[there.id] = outgoing | {"metadata": _others_metadata(there) | outgoing["metadata"]}
        elif not there and _digest(outgoing["text"]) not in texts:
            plan.new.append(outgoing)
        else:
            plan.unchanged += 1
            continue
        plan.masked += outgoing["text"] != record.content
    # A second copy, which a lost reply can leave, goes too.
    plan.outdated = [m.id for m in hosted if m.id not in current and m.is_as_sent and snapshot.revisions(m.keepwell_id)]
    return plan


def _is_behind(there: HostedMemory, record: Record, outgoing: dict[str, Any]) -> bool:
    has_same_text = _digest(there.memory or "") == _digest(outgoing["text"])
    if there.is_as_sent and there.keepwell_id == record.id:
        sent = there.metadata or {}
        return not has_same_text or any(sent.get(name) != outgoing["metadata"].get(name) for name in _SENT_FIELDS)
    # Its text was written in mem0, so only a later edit may replace it.
    if has_same_text or there.memory == record.content:
        return False
    return there.updated_at is None or there.updated_at.timestamp() < record.updated_at.timestamp()


def _others_metadata(memory: HostedMemory) -> dict[str, Any]:
    return {name: value for name, value in (memory.metadata or {}).items() if name not in _SENT_FIELDS}


def _outgoing(record: Record) -> dict[str, Any]:
    content = credentials.removed(record.content)
    metadata: dict[str, Any] = {_ID: record.id, _TEXT_DIGEST: _digest(content)}
    for name, value in record.as_dict(_SENT_FIELDS).items():
        metadata[name] = list(map(credentials.removed, value)) if name == "tags" else credentials.removed(value)
    return {
        "text": content,
        "metadata": metadata,
        "timestamp": int(record.created_at.timestamp()),
        "expiration_date": record.expires_at and record.expires_at.date().isoformat(),
    }


def _digest(content: str) -> str:
    return digest(content.split())
