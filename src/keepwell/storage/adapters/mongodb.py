"""`mongodb://`: a document for each commit. Every key starts with the namespace, so it can be the shard key."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from keepwell.errors import StoreError, needs_extra
from keepwell.model import Commit, commit_of
from keepwell.storage.adapters.mongodb_client import Client, Document, batches
from keepwell.storage.adapters.mongodb_parts import join, split
from keepwell.storage.adapters.mongodb_vectors import MongoVectors
from keepwell.storage.ports import LOG_FORMAT, Log, VectorStore, check_format
from keepwell.storage.urls import identity_of

with needs_extra("mongodb"):
    from pymongo import errors
    from pymongo.asynchronous.client_session import AsyncClientSession
    from pymongo.read_concern import ReadConcern

logger = logging.getLogger(__name__)

# The server's code for a missing right, and Atlas's.
_NOT_ALLOWED_CODES = (13, 8000)


class MongoLog(Log):
    def __init__(self, url: str) -> None:
        self._client = Client(url)
        self._vectors = MongoVectors(self._client)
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
        first, *rest = split(commit)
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
            for some in batches(refs):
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
        return join(document["seq"], [part["pieces"] for part in parts])

    async def _drop_parts_of_losers(self, namespace: str, seq: int) -> None:
        key = {"namespace": namespace, "seq": seq}
        winner = await self._commits.find_one(key, {"nonce": 1})
        if winner:
            await self._parts.delete_many({**key, "nonce": {"$ne": winner["nonce"]}})
