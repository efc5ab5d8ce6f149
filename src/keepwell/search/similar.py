"""The memories that a new one may update or contradict."""

import numpy as np

from keepwell import text, times
from keepwell.model import Filters, Record
from keepwell.providers.embedding import Embedding
from keepwell.search.arrays import Rows, best
from keepwell.search.versions import shared_words
from keepwell.search.view import View
from keepwell.storage.index.snapshot import Snapshot

_MOST = 3
_COMPARED = 12
_CLOSE_COSINE, _SHARED_WORDS = 0.55, 0.4
_TERMS_LOOKED_UP = 16


def find(snapshot: Snapshot, view: View, record: Record, embedding: Embedding | None) -> list[Record]:
    own = snapshot.passages_of(record.id)
    if not own:
        return []
    rows = view.rows_of(np.array(own))
    others = view.allowed(snapshot, Filters(unexpired_at=times.now())).copy()
    others[rows] = False
    table = embedding and view.load_vectors(snapshot, embedding.fingerprint, embedding.dimensions)
    if embedding and table and table.present[rows[0]]:
        vector = table.unit(rows[:1])[0]
        nearest = best(np.where(others, table.scan(vector), -np.inf), _COMPARED)
        cosines = np.einsum("ij,j->i", table.unit(nearest), vector) * embedding.gain + embedding.offset
        close = others[nearest] & (cosines >= _CLOSE_COSINE)
        return _records(snapshot, view, nearest[close][np.argsort(-cosines[close])], _MOST)

    overlap = np.zeros(len(others))
    for term in list(dict.fromkeys(text.content_words(record.content[: text.PASSAGE_WIDTH])))[:_TERMS_LOOKED_UP]:
        overlap[view.matching(snapshot, term)] += 1
    sharing = np.flatnonzero(others & (overlap > 0))
    alike = _records(snapshot, view, sharing[best(overlap[sharing], _COMPARED)], _COMPARED)
    shares = {other.id: shared_words(other.content, record.content) for other in alike}
    return sorted((other for other in alike if shares[other.id] >= _SHARED_WORDS), key=lambda r: -shares[r.id])[:_MOST]


def _records(snapshot: Snapshot, view: View, rows: Rows, most: int) -> list[Record]:
    refs = list(dict.fromkeys(view.traits["ref"][rows].tolist()))[:most]
    return [record for ref in refs if (record := snapshot.body(ref))]
