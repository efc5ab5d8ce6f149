"""`postgresql://`: the log in two tables, and vectors in a third."""

from collections.abc import Sequence

from keepwell.errors import StoreError
from keepwell.model import Commit, body_ref
from keepwell.storage.adapters.pgvector import PgVectors
from keepwell.storage.adapters.postgres_pool import Connection, Pool
from keepwell.storage.ports import LOG_FORMAT, Log, VectorStore, check_format
from keepwell.storage.urls import identity_of

# The writer chooses `seq`, because numbers from a sequence can become visible out of order.
_TABLES = f"""
CREATE TABLE keepwell_format (format integer NOT NULL);
INSERT INTO keepwell_format VALUES ({LOG_FORMAT});
CREATE TABLE keepwell_commits (
    namespace text COLLATE "C", seq bigint, nonce text NOT NULL, header text NOT NULL, PRIMARY KEY (namespace, seq));
CREATE TABLE keepwell_bodies (namespace text COLLATE "C", ref bigint, body bytea NOT NULL, PRIMARY KEY (namespace, ref))
"""

# A server looks at the format only when it starts, and one that went on would show what a newer one has hidden. So an
# upgrade moves the commits to another table, and leaves a view under the old name that says why.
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
        self._pool = Pool(url)
        self._vectors = PgVectors(self._pool)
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
                connection.execute(_TABLES)
            self._commits = next(
                name for name in _COMMITS if connection.execute("SELECT to_regclass(%s)", [name]).fetchone() != (None,)
            )
            for (found,) in connection.execute("SELECT format FROM keepwell_format"):
                check_format(found, self.location)
                if found < LOG_FORMAT:
                    connection.execute(_UPGRADE.format(commits=self._commits))
                    self._commits = _COMMITS[0]
            self._vectors.set_up(connection)
