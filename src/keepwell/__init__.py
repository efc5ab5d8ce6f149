"""Long-term memory for models and agents.

async with keepwell.open() as memory:
    await memory.store_memory("My cat is called Miso")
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
    StoreError,
    StoreUnavailable,
)

if TYPE_CHECKING:
    from keepwell.agent.loop import Agent
    from keepwell.memory.api import Memory
    from keepwell.wiring import open

__version__ = "0.1.0"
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
    "StoreError",
    "StoreUnavailable",
    "open",
]

# Imported on first use, so that each command pays only for what it needs.
_LATE = {"Agent": "keepwell.agent.loop", "Memory": "keepwell.memory.api", "open": "keepwell.wiring"}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'keepwell' has no attribute {name!r}")
    return getattr(import_module(_LATE[name]), name)
