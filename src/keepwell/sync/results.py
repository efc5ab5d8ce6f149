"""What a sync returns."""

from typing import Literal, TypedDict

from keepwell.results import Result


class SyncConflict(TypedDict):
    """A memory that was changed on two machines."""

    namespace: str
    id: str
    # What every machine now has.
    outcome: Literal["kept", "deleted"]
    content: str | None
    # The version that lost, which is kept in the memory's history.
    other: str
    # In words, the values in conflict that `content` and `other` do not show.
    difference: str


class SyncUndo(TypedDict):
    namespace: str
    undo: str


class SyncedMachine(TypedDict):
    name: str
    id: str
    # By that machine's clock.
    last_heard: str | None


class Synced(Result):
    folder: str
    encrypted: bool
    # It heard from some machine for the first time, so `undo_sync` takes it back on this machine alone.
    first: bool
    sent: int
    # What the other machines' changes did to the memories here.
    added: int
    changed: int
    removed: int
    erased: int
    conflicts: list[SyncConflict]
    # The namespaces in which memories changed.
    namespaces: list[str]
    # The undo token, if one is enough. `undo_steps` has one for each commit, to be used last first.
    undo: str | None
    undo_steps: list[SyncUndo]
    # The other machines.
    machines: list[SyncedMachine]
    # Files that have not arrived whole, or cannot be used or trusted. Each sync tries them again.
    waiting: list[str]
