"""A look at single sentences before a search gives up: in a long passage, the rest can drown the one that fits."""

import numpy as np

from keepwell import text
from keepwell.search.backfill import Backfill
from keepwell.search.candidates import QueryVector
from keepwell.search.hits import Hit


async def confirmed(doubtful: list[Hit], vector: QueryVector, backfill: Backfill) -> list[Hit]:
    """Those with a sentence that comes close enough to the query."""
    sentences = [list(dict.fromkeys(text.sentences(hit.passage))) for hit in doubtful]
    distinct = list(dict.fromkeys(sentence for held in sentences for sentence in held))
    if not distinct:
        return []
    scale = vector.embedding
    products = np.vecdot(await backfill.embed(scale, distinct), vector.values)
    cosines = dict(zip(distinct, products * scale.gain + scale.offset, strict=True))
    return [
        hit
        for hit, held in zip(doubtful, sentences, strict=True)
        if max(map(cosines.__getitem__, held), default=0) >= hit.doubt
    ]
