"""One search from end to end."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np

from keepwell import times
from keepwell.errors import KeepwellError, ModelError, StoreError
from keepwell.model import Filters
from keepwell.providers import local
from keepwell.providers.embedding import Embedding
from keepwell.providers.loader import Loader
from keepwell.providers.ports import Reranker, Vectors
from keepwell.search import finding, ordering, second_look
from keepwell.search import query as queries
from keepwell.search.backfill import BACKGROUND_BATCH, Backfill, Progress
from keepwell.search.candidates import QueryVector
from keepwell.search.hits import Hit
from keepwell.search.keywords import Keywords
from keepwell.search.signals import RERANKER_WEIGHT
from keepwell.search.vectors import VectorTable
from keepwell.search.view import View
from keepwell.search.views import Views
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

# A search waits for a model to load, within what clients allow a call. A store is kept first, and waits only briefly.
_SEARCH_PATIENCE_SECONDS = 45
_STORE_PATIENCE_SECONDS = 3
# A search embeds this many missing passages itself rather than answer without them.
_EMBEDDED_BY_SEARCH = 256
RERANKED, _NARROWED = 30, 5
_LANGUAGE_SAMPLE, _LANGUAGE_CHARS = 40, 300
OTHER_LANGUAGE = (
    "Many memories here are not in English, and the model reads only English, so results are poor. "
    f"Tell the user that `{local.SWITCH}` switches to the multilingual model."
)
EXPIRED_MATCH = "An expired memory matches this; search with include_expired to get it."

T = TypeVar("T")
logger = logging.getLogger(__name__)


@dataclass
class Found:
    hits: list[Hit]
    notices: list[str] = field(default_factory=list)
    # Only when there are no hits: the closest memories, which do not match.
    nearest: list[Hit] = field(default_factory=list)
    # The commit at which each namespace was searched.
    heads: list[int] = field(default_factory=list)
    # Why a store took no new vectors. It says where that store is, which is not for every caller to know.
    store_error: StoreError | None = None
    # The start of the period that the query names, if that is ahead.
    ahead: datetime | None = None


class SearchEngine:
    def __init__(
        self, store: Store, embedding: Loader[Embedding] | None, reranker: Loader[Reranker] | None, cached_views: int
    ) -> None:
        self._store = store
        self.embedding = embedding
        self.reranker = reranker
        self._views = Views(cached_views)
        self._backfill = Backfill(store, self._views, embedding) if embedding else None
        self._last_query: tuple[str, QueryVector | None] = "", None
        self._loaders: list[Loader[Any]] = [loader for loader in (embedding, reranker) if loader]

    def start_loading(self) -> None:
        for loader in self._loaders:
            loader.start()

    async def warm_up(self, namespace: str) -> None:
        """Do now what the first search would have to. Whatever fails here fails again there, and is reported then."""
        self.start_loading()
        with suppress(KeepwellError):
            await self._store.read(namespace, self._warm_up)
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
        self,
        namespaces: Sequence[str],
        text: str,
        filters: Filters,
        count: int,
        *,
        keep_weak: bool = False,
        now: datetime | None = None,
        heads: Sequence[int] | None = None,
    ) -> Found:
        """At least the `count` best hits, if there are that many. With an earlier search's `heads`, in its order."""
        self.start_loading()
        found = Found([])
        query = queries.parse(text, now or times.now())
        found.ahead = next((period.start for period in query.periods[:1] if period.start > query.now), None)
        embedding_query = asyncio.create_task(self._embed_query(query.text, found))
        try:
            # The model takes longest, so it starts first.
            await asyncio.sleep(0)
            latest = [await self._store.read(name, partial(self._prepare, query)) for name in namespaces]
            vector = await embedding_query
        finally:
            embedding_query.cancel()
        count = max(count, RERANKED if self.reranker else 0)
        search = finding.Search(query, vector, filters, count, keep_weak, lead_ins=self.reranker is not None)
        every = []
        for place, namespace in enumerate(namespaces):
            asked = heads[place] if heads else None
            every.append(await self._find(namespace, latest[place], asked, search, found))
        found.heads = list(heads or (finds.head for finds in every))
        for depth, lists in enumerate(zip_longest(*(finds.depths for finds in every), fillvalue=[])):
            hits = sorted((hit for hits in lists for hit in hits), key=lambda hit: -round(hit.total, 4))
            if depth == 0:
                await self._rerank(query.text, hits, found)
            ordering.put_together(hits)
            found.hits += hits
        if vector and self._backfill:
            with suppress(ModelError):
                await second_look.narrow(found.hits[:_NARROWED], query, vector, self._backfill)
        if not found.hits:
            nearest = [hit for finds in every for hit in finds.nearest]
            ordering.put_together(nearest)
            found.nearest = nearest[: finding.NEAREST]
        return found

    async def read_view(
        self,
        namespace: str,
        work: Callable[[Snapshot, View, VectorTable | None], T],
        *,
        caught_up_to: int | None = None,
    ) -> T:
        """Run `work` on the namespace's arrays. Stored vectors can be compared before any model has loaded."""
        embedding = self.embedding.model if self.embedding else None

        def read(snapshot: Snapshot) -> T:
            view = self._views.of(snapshot)
            model = (embedding.fingerprint, embedding.dimensions) if embedding else index.latest_model(snapshot)
            return work(snapshot, view, view.load_vectors(snapshot, *model) if model else None)

        return await self._store.read(namespace, read, caught_up_to=caught_up_to)

    async def embed_newest(self, namespace: str, *, for_review: bool = False) -> None:
        """Give vectors to what has just been stored, unless the model keeps the caller waiting."""
        patience, count = _STORE_PATIENCE_SECONDS, BACKGROUND_BATCH
        if for_review:
            patience, count = _SEARCH_PATIENCE_SECONDS, _EMBEDDED_BY_SEARCH
            await self._store.catch_up(namespace)
        embedding = await self.embedding.wait(patience) if self.embedding else None
        left = 1
        if embedding and self._backfill:
            with suppress(ModelError, StoreError):
                _, left = await self._backfill.step(namespace, embedding, count)
        if left:
            self.fill_later(namespace)

    async def embed_if_loaded(self, texts: list[str]) -> Vectors | None:
        """None if there is no working model, so that the caller compares words."""
        if texts and self.embedding and self.embedding.model and self._backfill:
            with suppress(ModelError):
                return await self._backfill.embed_remembering(self.embedding.model, texts)
        return None

    async def is_in_other_language(self, namespace: str) -> bool:
        """Whether the model is the English one, and much of the namespace is not English."""
        embedding = await self.embedding.wait(_SEARCH_PATIENCE_SECONDS) if self.embedding else None
        if embedding is None:
            return False
        return await self.read_view(namespace, lambda snapshot, view, _: _cannot_read(embedding, snapshot, view))

    def _warm_up(self, snapshot: Snapshot) -> None:
        view = self._views.of(snapshot)
        if self.embedding:
            view.warm_up(snapshot)

    def _prepare(self, query: queries.Query, snapshot: Snapshot) -> int:
        """Do what needs no vector while the query is being embedded. Returns the last commit's number."""
        Keywords.of(snapshot, self._views.of(snapshot), query)
        return snapshot.head

    async def _find(
        self, namespace: str, head: int, asked: int | None, search: finding.Search, found: Found
    ) -> finding.Finds:
        def find(snapshot: Snapshot) -> finding.Finds:
            view = self._views.at(snapshot, snapshot.head if asked is None else asked)
            if vector and _cannot_read(vector.embedding, snapshot, view) and OTHER_LANGUAGE not in found.notices:
                found.notices.append(OTHER_LANGUAGE)
            return finding.find(snapshot, view, search)

        vector = search.vector
        finds = await self._store.read(namespace, find, caught_up_to=head)
        if vector and finds.missing and await self._fill_for_search(namespace, vector.embedding, finds.missing, found):
            finds = await self._store.read(namespace, find, caught_up_to=head)
        if finds.missing or not vector:
            self.fill_later(namespace)
        if finds.missing:
            found.notices.append(
                f"{finds.missing:,} passages are not embedded yet and were searched by keywords only; "
                "a running server fills them in, and so does `keepwell reindex`."
            )
        if finds.has_expired_match:
            found.notices.append(EXPIRED_MATCH)
        if finds.doubtful and vector and self._backfill:
            try:
                finds.depths = [await second_look.confirmed(finds.doubtful, vector, self._backfill)]
            except ModelError as error:
                found.notices.append(f"Long memories were not searched sentence by sentence, because {error}.")
        return finds

    async def _embed_query(self, text: str, found: Found) -> QueryVector | None:
        if not self.embedding or not self._backfill:
            found.notices.append("Searched by keywords only, because KEEPWELL_EMBEDDER is none.")
            return None
        embedding = await self.embedding.wait(_SEARCH_PATIENCE_SECONDS)
        if embedding:
            # A hook, a later page and a search that names its filters all ask the same again.
            last_text, last = self._last_query
            if last and last.embedding is embedding and last_text == text:
                return last
            try:
                vector = QueryVector(embedding, (await self._backfill.embed(embedding, [text], query=True))[0])
            except ModelError as error:
                found.notices.append(f"Searched by keywords only, because {str(error).rstrip('.')}.")
                return None
            self._last_query = text, vector
            return vector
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
        except ModelError as error:
            found.notices.append(f"New vectors could not be added: {str(error).rstrip('.')}.")
            return False
        except StoreError as error:
            logger.warning("New vectors could not be added: %s", error)
            found.store_error = error
            return False
        return True

    async def _rerank(self, text: str, hits: list[Hit], found: Found) -> None:
        if not self.reranker or not hits:
            return
        top = hits[:RERANKED]
        reranker = await self.reranker.wait(_SEARCH_PATIENCE_SECONDS)
        if reranker:
            try:
                logits = await asyncio.to_thread(reranker.score, text, [reranker_text(hit) for hit in top])
            except Exception as error:
                self.reranker.fail(error)
            else:
                # Measured from the worst, so that no reranked hit falls below one that was not reranked.
                for hit, logit in zip(top, (logits - logits.min()).tolist(), strict=True):
                    hit.shares["reranker"] = RERANKER_WEIGHT * logit
                return
        found.notices.append(f"Not reranked, because {self.reranker.problem}.")


def _cannot_read(embedding: Embedding, snapshot: Snapshot, view: View) -> bool:
    """Judged on a sample, and again only when the namespace has changed by a fifth."""
    count, verdict = view.language_check
    if isinstance(embedding.embedder, local.LocalEmbedder) and abs(view.count - count) * 5 > count:
        rows = np.flatnonzero(view.alive & ~view.traits["is_label"])
        refs = view.traits["ref"][rows[:: len(rows) // _LANGUAGE_SAMPLE + 1]].tolist()
        texts = [record.content[:_LANGUAGE_CHARS] for record in snapshot.bodies(refs).values()]
        verdict = embedding.embedder.cannot_read(texts)
        view.language_check = view.count, verdict
    return verdict


def reranker_text(hit: Hit) -> str:
    if "?" in hit.lead_in:
        return f"{hit.lead_in}\n{hit.passage}"
    return hit.passage
