"""What a store remembers of each folder that it syncs through. It is in the log, and holds no memory's text."""

import platform
import re
import secrets
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from keepwell.folders import machine_id
from keepwell.keys import digest
from keepwell.model import Filters, Record
from keepwell.operations.sync_state import PROBLEMS, SYNC_NAMESPACE
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

_PROBLEM_RENEWED = timedelta(days=1)


@dataclass
class Link:
    """One store on one machine, and one folder. Its id names the machine's folder there."""

    id: str
    # The host name that the machine had at first.
    host: str
    store: str
    folder: str
    machine: str = ""
    # Empty until the user has chosen.
    mode: Literal["", "plain", "encrypted"] = ""
    # The keys of the files that were there when the folder got its passphrase, and are still to be encrypted with it.
    converting: list[str] = field(default_factory=list)
    # Names this store's run of versions. It is renewed whenever the store may have been copied or put back.
    writer: str = ""
    # Raised when the folder has lost files, so that everything is sent again.
    round: int = 0
    # A memory has been erased, and this machine's files may still hold it.
    must_scrub: bool = False
    # The size of this machine's files when old versions were last taken out of them, and the last prune before that.
    compacted_bytes: int = 0
    compacted_after: int = 0
    # A first sync has been undone. Only the user starts the next.
    is_paused: bool = False


@dataclass
class LinkState:
    """A link, with how far each namespace has been sent and which files have been read."""

    store: Store
    link: Link
    known: set[str] = field(default_factory=set)
    sent: dict[str, dict[str, Any]] = field(default_factory=dict)

    def sent_up_to(self, snapshot: Snapshot) -> tuple[int, bool]:
        """The last commit that has been sent, and whether even what came from this folder must be sent too."""
        sent = self.sent.get(snapshot.namespace)
        if sent is None or sent["round"] != self.link.round:
            return 0, self.link.round > 0
        commit = snapshot.commit(sent["seq"])
        # One namespace of a JSON Lines store can be put back to an earlier state by itself.
        if commit is None or commit[0] != sent["nonce"]:
            return 0, False
        return sent["seq"], False

    async def note_sent(self, namespace: str, seq: int, nonce: str) -> None:
        """Save the link, and note that the folder has the namespace up to this commit."""
        self.sent[namespace] = {"seq": seq, "nonce": nonce, "round": self.link.round}
        id = digest(self.link.id, namespace)

        def decide(draft: Draft) -> None:
            self._put_link(draft)
            fields: dict[str, Any] = {"id": id, "session": self.link.id, "metadata": self.sent[namespace]}
            draft.put(Record.new("sent", namespace, draft.now, **fields))

        await self.store.write(SYNC_NAMESPACE, decide)

    async def save(self, read: Iterable[str] = (), gone: Iterable[str] = ()) -> None:
        """Save the link, and note files as read or gone, all in one commit."""
        read = set(read)
        added, removed = read - self.known, self.known.intersection(gone) - read

        def decide(draft: Draft) -> None:
            self._put_link(draft)
            for key in added:
                draft.put(Record.new("read", "", draft.now, id=f"{self.link.id}:{key}", session=self.link.id))
            for key in removed:
                draft.hide(f"{self.link.id}:{key}")

        await self.store.write(SYNC_NAMESPACE, decide)
        self.known = (self.known | added) - removed

    def _put_link(self, draft: Draft) -> None:
        kept = draft.get(self.link.id)
        if kept is None or kept.metadata != asdict(self.link):
            draft.put(Record.new("link", "", draft.now, id=self.link.id, metadata=asdict(self.link)))


async def all_links(store: Store) -> list[Link]:
    """Every link, including those of other machines if the store is shared with them or was copied from one."""
    records = await store.read(SYNC_NAMESPACE, lambda snapshot: list(snapshot.select(Filters(kinds=("link",)))))
    return [Link(**record.metadata) for record in records]


def is_own(link: Link, store: Store) -> bool:
    """A store that has been moved keeps its links. A copy makes new ones."""
    is_moved = Path(link.store).is_absolute() and not Path(link.store).exists()
    # A container may lose its id at each start, and keep its host name.
    is_here = link.host == _host_name() or (link.machine != "" and link.machine == machine_id())
    return is_here and (link.store == store.log.location or is_moved)


def links_to(links: Iterable[Link], folder: Path, machines: Collection[str]) -> list[Link]:
    """The links to a folder, even if that has been moved or emptied."""
    links = list(links)
    return [link for link in links if link.id in machines] + [link for link in links if link.folder == str(folder)]


def choose(links: Iterable[Link], store: Store, folder: Path) -> Link:
    """This machine's link among those to a folder, or else a new one."""
    link = next((link for link in links if is_own(link, store)), Link(secrets.token_hex(6), _host_name(), "", ""))
    link.store, link.folder = store.log.location, str(folder)
    return link


async def state_of(store: Store, link: Link) -> LinkState:
    """What the store has noted of a link."""

    def read(snapshot: Snapshot) -> LinkState:
        known = {id.partition(":")[2] for id in snapshot.ids(Filters(kinds=("read",), session=link.id))}
        sent = {r.content: dict(r.metadata) for r in snapshot.select(Filters(kinds=("sent",), session=link.id))}
        return LinkState(store, link, known, sent)

    return await store.read(SYNC_NAMESPACE, read)


async def note_undo(store: Store, tokens: list[tuple[str, str]], first_of: str | None) -> None:
    """Keep the namespace and undo token of each commit of the last sync that changed a memory.

    `first_of` is the link, if that sync was the first to hear from some machine.
    """
    fields: dict[str, Any] = {"id": "undo", "metadata": {"tokens": tokens, "first_of": first_of}}
    await store.write(SYNC_NAMESPACE, lambda draft: draft.put(Record.new("undo", "", draft.now, **fields)))


async def last_undo(store: Store) -> tuple[list[tuple[str, str]], str | None]:
    """What `note_undo` kept last."""
    record = await store.read(SYNC_NAMESPACE, lambda snapshot: snapshot.get("undo"))
    if record is None:
        return [], None
    return [(namespace, token) for namespace, token in record.metadata["tokens"]], record.metadata.get("first_of")


async def note_problem(store: Store, folder: Path, problem: str, patience: float = 0) -> None:
    """Record what is wrong with a folder. The user is told once it has lasted `patience` seconds."""
    id = digest("problem", str(folder))

    def decide(draft: Draft) -> None:
        known = draft.get(id)
        if known and known.content == problem and draft.now - known.updated_at < _PROBLEM_RENEWED:
            return
        fields: dict[str, Any] = {"id": id, "source": str(folder), "metadata": {"patience": patience}}
        draft.put(Record.new("problem", problem, draft.now, created_at=known and known.created_at, **fields))

    await store.write(SYNC_NAMESPACE, decide)


async def clear_problems(store: Store, folder: Path) -> None:
    """Drop the problems of this folder, and of folders that were tried but never used."""

    def decide(draft: Draft) -> None:
        used = {link.metadata["folder"] for link in draft.snapshot.select(Filters(kinds=("link",)))}
        for problem in draft.snapshot.select(PROBLEMS):
            if problem.source == str(folder) or problem.source not in used:
                draft.hide(problem.id)

    await store.write(SYNC_NAMESPACE, decide)


def _host_name() -> str:
    """This machine's name as part of a file name, without the domain, which changes with the network."""
    return re.sub(r"[^A-Za-z0-9-]+", "-", platform.node().partition(".")[0])[:40] or "machine"
