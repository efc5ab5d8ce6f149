"""A namespace's facts as they stand, for briefings, lists and reviews."""

from datetime import datetime

import numpy as np

from keepwell.providers.embedding import Embedding
from keepwell.search import timing
from keepwell.search.arrays import Rows, best
from keepwell.search.vectors import VectorTable
from keepwell.search.versions.lineup import ALL_COMPARED, Lineup, fact_rows
from keepwell.search.versions.marking import Fact, facts_at, lineup_of, true_at
from keepwell.search.view import View
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Snapshot

# A fact is compared with this many of the newest, beyond those that were asked for.
_NEWEST = 4_000


class Facts:
    def __init__(
        self, snapshot: Snapshot, view: View, embedding: Embedding | None, now: datetime, as_of: datetime | None
    ) -> None:
        self._snapshot, self._view, self._embedding, self._now = snapshot, view, embedding, now
        self.rows = fact_rows(view, view.allowed(snapshot, true_at(now, as_of)))

    def foremost(self, count: int) -> list[Fact]:
        """All that are pinned, and `count` more: those to come, then by importance, standing and age."""
        traits = self._view.traits[self.rows]
        newness = np.argsort(np.argsort(traits["known_at"], kind="stable")) / max(len(traits), 1)
        days_ahead = np.maximum(traits["first_day"] - timing.today(self._now), 0)
        worth = traits["importance"] + 0.1 * traits["is_standing"] + 0.05 * newness
        worth += timing.is_pending(traits, self._now) / (2 + days_ahead / 10) - timing.has_passed(traits, self._now)
        places = np.union1d(np.flatnonzero(traits["pinned"]), best(worth - 10 * traits["pinned"], count))
        return self._facts(self.rows[places])

    def named(self, ids: list[str]) -> list[Fact]:
        """Those with these ids."""
        passages = [passage for id in ids for passage in self._snapshot.passages_of(id)[:2]]
        return self._facts(np.intersect1d(self.rows, self._view.rows_of(np.array(passages, np.int64))))

    def lineup(self, rows: Rows) -> Lineup:
        """These and the newest others."""
        table, newest = self._table(), self.rows
        if len(newest) > ALL_COMPARED:
            # Without vectors each must be read, which takes longer.
            newest = self.newest(_NEWEST if table and table.count else ALL_COMPARED // 4)
        return lineup_of(self._snapshot, self._view, table, np.union1d(rows, newest), self._now)

    def newest(self, count: int) -> Rows:
        return self.rows[best(self._view.traits["known_at"][self.rows], count)]

    def _facts(self, rows: Rows) -> list[Fact]:
        if not len(rows):
            return []
        return facts_at(self.lineup(rows), rows, self._now)

    def _table(self) -> VectorTable | None:
        """Stored vectors can be compared with each other before any model has loaded."""
        model = index.latest_model(self._snapshot)
        if self._embedding:
            model = self._embedding.fingerprint, self._embedding.dimensions
        return self._view.load_vectors(self._snapshot, *model) if model else None
