"""`mongodb://`: a document for each commit. Every key starts with the namespace, so it can be the shard key."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar
from urllib.parse import parse_qs

from keepwell.errors import ConfigError, StoreError, StoreUnavailable, needs_extra
from keepwell.model import Commit, commit_of
from keepwell.storage.ports import LOG_FORMAT, Log, PassageId, VectorStore, check_format
from keepwell.storage.urls import identity_of, without_secrets

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

with needs_extra("mongodb"):
    from pymongo import AsyncMongoClient, ReadPreference, WriteConcern, errors
    from pymongo.asynchronous.client_session import AsyncClientSession
    from pymongo.read_concern import ReadConcern

T = TypeVar("T")
logger = logging.getLogger(__name__)

Document = dict[str, Any]

# The URL can set others. An election usually takes a little over ten seconds.
_DEFAULTS: dict[str, Any] = {
    "appname": "keepwell",
    "serverSelectionTimeoutMS": 15_000,
    "connectTimeoutMS": 5_000,
    "socketTimeoutMS": 20_000,
}
_MAJORITY = WriteConcern("majority", wtimeout=15_000, j=True)
# The server's codes for a member that is unreachable, shutting down, or changing its role.
_TRANSIENT_CODES = {6, 7, 89, 91, 133, 134, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436}
_VALUES_PER_QUERY = 10_000

# A character takes up to four bytes.
_PIECE_CHARS = 1_000_000
_PART_BYTES = 8_000_000
_PIECE_OVERHEAD_BYTES = 64
# No body has this ref, since commits are numbered from 1.
_HEADER_REF = 0

_DUPLICATE_KEY = 11000
# The server's code for a missing right, and Atlas's.
_NOT_ALLOWED_CODES = (13, 8000)


class MongoLog(Log):
    def __init__(self, url: str) -> None:
        self._client = _Client(url)
        self._vectors = _MongoVectors(self._client)
        self.location = self._client.location
        self.identity = f"mongodb://{identity_of(url)}"

    async def open(self) -> None:
        self._client.open()
        database = self._client.database
        self._format = database["keepwell_format"]
        self._commits = database["keepwell_commits"]
        # What does not fit in a commit's own document. It is written first, and counts once the commit is there.
        self._parts = database["keepwell_parts"]
        # Includes what no majority has yet, so it only says whether there is something to read.
        self._latest = self._commits.with_options(read_concern=ReadConcern("local"))
        try:
            with self._client.reporting_errors():
                await self._set_up()
        except BaseException:
            await self.close()
            raise

    async def mark_format(self) -> bool:
        older = {"_id": "log", "format": {"$lt": LOG_FORMAT}}
        with self._client.reporting_errors():
            if await self._format.find_one(older):
                await self._refuse_older_writers()
                await self._format.update_one(older, {"$set": {"format": LOG_FORMAT}})
        return True

    async def close(self) -> None:
        await self._client.close()

    def vector_store(self) -> VectorStore:
        return self._vectors

    async def append(self, namespace: str, commit: Commit) -> bool:
        key = {"namespace": namespace, "seq": commit.seq, "nonce": commit.nonce}
        first, *rest = _split(commit)
        with self._client.reporting_errors():
            for number, pieces in enumerate(rest, 1):
                with suppress(errors.DuplicateKeyError):
                    await self._parts.insert_one({**key, "part": number, "pieces": pieces})
            try:
                await self._commits.insert_one({**key, "format": LOG_FORMAT, "parts": len(rest), "pieces": first})
            except errors.DuplicateKeyError:
                if rest:
                    await self._drop_parts_of_losers(namespace, commit.seq)
                return False
        return True

    async def read(self, namespace: str, after: int, limit: int) -> list[Commit]:
        following = {"namespace": namespace, "seq": {"$gt": after}}
        with self._client.reporting_errors():
            async with self._client.database.client.start_session(causal_consistency=True) as session:
                # A new primary's majority view can lack acknowledged writes. After this, the session waits for them.
                if await self._latest.find_one(following, {"_id": 1}, session=session) is None:
                    return []
                found = await self._commits.find(following, session=session).sort("seq").limit(limit).to_list()
                return [await self._whole(document, session) for document in found]

    async def nonces(self, namespace: str, after: int, limit: int) -> list[str]:
        with self._client.reporting_errors():
            found = self._latest.find({"namespace": namespace, "seq": {"$gt": after}}, {"nonce": 1})
            return [document["nonce"] for document in await found.sort("seq").limit(limit).to_list()]

    async def blank(self, namespace: str, refs: Sequence[int]) -> None:
        with self._client.reporting_errors():
            for some in _batches(refs):
                holders = {"namespace": namespace, "seq": {"$in": list({commit_of(ref) for ref in some})}}
                for collection in (self._commits, self._parts):
                    await collection.update_many(holders, {"$pull": {"pieces": {"ref": {"$in": some}}}})
            # A writer that died between its parts and its commit may have left the same text behind.
            for seq in await self._parts.distinct("seq", {"namespace": namespace}):
                await self._drop_parts_of_losers(namespace, seq)
        # Also when this server keeps its vectors elsewhere, since others may have put theirs here.
        await self._vectors.drop(namespace, refs)

    async def namespaces(self) -> list[str]:
        with self._client.reporting_errors():
            groups = await self._latest.aggregate([{"$sort": {"namespace": 1}}, {"$group": {"_id": "$namespace"}}])
            return sorted(group["_id"] for group in await groups.to_list())

    async def _set_up(self) -> None:
        found = await self._format.find_one({"_id": "log"})
        if found:
            check_format(found["format"], self.location)
        # At every start, because without its index a restored collection would take two commits of one number.
        await self._commits.create_index(["namespace", "seq"], unique=True)
        await self._parts.create_index(["namespace", "seq", "nonce", "part"], unique=True)
        await self._vectors.set_up()
        if not found:
            with suppress(errors.DuplicateKeyError):
                await self._format.insert_one({"_id": "log", "format": LOG_FORMAT})

    async def _refuse_older_writers(self) -> None:
        """A server looks at the format only when it starts, so one that is running could go on writing."""
        rule = {"validator": {"format": {"$gte": LOG_FORMAT}}, "validationLevel": "moderate"}
        try:
            await self._client.database.command({"collMod": self._commits.name, **rule})
        except errors.OperationFailure as error:
            if error.code not in _NOT_ALLOWED_CODES:
                raise
            logger.warning("This user cannot keep older servers from writing to %s; stop them.", self.location)

    async def _whole(self, document: Document, session: AsyncClientSession) -> Commit:
        parts = [document]
        if document["parts"]:
            key = {name: document[name] for name in ("namespace", "seq", "nonce")}
            parts += await self._parts.find(key, session=session).sort("part").to_list()
        if len(parts) != document["parts"] + 1:
            raise StoreError(f"The log in {self.location} lacks part of commit {document['seq']}; restore a backup.")
        return _join(document["seq"], [part["pieces"] for part in parts])

    async def _drop_parts_of_losers(self, namespace: str, seq: int) -> None:
        key = {"namespace": namespace, "seq": seq}
        winner = await self._commits.find_one(key, {"nonce": 1})
        if winner:
            await self._parts.delete_many({**key, "nonce": {"$ne": winner["nonce"]}})


class _Client:
    """Reads and writes need a majority, whatever the URL asks for."""

    def __init__(self, url: str) -> None:
        self.location = without_secrets(url)
        self._url = url

    def open(self) -> None:
        given = {name.lower() for name in parse_qs(self._url.partition("?")[2])}
        options = {name: value for name, value in _DEFAULTS.items() if name.lower() not in given}
        try:
            client: AsyncMongoClient[Document] = AsyncMongoClient(self._url, **options)
        except (errors.PyMongoError, ValueError, OSError):
            # The driver's message can quote the URL.
            raise ConfigError("The store is not a valid URL; write mongodb://USER:PASSWORD@HOST/DATABASE.") from None
        self.database = client.get_default_database(
            "keepwell",
            read_preference=ReadPreference.PRIMARY,
            write_concern=_MAJORITY,
            read_concern=ReadConcern("majority"),
        )

    async def close(self) -> None:
        await self.database.client.close()

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        # The driver's own messages quote whole replies, so only the server's name for the error is shown.
        try:
            yield
        except errors.PyMongoError as error:
            is_transient = isinstance(error, errors.ConnectionFailure | errors.WriteConcernError) or error.timeout
            if is_transient or getattr(error, "code", None) in _TRANSIENT_CODES:
                raise StoreUnavailable(
                    f"Cannot reach the store {self.location}; check that MongoDB is running, that most of its members "
                    "are up and that the URL is right, then try again."
                ) from None
            cause = (getattr(error, "details", None) or {}).get("codeName", type(error).__name__)
            raise StoreError(
                f"Cannot use the store {self.location} ({cause}); check the URL, the user's rights and MongoDB's log."
            ) from None


class _MongoVectors(VectorStore):
    """Keeps vectors in MongoDB, so that each passage is embedded once for the whole cluster."""

    def __init__(self, client: _Client) -> None:
        self._client = client

    async def set_up(self) -> None:
        self._vectors = self._client.database["keepwell_vectors"]
        # A vector that a failover loses is made again, so only dropping one waits for a majority.
        self._quick = self._vectors.with_options(write_concern=WriteConcern(1), read_concern=ReadConcern("local"))
        await self._vectors.create_index(["namespace", "ref", "passage", "model"], unique=True)

    async def put(self, namespace: str, model: str, vectors: "Mapping[PassageId, NDArray[np.float32]]") -> None:
        if not vectors:
            return
        documents = (
            {
                "namespace": namespace,
                "ref": ref,
                "passage": passage,
                "model": model,
                "vector": v.astype("<f4").tobytes(),
            }
            for (ref, passage), v in vectors.items()
        )
        with self._client.reporting_errors():
            try:
                await self._quick.insert_many(documents, ordered=False)
            except errors.BulkWriteError as error:
                if any(failure["code"] != _DUPLICATE_KEY for failure in error.details["writeErrors"]):
                    raise

    async def get(
        self, namespace: str, model: str, passages: Sequence[PassageId]
    ) -> "Mapping[PassageId, NDArray[np.float32]]":
        import numpy as np

        asked, vectors = set(passages), {}
        with self._client.reporting_errors():
            for refs in _batches(list({ref for ref, _ in asked})):
                async for found in self._quick.find({"namespace": namespace, "ref": {"$in": refs}, "model": model}):
                    passage = (found["ref"], found["passage"])
                    if passage in asked:
                        vectors[passage] = np.frombuffer(found["vector"], "<f4").astype(np.float32)
        return vectors

    async def drop(self, namespace: str, refs: Sequence[int]) -> None:
        with self._client.reporting_errors():
            for some in _batches(refs):
                await self._vectors.delete_many({"namespace": namespace, "ref": {"$in": some}})


class _BodyPiece(TypedDict):
    """Some or all of the text of a body, which has `of` pieces."""

    ref: int
    of: int
    text: str


def _batches(values: Sequence[T]) -> Iterator[list[T]]:
    """A query is a document too, and has the same size limit."""
    return (list(values[start : start + _VALUES_PER_QUERY]) for start in range(0, len(values), _VALUES_PER_QUERY))


def _split(commit: Commit) -> list[list[_BodyPiece]]:
    """Cut a commit into parts that each fit in one document."""
    parts: list[list[_BodyPiece]] = [[]]
    size = 0
    for ref, text in ((_HEADER_REF, commit.header()), *commit.bodies.items()):
        starts = range(0, len(text) or 1, _PIECE_CHARS)
        for start in starts:
            piece = _BodyPiece(ref=ref, of=len(starts), text=text[start : start + _PIECE_CHARS])
            needed = len(piece["text"].encode()) + _PIECE_OVERHEAD_BYTES
            if size + needed > _PART_BYTES:
                parts.append([])
                size = 0
            parts[-1].append(piece)
            size += needed
    return parts


def _join(seq: int, parts: Iterable[list[_BodyPiece]]) -> Commit:
    by_ref: dict[int, list[_BodyPiece]] = {}
    for part in parts:
        for piece in part:
            by_ref.setdefault(int(piece["ref"]), []).append(piece)
    # A body that lacks some of its pieces is being blanked.
    whole = {ref: pieces for ref, pieces in by_ref.items() if len(pieces) == pieces[0]["of"]}
    texts = {ref: "".join(piece["text"] for piece in pieces) for ref, pieces in whole.items()}
    return Commit.from_header(seq, texts.pop(_HEADER_REF), texts)
