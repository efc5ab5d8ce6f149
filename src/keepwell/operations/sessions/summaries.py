"""Writing a summary: by the language model if there is one, else from the most telling sentences."""

import heapq
from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel

from keepwell import limits, text
from keepwell.config import Settings
from keepwell.errors import ModelError
from keepwell.keys import compact_json
from keepwell.model import Record
from keepwell.prompts import forming
from keepwell.providers import structured
from keepwell.providers.ports import ChatModel

_TOPICS = 5
_LONGEST = 1_500
# Longer input is first cut down to its most telling sentences, so that it fits a small model's context.
_SHOWN_TO_MODEL = 48_000
_FILLER = frozenset(
    """hello hey thanks thank okay yes yeah sure great good nice like want need know think get got let one really help
    use using well make going user assistant""".split()  # noqa: SIM905
)


class Summary(BaseModel):
    summary: str
    topics: list[str] = []


async def summarise(sources: Sequence[Record], model: ChatModel | None, settings: Settings) -> Summary:
    if model is None:
        length = min(sum(len(record.content) for record in sources) // 2, _LONGEST)
        return Summary(summary=telling_sentences(sources, max(length, 2)), topics=topics_of(sources))
    lines = [f"{record.author or record.role or 'note'}: {record.content}" for record in sources]
    if sum(map(len, lines)) > _SHOWN_TO_MODEL:
        lines = [telling_sentences(sources, _SHOWN_TO_MODEL)]
    system = forming.system_prompt(forming.SUMMARY, settings.summary_prompt, settings.summary_instructions)
    written = await structured.ask(model, system, compact_json(lines), Summary)
    if not written.summary.strip() or len(written.summary) > limits.CONTENT_CHARS:
        raise ModelError("Nothing was changed, because the language model's summary is empty or too long; try again.")
    topics = [topic.strip()[: limits.NAME_CHARS] for topic in written.topics if topic.strip()]
    return Summary(summary=written.summary.strip(), topics=list(dict.fromkeys(topics))[: limits.TAGS])


def topics_of(sources: Sequence[Record]) -> list[str]:
    counts = Counter(word for record in sources for word in dict.fromkeys(_telling_words(record.content)))
    return [word for word, _ in counts.most_common() if not word.isdigit() and len(word) < 40][:_TOPICS]


def telling_sentences(sources: Sequence[Record], length: int) -> str:
    """The sentences that cover the most of what recurs, in their own order and within `length` characters."""
    importance = {sentence: record.importance for record in sources for sentence in text.sentences(record.content)}
    sentences = list(importance)
    words = [set(_telling_words(sentence)) for sentence in sentences]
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


def _telling_words(content: str) -> list[str]:
    found = text.content_words(content)
    return [word for word in found if (len(word) > 2 or text.is_unspaced(word)) and word not in _FILLER]
