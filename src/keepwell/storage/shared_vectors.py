"""Tying shared vectors to the log that they were made from."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from keepwell.keys import digest
from keepwell.model import commit_of
from keepwell.storage.ports import PassageId, VectorStore

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Gives the nonce of each of these commits of a namespace.
FindNonces = Callable[[str, set[int]], Awaitable[dict[int, str]]]


class SharedVectors(VectorStore):
    """Mixes each commit's nonce into the ids of its passages.

    A vector store can outlive its log. After a restored backup, or with a new `memory://`, the same ref holds other
    text, which must not be given the old text's vector.
    """

    def __init__(self, vectors: VectorStore, find_nonces: FindNonces) -> None:
        self._vectors, self._find_nonces = vectors, find_nonces

    async def close(self) -> None:
        await self._vectors.close()

    async def put(self, namespace: str, model: str, vectors: "Mapping[PassageId, NDArray[np.float32]]") -> None:
        ids = await self._stored_ids(namespace, vectors)
        await self._vectors.put(namespace, model, {stored: vectors[id] for stored, id in ids.items()})

    async def get(
        self, namespace: str, model: str, passages: Sequence[PassageId]
    ) -> "Mapping[PassageId, NDArray[np.float32]]":
        ids = await self._stored_ids(namespace, passages)
        found = await self._vectors.get(namespace, model, list(ids))
        return {ids[stored]: vector for stored, vector in found.items()}

    async def drop(self, namespace: str, refs: Sequence[int]) -> None:
        await self._vectors.drop(namespace, refs)

    async def _stored_ids(self, namespace: str, passages: Collection[PassageId]) -> dict[PassageId, PassageId]:
        nonces = await self._find_nonces(namespace, {commit_of(ref) for ref, _ in passages})
        return {
            (ref, int(digest(nonce, part)[:15], 16)): (ref, part)
            for ref, part in passages
            if (nonce := nonces.get(commit_of(ref)))
        }
