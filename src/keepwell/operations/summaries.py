"""Writing summaries, and folding older short-term items into one."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pydantic import BaseModel

from keepwell import credentials, limits
from keepwell.config import Settings
from keepwell.errors import AccessDenied, ModelError, StoreUnavailable
from keepwell.keys import compact_json
from keepwell.language import english, text
from keepwell.model import Filters, Record
from keepwell.operations import paging, policies
from keepwell.operations.arguments import Content, Count, Name
from keepwell.operations.listing import join_names
from keepwell.prompts import forming
from keepwell.providers import chat
from keepwell.providers.ports import ChatModel
from keepwell.results import Compressed, add_notice
from keepwell.storage.draft import Draft

if TYPE_CHECKING:
    from keepwell.memory import Memory

_TOPICS = 5
_LONGEST = 1_500
# Longer input is first cut down to its key sentences, so that it fits a small model's context.
_SHOWN_TO_MODEL = 48_000

_SUMMARY_IMPORTANCE = 0.9
_KEPT_SHARE = 0.3
_ATTEMPTS = 5
_NAMED = 50


class Summary(BaseModel):
    summary: str
    topics: list[str] = []


class SourcesChanged(Exception):
    """A source changed while its summary was being written, so the summary may repeat something that is gone."""

    @classmethod
    def check(cls, draft: Draft, sources: Sequence[Record]) -> None:
        if any(draft.get(record.id) != record for record in sources):
            raise cls


async def compress_memory(
    memory: "Memory", keep: Count = 10, summary: Content | None = None, *, namespace: Name | None = None
) -> Compressed:
    """Replace all but the newest `keep` short-term items with one summary. The items stay in the history."""
    return await _compress(memory, namespace, keep, summary, least=1)


async def summarise(sources: Sequence[Record], model: ChatModel | None, settings: Settings) -> Summary:
    # A credential would not be recognised once it is reworded, or parted from the words around it.
    sources = [replace(record, content=credentials.removed(record.content)) for record in sources]
    if model is None:
        length = min(sum(len(record.content) for record in sources) // 2, _LONGEST)
        return Summary(summary=_key_sentences(sources, max(length, 2)), topics=topics_of(sources))
    lines = [f"{record.author or record.role or 'note'}: {record.content}" for record in sources]
    if sum(map(len, lines)) > _SHOWN_TO_MODEL:
        lines = [_key_sentences(sources, _SHOWN_TO_MODEL)]
    system = forming.system_prompt(forming.SUMMARY, settings.summary_prompt, settings.summary_instructions)
    written = await chat.ask(model, system, compact_json(lines), Summary)
    if not written.summary.strip() or len(written.summary) > limits.CONTENT_CHARS:
        raise ModelError("Nothing was changed, because the language model's summary is empty or too long; try again.")
    topics = [topic.strip()[: limits.NAME_CHARS] for topic in written.topics if topic.strip()]
    return Summary(summary=written.summary.strip(), topics=list(dict.fromkeys(topics))[: limits.TAGS])


def topics_of(sources: Sequence[Record]) -> list[str]:
    contents = (credentials.removed(record.content) for record in sources)
    counts = Counter(word for content in contents for word in dict.fromkeys(_key_words(content)))
    return [word for word, _ in counts.most_common() if not word.isdigit() and len(word) < 40][:_TOPICS]


async def compress_if_due(memory: "Memory", namespace: str | None) -> str:
    """Compress the buffer if it is full enough, and return a notice of what happened."""
    due_at = max(math.ceil(round(memory.settings.short_term_limit * memory.settings.auto_compress_threshold, 6)), 2)
    keep = min(int(memory.settings.short_term_limit * _KEPT_SHARE), due_at // 2)
    try:
        result = await _compress(memory, namespace, keep, None, least=due_at - keep)
    except (ModelError, AccessDenied) as error:
        return f"It is stored, but the buffer was not compressed. {memory._explain(error)}"
    if not result["compressed"]:
        return ""
    done = f"Compressed {result['compressed']} short-term items into {result['id']}."
    if "notice" in result:
        return f"{done} {result['notice']}"
    return done


def _key_sentences(sources: Sequence[Record], length: int) -> str:
    """The sentences that best cover the recurring words, in their original order and within `length` characters."""
    importance = {sentence: record.importance for record in sources for sentence in text.sentences(record.content)}
    sentences = list(importance)
    words = [set(_key_words(sentence)) for sentence in sentences]
    worth = {word: count**0.5 for word, count in Counter(word for held in words for word in held).items()}

    def score(place: int) -> float:
        sentence = sentences[place]
        weight = (0.5 + importance[sentence]) * (0.5 if sentence.endswith(("?", "？")) else 1)
        return weight * float(sum(worth[word] for word in words[place]) / (len(words[place]) + 2) ** 0.5)

    # Scores only fall as words get covered, so a sentence is scored again only when it reaches the top.
    queue = sorted((-score(place), place) for place in range(len(sentences)))
    best, room, chosen = queue[0][1], length + 1, []
    while queue:
        earlier, place = heapq.heappop(queue)
        if len(sentences[place]) >= room or not words[place]:
            continue
        now = -score(place)
        if now > earlier:
            heapq.heappush(queue, (now, place))
            continue
        chosen.append(place)
        room -= len(sentences[place]) + 1
        worth |= {word: worth[word] / 4 for word in words[place]}
    return "\n".join(sentences[place] for place in sorted(chosen)) or text.shorten(sentences[best], length)


def _key_words(content: str) -> list[str]:
    found = text.content_words(content.replace(credentials.MARK, ""))
    return [word for word in found if (len(word) > 2 or text.is_unspaced(word)) and word not in english.FILLER]


async def _compress(memory: "Memory", namespace: str | None, keep: int, given: str | None, least: int) -> Compressed:
    memory.resolve_namespace(namespace, writing=True)
    for _ in range(_ATTEMPTS):
        buffer = await memory._read(namespace, lambda snapshot: list(snapshot.select(Filters(kinds=("short_term",)))))
        buffer = list(filter(memory._may_change, buffer))
        # An item with an expiry stays out, or its text would outlive it in the summary. A pinned one stays whole.
        older = buffer[: max(len(buffer) - keep, 0)]
        sources = [record for record in older if record.expires_at is None and not record.pinned]
        if len(sources) < least:
            return {"status": "ok", "compressed": 0, "id": None}
        written = given or (await summarise(sources, memory.model, memory.settings)).summary
        try:
            return await memory._add(
                namespace, partial(_fold, sources=sources, summary=written, settings=memory.settings)
            )
        except SourcesChanged:
            continue
    raise StoreUnavailable("The short-term buffer kept changing, so nothing was compressed; try again.")


def _fold(draft: Draft, sources: Sequence[Record], summary: str, settings: Settings) -> Compressed:
    SourcesChanged.check(draft, sources)
    fields = {"importance": _SUMMARY_IMPORTANCE, "category": "summary", "derived_from": tuple(r.id for r in sources)}
    record = draft.put(Record.new("long_term", summary, draft.now, **fields), "created")
    promoted = [source.id for source in sources if policies.leave_buffer(draft, source, settings, "compressed")]
    result: Compressed = {"status": "ok", "compressed": len(sources), "id": record.id, "undo": draft.undo}
    result["summary"] = paging.start_of(summary)
    if result["summary"] != summary:
        add_notice(result, "The summary is cut here; get_memory gives all of it.")
    if promoted:
        add_notice(result, f"Important enough to stay whole, as long-term: {join_names(promoted, _NAMED)}.")
    return result
