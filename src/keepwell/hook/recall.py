"""Choosing what to tell the model unasked. Nobody asked, so the bar is higher than a search's."""

import mmap
from collections.abc import Set
from datetime import UTC, datetime
from pathlib import Path

from keepwell import credentials, text, times
from keepwell.hook.events import Event
from keepwell.importers import transcripts
from keepwell.memory.api import Memory
from keepwell.model import Filters, Record
from keepwell.prompts import context
from keepwell.search import query as queries
from keepwell.search.ranking import Hit
from keepwell.search.signals import WEIGHTS

_SESSION_TOKENS, _PROMPT_TOKENS = 1_000, 500
_CANDIDATES, _SHOWN = 40, 4
_QUERY_CHARS = 1_000
# On the default model's scale. Sharing all the prompt's words counts for `_WORDS_BONUS` beside the cosine.
_CLOSE, _WORDS_BONUS = 0.3, 0.3
# Without a vector, more than this share of the prompt's words must match, or this many of them.
_MOST_WORDS, _ENOUGH_WORDS = 0.5, 3
_NEVER = datetime.max.replace(tzinfo=UTC)


async def for_session(memory: Memory) -> str:
    return (await memory.get_context(max_tokens=_SESSION_TOKENS))["context"]


async def for_prompt(memory: Memory, event: Event) -> str:
    # The embedder may be a remote one.
    prompt = credentials.removed(transcripts.spoken_text(event.prompt), mark="")
    if len(prompt) > _QUERY_CHARS:
        # The request comes before or after what was pasted.
        prompt = f"{prompt[: _QUERY_CHARS // 2]} {prompt[-_QUERY_CHARS // 2 :]}"
    words = set(text.content_words(prompt))
    if not words:
        return ""
    now = times.now()
    found = await memory.engine.search(memory.readable_namespaces(None), prompt, Filters(unexpired_at=now), _CANDIDATES)
    query, in_view_since = queries.parse(prompt, now), _start_of_view(event.transcript)

    def is_news(record: Record) -> bool:
        is_in_view = record.session == event.session and record.occurred_at >= in_view_since
        return not record.role or not (is_in_view or _says_nothing_new(record, words))

    hits = [hit for hit in found.hits if _is_relevant(hit, query) and is_news(hit.record)]
    items = {hit.passage: context.Item(hit.record, hit.passage) for hit in hits}
    return context.render({"relevant": list(items.values())[:_SHOWN]}, _PROMPT_TOKENS)[0]


def _is_relevant(hit: Hit, query: queries.Query) -> bool:
    # As in "what did we do yesterday", where a long prompt only mentions a day in passing.
    if len(query.terms) <= _ENOUGH_WORDS and hit.shares["date"] > WEIGHTS["date"] / 2:
        return True
    share = len(hit.terms) / len(query.terms)
    if hit.vector is None or any(map(text.is_unspaced, hit.terms)):
        return share > _MOST_WORDS or len(hit.terms) >= _ENOUGH_WORDS
    return hit.shares["identifier"] > 0 or hit.cosine + _WORDS_BONUS * share**2 >= _CLOSE


def _says_nothing_new(message: Record, prompt_words: Set[str]) -> bool:
    """The closest match to "run the tests" is the last time that it was said."""
    return set(text.content_words(message.content)) <= prompt_words


def _start_of_view(transcript: Path | None) -> datetime:
    """The time from which the model still sees this session's messages: its start, or its last compaction."""
    if transcript is None:
        return _NEVER
    try:
        with transcript.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            start = max(data.rfind(b'"compact_boundary"'), 0)
        for turn, _ in transcripts.read_turns(transcript, start):
            return turn.occurred_at or datetime.min.replace(tzinfo=UTC)
    except (OSError, ValueError):
        # A new session has no transcript yet, or an empty one.
        pass
    return _NEVER
