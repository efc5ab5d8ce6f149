"""What a caller may do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grant:
    """What an access token allows. Its first namespace is the default one."""

    id: str
    namespaces: tuple[str, ...]
    can_write: bool
