"""`chroma://`: vectors in Chroma, a collection for each namespace and model. It is sent no text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepwell.errors import needs_extra
from keepwell.keys import digest
from keepwell.storage.adapters.blocking import COLLECTION_PREFIX, BlockingVectors, batches, require
from keepwell.storage.ports import PassageId
from keepwell.storage.urls import Place

_RECORDS_PER_PAGE = 1_000


def connect(place: Place) -> Any:
    with needs_extra("chroma"):
        import chromadb
        from chromadb.config import Settings

    # Chroma would also read a .env in the current folder, which belongs to whatever project the user is in.
    settings = Settings(_env_file=None, anonymized_telemetry=False, chroma_otel_granularity=None)
    if place.folder:
        return chromadb.PersistentClient(place.folder, settings)
    headers = {"Authorization": f"Bearer {place.key}", "X-Chroma-Token": place.key} if place.key else None
    return chromadb.HttpClient(place.host, place.port, place.ssl, headers, settings)


def collection_names(client: Any) -> list[str]:
    return sorted(collection.name for collection in client.list_collections())


def documents(client: Any, name: str) -> Iterator[tuple[str, str | None, Mapping[str, Any] | None]]:
    collection, offset = client.get_collection(name, embedding_function=None), 0
    while (page := collection.get(limit=_RECORDS_PER_PAGE, offset=offset, include=["documents", "metadatas"]))["ids"]:
        yield from zip(page["ids"], page["documents"], page["metadatas"], strict=True)
        offset += len(page["ids"])


class ChromaVectors(BlockingVectors):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        require("chromadb", extra="chroma")

    def _connect(self) -> Any:
        return connect(self._place)

    async def put(self, namespace: str, model: str, vectors: Mapping[PassageId, NDArray[np.float32]]) -> None:
        def upsert(client: Any) -> None:
            for batch in batches(list(vectors)):
                _collection(client, namespace, model).upsert(
                    ids=[_id(passage) for passage in batch],
                    embeddings=np.array([vectors[passage] for passage in batch]),
                    metadatas=[{"ref": ref} for ref, _ in batch],
                )

        await self._run(upsert)

    async def get(
        self, namespace: str, model: str, passages: Sequence[PassageId]
    ) -> Mapping[PassageId, NDArray[np.float32]]:
        asked = {_id(passage): passage for passage in passages}

        def fetch(client: Any) -> dict[PassageId, NDArray[np.float32]]:
            vectors = {}
            for batch in batches(list(asked)):
                found = _collection(client, namespace, model).get(ids=batch, include=["embeddings"])
                for id, vector in zip(found["ids"], found["embeddings"], strict=True):
                    vectors[asked[id]] = np.asarray(vector, np.float32)
            return vectors

        return await self._run(fetch)

    async def drop(self, namespace: str, refs: Sequence[int]) -> None:
        def delete(client: Any) -> None:
            for collection in client.list_collections():
                if collection.name.startswith(_prefix(namespace)):
                    for batch in batches(refs):
                        collection.delete(where={"ref": {"$in": list(batch)}})

        await self._run(delete)


def _collection(client: Any, namespace: str, model: str) -> Any:
    # Chroma allows few characters in a name, so the real names are metadata.
    return client.get_or_create_collection(
        _prefix(namespace) + digest(model), metadata={"namespace": namespace, "model": model}, embedding_function=None
    )


def _prefix(namespace: str) -> str:
    return f"{COLLECTION_PREFIX}{digest(namespace)}-"


def _id(passage: PassageId) -> str:
    return f"{passage[0]}-{passage[1]}"
