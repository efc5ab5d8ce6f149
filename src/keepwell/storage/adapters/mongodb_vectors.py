"""Vectors in MongoDB, so that each passage is embedded once for the whole cluster."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from keepwell.errors import needs_extra
from keepwell.storage.adapters.mongodb_client import Client, batches
from keepwell.storage.ports import PassageId, VectorStore

with needs_extra("mongodb"):
    from pymongo import WriteConcern, errors
    from pymongo.read_concern import ReadConcern

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_DUPLICATE_KEY = 11000


class MongoVectors(VectorStore):
    def __init__(self, client: Client) -> None:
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
            for refs in batches(list({ref for ref, _ in asked})):
                async for found in self._quick.find({"namespace": namespace, "ref": {"$in": refs}, "model": model}):
                    passage = (found["ref"], found["passage"])
                    if passage in asked:
                        vectors[passage] = np.frombuffer(found["vector"], "<f4").astype(np.float32)
        return vectors

    async def drop(self, namespace: str, refs: Sequence[int]) -> None:
        with self._client.reporting_errors():
            for some in batches(refs):
                await self._vectors.delete_many({"namespace": namespace, "ref": {"$in": some}})
