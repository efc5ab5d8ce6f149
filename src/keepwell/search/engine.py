"""One search from end to end."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from keepwell import times
from keepwell.errors import KeepwellError, ModelError, StoreError
from keepwell.language import query as queries
from keepwell.language import text
from keepwell.language.query import Query
from keepwell.model import Filters
from keepwell.providers import local
from keepwell.providers.embedding import Embedding
from keepwell.providers.loading import Loader
from keepwell.providers.ports import Reranker, Vectors
from keepwell.search import ordering, relevance
from keepwell.search.arrays import is_among
from keepwell.search.backfill import BACKGROUND_BATCH, Backfill, Progress
from keepwell.search.candidates import Candidates, Keywords, QueryVector
from keepwell.search.hits import Match
from keepwell.search.ranking import RERANKER_WEIGHT, Ranking, hits_at, rank
from keepwell.search.vectors import VectorTable
from keepwell.search.view import View, Views
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

NEAREST = 5
# More hits need more candidates, which would reorder the first. So each depth only adds to the list of the one before.
_DEPTHS = (30, 300, 2_000, 11_000)
_MOST_SENTENCES, _PART_CHARS, _PER_WORD = 60, 400, 0.1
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


@dataclass(frozen=True)
class SearchRequest:
    query: Query
    vector: QueryVector | None
    filters: Filters
    count: int
    keep_weak: bool
    lead_ins: bool


@dataclass
class NamespaceMatches:
    head: int
    # One list for each depth that was needed.
    depths: list[list[Match]] = field(default_factory=list)
    # When there are no hits: long passages that a second look may confirm, and the closest memories.
    borderline: list[Match] = field(default_factory=list)
    nearest: list[Match] = field(default_factory=list)
    # How many passages have no vector yet.
    missing: int = 0
    has_expired_match: bool = False


@dataclass
class SearchOutcome:
    query: Query
    hits: list[Match]
    notices: list[str] = field(default_factory=list)
    # Only when there are no hits: the closest memories, which do not match.
    nearest: list[Match] = field(default_factory=list)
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
    ) -> SearchOutcome:
        """At least the `count` best hits, if there are that many. With an earlier search's `heads`, in its order."""
        self.start_loading()
        query = queries.parse(text, now or times.now())
        found = SearchOutcome(query, [])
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
        search = SearchRequest(query, vector, filters, count, keep_weak, lead_ins=self.reranker is not None)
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
                await narrow(found.hits[:_NARROWED], query, vector, self._backfill)
        if not found.hits:
            nearest = [hit for finds in every for hit in finds.nearest]
            ordering.put_together(nearest)
            found.nearest = nearest[:NEAREST]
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
        self, namespace: str, head: int, asked: int | None, search: SearchRequest, found: SearchOutcome
    ) -> NamespaceMatches:
        def find(snapshot: Snapshot) -> NamespaceMatches:
            view = self._views.at(snapshot, snapshot.head if asked is None else asked)
            if vector and _cannot_read(vector.embedding, snapshot, view) and OTHER_LANGUAGE not in found.notices:
                found.notices.append(OTHER_LANGUAGE)
            return find_in_namespace(snapshot, view, search)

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
        if finds.borderline and vector and self._backfill:
            try:
                finds.depths = [await matching_by_sentence(finds.borderline, vector, self._backfill)]
            except ModelError as error:
                found.notices.append(f"Long memories were not searched sentence by sentence, because {error}.")
        return finds

    async def _embed_query(self, text: str, found: SearchOutcome) -> QueryVector | None:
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

    async def _fill_for_search(self, namespace: str, embedding: Embedding, missing: int, found: SearchOutcome) -> bool:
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

    async def _rerank(self, text: str, hits: list[Match], found: SearchOutcome) -> None:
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
        rows = np.flatnonzero(view.alive & ~view.features["is_label"])
        refs = view.features["ref"][rows[:: len(rows) // _LANGUAGE_SAMPLE + 1]].tolist()
        texts = [record.content[:_LANGUAGE_CHARS] for record in snapshot.bodies(refs).values()]
        verdict = embedding.embedder.cannot_read(texts)
        view.language_check = view.count, verdict
    return verdict


def reranker_text(hit: Match) -> str:
    if "?" in hit.lead_in:
        return f"{hit.lead_in}\n{hit.passage}"
    return hit.passage


def find_in_namespace(snapshot: Snapshot, view: View, search: SearchRequest) -> NamespaceMatches:
    """The first hits are the same, in the same order, however many are asked for."""
    allowed = view.allowed(snapshot, search.filters)
    searched = _with_superseded(snapshot, view, search, allowed)
    finds, taken = NamespaceMatches(snapshot.head), set[int]()
    for depth in _DEPTHS:
        found = Candidates(snapshot, view, search.query, search.vector, searched, depth)
        finds.missing = view.count - found.table.count if found.table else 0
        ranking = rank(found)
        places = ranking.best(None if search.keep_weak else ranking.is_shown)
        if not len(places) and not taken:
            finds.borderline = _current(snapshot, ranking, ranking.borderline(snapshot), allowed)
            nearest = ranking.hits(snapshot, ranking.best()[: 2 * NEAREST])
            finds.nearest = _current(snapshot, ranking, nearest, allowed)[:NEAREST]
            ordering.pair_up(snapshot, ranking, finds.nearest, allowed, search.filters)
            add_replaced(snapshot, finds.nearest)
            break
        new = places[~is_among(found.features["ordinal"][places], np.array(sorted(taken)))]
        wanted = min(max(search.count, ordering.REORDERED), depth) - len(taken)
        # A superseded memory may add no hit of its own.
        count = int(np.cumsum(allowed[found.rows[new]]).searchsorted(wanted)) + 1 if wanted > 0 else 0
        hits = ranking.hits(snapshot, new[:count], lead_ins=search.lead_ins and not taken)
        hits = _current(snapshot, ranking, hits, allowed)
        if not taken:
            ordering.pair_up(snapshot, ranking, hits, allowed, search.filters)
        add_replaced(snapshot, hits)
        finds.depths.append([hit for hit in hits if hit.ordinal not in taken])
        taken.update(hit.ordinal for hit in hits)
        has_seen_all = len(found.rows) >= np.count_nonzero(searched)
        may_find_more = not has_seen_all and (ranking.is_crowded or search.keep_weak)
        if len(taken) >= search.count or (len(new) <= count and not may_find_more):
            break
    if view.has_expiry and search.filters.unexpired_at:
        best_hits = finds.depths[0][:1] if finds.depths else []
        finds.has_expired_match = _has_expired_match(snapshot, view, search, best_hits)
    return finds


def _with_superseded(
    snapshot: Snapshot, view: View, search: SearchRequest, allowed: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """People ask in the words that they know, which are often those of the fact that has been replaced."""
    filters = search.filters
    if not search.query.has_topic or not (view.has_superseded or view.announced(snapshot)):
        return allowed
    replaced = view.alive & view.superseded
    if view.announced(snapshot):
        ids = snapshot.replaced_on_schedule(search.query.now, filters.known_by)
        replaced |= view.alive & np.isin(view.features["ref"], [snapshot.ref_of(id) for id in ids])
    if filters.known_by:
        replaced &= view.features["known_at"] <= filters.known_by.timestamp()
    return allowed | replaced


def _current(snapshot: Snapshot, ranking: Ranking, hits: list[Match], allowed: NDArray[np.bool_]) -> list[Match]:
    """With each superseded memory's place given to the one that stands for it now, if the filters allow that."""
    current: dict[int, Match] = {}
    for hit in hits:
        if allowed[hit.row]:
            known = current.setdefault(hit.ordinal, hit)
            known.is_match |= hit.is_match
        elif row := _row_of_successor(snapshot, ranking.found.view, hit.record.id, allowed):
            (successor,) = hits_at(snapshot, ranking.found, np.array([row]))
            successor.shares["replaced"], successor.closeness, successor.replaces = hit.total, hit.closeness, hit.record
            current.setdefault(successor.ordinal, successor)
    return list(current.values())


def _row_of_successor(snapshot: Snapshot, view: View, id: str | None, allowed: NDArray[np.bool_]) -> int:
    passed = set()
    while id and id not in passed:
        passed.add(id)
        announced = view.announced(snapshot).get(id)
        id = index.successor_of(snapshot, id) or (announced.id if announced else None)
        row = view.first_row(snapshot, id) if id else 0
        if allowed[row]:
            return row
    return 0


def _has_expired_match(snapshot: Snapshot, view: View, search: SearchRequest, best_hits: list[Match]) -> bool:
    """Whether a memory that has expired matches, and at least as closely as the best that has not."""
    assert search.filters.unexpired_at
    expired = view.features["expires_at"] <= search.filters.unexpired_at.timestamp()
    expired &= view.allowed(snapshot, replace(search.filters, unexpired_at=None))
    if not expired.any():
        return False
    found = Candidates(snapshot, view, search.query, search.vector, expired, _DEPTHS[0])
    if found.is_listing or not len(found.rows):
        return bool(len(found.rows)) and not best_hits
    closest = relevance.closeness(found)[relevance.matches(found)].max(initial=-1)
    return bool(closest >= max((hit.closeness for hit in best_hits), default=0))


def add_replaced(snapshot: Snapshot, hits: list[Match]) -> None:
    replaced = index.replaced_by(snapshot, [hit.record.id for hit in hits])
    for hit in hits:
        hit.replaces = hit.replaces or replaced.get(hit.record.id)


async def matching_by_sentence(borderline: list[Match], vector: QueryVector, backfill: Backfill) -> list[Match]:
    """The hits with one sentence that is close to the query. In a long passage, the rest can hide that sentence."""
    sentences = [list(dict.fromkeys(text.sentences(hit.passage))) for hit in borderline]
    distinct = list(dict.fromkeys(sentence for held in sentences for sentence in held))
    if not distinct:
        return []
    vectors = await backfill.embed_remembering(vector.embedding, distinct)
    cosines = dict(zip(distinct, vector.embedding.similarities(vectors, vector.values), strict=True))
    return [
        hit
        for hit, held in zip(borderline, sentences, strict=True)
        if max(map(cosines.__getitem__, held), default=0) >= hit.sentence_threshold
    ]


async def narrow(hits: list[Match], query: Query, vector: QueryVector, backfill: Backfill) -> None:
    """Point each long document's span at the sentence that fits best, with those that follow it."""
    for hit in hits:
        content = hit.record.content
        if hit.is_turn or hit.record.kind == "entity" or len(content) <= text.LONG_TEXT or hit.shares["identifier"]:
            continue
        start, sentences = 0, text.sentences(content[: _MOST_SENTENCES * _PART_CHARS])
        if len(sentences) > _MOST_SENTENCES or len(content) > _MOST_SENTENCES * _PART_CHARS:
            start, sentences = hit.span[0], text.sentences(hit.passage)
        sentences = [sentence for sentence in sentences if text.content_words(sentence)[1:]]
        if not sentences or max(map(len, sentences)) > text.PASSAGE_WIDTH:
            continue
        cosines = np.vecdot(await backfill.embed_remembering(vector.embedding, sentences), vector.values)
        shared = [len(set(query.terms).intersection(text.words(sentence))) for sentence in sentences]
        best = sentences[int(np.argmax(cosines + _PER_WORD * np.array(shared)))]
        found = content.index(best, start)
        # From the start of its line, if that is near, so that a clause keeps its number.
        line = content.rfind("\n", max(found - _PART_CHARS // 4, 0), found)
        start = line + 1 if line >= 0 else found
        end = found + len(best)
        last_break = max(content.rfind(mark, end, start + _PART_CHARS) for mark in ("\n", ". "))
        hit.span = start, max(end, last_break + 1)
