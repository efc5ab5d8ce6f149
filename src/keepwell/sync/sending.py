"""Finding the versions to send to the other machines, and writing them to this machine's files.

A file is always written, then noted in the store, and only then is the one that it replaces removed. After a crash at
any point there is at worst a file too many, which is read like any other.
"""

import asyncio
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from keepwell.errors import InvalidInput
from keepwell.importing import export_lines
from keepwell.model import Record
from keepwell.operations.sync_state import CONFLICT_SUFFIX
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes
from keepwell.storage.index.changes import RecordStep
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import folder, merging, versions
from keepwell.sync.encryption import Keyring
from keepwell.sync.folder import Machine, SyncFile
from keepwell.sync.lines import VersionLine
from keepwell.sync.state import LinkState
from keepwell.sync.versions import LocalVersion, Side, Version

# The last file is written again with each change until it has this size, so that files do not pile up.
_OPEN_BYTES = 16_000
_FILE_BYTES = 256_000
_LEAST_COMPACTED_BYTES = 1_000_000
_ID = re.compile(rb'\{"id":"([^"~]+)')


def changed_ids(snapshot: Snapshot, after: int, but_in: Sequence[int]) -> list[str]:
    """The ids that may have a new version since that commit, in the order in which they were stored."""
    changed = [id for id in changes.ids_changed_after(snapshot, after, but_in) if not id.endswith(CONFLICT_SUFFIX)]
    ids = dict.fromkeys(id for id in changed if not id.endswith(versions.SUFFIX))
    return list(ids | dict.fromkeys(id.removesuffix(versions.SUFFIX) for id in changed))


def outgoing(ids: Sequence[str], after: int, but_via: str | None, writer: str, draft: Draft) -> list[VersionLine]:
    """Note the versions of these ids, and give those that are new since commit `after` and did not come `but_via`."""
    snapshot, found = draft.snapshot, []
    for id in ids:
        steps = changes.steps(snapshot, id)
        local = versions.current(snapshot, id, steps, writer)
        if local is None or local.is_undone or local.since <= after or (but_via and local.via == but_via):
            continue
        record = snapshot.body(steps[-1].ref) if steps else None
        if not _is_synced(id, local, steps, record):
            continue
        if not local.is_saved:
            local = with_apart(snapshot, local, record)
            versions.save(draft, id, local)
        version = local.version
        # What superseded a memory shows it in its history. A deleted one's text has no reason to be in the folder.
        if version.hidden not in (None, "superseded"):
            version, record = replace(version, parts={}), None
        found.append(VersionLine(snapshot.namespace, id, Side(version, record)))
    return found


def with_apart(snapshot: Snapshot, local: LocalVersion, record: Record | None) -> LocalVersion:
    """Add the other ids that the text has had here, so that a machine that is behind does not unite them."""
    if record is None or record.kind not in ("long_term", "short_term"):
        return local
    apart = tuple(sorted(changes.ids_with_key(snapshot, record.key) - {record.id}))
    return local._replace(version=replace(local.version, apart=apart))


def stamped_key(file: SyncFile) -> str:
    """The file's key with its size and time. It changes when anything touches the file, which is then checked again."""
    status = file.path.stat()
    return f"{file.key}.{status.st_size}.{int(status.st_mtime)}"


@dataclass
class OwnFiles:
    """The files that one machine has written to the folder."""

    machine: Machine
    state: LinkState
    keyring: Keyring
    # Files that could not be read or deleted, and so may still hold what was to go.
    stuck: list[Path] = field(default_factory=list)

    async def add(self, lines: Sequence[bytes]) -> None:
        """Write lines after those that are there."""
        files, replaced = self.machine.files, []
        # A lost file's number is not used again, or the loss would go unnoticed.
        number = max([self.last_number(), *(file.number for file in files)]) + 1
        for last in files[-1:]:
            is_open = last.number == number - 1 and last.path.stat().st_size < _OPEN_BYTES
            if is_open and stamped_key(last) in self.state.known:
                # If the carrier has evicted it, a new file does as well.
                with suppress(OSError):
                    earlier = await self._read(last)
                    if earlier is not None:
                        lines, number, replaced = [*_not_outdated(earlier, lines), *lines], last.number, [last]
        await self._replace(replaced, dict(enumerate(_in_files(lines), number)))

    async def scrub(self, files: Sequence[SyncFile], erased: Mapping[str, set[str]]) -> None:
        """Leave only the notice of each erased memory in these files. `erased` has the ids by namespace."""
        wanted = {id.partition("~")[0].encode() for id in set().union(*erased.values())}

        def is_kept(line: bytes) -> bool:
            values = json.loads(line)
            ids = erased.get(values["namespace"], set())
            is_erased = values["id"] in ids or values["id"].partition("~")[0] in ids
            return not is_erased or values["version"].get("hidden") == "erased"

        if not wanted:
            return
        for file in files:
            try:
                lines = await self._read(file)
                if lines is None:
                    # Nobody can tell what a damaged file holds, unless it is in clear.
                    if file.salt or wanted.intersection(_ID.findall(file.path.read_bytes())):
                        self.remove([file])
                    continue
            except OSError:
                self.stuck.append(file.path)
                continue
            if wanted.intersection(_ID.findall(b"".join(lines))):
                await self._filter_file(file, lines, is_kept)

    def has_doubled(self) -> bool:
        return self._bytes() >= 2 * self.state.link.compacted_bytes + _LEAST_COMPACTED_BYTES

    async def compact(self, deleted: Mapping[str, set[str]]) -> None:
        """Take out the versions that later ones here have seen, and the text of the `deleted` ids, by namespace."""
        # A conflict copy holds the same lines as its file, and would be emptied as a repeat.
        whole = {file.key: file for file in self.machine.files if stamped_key(file) in self.state.known}
        self.remove([file for file in self.machine.files if whole.get(file.key, file) != file])
        readable: list[SyncFile] = []
        latest: dict[tuple[str, str], list[Version]] = {}
        for file in whole.values():
            with suppress(OSError):
                for values in map(json.loads, await self._read(file) or ()):
                    version, known = Version.from_dict(values["version"]), latest.get(_memory_of(values), [])
                    if not any(other.has_seen(version.name) for other in known):
                        latest[_memory_of(values)] = [version, *(v for v in known if not version.has_seen(v.name))]
                readable.append(file)
        wanted = {(*memory, version.name) for memory, versions in latest.items() for version in versions}

        def is_kept(line: bytes) -> bool:
            values = json.loads(line)
            version = (*_memory_of(values), values["version"]["name"])
            is_first = version in wanted
            wanted.discard(version)
            return is_first and not ("memory" in values and values["id"] in deleted.get(values["namespace"], ()))

        for file in readable:
            await self._filter_file(file, await self._read(file) or [], is_kept)
        self.state.link.compacted_bytes = self._bytes()
        await self.state.save()

    def written(self) -> set[str]:
        """The keys of the files that the store knows as this machine's."""
        return {key.rsplit(".", 2)[0] for key in self._known()}

    def last_number(self) -> int:
        return max(map(_number_in, self._known()), default=0)

    def unknown(self) -> list[SyncFile]:
        """The files that the store has not noted: left by a crash or a restored backup, or copied by the carrier."""
        return [file for file in self.machine.files if stamped_key(file) not in self.state.known]

    def lost(self) -> set[str]:
        """The keys of the files that this machine wrote and that are now missing or damaged."""
        whole = {file.number for file in self.machine.files if stamped_key(file) in self.state.known}
        return {key for key in self._known() if _number_in(key) not in whole}

    def remove(self, files: Sequence[SyncFile]) -> None:
        """Delete files of this machine's."""
        self.stuck += folder.remove(file.path for file in files)
        for file in files:
            self.machine.files.remove(file)

    async def _read(self, file: SyncFile) -> list[bytes] | None:
        try:
            return await asyncio.to_thread(self.keyring.read, file)
        except InvalidInput:
            return None

    async def _filter_file(self, file: SyncFile, lines: list[bytes], is_kept: Callable[[bytes], bool]) -> None:
        kept = list(filter(is_kept, lines))
        if kept != lines:
            await self._replace([file], {file.number: kept})

    async def _replace(self, old: Sequence[SyncFile], contents: Mapping[int, Sequence[bytes]]) -> None:
        gone = list(map(stamped_key, old))
        new = [await asyncio.to_thread(self.keyring.write, self.machine, *content) for content in contents.items()]
        await self.state.save(map(stamped_key, new), gone)
        self.remove([file for file in old if file not in new])
        self.machine.files[:] = sorted({*self.machine.files, *new})

    def _known(self) -> list[str]:
        return [key for key in self.state.known if key.startswith(self.machine.id)]

    def _bytes(self) -> int:
        return sum(file.path.stat().st_size for file in self.machine.files)


def _is_synced(id: str, local: LocalVersion, steps: Sequence[RecordStep], record: Record | None) -> bool:
    # Each machine keeps the losers of conflicts for itself.
    if merging.is_loser(id) and not any(step.shown for step in steps):
        return False
    if local.version.hidden == "erased":
        return True
    if record and record.kind not in export_lines.KINDS:
        return False
    return bool(local.version.hidden or (record and steps[-1].shown))


def _not_outdated(earlier: Sequence[bytes], later: Sequence[bytes]) -> list[bytes]:
    """The earlier lines, without those whose run the later lines continue, so that frequent edits take one line."""

    if sum(map(len, later)) > _OPEN_BYTES:
        return list(earlier)
    latest = dict(map(_run_and_name, later))
    return [
        line
        for line, (run, name) in zip(earlier, map(_run_and_name, earlier), strict=True)
        if name >= latest.get(run, "")
    ]


def _run_and_name(line: bytes) -> tuple[tuple[str, ...], str]:
    values = json.loads(line)
    version = Version.from_dict(values["version"])
    return (*_memory_of(values), version.run), version.name


def _memory_of(values: Mapping[str, str]) -> tuple[str, str]:
    return values["namespace"], values["id"]


def _number_in(key: str) -> int:
    return int(key.split(".")[1])


def _in_files(lines: Sequence[bytes]) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    size = 0
    for line in lines:
        if size > _FILE_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(line)
        size += len(line)
    yield chunk
