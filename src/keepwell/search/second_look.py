"""A look at single sentences, since in a long passage the rest can drown the one that fits."""

import numpy as np

from keepwell import text
from keepwell.search.backfill import Backfill
from keepwell.search.candidates import QueryVector
from keepwell.search.hits import Hit
from keepwell.search.query import Query

_MOST_SENTENCES, _PART_CHARS, _PER_WORD = 60, 400, 0.1


async def confirmed(doubtful: list[Hit], vector: QueryVector, backfill: Backfill) -> list[Hit]:
    """Those with a sentence that comes close enough to the query. It is the last try before a search gives up."""
    sentences = [list(dict.fromkeys(text.sentences(hit.passage))) for hit in doubtful]
    distinct = list(dict.fromkeys(sentence for held in sentences for sentence in held))
    if not distinct:
        return []
    scale = vector.embedding
    products = np.vecdot(await backfill.embed_remembering(scale, distinct), vector.values)
    cosines = dict(zip(distinct, products * scale.gain + scale.offset, strict=True))
    return [
        hit
        for hit, held in zip(doubtful, sentences, strict=True)
        if max(map(cosines.__getitem__, held), default=0) >= hit.doubt
    ]


async def narrow(hits: list[Hit], query: Query, vector: QueryVector, backfill: Backfill) -> None:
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
