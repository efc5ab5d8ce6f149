"""Reading other programs' SQLite files. They are never written, and a table is recognised by its columns."""

import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from keepwell.errors import InvalidInput
from keepwell.importing import items
from keepwell.importing.containers.files import SourceFile, UnknownFormat
from keepwell.importing.fields import Fields, Recognised, Shape, read_record
from keepwell.importing.items import Item
from keepwell.storage import sqlite_file
from keepwell.storage.index.schema import APPLICATION_ID

SIGNATURE = b"SQLite format 3\0"
# Only plain tables are read, because views and virtual tables run code that the file chooses.
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND typeof(name) = 'text' ORDER BY name"


def read(file: SourceFile, shapes: Sequence[Shape]) -> Recognised:
    """Read the tables that match a shape. A shape is given a row's columns, and the table's name as `table`."""
    tables: dict[str, Shape] = {}
    with _connected(file) as db:
        if db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID:
            raise InvalidInput(f"Cannot import {file}: it is a Keepwell store; import the result of `keepwell export`.")
        for (table,) in db.execute(_TABLES).fetchall():
            columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]
            row = Fields(dict.fromkeys(columns) | {"table": table}, table, file)
            shape = next((shape for shape in shapes if shape.matches(row)), None)
            if shape:
                tables[table] = shape
    if not tables:
        raise UnknownFormat(file, "a SQLite database with no table of memories that Keepwell knows")
    return Recognised(next(iter(tables.values())).format, _rows(file, tables))


def _rows(file: SourceFile, tables: dict[str, Shape]) -> Iterator[Item]:
    with _connected(file) as db:
        for table, shape in tables.items():
            rows = db.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
            columns = [column[0] for column in rows.description]
            for number, row in enumerate(rows, 1):
                values = dict(zip(columns, row, strict=True)) | {"table": table}
                yield from read_record(shape.read, values, f"{file} table {table!r} row {number}", file)


@contextmanager
def _connected(file: SourceFile) -> Iterator[sqlite3.Connection]:
    with ExitStack() as resources:
        try:
            path = file.on_disk
            if path is None or file.path.suffix.lower() == ".gz":
                path = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="keepwell-")), "import.db")
                _unpack(file, path)
                # If the database was in use, its newest rows are still in the write-ahead log.
                log = file.beside(f"{file.path.name}-wal")
                if log:
                    _unpack(log, path.with_name("import.db-wal"))
            db = resources.enter_context(closing(sqlite3.connect(sqlite_file.uri(path.resolve(), "mode=ro"), uri=True)))
            db.text_factory = lambda text: text.decode(errors="replace")
            db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, items.RECORD_CHARS)
            db.execute("PRAGMA trusted_schema = OFF")
            yield db
        except (sqlite3.Error, OSError, UnicodeError) as error:
            raise InvalidInput(f"Cannot read {file}: {error}; close its program, or import a copy of it.") from error


def _unpack(file: SourceFile, target: Path) -> None:
    with target.open("wb") as copy:
        copy.writelines(file.chunks())
