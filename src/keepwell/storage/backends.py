"""Finding the backend for a store setting."""

import re
from importlib import import_module

from keepwell.errors import ConfigError
from keepwell.storage.ports import Log, VectorStore

_ENTRY_POINT_GROUP = "keepwell.backends"

# By name, so that only the chosen one is imported.
_LOGS = {
    "memory": "in_memory:InMemoryLog",
    "jsonl": "jsonl:JsonlLog",
    "postgresql": "postgres:PostgresLog",
    "mongodb": "mongodb:MongoLog",
}
_ALIASES = {"postgres": "postgresql", "mongodb+srv": "mongodb"}
_VECTOR_STORES = {"chroma": "chroma:ChromaVectors", "mem0": "mem0:Mem0Vectors"}


def log_for(store: str) -> Log:
    """A log that is not open yet, for a SQLite path or a URL."""
    scheme = _scheme(store)
    if scheme is None:
        from keepwell.storage.adapters.sqlite import SqliteLog

        return SqliteLog(store)
    if scheme in _VECTOR_STORES:
        raise ConfigError(f"{scheme}:// holds vectors and cannot be the store; give it as KEEPWELL_VECTORS instead.")
    log = _build(_LOGS[scheme], store) if scheme in _LOGS else _build_installed(scheme, store)
    if not isinstance(log, Log):
        raise ConfigError(f"The adapter for {scheme}:// is not a keepwell.storage.ports.Log.")
    return log


def vector_store_for(url: str) -> VectorStore:
    scheme = _scheme(url)
    if scheme not in _VECTOR_STORES:
        raise ConfigError(f"KEEPWELL_VECTORS must start with {' or '.join(f'{name}://' for name in _VECTOR_STORES)}.")
    vectors = _build(_VECTOR_STORES[scheme], url)
    assert isinstance(vectors, VectorStore)
    return vectors


def _scheme(url: str) -> str | None:
    found = re.match(r"([a-z][a-z0-9+.-]+)://", url, re.IGNORECASE)
    if found:
        return _ALIASES.get(found[1].lower(), found[1].lower())
    return None


def _build(name: str, url: str) -> object:
    module, factory = name.split(":")
    return getattr(import_module(f"keepwell.storage.adapters.{module}"), factory)(url)


def _build_installed(scheme: str, url: str) -> object:
    from importlib.metadata import entry_points

    installed = entry_points(group=_ENTRY_POINT_GROUP)
    if scheme not in installed.names:
        known = ", ".join(f"{name}://" for name in [*_LOGS, *sorted(installed.names)])
        raise ConfigError(f"No backend handles {scheme}://; set KEEPWELL_STORE to a file path or one of {known}.")
    try:
        factory = installed[scheme].load()
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"The adapter for {scheme}:// cannot be loaded ({error}); install it again.") from error
    return factory(url)
