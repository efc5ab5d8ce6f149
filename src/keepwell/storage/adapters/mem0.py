"""`mem0://`: vectors in mem0's own store, Qdrant, with a user for each namespace. It is sent no text."""

import os
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepwell.errors import needs_extra
from keepwell.folders import data_folder
from keepwell.keys import digest
from keepwell.storage.adapters.blocking import COLLECTION_PREFIX, BlockingVectors, batches, require
from keepwell.storage.ports import PassageId
from keepwell.storage.urls import Place

_POINTS_PER_PAGE = 2_000


def connect(place: Place) -> Any:
    with needs_extra("mem0"):
        from qdrant_client import QdrantClient

    if place.folder:
        return QdrantClient(path=str(place.folder))
    return QdrantClient(host=place.host, port=place.port, https=place.ssl, api_key=place.key, check_compatibility=False)


def collection_names(client: Any) -> list[str]:
    return sorted(collection.name for collection in client.get_collections().collections)


def points(client: Any, collection: str, condition: Any = None) -> Iterator[Any]:
    offset = None
    while True:
        page, offset = client.scroll(collection, condition, limit=_POINTS_PER_PAGE, offset=offset)
        yield from page
        if offset is None:
            return


class Mem0Vectors(BlockingVectors):
    """mem0 lays out and fills the collections. It cannot give vectors back, so its client does that."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        require("mem0", extra="mem0")
        self._collections: dict[str, Any] = {}

    def _connect(self) -> Any:
        self._collections.clear()
        return connect(self._place)

    async def put(self, namespace: str, model: str, vectors: Mapping[PassageId, NDArray[np.float32]]) -> None:
        def insert(client: Any) -> None:
            for batch in batches(list(vectors)):
                self._collection(client, model, len(vectors[batch[0]])).insert(
                    vectors=[vectors[passage].tolist() for passage in batch],
                    payloads=[{"user_id": namespace, "ref": ref} for ref, _ in batch],
                    ids=[_id(namespace, passage) for passage in batch],
                )

        await self._run(insert)

    async def get(
        self, namespace: str, model: str, passages: Sequence[PassageId]
    ) -> Mapping[PassageId, NDArray[np.float32]]:
        asked = {_id(namespace, passage): passage for passage in passages}

        def fetch(client: Any) -> dict[PassageId, NDArray[np.float32]]:
            vectors = {}
            for batch in batches(list(asked) if client.collection_exists(_name(model)) else []):
                for point in client.retrieve(_name(model), batch, with_payload=False, with_vectors=True):
                    vector = point.vector[""] if isinstance(point.vector, dict) else point.vector
                    vectors[asked[point.id]] = np.asarray(vector, np.float32)
            return vectors

        return await self._run(fetch)

    async def drop(self, namespace: str, refs: Sequence[int]) -> None:
        def delete(client: Any) -> None:
            from qdrant_client.models import FieldCondition, Filter, MatchValue

            # Picked here, because a folder's client would compare each point with each ref.
            owned = Filter(must=[FieldCondition(key="user_id", match=MatchValue(value=namespace))])
            for name in collection_names(client):
                if name.startswith(COLLECTION_PREFIX):
                    ids = [point.id for point in points(client, name, owned) if point.payload["ref"] in gone]
                    for batch in batches(ids):
                        client.delete(name, batch)

        gone = set(refs)
        if gone:
            await self._run(delete)

    def _collection(self, client: Any, model: str, dimensions: int) -> Any:
        if model not in self._collections:
            # mem0 reads both when it is imported. It would report usage, and write to the home folder.
            os.environ["MEM0_TELEMETRY"] = "False"
            os.environ.setdefault("MEM0_DIR", str(data_folder() / "mem0"))
            from mem0.vector_stores.qdrant import Qdrant

            with warnings.catch_warnings():
                # mem0 takes any client it is handed for a server's, and asks for indexes that a folder cannot have.
                warnings.filterwarnings("ignore", "Payload indexes have no effect")
                self._collections[model] = Qdrant(_name(model), dimensions, client=client)
        return self._collections[model]


def _name(model: str) -> str:
    return COLLECTION_PREFIX + digest(model)


def _id(namespace: str, passage: PassageId) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, digest(namespace, passage)))
