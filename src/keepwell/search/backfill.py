"""Giving vectors to the passages that lack them. What is missing is read from the index, so any run can resume."""

import asyncio
import logging
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from keepwell.errors import KeepwellError, ModelError
from keepwell.keys import digest
from keepwell.model import Record
from keepwell.providers.embedding import Embedding
from keepwell.providers.loading import Loader
from keepwell.providers.ports import RefusedInput, Vectors
from keepwell.search.vectors import quantise
from keepwell.search.view import Views
from keepwell.storage import tasks
from keepwell.storage.index import features, writer
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.ports import PassageId
from keepwell.storage.store import Store

logger = logging.getLogger(__name__)
# Told how many passages have been embedded so far, and how many are left.
Progress = Callable[[int, int], None]

# Small in the background, because a store or search in the same namespace waits for the batch in hand.
BACKGROUND_BATCH = 32
_BULK_BATCH = 512
_FETCH_BATCH = 2_000
_RETRY_SECONDS = 1.0
_LATEST_KEPT = 2_048
_ACCEPTABLE = "A short sentence."


class _Missing(NamedTuple):
    passage: int
    id: PassageId
    text: str


class Backfill:
    def __init__(self, store: Store, views: Views, loader: Loader[Embedding]) -> None:
        self._store, self._views, self._loader = store, views, loader
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._latest: dict[str, Vectors] = {}
        self._waiting: dict[str, None] = {}
        self._worker: asyncio.Task[None] | None = None

    async def close(self) -> None:
        if self._worker:
            await tasks.stop(self._worker)

    async def embed(self, embedding: Embedding, texts: list[str], *, query: bool = False) -> Vectors:
        try:
            return await asyncio.to_thread(embedding.embed, texts, query=query)
        except RefusedInput:
            raise
        except Exception as error:
            self._loader.fail(error)
            raise ModelError(self._loader.problem) from error

    async def step(self, namespace: str, embedding: Embedding, limit: int) -> tuple[int, int]:
        """Embed up to `limit` passages, newest first. Returns how many were done and how many are left."""
        async with self._locks.setdefault(namespace, asyncio.Lock()):
            missing, total = await self._store.read(
                namespace, lambda snapshot: self._find_missing(snapshot, embedding, limit), caught_up_to=0
            )
            if missing:
                vectors = await self._fetch_or_embed(namespace, embedding, missing)
                await self._keep(embedding, [item.passage for item in missing], vectors)
        return len(missing), total - len(missing)

    async def fetch(self, namespace: str, embedding: Embedding) -> int:
        """Take in what the shared vector store holds already, and return how many passages still have no vector."""

        def find(snapshot: Snapshot) -> dict[PassageId, int]:
            view = self._views.of(snapshot)
            table = view.load_vectors(snapshot, embedding.fingerprint, embedding.dimensions)
            rows = np.flatnonzero(view.alive & ~table.present)[::-1]
            return dict(zip(view.features[["ref", "part"]][rows].tolist(), view.passages[rows].tolist(), strict=True))

        async with self._locks.setdefault(namespace, asyncio.Lock()):
            missing = await self._store.read(namespace, find, caught_up_to=0)
            ids, shared = list(missing), self._store.vectors
            for start in range(0, len(ids), _FETCH_BATCH):
                # The newest are embedded first, so past a batch with none there is little to find.
                batch = ids[start : start + _FETCH_BATCH]
                known = shared and await shared.get(namespace, embedding.fingerprint, batch)
                if not known:
                    break
                await self._keep(embedding, [missing.pop(id) for id in known], np.array(list(known.values())))
        return len(missing)

    async def complete(self, namespace: str, embedding: Embedding, progress: Progress | None = None) -> int:
        await self._store.catch_up(namespace)
        embedded, total, left = 0, 0, 1
        while left:
            done, left = await self.step(namespace, embedding, _BULK_BATCH)
            embedded += done
            # Another task may be filling the namespace too, and its passages count as progress.
            total = max(total, embedded + left)
            if progress:
                progress(total - left, left)
        return embedded

    def schedule(self, namespace: str) -> None:
        """Fill this namespace in the background, as soon as there is a model."""
        if not self._loader.is_started:
            return
        self._waiting[namespace] = None
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())

    async def _work(self) -> None:
        while self._waiting:
            embedding = await self._loader.wait(_RETRY_SECONDS)
            if embedding is None:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            namespace = next(iter(self._waiting))
            del self._waiting[namespace]
            try:
                _, left = await self.step(namespace, embedding, BACKGROUND_BATCH)
            except ModelError:
                left = 1
            except KeepwellError as error:
                # The next search of the namespace schedules it again.
                logger.warning("Embedding in the background stopped: %s", error)
                continue
            if left:
                self._waiting[namespace] = None

    async def _keep(self, embedding: Embedding, passages: list[int], vectors: Vectors) -> None:
        rows = [(passage, vector.tobytes()) for passage, vector in zip(passages, quantise(vectors), strict=True)]
        await (await self._store.database()).write(lambda db: writer.put_vectors(db, embedding.fingerprint, rows))

    def _find_missing(self, snapshot: Snapshot, embedding: Embedding, limit: int) -> tuple[list[_Missing], int]:
        view = self._views.of(snapshot)
        table = view.load_vectors(snapshot, embedding.fingerprint, embedding.dimensions)
        rows = np.flatnonzero(view.alive & ~table.present)
        missing, records = [], dict[int, Record | None]()
        for row in rows[::-1][:limit].tolist():
            ref, part, start, end, is_label = view.features[["ref", "part", "start", "end", "is_label"]][row].item()
            record = records[ref] = records.get(ref) or snapshot.body(ref)
            assert record is not None
            passage = features.label_of(record) if is_label else record.content[start:end]
            missing.append(_Missing(int(view.passages[row]), (ref, part), passage))
        return missing, len(rows)

    async def embed_remembering(self, embedding: Embedding, texts: list[str]) -> Vectors:
        """A new revision mostly repeats the last, so the latest vectors are kept at hand."""
        keys = [digest(embedding.fingerprint, text) for text in texts]
        known = {key: self._latest[key] for key in keys if key in self._latest}
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        if new:
            known |= dict(zip(new, await self._embed_accepted(embedding, list(new.values())), strict=True))
        for key in keys[-_LATEST_KEPT:]:
            self._latest.pop(key, None)
            self._latest[key] = known[key].copy()
        while len(self._latest) > _LATEST_KEPT:
            del self._latest[next(iter(self._latest))]
        return np.array([known[key] for key in keys], np.float32)

    async def _embed_accepted(self, embedding: Embedding, texts: list[str]) -> Vectors:
        """A text that the model refuses gets a vector of zeros, so that keywords find it and it is not sent again."""
        try:
            return await self.embed(embedding, texts)
        except RefusedInput as refusal:
            if len(texts) > 1:
                halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
                return np.concatenate([await self._embed_accepted(embedding, half) for half in halves])
            try:
                await self.embed(embedding, [_ACCEPTABLE])
            except RefusedInput:
                # It refuses everything, so the fault is not in this text.
                self._loader.fail(refusal)
                raise ModelError(self._loader.problem) from refusal
            logger.warning("The embedding model refused one passage, which keywords alone will find.")
            return np.zeros((1, embedding.dimensions), np.float32)

    async def _fetch_or_embed(self, namespace: str, embedding: Embedding, missing: list[_Missing]) -> Vectors:
        shared = self._store.vectors
        if shared is None:
            return await self.embed_remembering(embedding, [item.text for item in missing])
        known = dict(await shared.get(namespace, embedding.fingerprint, [item.id for item in missing]))
        unknown = [item for item in missing if item.id not in known]
        if unknown:
            vectors = await self.embed_remembering(embedding, [item.text for item in unknown])
            new = {item.id: vector for item, vector in zip(unknown, vectors, strict=True)}
            await shared.put(namespace, embedding.fingerprint, new)
            known |= new
            # An erase may have swept the vector store while these were being made.
            refs = {ref for ref, _ in new}
            erased = await self._store.read(namespace, lambda now: [ref for ref in refs if not now.body(ref)])
            if erased:
                await shared.drop(namespace, erased)
        return np.array([known[item.id] for item in missing], np.float32)
