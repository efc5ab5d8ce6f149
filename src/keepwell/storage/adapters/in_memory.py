"""`memory://`: a store that ends with the process."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import parse_qs

from keepwell.errors import ConfigError
from keepwell.model import Commit, commit_of
from keepwell.storage.database import Database
from keepwell.storage.ports import Log

_DEFAULT_MAX_SIZE = 10_000


class InMemoryLog(Log):
    def __init__(self, url: str = "memory://") -> None:
        place, _, query = url.partition("://")[2].partition("?")
        options = parse_qs(query, keep_blank_values=True)
        size = options.pop("max_size", [str(_DEFAULT_MAX_SIZE)])[0]
        if place.strip("/") or options or not size.isdecimal() or not int(size):
            raise ConfigError("memory:// takes one option, a positive size: memory://?max_size=500.")
        self.location = url
        self.capacity = int(size)
        self._commits: dict[str, list[Commit]] = {}

    async def mark_format(self) -> bool:
        return True

    async def open_index(self) -> Database:
        return await Database(None, in_memory=True).open()

    async def append(self, namespace: str, commit: Commit) -> bool:
        if commit.seq != len(self._commits.get(namespace, ())) + 1:
            return False
        self._commits.setdefault(namespace, []).append(commit)
        return True

    async def read(self, namespace: str, after: int, limit: int) -> list[Commit]:
        return self._commits.get(namespace, [])[after : after + limit]

    async def blank(self, namespace: str, refs: Sequence[int]) -> None:
        commits, gone = self._commits.get(namespace, []), set(refs)
        for seq in {commit_of(ref) for ref in refs if 0 < commit_of(ref) <= len(commits)}:
            kept = {ref: body for ref, body in commits[seq - 1].bodies.items() if ref not in gone}
            commits[seq - 1] = replace(commits[seq - 1], bodies=kept)

    async def namespaces(self) -> list[str]:
        return sorted(self._commits)
