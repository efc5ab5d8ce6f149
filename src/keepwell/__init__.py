"""Long-term memory for models and agents.

async with keepwell.open() as memory:
    await memory.store_memory("My cat is called Miso")

`keepwell.open_sync` is the same without `async` and `await`, and `keepwell.types` has the types.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from keepwell.errors import (
    AccessDenied,
    ConfigError,
    Conflict,
    InvalidInput,
    KeepwellError,
    ModelError,
    NotFound,
    PassphraseNeeded,
    StoreError,
    StoreUnavailable,
    WrongPassphrase,
)

if TYPE_CHECKING:
    from keepwell.agent.loop import Agent
    from keepwell.blocking import SyncMemory, open_sync
    from keepwell.memory import Memory
    from keepwell.wiring import open

__version__ = "0.3.0"
__all__ = [
    "AccessDenied",
    "Agent",
    "ConfigError",
    "Conflict",
    "InvalidInput",
    "KeepwellError",
    "Memory",
    "ModelError",
    "NotFound",
    "PassphraseNeeded",
    "StoreError",
    "StoreUnavailable",
    "SyncMemory",
    "WrongPassphrase",
    "open",
    "open_sync",
]

# Imported on first use, so that each command pays only for what it needs.
_LATE = {
    "Agent": "keepwell.agent.loop",
    "Memory": "keepwell.memory",
    "SyncMemory": "keepwell.blocking",
    "open": "keepwell.wiring",
    "open_sync": "keepwell.blocking",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATE, "types"})


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "types":
            return import_module("keepwell.types")
        if name not in _LATE:
            raise AttributeError(f"module 'keepwell' has no attribute {name!r}")
        return getattr(import_module(_LATE[name]), name)
