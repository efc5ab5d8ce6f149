"""One search from end to end, and the lookalikes of a new memory."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from keepwell import times
from keepwell.errors import KeepwellError, ModelError, StoreError
from keepwell.model import Filters, Record
from keepwell.providers.embedding import Embedding
from keepwell.providers.loader import Loader
from keepwell.providers.ports import Reranker
from keepwell.search import query as queries
from keepwell.search import second_look, similar
from keepwell.search.backfill import BACKGROUND_BATCH, Backfill, Progress
from keepwell.search.candidates import Candidates, QueryVector
from keepwell.search.ranking import Hit, rank
from keepwell.search.signals import WEIGHTS
from keepwell.search.versions import put_newer_first
from keepwell.search.views import Views
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

# A search waits for a model to load, within what clients allow a call. A store is kept first, and waits only briefly.
_SEARCH_PATIENCE_SECONDS = 45
_STORE_PATIENCE_SECONDS = 3
# A search embeds this many missing passages itself rather than answer without them.
_EMBEDDED_BY_SEARCH = 256
_RANKED = 12
RERANKED = 30


@dataclass
class Found:
    hits: list[Hit]
    notices: list[str] = field(default_factory=list)


class SearchEngine:
    def __init__(
        self, store: Store, embedding: Loader[Embedding] | None, reranker: Loader[Reranker] | None, cached_views: int
    ) -> None:
        self._store = store
        self.embedding = embedding
        self.reranker = reranker
        self._views = Views(cached_views)
        self._backfill = Backfill(store, self._views, embedding) if embedding else None
        self._loaders: list[Loader[Any]] = [loader for loader in (embedding, reranker) if loader]

    def start_loading(self) -> None:
        for loader in self._loaders:
            loader.start()

    async def warm_up(self, namespace: str) -> None:
        """Do now what the first search would have to. Whatever fails here fails again there, and is reported then."""
        self.start_loading()
        with suppress(KeepwellError):
            await self._store.read(namespace, self._views.of)
            self.fill_later(namespace)

    async def close(self, patience: float) -> None:
        if self._backfill:
            await self._backfill.close()
        for loader in self._loaders:
            await loader.settle(patience)

    def fill_later(self, namespace: str) -> None:
        if self._backfill:
            self._backfill.schedule(namespace)

    async def fill(self, namespace: str, progress: Progress | None = None) -> int:
        """Embed every passage that has no vector yet, and return how many there were."""
        if not self.embedding or not self._backfill:
            return 0
        embedding = await self.embedding.wait(math.inf)
        if embedding is None:
            raise ModelError(f"Nothing can be embedded yet, because {self.embedding.problem}.")
        return await self._backfill.complete(namespace, embedding, progress)

    async def search(
        self, namespaces: Sequence[str], text: str, filters: Filters, count: int, *, keep_weak: bool = False
    ) -> Found:
        """At least the `count` best hits, if there are that many."""
        self.start_loading()
        found = Found([])
        embedding_query = asyncio.create_task(self._embed_query(text, found))
        try:
            query = queries.parse(text, times.now())
            heads = [await self._store.catch_up(namespace) for namespace in namespaces]
            vector = await embedding_query
        finally:
            embedding_query.cancel()
        count = max(count, RERANKED if self.reranker else _RANKED)

        def rank_namespace(snapshot: Snapshot) -> tuple[list[Hit], int]:
            view = self._views.of(snapshot)
            candidates = Candidates(snapshot, view, query, vector, view.allowed(snapshot, filters), count)
            hits = rank(snapshot, candidates, count, keep_weak=keep_weak, lead_ins=self.reranker is not None)
            return hits, view.count - candidates.table.count if candidates.table else 0

        for namespace, head in zip(namespaces, heads, strict=True):
            hits, missing = await self._store.read(namespace, rank_namespace, caught_up_to=head)
            if vector and missing and await self._fill_for_search(namespace, vector.embedding, missing, found):
                hits, missing = await self._store.read(namespace, rank_namespace, caught_up_to=head)
            if missing or not vector:
                self.fill_later(namespace)
            if missing:
                found.notices.append(
                    f"{missing:,} passages are not embedded yet and were searched by keywords only; "
                    "a running server fills them in, and so does `keepwell reindex`."
                )
            found.hits += await self._without_doubt(hits, vector, found)
        found.hits.sort(key=lambda hit: -hit.total)
        await self._rerank(text, found)
        put_newer_first(found.hits, query, vector.embedding if vector else None)
        return found

    async def similar_to(self, namespace: str, record: Record) -> list[Record]:
        """Embed a memory that was just stored, and find those that it may update or contradict."""
        embedding = await self.embedding.wait(_STORE_PATIENCE_SECONDS) if self.embedding else None
        left = 1
        if embedding and self._backfill:
            with suppress(ModelError, StoreError):
                _, left = await self._backfill.step(namespace, embedding, BACKGROUND_BATCH)
        if left:
            self.fill_later(namespace)
        return await self._store.read(
            namespace,
            lambda snapshot: similar.find(snapshot, self._views.of(snapshot), record, embedding),
            caught_up_to=0,
        )

    async def _embed_query(self, text: str, found: Found) -> QueryVector | None:
        if not self.embedding or not self._backfill:
            found.notices.append("Searched by keywords only, because KEEPWELL_EMBEDDER is none.")
            return None
        embedding = await self.embedding.wait(_SEARCH_PATIENCE_SECONDS)
        if embedding:
            with suppress(ModelError):
                return QueryVector(embedding, (await self._backfill.embed(embedding, [text], query=True))[0])
        found.notices.append(f"Searched by keywords only, because {self.embedding.problem}.")
        return None

    async def _fill_for_search(self, namespace: str, embedding: Embedding, missing: int, found: Found) -> bool:
        if self._backfill is None or (missing > _EMBEDDED_BY_SEARCH and self._store.vectors is None):
            return False
        try:
            # Vectors that a shared store holds already are quick to fetch, however many there are.
            if missing > _EMBEDDED_BY_SEARCH:
                missing = await self._backfill.fetch(namespace, embedding)
            if missing <= _EMBEDDED_BY_SEARCH:
                await self._backfill.step(namespace, embedding, _EMBEDDED_BY_SEARCH)
        except (ModelError, StoreError) as error:
            found.notices.append(f"New vectors could not be added: {str(error).rstrip('.')}.")
            return False
        return True

    async def _without_doubt(self, hits: list[Hit], vector: QueryVector | None, found: Found) -> list[Hit]:
        if not any(hit.doubt for hit in hits):
            return hits
        try:
            if vector and self._backfill:
                return await second_look.confirmed(hits, vector, self._backfill)
            return []
        except ModelError as error:
            found.notices.append(f"Long memories were not searched sentence by sentence, because {error}.")
            return []

    async def _rerank(self, text: str, found: Found) -> None:
        if not self.reranker or not found.hits:
            return
        top = found.hits[:RERANKED]
        reranker = await self.reranker.wait(_SEARCH_PATIENCE_SECONDS)
        if reranker:
            try:
                logits = await asyncio.to_thread(reranker.score, text, [reranker_text(hit) for hit in top])
            except Exception as error:
                self.reranker.fail(error)
            else:
                # Measured from the worst, so that no reranked hit falls below one that was not reranked.
                for hit, logit in zip(top, (logits - logits.min()).tolist(), strict=True):
                    hit.shares["reranker"] = WEIGHTS["reranker"] * logit
                found.hits.sort(key=lambda hit: -hit.total)
                return
        found.notices.append(f"Not reranked, because {self.reranker.problem}.")


def reranker_text(hit: Hit) -> str:
    if "?" in hit.lead_in:
        return f"{hit.lead_in}\n{hit.passage}"
    return hit.passage
