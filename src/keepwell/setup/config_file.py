"""Editing another program's settings file. Only the named values change, and the file is replaced atomically."""

import codecs
import copy
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from keepwell import atomic
from keepwell.errors import ConfigError
from keepwell.setup import jsonc, toml
from keepwell.setup.jsonc import Keys

T = TypeVar("T", dict[str, Any], list[Any])


class ConfigFile:
    def __init__(self, path: Path, *, is_toml: bool = False) -> None:
        self.path = path
        # Whether a secret is written to it, so that only its owner may read it.
        self.is_secret = False
        self._syntax = toml if is_toml else jsonc
        with self._refusing():
            self._original = self._read()
            data = self._original or b""
            if b"\0" in data:
                raise UnicodeError
            self._bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
            self._text = self._first_text = data.decode("utf-8-sig")
            self._values = self._syntax.loads(self._text)
            if not isinstance(self._values, dict):
                raise ValueError("it does not hold an object")

    @property
    def is_changed(self) -> bool:
        return self._text != self._first_text

    def get(self, keys: Keys, kind: type[T]) -> T:
        """The object or list at `keys`, or an empty one. Anything else there is refused, not overwritten."""
        value = self._values
        for depth, key in enumerate(keys, 1):
            if key not in value:
                return kind()
            value, expected = value[key], kind if depth == len(keys) else dict
            if not isinstance(value, expected):
                raise self._refusal(f'its "{key}" is not {"a list" if expected is list else "an object"}')
        found: T = copy.deepcopy(value)
        return found

    def put(self, keys: Keys, value: object) -> None:
        """An index just past the end of a list appends."""
        parent = self._parent_of(keys)
        with suppress(LookupError):
            if parent[keys[-1]] == value:
                return
        if keys[-1] == len(parent):
            parent.append(None)
        parent[keys[-1]] = copy.deepcopy(value)
        with self._refusing():
            self._accept(self._syntax.put(self._text, keys, value), keys)

    def remove(self, keys: Keys) -> None:
        del self._parent_of(keys)[keys[-1]]
        with self._refusing():
            self._accept(self._syntax.remove(self._text, keys), keys)

    def check_writable(self) -> None:
        # The mode is checked too because root passes every access check.
        if self._original is not None and not (os.access(self.path, os.W_OK) and self.path.stat().st_mode & 0o222):
            raise ConfigError(f"Cannot change {self.path}: it is read-only; make it writable and try again.")

    def save(self) -> Path | None:
        """Returns the backup, unless the file is new."""
        # A link, as into a repository of dotfiles, stays a link.
        target = self.path.resolve()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with atomic.replacing(target) as partial:
                partial.write_bytes(self._bom + self._text.encode())
                if self._read() != self._original:
                    raise ConfigError(f"Another program has just changed {self.path}; close it and try again.")
                backup = None
                if self._original is not None:
                    if not self.is_secret:
                        partial.chmod(target.stat().st_mode)
                    backup = self._back_up(self._original)
        except OSError as error:
            raise ConfigError(f"Cannot write {self.path}: {error.strerror}; mend that and try again.") from error
        return backup

    def _back_up(self, data: bytes) -> Path:
        numbers = itertools.count(1)
        while True:
            backup = self.path.with_name(f"{self.path.name}.keepwell-{next(numbers)}.bak")
            with suppress(FileExistsError):
                _create(backup, data)
                return backup

    def _parent_of(self, keys: Keys) -> Any:
        parent = self._values
        for key, inner in itertools.pairwise(keys):
            empty: object = [] if isinstance(inner, int) else {}
            parent = parent[key] if isinstance(key, int) else parent.setdefault(key, empty)
        return parent

    def _accept(self, text: str, keys: Keys) -> None:
        """The edited text must mean what was intended and nothing else."""
        values = self._syntax.loads(text)
        # In TOML, a table that only its members implied goes with the last of them.
        if self._values.get(keys[0]) == {}:
            values.setdefault(keys[0], {})
        if _canonical(values) != _canonical(self._values):
            raise ValueError(f'its "{keys[0]}" is laid out in a way that cannot be edited safely')
        self._text = text

    def _read(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._refusal(f"it cannot be read ({error.strerror})") from error
        except UnicodeError:
            raise self._refusal("it is not saved as UTF-8, which clients need") from None
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise self._refusal(f"it is not valid JSON at {place} ({error.msg})") from None
        except toml.SYNTAX_ERRORS as error:
            raise self._refusal(f"it is not valid TOML: {error}") from None
        except (ValueError, RecursionError) as error:
            raise self._refusal(str(error)) from None

    def _refusal(self, cause: str) -> ConfigError:
        return ConfigError(f"Cannot use {self.path}: {cause}; it is unchanged, so mend it and try again.")


def _canonical(values: object) -> str:
    return json.dumps(values, sort_keys=True, default=repr)


def _create(path: Path, data: bytes) -> None:
    """Create a file that only its owner can read, because such files hold other servers' keys."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
