"""`postgresql://`: the log in two tables, and vectors in a third."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from keepwell.errors import ConfigError, StoreError, StoreUnavailable, needs_extra
from keepwell.model import Commit, body_ref
from keepwell.storage.ports import LOG_FORMAT, Log, PassageId, VectorStore, check_format
from keepwell.storage.urls import identity_of, without_secrets

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import ConnectionPool, PoolTimeout

T = TypeVar("T")

Connection = psycopg.Connection[tuple[Any, ...]]

_CONNECTIONS = 10
WAIT_SECONDS = 5.0
_ANSWER_SECONDS = 30
# Without these, a server that vanishes is noticed only after hours. The URL can set others.
_DEFAULTS = {
    "application_name": "keepwell",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
    # Of several hosts, only the primary is sure to have every acknowledged write.
    "target_session_attrs": "read-write",
}

# The pool warns of each attempt that fails, and callers are told of the outage anyway.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)

_VECTOR_TABLE = """
CREATE TABLE keepwell_vectors (
    namespace text COLLATE "C", ref bigint, passage bigint, model text COLLATE "C", embedding {} NOT NULL,
    PRIMARY KEY (namespace, ref, passage, model))
"""

# Both column types convert to and from real[], so the statements are the same with and without pgvector.
_PUT_VECTORS = """
INSERT INTO keepwell_vectors SELECT %(namespace)s, ref, passage, %(model)s, embedding::real[]
FROM unnest(%(refs)s::bigint[], %(passages)s::bigint[], %(embeddings)b::text[]) AS given (ref, passage, embedding)
ORDER BY ref, passage ON CONFLICT DO NOTHING
"""
_GET_VECTORS = """
SELECT ref, passage, array_send(embedding::real[]) FROM keepwell_vectors
JOIN unnest(%(refs)s::bigint[], %(passages)s::bigint[]) AS given (ref, passage) USING (ref, passage)
WHERE namespace = %(namespace)s AND model = %(model)s
"""
# `array_send` gives a header, then each number after its length. numpy reads that far faster than a list is built.
_ARRAY_HEADER_BYTES = 20

# The writer chooses `seq`, because numbers from a sequence can become visible out of order.
_LOG_TABLES = f"""
CREATE TABLE keepwell_format (format integer NOT NULL);
INSERT INTO keepwell_format VALUES ({LOG_FORMAT});
CREATE TABLE keepwell_commits (
    namespace text COLLATE "C", seq bigint, nonce text NOT NULL, header text NOT NULL, PRIMARY KEY (namespace, seq));
CREATE TABLE keepwell_bodies (namespace text COLLATE "C", ref bigint, body bytea NOT NULL, PRIMARY KEY (namespace, ref))
"""

# A server checks the format only when it starts, and an older one that kept running would show what a newer one hid.
# So an upgrade moves the commits to another table, and leaves a view under the old name that raises an error.
_COMMITS = [f"keepwell_commits_{number}" for number in range(LOG_FORMAT, 1, -1)] + ["keepwell_commits"]
_UPGRADE = f"""
ALTER TABLE {{commits}} RENAME TO {_COMMITS[0]};
CREATE OR REPLACE FUNCTION keepwell_refuse() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN RAISE 'a newer Keepwell has upgraded this store; upgrade Keepwell and restart it'; END $$;
CREATE VIEW {{commits}} AS SELECT * FROM {_COMMITS[0]} WHERE keepwell_refuse();
UPDATE keepwell_format SET format = {LOG_FORMAT}
"""

_APPEND = """
WITH added AS (
    INSERT INTO {commits} SELECT %(namespace)s, %(seq)s, %(nonce)s, %(header)s
    WHERE %(seq)s = 1 OR EXISTS (SELECT FROM {commits} WHERE namespace = %(namespace)s AND seq = %(seq)s - 1)
    ON CONFLICT DO NOTHING RETURNING namespace),
bodies AS (
    INSERT INTO keepwell_bodies
    SELECT namespace, ref, body FROM added, unnest(%(refs)b::bigint[], %(bodies)b::bytea[]) AS given (ref, body))
SELECT 1 FROM added
"""

_FOLLOWING = "WHERE c.namespace = %(namespace)s AND seq > %(after)s ORDER BY seq LIMIT %(limit)s"
_READ = f"""
SELECT seq, header, refs, bodies FROM {{commits}} c, LATERAL (
    SELECT array_agg(ref) AS refs, array_agg(body) AS bodies FROM keepwell_bodies b
    WHERE b.namespace = c.namespace AND ref >= seq * {body_ref(1, 0)} AND ref < (seq + 1) * {body_ref(1, 0)}) own
{_FOLLOWING}
"""

# Steps from name to name, rather than reading every commit.
_NAMESPACES = """
WITH RECURSIVE found (name) AS (
    SELECT min(namespace) FROM {commits}
    UNION ALL SELECT (SELECT min(namespace) FROM {commits} WHERE namespace > name) FROM found WHERE name IS NOT NULL)
SELECT name FROM found WHERE name IS NOT NULL
"""


class PostgresLog(Log):
    def __init__(self, url: str) -> None:
        self._pool = _Pool(url)
        self._vectors = _PgVectors(self._pool)
        self.location = self._pool.location
        self.identity = f"postgresql://{identity_of(url)}"
        self._commits = "keepwell_commits"

    async def open(self) -> None:
        await self._pool.open(self._set_up)

    async def mark_format(self) -> bool:
        # Opening has done it, under the lock that keeps starting servers apart.
        return True

    async def close(self) -> None:
        await self._pool.close()

    def vector_store(self) -> VectorStore:
        return self._vectors

    async def append(self, namespace: str, commit: Commit) -> bool:
        added = await self._pool.query(
            _APPEND.format(commits=self._commits),
            namespace=namespace,
            seq=commit.seq,
            nonce=commit.nonce,
            header=commit.header(),
            refs=list(commit.bodies),
            bodies=[body.encode() for body in commit.bodies.values()],
        )
        return bool(added)

    async def read(self, namespace: str, after: int, limit: int) -> list[Commit]:
        query = _READ.format(commits=self._commits)
        rows = await self._pool.query(query, namespace=namespace, after=after, limit=limit)
        return [
            Commit.from_header(seq, header, dict(zip(refs or (), map(bytes.decode, bodies or ()), strict=True)))
            for seq, header, refs, bodies in rows
        ]

    async def nonces(self, namespace: str, after: int, limit: int) -> list[str]:
        query = f"SELECT nonce FROM {self._commits} c {_FOLLOWING}"
        return [nonce for (nonce,) in await self._pool.query(query, namespace=namespace, after=after, limit=limit)]

    async def blank(self, namespace: str, refs: Sequence[int]) -> None:
        query = "DELETE FROM keepwell_bodies WHERE namespace = %(namespace)s AND ref = ANY(%(refs)s::bigint[])"
        await self._pool.query(query, namespace=namespace, refs=list(refs))
        # Also when this server keeps its vectors elsewhere, since others may have put theirs here.
        await self._vectors.drop(namespace, refs)

    async def namespaces(self) -> list[str]:
        rows = await self._pool.query(_NAMESPACES.format(commits=self._commits))
        return [name for (name,) in rows]

    def _set_up(self, connection: Connection) -> None:
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"Cannot use the store {self.location}: its encoding is {encoding}; create it as UTF8.")
        # Servers often start together, and even CREATE IF NOT EXISTS can clash.
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('keepwell'))")
            if connection.execute("SELECT to_regclass('keepwell_format')").fetchone() == (None,):
                connection.execute(_LOG_TABLES)
            self._commits = next(
                name for name in _COMMITS if connection.execute("SELECT to_regclass(%s)", [name]).fetchone() != (None,)
            )
            for (found,) in connection.execute("SELECT format FROM keepwell_format"):
                check_format(found, self.location)
                if found < LOG_FORMAT:
                    connection.execute(_UPGRADE.format(commits=self._commits))
                    self._commits = _COMMITS[0]
            self._vectors.set_up(connection)


class _Pool:
    """Blocking connections on threads, because psycopg's async ones refuse the default event loop of Windows."""

    def __init__(self, url: str) -> None:
        self.location = without_secrets(url)
        try:
            given = conninfo_to_dict(f"postgresql://{url.partition('://')[2]}")
        except (psycopg.Error, ValueError):
            # The driver's message quotes the URL.
            raise ConfigError("The store is not a valid URL; write postgresql://USER:PASSWORD@HOST/DATABASE.") from None
        self._options: dict[str, Any] = {**_DEFAULTS, **given, "autocommit": True, "client_encoding": "UTF8"}

    async def open(self, set_up: Callable[[Connection], None]) -> None:
        def connect() -> None:
            # Not through the pool, which would hide a wrong password behind a timeout.
            with psycopg.connect(**self._options) as connection:
                set_up(connection)

        with self._reporting_errors():
            await asyncio.wait_for(asyncio.to_thread(connect), _ANSWER_SECONDS)
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "keepwell-postgres")
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            kwargs=self._options,
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=WAIT_SECONDS,
            # Retries slow down as they go on. Giving up early lets the next call start afresh.
            reconnect_timeout=WAIT_SECONDS / 2,
            open=True,
        )

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        await asyncio.to_thread(self._pool.close, 1)

    async def query(self, sql: str, **values: Any) -> list[tuple[Any, ...]]:
        """Run one statement, which must be safe to repeat, as its own transaction."""

        def attempt() -> list[tuple[Any, ...]]:
            with self._pool.connection() as connection:
                cursor = connection.execute(sql, values, binary=True)
                return cursor.fetchall() if cursor.description else []

        def run() -> list[tuple[Any, ...]]:
            try:
                return attempt()
            except PoolTimeout:
                raise
            except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction):
                # After a restart or a failover every idle connection is as useless as this one.
                self._pool.drain()
                return attempt()

        with self._reporting_errors():
            answer = asyncio.get_running_loop().run_in_executor(self._threads, run)
            return await asyncio.wait_for(answer, _ANSWER_SECONDS)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        remedy = "check that PostgreSQL is running and that the URL is right, then try again"
        try:
            yield
        except (TimeoutError, PoolTimeout) as error:
            raise StoreUnavailable(f"Cannot reach the store {self.location}; {remedy}.") from error
        except psycopg.Error as error:
            # Only the first line: the details can quote a row.
            cause = " ".join((error.diag.message_primary or str(error)).partition("\n")[0].split())
            is_transient = isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
            if is_transient and not isinstance(error, psycopg.errors.DiskFull | psycopg.errors.ProgramLimitExceeded):
                raise StoreUnavailable(f"Cannot reach the store {self.location} ({cause}); {remedy}.") from None
            raise StoreError(f"Cannot use the store {self.location} ({cause}); mend that in PostgreSQL.") from None


class _PgVectors(VectorStore):
    """Keeps vectors in PostgreSQL, so that each passage is embedded once for the whole cluster."""

    def __init__(self, pool: _Pool) -> None:
        self._pool = pool

    def set_up(self, connection: Connection) -> None:
        if connection.execute("SELECT to_regclass('keepwell_vectors')").fetchone() != (None,):
            return
        # The extension may be missing, or need a superuser. Plain arrays serve Keepwell as well.
        with suppress(psycopg.Error), connection.transaction():
            connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        has_pgvector = connection.execute("SELECT to_regtype('vector')").fetchone() != (None,)
        connection.execute(_VECTOR_TABLE.format("vector" if has_pgvector else "real[]"))

    async def put(self, namespace: str, model: str, vectors: "Mapping[PassageId, NDArray[np.float32]]") -> None:
        embeddings = ["{" + ",".join(map(repr, vector.tolist())) + "}" for vector in vectors.values()]
        await self._pool.query(
            _PUT_VECTORS, namespace=namespace, model=model, embeddings=embeddings, **_columns(list(vectors))
        )

    async def get(
        self, namespace: str, model: str, passages: Sequence[PassageId]
    ) -> "Mapping[PassageId, NDArray[np.float32]]":
        import numpy as np

        rows = await self._pool.query(_GET_VECTORS, namespace=namespace, model=model, **_columns(passages))
        return {
            (ref, passage): np.frombuffer(packed, ">f4", offset=_ARRAY_HEADER_BYTES)[1::2].astype(np.float32)
            for ref, passage, packed in rows
        }

    async def drop(self, namespace: str, refs: Sequence[int]) -> None:
        query = "DELETE FROM keepwell_vectors WHERE namespace = %(namespace)s AND ref = ANY(%(refs)s::bigint[])"
        await self._pool.query(query, namespace=namespace, refs=list(refs))


def _columns(passages: Sequence[PassageId]) -> dict[str, list[int]]:
    return {"refs": [ref for ref, _ in passages], "passages": [passage for _, passage in passages]}
