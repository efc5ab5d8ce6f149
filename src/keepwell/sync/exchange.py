"""One exchange with a folder. Every step can be repeated, so a sync that is cut short goes on the next time."""

import asyncio
import secrets
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import chain

from keepwell import credentials, times
from keepwell.errors import InvalidInput
from keepwell.language import text
from keepwell.operations import sync_state
from keepwell.operations.listing import join_names
from keepwell.results import add_notice
from keepwell.storage import redating
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import folder, lines, sending, state
from keepwell.sync.encryption import Keyring
from keepwell.sync.folder import Machine, SyncFile
from keepwell.sync.lines import VersionLine
from keepwell.sync.receiving import Receiver
from keepwell.sync.results import SyncConflict, Synced
from keepwell.sync.sending import OwnFiles, stamped_key

_SHOWN_CHARS = 300
# Other writers wait for a commit, so none is very large.
_LINES_PER_COMMIT = 1_000
_BYTES_PER_COMMIT = 4_000_000
_HEARD_EVERY = timedelta(hours=1)
_INCOMPLETE = (
    "It has not arrived whole, or has been altered. "
    "If it stays so, delete it, and the machine that wrote it sends it again."
)


class SyncReport:
    """Collects what a sync did and what went wrong, for its result."""

    def __init__(self) -> None:
        self.sent: set[tuple[str, str]] = set()
        self.undo: list[tuple[str, str]] = []
        self.notices: list[str] = []
        # It heard from some machine for the first time.
        self.is_first = False
        # What goes on being wrong until the user acts.
        self.problems: list[str] = []
        self._counts: Counter[str] = Counter()
        self._conflicts: dict[tuple[str, str], SyncConflict] = {}
        self._waiting: dict[str, list[str]] = {}
        self._refused: list[str] = []

    @property
    def has_received_erasures(self) -> bool:
        return self._counts["erased"] > 0

    @property
    def has_added(self) -> bool:
        return self._counts["added"] > 0

    def add(self, receiver: Receiver, counts: Counter[str]) -> None:
        """Call it with the draft that was committed, while its snapshot is open."""
        draft = receiver.draft
        namespace = draft.snapshot.namespace
        self._counts += counts
        if counts["added"] or counts["changed"] or counts["removed"]:
            self.undo.append((namespace, draft.undo))
        for id, loss in receiver.conflicts.items():
            winner = draft.get(id)
            content, other = _shown(winner.content) if winner else None, _shown(loss.record.content)
            unshown = [name for name in loss.fields if name != "content" or content == other]
            self._conflicts[namespace, id] = {
                "namespace": namespace,
                "id": id,
                "outcome": "kept" if winner else "deleted",
                "content": content,
                "other": other,
                "difference": sync_state.difference(winner, loss.record, unshown) if winner else "",
            }

    def extend(self, other: "SyncReport") -> None:
        """Take in the report of one commit."""
        self._counts += other._counts
        self._conflicts |= other._conflicts
        self.undo += other.undo
        self.notices += other.notices

    def wait_for(self, file: SyncFile, reason: str) -> None:
        """Note a file that could not be used whole."""
        self._waiting.setdefault(reason, []).append(file.name)

    def refuse(self, files: Sequence[SyncFile], problem: str) -> None:
        """Note files that are not to be trusted."""
        self._refused += [file.name for file in files]
        self.problems.append(problem)

    def waiting_notices(self) -> list[str]:
        notices = []
        for reason, names in self._waiting.items():
            more = f" and {len(names) - 1:,} more" if names[1:] else ""
            notices.append(f"Left for the next sync: {names[0]}{more}. {reason}")
        return notices

    def result(self, folder: str, others: Sequence[Machine], *, is_encrypted: bool) -> Synced:
        """The totals, with a notice for each kind of trouble."""
        result: Synced = {
            "status": "ok",
            "folder": folder,
            "encrypted": is_encrypted,
            "first": self.is_first,
            "sent": len(self.sent),
            "added": self._counts["added"],
            "changed": self._counts["changed"],
            "removed": self._counts["removed"],
            "erased": self._counts["erased"],
            "conflicts": list(self._conflicts.values()),
            "namespaces": list(dict.fromkeys(namespace for namespace, _ in self.undo)),
            "undo": self.undo[0][1] if len(self.undo) == 1 else None,
            "undo_steps": [{"namespace": namespace, "undo": token} for namespace, token in self.undo],
            "machines": [
                {"name": other.name, "id": other.id, "last_heard": times.show(other.heard) if other.heard else None}
                for other in others
            ],
            "waiting": list(chain(self._refused, *self._waiting.values())),
        }
        add_notice(result, *self.problems, *self.waiting_notices(), *self.notices)
        return result


def _shown(content: str) -> str:
    return text.shorten(credentials.removed(content), _SHOWN_CHARS)


@dataclass
class Exchange:
    own: OwnFiles
    others: Sequence[Machine]
    # The files that this store wrote before its machine was replaced.
    inherited: Sequence[OwnFiles]
    # Drafts what the store's limits have no room for, and says so.
    apply_limits: Callable[[Draft], Sequence[str]]
    report: SyncReport = field(default_factory=SyncReport)

    def __post_init__(self) -> None:
        self._state, self._store, self._link = self.own.state, self.own.state.store, self.own.state.link
        self._keyring = self.own.keyring
        # By namespace, this sync's own commits that hold nothing to send, and so need not be looked through.
        self._nothing_to_send: defaultdict[str, list[int]] = defaultdict(list)
        self._first_commits: dict[str, int] = {}
        self._has_sent_erasure = False
        self._is_new_machine = False

    async def run(self) -> None:
        """Send, receive, and leave this machine's files whole and free of erased text."""
        self._set_aside_untrusted()
        if self.own.unknown() or not self._link.writer:
            self._link.writer = secrets.token_hex(6)
            await self._state.save()
        await self._resend_if_own_lost()
        if self._link.is_paused:
            # Every file is read again, to bring back what the undo took away.
            self._link.is_paused = False
            await self._state.save(gone=self._state.known)
        for namespace in await self._store.namespaces():
            # Any write corrects the dates from a clock that was ahead, even a write that drafts nothing.
            await self._store.write(namespace, lambda _: None)
        # Sent first, so that an edit which is about to lose a conflict still reaches the others' histories.
        await self._send_all()
        await self._receive_own()
        for machine in self.others:
            await self._receive_from(machine)
        await self._check_for_losses()
        await self._convert()
        for namespace in {namespace for namespace, _ in [*self.report.sent, *self.report.undo]}:
            await self._store.write(namespace, redating.put_before_later_arrivals)
        await self._send_all()
        await self._scrub()
        await self._compact()
        now, heard = times.now(), self.own.machine.heard
        if self.report.sent or self.report.undo or heard is None or abs(now - heard) > _HEARD_EVERY:
            folder.mark_heard(self.own.machine, now)

    def _set_aside_untrusted(self) -> None:
        """Leave in each machine's list only the files with the present passphrase, and those to be converted."""
        written, converting = self.own.written(), set(self._link.converting)
        for machine in (self.own.machine, *self.others):
            untrusted = [f for f in machine.files if not self._keyring.trusts(f) and f.key not in converting]
            machine.files[:] = sorted(set(machine.files).difference(untrusted))
            # The store holds what this machine wrote with an earlier passphrase or none, and sends that again.
            outdated = [file for file in untrusted if file.key in written]
            self.own.stuck += folder.remove(file.path for file in outdated)
            refused = [file for file in untrusted if file.key not in written]
            if refused:
                self.report.refuse(refused, _why_refused(machine, refused[0], is_own=machine is self.own.machine))

    async def _convert(self) -> None:
        """Copy the lines of files that predate the passphrase into encrypted files, and delete the originals.

        Lines are copied rather than sent from the store, whose limits may have dropped some.
        """
        link, machines = self._link, (self.own.machine, *self.others)
        if not link.converting:
            return
        old = [file for machine in machines for file in machine.files if not self._keyring.trusts(file)]
        used = self._state.known | self.own.written()
        copied = set()
        for file in old:
            if file.key in used and file.key not in copied:
                found = await asyncio.to_thread(self._keyring.read, file)
                if found is not None:
                    link.must_scrub = True
                    await self.own.add(found)
                    copied.add(file.key)
        done = [file for file in old if file.key in copied]
        # Forget them first, or they would count as lost.
        await self._state.save(gone=[key for key in self._state.known if ".".join(key.split(".")[:3]) in copied])
        stuck = folder.remove(file.path for file in done)
        link.converting = sorted({file.key for file in old if file.key not in copied or file.path in stuck})
        for machine in machines:
            machine.files[:] = [file for file in machine.files if file.key not in copied]
            folder.remove(file.path for file in machine.key_files if file.salt in self._keyring.replaces)
            folder.remove_partials(machine.path)
        await self._state.save()
        if copied:
            await self.own.compact({})
        left = [file.name for file in old if file.key in link.converting]
        if left:
            self.report.problems.append(
                f"These files lack the passphrase until they can be read whole: {join_names(left, 3)}."
            )
        behind = [m.name for m in self.others if not any(map(self._keyring.trusts, m.key_files))]
        if copied and behind:
            self.report.notices.append(
                f"Give the passphrase to these machines, after upgrading any that run 0.2: {', '.join(behind)}."
            )

    async def _scrub(self) -> None:
        if not self._link.must_scrub:
            return
        erased = await self._erased()
        for files in (self.own, *self.inherited):
            await files.scrub([file for file in files.machine.files if self._keyring.trusts(file)], erased)
        stuck = [path for files in (self.own, *self.inherited) for path in files.stuck]
        self._link.must_scrub = bool(stuck)
        await self._state.save()
        if stuck:
            self.report.problems.append(f"Erased text may stay in {stuck[0]} until that can be read and deleted.")
        elif self._has_sent_erasure and self.others and not self.report.has_received_erasures:
            names = ", ".join(machine.name for machine in self.others)
            self.report.notices.append(f"What was erased leaves the other machines' files as each syncs: {names}.")

    async def _compact(self) -> None:
        """Take out old versions once the files have doubled, and after a prune, which is meant to free their text."""
        pruned_at = await sync_state.last_prune(self._store)
        if pruned_at != self._link.compacted_after:
            deleted = {name: await self._store.read(name, changes.pruned_ids) for name in await self._namespaces()}
            self._link.compacted_after = pruned_at
            await self.own.compact(deleted)
        elif self.own.has_doubled():
            await self.own.compact({})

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
            ids = sending.changed_ids(snapshot, after, [] if is_everything else self._nothing_to_send[namespace])
            return ids, after, is_everything, snapshot.head, last[0] if last else ""

        def take(batch: Sequence[str], draft: Draft) -> tuple[list[VersionLine], list[int], str]:
            found = sending.outgoing(batch, after, None if is_everything else self._link.id, self._link.writer, draft)
            return found, _commit_numbers(draft), draft.nonce

        ids, after, is_everything, head, nonce = await self._store.read(namespace, look)
        if head == after:
            return
        for start in range(0, len(ids), _LINES_PER_COMMIT):
            batch = ids[start : start + _LINES_PER_COMMIT]
            found, commit, its_nonce = await self._store.write(namespace, partial(take, batch))
            self._nothing_to_send[namespace] += commit
            if commit == [head + 1]:
                # That commit only notes what is being sent, so it counts as sent too.
                head, nonce = head + 1, its_nonce
            if found:
                await self.own.add(await asyncio.to_thread(list, map(lines.encode, found)))
            if any(line.side.version.hidden == "erased" for line in found):
                self._link.must_scrub = self._has_sent_erasure = True
            if namespace != lines.PROJECTS:
                self.report.sent.update((namespace, line.id) for line in found)
        await self._state.note_sent(namespace, head, nonce)

    async def _receive_own(self) -> None:
        """Files here that the store does not know: after a crash or a restored backup, or a carrier's copies."""
        own = self.own
        if not own.unknown():
            return
        whole: list[SyncFile] = []

        async def collect(files: Sequence[SyncFile]) -> None:
            whole.extend(files)

        await self._receive(own.unknown(), collect)
        # A damaged file with a new number may still be arriving.
        last = own.last_number()
        unknown = [f for f in own.unknown() if self._keyring.trusts(f) and (f in whole or f.number <= last)]
        await own.scrub(unknown, await self._erased())
        await self._state.save(stamped_key(file) for file in whole if file in own.machine.files)

    async def _receive_from(self, machine: Machine) -> None:
        known = self._state.known
        unread = [file for file in machine.files if file.key not in known]
        self._is_new_machine = bool(unread) and not any(key.startswith(machine.id) for key in known)
        await self._receive(unread, lambda files: self._state.save(file.key for file in files))

    async def _resend_if_own_lost(self) -> None:
        """If none of this machine's files is left, as after a change of passphrase, one round of sending will do."""
        if self.own.written() and not self.own.machine.files:
            await self._send_again(gone=self.own.lost())

    async def _send_again(self, gone: Iterable[str] = ()) -> None:
        self._link.round += 1
        await self._state.save(gone=gone)
        self.report.notices.append(
            "Files in the folder were gone, altered or outdated, so everything that this store holds was sent again."
        )

    async def _check_for_losses(self) -> None:
        """If this machine's files are damaged or another's folder is gone, arrange to send everything again."""
        own, known = self.own, self._state.known
        machines = {own.machine.id, *(machine.id for machine in self.others)}
        if own.lost() or any(key.partition(".")[0] not in machines for key in known):
            await self._send_again()
        written = own.written()
        own.remove([file for file in own.unknown() if file.key in written])
        for file in own.unknown():
            self.report.wait_for(file, _INCOMPLETE)
        present = set(map(stamped_key, own.machine.files))
        for machine in self.others:
            present.update(file.key for file in machine.files)
        if known - present:
            await self._state.save(gone=known - present)

    async def _receive(self, files: Sequence[SyncFile], done: Callable[[Sequence[SyncFile]], Awaitable[None]]) -> None:
        """Apply the files' lines, and after each batch pass `done` the files that were used whole."""
        batch: list[VersionLine] = []
        used: list[SyncFile] = []
        size = 0
        for file in files:
            found, problem = await asyncio.to_thread(_read, self._keyring, file)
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

    async def _apply(self, batch: Sequence[VersionLine]) -> None:
        by_namespace: dict[str, list[VersionLine]] = {}
        for line in batch:
            by_namespace.setdefault(line.namespace, []).append(line)
        for namespace, found in by_namespace.items():
            done, commits = await self._store.write(namespace, partial(self._decide, found))
            self._nothing_to_send[namespace] += commits
            self.report.extend(done)
            if done.undo:
                self.report.is_first |= self._is_new_machine and done.has_added
                await state.note_undo(self._store, self.report.undo, self._link.id if self.report.is_first else None)

    def _decide(self, found: Sequence[VersionLine], draft: Draft) -> tuple[SyncReport, list[int]]:
        first_commit = self._first_commits.setdefault(draft.snapshot.namespace, draft.seq)
        receiver, report = Receiver(draft, self._link, first_commit), SyncReport()
        receiver.receive(found)
        if draft.snapshot.namespace == lines.PROJECTS:
            receiver.finish()
        else:
            report.notices += self.apply_limits(draft)
            report.add(receiver, receiver.finish())
        if receiver.needs_sending or report.notices:
            return report, []
        return report, _commit_numbers(draft)


def _commit_numbers(draft: Draft) -> list[int]:
    """A list of the draft's commit number, or an empty list if the draft makes no commit."""
    return [] if draft.is_empty else [draft.seq]


def _why_refused(machine: Machine, file: SyncFile, *, is_own: bool) -> str:
    if is_own:
        return f"{file.name} is not encrypted with the passphrase, so it was not used; delete it."
    if file.salt:
        return (
            f"{machine.name} wrote {file.name} with another passphrase, so it was not used. "
            "Give that machine the passphrase, and it sends its changes again."
        )
    return (
        f"{machine.name} wrote {file.name} in clear, so it was not used. If that machine still runs Keepwell 0.2, "
        "upgrade it and give it the passphrase, and it sends its changes again; otherwise delete the file."
    )


def _read(keyring: Keyring, file: SyncFile) -> tuple[list[VersionLine], str | None]:
    """The lines that can be used, and what is wrong with the rest."""
    try:
        content = keyring.read(file)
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
