"""How a client starts this installation of Keepwell, from any folder and with almost no environment."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from keepwell import config
from keepwell.errors import ConfigError
from keepwell.storage import urls

# With -P, a project's own `json.py` or `keepwell` folder is not imported in place of ours.
ARGUMENTS = ("-P", "-m", "keepwell")
# These move the store, config.toml or the model, and few clients pass them on.
_PLACES = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE")
_PASSWORD = re.compile(
    r"://[^/]*:[^/]*@|(?:chroma|mem0)://[^/]*@|[?&][^=&]*(?:password|key|token)[^=&]*=", re.IGNORECASE
)


def python() -> str:
    # Not resolved: a virtual environment's interpreter is a link to one that has no Keepwell.
    return str(Path(sys.executable).absolute())


def variables(given: Mapping[str, str | None]) -> dict[str, str]:
    """The settings that are in force here, so that the client's server uses the same memory as this shell."""
    found = {}
    for name in config.Settings.model_fields:
        variable = f"KEEPWELL_{name.upper()}"
        value = given.get(name) or os.environ.get(variable)
        # A server finds the key that `keepwell sync` has kept, so no client's file needs the passphrase.
        if not value or name == "sync_passphrase":
            continue
        if name in ("store", "vectors") and _PASSWORD.search(value):
            raise ConfigError(
                f"The {name} URL holds a password, which does not belong in a client's file; "
                f"set {name} in {config.config_file()} instead."
            )
        found[variable] = _anchored(name, value)
    return found | {name: _absolute(os.environ[name]) for name in _PLACES if os.environ.get(name)}


def _anchored(name: str, value: str) -> str:
    """With any path in it made absolute."""
    scheme, is_url, _ = value.partition("://")
    if name == "store" and not is_url and value.lower() != "none":
        return _absolute(value)
    if name == "store" and scheme.lower() == "jsonl":
        return f"jsonl://{urls.folder_of(value)}"
    if name == "vectors" and is_url and (folder := _vector_folder(value)):
        return f"{scheme}://{folder}{''.join(value.partition('?')[1:])}"
    if name == "file_roots":
        return ",".join(str(root.expanduser().absolute()) for root in config.load_settings().file_roots)
    kind, _, model = value.partition(":")
    if name in ("embedder", "reranker") and kind == "sentence-transformers" and Path(model).expanduser().is_dir():
        return f"{kind}:{_absolute(model)}"
    return value


def _vector_folder(url: str) -> Path | None:
    return urls.Place(url.partition("?")[0]).folder


def _absolute(path: str) -> str:
    return os.path.normpath(Path(path).expanduser().absolute())
