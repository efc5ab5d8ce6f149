"""Adding to this machine's files, and taking lines out of them.

A file is always written, then noted in the store, and only then is the one that it replaces removed. After a crash
at any point there is at worst a file too many, which is read like any other.
"""

import asyncio
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from keepwell.sync import folder
from keepwell.sync.folder import File, Machine
from keepwell.sync.links import State

# The last file is written again with each change until it has this size, so that files do not pile up.
_OPEN_BYTES = 16_000
_FILE_BYTES = 256_000
_LEAST_COMPACTED_BYTES = 1_000_000
_ID = re.compile(rb'\{"id":"([^"~]+)')


def stamped_key(file: File) -> str:
    """Changes when something else touches the file, so that its owner checks it again."""
    status = file.path.stat()
    return f"{file.key}.{status.st_size}.{int(status.st_mtime)}"


@dataclass
class OwnFiles:
    machine: Machine
    state: State

    async def add(self, lines: Sequence[bytes]) -> None:
        """Write lines after those that are there."""
        files, replaced = self.machine.files, []
        # A lost file's number is not used again, or the loss would go unnoticed.
        numbers = [file.number for file in files] + [_number_in(key) for key in self._known()]
        number = max(numbers, default=0) + 1
        for last in files[-1:]:
            is_open = last.number == number - 1 and last.path.stat().st_size < _OPEN_BYTES
            earlier = last.read() if is_open and stamped_key(last) in self.state.known else None
            if earlier is not None:
                lines, number, replaced = [*earlier, *lines], last.number, [last]
        await self._replace(replaced, dict(enumerate(_in_files(lines), number)))

    async def scrub(self, files: Sequence[File], erased: Mapping[str, set[str]]) -> None:
        """Leave only the notice of each erased memory in these files. `erased` has the ids by namespace."""
        wanted = {id.partition("~")[0].encode() for id in set().union(*erased.values())}

        def is_kept(line: bytes) -> bool:
            values = json.loads(line)
            ids = erased.get(values["namespace"], set())
            is_erased = values["id"] in ids or values["id"].partition("~")[0] in ids
            return not is_erased or values["version"].get("hidden") == "erased"

        for file in files:
            if wanted.intersection(_ID.findall(await asyncio.to_thread(file.path.read_bytes))):
                await self._filter(file, is_kept)

    async def compact(self) -> None:
        """Once the files have doubled in size, take out the versions that later ones in them have seen."""
        link = self.state.link
        if self._bytes() < 2 * link.compacted_bytes + _LEAST_COMPACTED_BYTES:
            return
        whole = [file for file in self.machine.files if stamped_key(file) in self.state.known]
        outdated = await asyncio.to_thread(_outdated, whole)
        met: set[tuple[str, str, str]] = set()

        def is_kept(line: bytes) -> bool:
            values = json.loads(line)
            version = (values["namespace"], values["id"], values["version"]["name"])
            is_repeat = version in met
            met.add(version)
            return not is_repeat and version not in outdated

        # A conflict copy holds the same lines as its file, and would be emptied as a repeat.
        for file in {file.key: file for file in whole}.values():
            await self._filter(file, is_kept)
        link.compacted_bytes = self._bytes()
        await self.state.save()

    def written(self) -> set[str]:
        """The keys of the files that the store knows as this machine's."""
        return {key.rsplit(".", 2)[0] for key in self._known()}

    def lost(self) -> set[str]:
        """The keys of files that this machine wrote, and of whose number no whole one is left."""
        whole = {file.number for file in self.machine.files if stamped_key(file) in self.state.known}
        return {key for key in self._known() if _number_in(key) not in whole}

    def remove(self, files: Sequence[File]) -> None:
        """Delete files of this machine's."""
        for file in files:
            file.path.unlink(missing_ok=True)
            self.machine.files.remove(file)

    async def _filter(self, file: File, is_kept: Callable[[bytes], bool]) -> None:
        lines = await asyncio.to_thread(file.read)
        if lines is None:
            self.remove([file])
            return
        kept = list(filter(is_kept, lines))
        if kept != lines:
            await self._replace([file], {file.number: kept})

    async def _replace(self, old: Sequence[File], contents: Mapping[int, Sequence[bytes]]) -> None:
        gone = list(map(stamped_key, old))
        new = [await asyncio.to_thread(folder.write, self.machine, *content) for content in contents.items()]
        await self.state.save(map(stamped_key, new), gone)
        self.remove([file for file in old if file not in new])
        self.machine.files[:] = sorted({*self.machine.files, *new})

    def _known(self) -> list[str]:
        return [key for key in self.state.known if key.startswith(self.machine.id)]

    def _bytes(self) -> int:
        return sum(file.path.stat().st_size for file in self.machine.files)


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


def _outdated(files: Sequence[File]) -> set[tuple[str, str, str]]:
    outdated: set[tuple[str, str, str]] = set()
    for file in files:
        for values in map(json.loads, file.read() or ()):
            outdated.update((values["namespace"], values["id"], name) for name in values["version"].get("seen", ()))
    return outdated
