"""One exchange with a folder. Every step can be repeated, so a sync that is cut short goes on the next time."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from keepwell import times
from keepwell.errors import InvalidInput
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import folder, lines, links, sending
from keepwell.sync.folder import File, Machine
from keepwell.sync.lines import Line
from keepwell.sync.own_files import OwnFiles, stamped_key
from keepwell.sync.receiving import Receiver
from keepwell.sync.report import Report

# Other writers wait for a commit, so none is very large.
_LINES_PER_COMMIT = 1_000
_BYTES_PER_COMMIT = 4_000_000
_HEARD_EVERY = timedelta(hours=1)
_INCOMPLETE = "It has not arrived whole. If it stays so, delete it, and the machine that wrote it sends it again."


@dataclass
class Exchange:
    own: OwnFiles
    others: Sequence[Machine]
    # The files that this store wrote under another host name.
    inherited: Sequence[OwnFiles]
    # Drafts what the store's limits have no room for, and says so.
    apply_limits: Callable[[Draft], Sequence[str]]
    report: Report = field(default_factory=Report)

    def __post_init__(self) -> None:
        self._state, self._store, self._link = self.own.state, self.own.state.store, self.own.state.link
        # By namespace, this sync's own commits that hold nothing to send, and so need not be looked through.
        self._settled: defaultdict[str, list[int]] = defaultdict(list)
        self._first_commits: dict[str, int] = {}

    async def run(self) -> None:
        """Send, receive, and leave this machine's files whole and free of erased text."""
        # Sent first, so that an edit which is about to lose a conflict still reaches the others' histories.
        await self._send_all()
        await self._receive_own()
        for machine in self.others:
            unread = [file for file in machine.files if file.key not in self._state.known]
            await self._receive(unread, lambda files: self._state.save(file.key for file in files))
        await self._check_for_losses()
        await self._send_all()
        if self._link.must_scrub:
            for files in (self.own, *self.inherited):
                await files.scrub(list(files.machine.files), await self._erased())
            self._link.must_scrub = False
            if self.others and not self.report.has_received_erasures:
                names = ", ".join(machine.name for machine in self.others)
                self.report.notices.append(f"What was erased leaves the other machines' files as each syncs: {names}.")
            await self._state.save()
        await self.own.compact()
        now, heard = times.now(), self.own.machine.heard
        if self.report.sent or self.report.undo or heard is None or abs(now - heard) > _HEARD_EVERY:
            folder.mark_heard(self.own.machine, now)

    async def _namespaces(self) -> list[str]:
        return [*await self._store.namespaces(), lines.PROJECTS]

    async def _erased(self) -> dict[str, set[str]]:
        return {name: await self._store.read(name, changes.erased_ids) for name in await self._namespaces()}

    async def _send_all(self) -> None:
        for namespace in await self._namespaces():
            await self._send(namespace)

    async def _send(self, namespace: str) -> None:
        def look(snapshot: Snapshot) -> tuple[list[str], int, bool, int, str]:
            after, is_everything = self._state.sent_up_to(snapshot)
            last = snapshot.commit(snapshot.head)
            ids = sending.changed_ids(snapshot, after, [] if is_everything else self._settled[namespace])
            return ids, after, is_everything, snapshot.head, last[0] if last else ""

        def take(batch: Sequence[str], draft: Draft) -> tuple[list[Line], list[int]]:
            found = sending.outgoing(batch, after, None if is_everything else self._link.id, draft)
            return found, _number_of(draft)

        ids, after, is_everything, head, nonce = await self._store.read(namespace, look)
        if head == after:
            return
        for start in range(0, len(ids), _LINES_PER_COMMIT):
            found, commit = await self._store.write(namespace, partial(take, ids[start : start + _LINES_PER_COMMIT]))
            self._settled[namespace] += commit
            if found:
                await self.own.add(await asyncio.to_thread(list, map(lines.encode, found)))
            if any(line.side.version.hidden == "erased" for line in found):
                self._link.must_scrub = True
            if namespace != lines.PROJECTS:
                self.report.sent.update((namespace, line.id) for line in found)
        await self._state.note_sent(namespace, head, nonce)

    async def _receive_own(self) -> None:
        """Files here that the store does not know: after a crash or a restored backup, or a carrier's copies."""
        own = self.own

        def unknown() -> list[File]:
            return [file for file in own.machine.files if stamped_key(file) not in self._state.known]

        if not unknown():
            return
        whole: list[File] = []

        async def collect(files: Sequence[File]) -> None:
            whole.extend(files)

        await self._receive(unknown(), collect)
        await own.scrub(unknown(), await self._erased())
        await self._state.save(stamped_key(file) for file in whole if file in own.machine.files)

    async def _check_for_losses(self) -> None:
        """If this machine's files are damaged or another's folder is gone, arrange to send everything again."""
        own, known = self.own, self._state.known
        machines = {own.machine.id, *(machine.id for machine in self.others)}
        if own.lost() or any(key.partition(".")[0] not in machines for key in known):
            self._link.round += 1
            await self._state.save()
            self.report.notices.append("The folder had lost files, so everything that this store holds was sent again.")
        written = own.written()
        own.remove([file for file in own.machine.files if file.key in written and stamped_key(file) not in known])
        present = set(map(stamped_key, own.machine.files))
        for machine in self.others:
            present.update(file.key for file in machine.files)
        if known - present:
            await self._state.save(gone=known - present)

    async def _receive(self, files: Sequence[File], done: Callable[[Sequence[File]], Awaitable[None]]) -> None:
        """Apply the files' lines, and after each batch pass `done` the files that were used whole."""
        batch: list[Line] = []
        used: list[File] = []
        size = 0
        for file in files:
            found, problem = await asyncio.to_thread(_read, file)
            batch += found
            size += sum(len(line.side.record.content) for line in found if line.side.record)
            if problem is None:
                used.append(file)
            elif file.machine != self._link.id:
                self.report.wait_for(file, problem)
            if file is files[-1] or len(batch) >= _LINES_PER_COMMIT or size >= _BYTES_PER_COMMIT:
                await self._apply(batch)
                await done(used)
                batch, used, size = [], [], 0

    async def _apply(self, batch: Sequence[Line]) -> None:
        by_namespace: dict[str, list[Line]] = {}
        for line in batch:
            by_namespace.setdefault(line.namespace, []).append(line)
        for namespace, found in by_namespace.items():
            done, settled = await self._store.write(namespace, partial(self._decide, found))
            self._settled[namespace] += settled
            self.report.extend(done)
            if done.undo:
                await links.note_undo(self._store, self.report.undo)

    def _decide(self, found: Sequence[Line], draft: Draft) -> tuple[Report, list[int]]:
        first_commit = self._first_commits.setdefault(draft.snapshot.namespace, draft.seq)
        receiver, report = Receiver(draft, self._link.id, first_commit), Report()
        receiver.receive(found)
        if draft.snapshot.namespace == lines.PROJECTS:
            receiver.finish()
        else:
            report.notices += self.apply_limits(draft)
            report.add(receiver, receiver.finish())
        if receiver.has_news or report.notices:
            return report, []
        return report, _number_of(draft)


def _number_of(draft: Draft) -> list[int]:
    """The number of the commit that a draft makes, if it makes one."""
    return [] if draft.is_empty else [draft.seq]


def _read(file: File) -> tuple[list[Line], str | None]:
    """The lines that can be used, and what is wrong with the rest."""
    try:
        content = file.read()
    except InvalidInput as error:
        return [], str(error)
    except OSError as error:
        return [], f"It cannot be read: {error.strerror}."
    if content is None:
        return [], _INCOMPLETE
    found, problem = [], None
    for number, data in enumerate(content, 2):
        try:
            found.append(lines.decode(data))
        except InvalidInput as error:
            problem = f"Line {number} cannot be used, perhaps because a newer Keepwell wrote it: {error}"
    return found, problem
