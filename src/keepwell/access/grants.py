"""What a caller may do."""

from dataclasses import dataclass
from typing import Literal

from keepwell.model import Record

Access = Literal["read", "contribute", "write"]


@dataclass(frozen=True)
class Grant:
    """What an access token allows. Its first namespace is the default one."""

    id: str
    namespaces: tuple[str, ...]
    can_write: bool
    # What its memories show as `written_by`. Two tokens can share a name, so no right depends on it.
    name: str | None = None
    # Narrows `can_write` to adding records, and changing those that this token wrote.
    only_own: bool = False

    @property
    def access(self) -> Access:
        """Its rights in one word."""
        if not self.can_write:
            return "read"
        return "contribute" if self.only_own else "write"

    def may_change(self, record: Record) -> bool:
        """Whether it may edit, replace, delete or bring back this record."""
        return self.can_write and (not self.only_own or record.token_id == self.id)
