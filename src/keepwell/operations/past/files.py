"""Copies of the user's files, taken for a checkpoint and put back by a restore."""

import base64
import hashlib
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from keepwell import atomic, limits
from keepwell.details import SavedFile
from keepwell.errors import AccessDenied, InvalidInput, StoreError
from keepwell.model import Record


@dataclass(frozen=True)
class FileCopy:
    path: str
    # None if there was no such file.
    data: bytes | None
    mode: int = 0o600
    # The fingerprint of what a restore wrote over it. An undo puts the copy back only while that is still there.
    replaced_by: str | None = None

    @classmethod
    def of(cls, record: Record, *, only_if_unchanged: bool) -> Self:
        saved = record.details_as(SavedFile)
        decoded = None if saved.data is None else base64.b64decode(saved.data)
        return cls(record.content, decoded, saved.mode, saved.replaced_by if only_if_unchanged else None)

    @property
    def fingerprint(self) -> str:
        if self.data is None:
            return "absent"
        return hashlib.sha256(self.data).hexdigest()

    def details(self) -> SavedFile:
        data = None if self.data is None else base64.b64encode(self.data).decode()
        return SavedFile(data, self.mode, self.replaced_by)


@dataclass
class Plan:
    wanted: list[FileCopy] = field(default_factory=list)
    overwritten: list[FileCopy] = field(default_factory=list)
    changed_since: list[str] = field(default_factory=list)


def read_all(names: Sequence[str], roots: Sequence[Path]) -> list[FileCopy]:
    copies = _read_within_limits(list(dict.fromkeys(_inside(name, roots) for name in names)))
    for copy in copies:
        if copy.data is None:
            raise InvalidInput(f"There is no file {copy.path}; no checkpoint was made.")
    return copies


def plan(copies: Sequence[FileCopy], roots: Sequence[Path]) -> Plan:
    """Which of these copies differ from what is on disk, with a copy of what each would overwrite."""
    # Checked again, because a folder may have become a link since the copy was taken.
    on_disk = _read_within_limits([_inside(copy.path, roots) for copy in copies])
    planned = Plan()
    for copy, present in zip(copies, on_disk, strict=True):
        if copy.data == present.data:
            continue
        if copy.replaced_by in (None, present.fingerprint):
            planned.wanted.append(replace(copy, path=present.path))
            planned.overwritten.append(replace(present, replaced_by=copy.fingerprint))
        else:
            planned.changed_since.append(copy.path)
    return planned


@contextmanager
def staged(copies: Sequence[FileCopy]) -> Iterator[Callable[[str | None], None]]:
    """Write each copy beside its target, and give a function that moves them all into place."""
    partials: dict[str, Path] = {}

    def put_in_place(undo: str | None) -> None:
        try:
            for copy in copies:
                if copy.data is None:
                    Path(copy.path).unlink(missing_ok=True)
                else:
                    atomic.put_in_place(partials[copy.path], Path(copy.path))
        except OSError as error:
            raise StoreError(
                f"Memory is restored, but not every file ({error}); {undo} reverses what was done."
            ) from None

    with ExitStack() as cleanup:
        for copy in copies:
            if copy.data is None:
                continue
            try:
                Path(copy.path).parent.mkdir(parents=True, exist_ok=True)
                partial = partials[copy.path] = cleanup.enter_context(atomic.beside(Path(copy.path)))
                partial.write_bytes(copy.data)
                atomic.sync(partial)
                partial.chmod(copy.mode)
            except OSError as error:
                raise StoreError(f"Cannot write {copy.path} ({error.strerror}), so nothing was restored.") from None
        yield put_in_place


def _inside(name: str, roots: Sequence[Path]) -> Path:
    """The real path of a file under one of the roots. A relative name starts from the first root."""
    try:
        real_roots = [root.expanduser().resolve() for root in roots]
        path = (real_roots[0] / Path(name).expanduser()).resolve()
    except (OSError, ValueError, RuntimeError):
        raise InvalidInput(f"{name[:200]!r} is not a usable path.") from None
    if not any(path.is_relative_to(root) for root in real_roots):
        raise AccessDenied(f"{name[:500]} is outside KEEPWELL_FILE_ROOTS, once links are followed.")
    return path


def _read_within_limits(paths: Sequence[Path]) -> list[FileCopy]:
    if len(paths) > limits.SNAPSHOT_FILES:
        raise InvalidInput(f"A checkpoint holds at most {limits.SNAPSHOT_FILES} files.")
    copies, room = [], limits.SNAPSHOT_BYTES
    for path in paths:
        copies.append(_read(path, room + 1))
        room = room - len(copies[-1].data or b"")
        if room < 0:
            raise InvalidInput(
                f"With {path} the files pass {limits.SNAPSHOT_BYTES:,} bytes, the most for one snapshot."
            )
    return copies


def _read(path: Path, most: int) -> FileCopy:
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise InvalidInput(f"{path} is not a regular file; name each file by itself.")
        with path.open("rb") as file:
            return FileCopy(str(path), file.read(most), stat.S_IMODE(mode) & 0o777)
    except FileNotFoundError:
        return FileCopy(str(path), None)
    except OSError as error:
        raise InvalidInput(f"Cannot read {str(path)[:500]}: {error.strerror}.") from None
