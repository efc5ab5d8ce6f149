"""Forming memories from a conversation: by the language model if there is one, else by rules."""

from collections.abc import Iterator, Sequence

from keepwell import limits, text, times
from keepwell.errors import InvalidInput
from keepwell.memory.arguments import Content, Message, Messages, Name, Share
from keepwell.memory.base import Base
from keepwell.memory.extraction import rules
from keepwell.memory.extraction.facts import Fact, keep_all
from keepwell.memory.extraction.proposing import propose
from keepwell.memory.operation import operation
from keepwell.memory.past import undo
from keepwell.model import Filters
from keepwell.prompts import context
from keepwell.providers.ports import ChatModel
from keepwell.results import Extracted
from keepwell.storage.draft import Draft

_RELATED = 15
# Each fact keeps its source, so of a longer message it keeps only its own sentence, or else the start.
_LONGEST_SOURCE = 2_000


class Extraction(Base):
    @operation
    async def extract_memories(
        self,
        user_message: Content | None = None,
        assistant_message: Content | None = None,
        *,
        messages: Messages | None = None,
        min_importance: Share = 0,
        dry_run: bool = False,
        author: Name | None = None,
        session: Name | None = None,
        namespace: Name | None = None,
    ) -> Extracted:
        """Store what is worth keeping from an exchange, as long-term memories that record their `source`."""
        own = self.resolve_namespace(namespace, writing=not dry_run)
        exchange = (("user", user_message), ("assistant", assistant_message))
        said = [*(messages or ()), *(Message(role=role, content=words) for role, words in exchange if words)]
        if not said:
            raise InvalidInput("Nothing to extract from; give user_message, assistant_message or messages.")
        said = [message | {"content": context.without_context(message["content"])} for message in said]
        found = await self._ask(self.model, own, said) if self.model else _by_rules(said)
        facts = [fact._replace(author=author or fact.author) for fact in found if fact.importance >= min_importance]

        def decide(draft: Draft) -> Extracted:
            result: Extracted = {"status": "ok", "memories": keep_all(draft, facts, session)}
            if dry_run:
                result["memories"] = [{k: v for k, v in m.items() if k != "id"} for m in result["memories"]]
            elif not draft.is_empty:
                result["undo"] = undo.token(draft)
            return result

        return await (self._write(namespace, decide, dry_run=True) if dry_run else self._add(namespace, decide))

    async def _ask(self, model: ChatModel, namespace: str, said: Sequence[Message]) -> list[Fact]:
        spoken = [message for message in said if message["role"].lower() in ("user", "assistant")] or said
        source = "\n".join(m["content"] for m in [m for m in spoken if m["role"].lower() == "user"] or spoken)
        filters = Filters(kinds=("long_term",), unexpired_at=times.now())
        found = await self.engine.search([namespace], source[-limits.QUERY_CHARS :], filters, _RELATED, keep_weak=True)
        related = [hit.record.as_dict() | {"content": hit.passage} for hit in found.hits[:_RELATED]]
        source = text.shorten(source, _LONGEST_SOURCE)
        return [Fact(**fact._asdict(), source=source) for fact in await propose(model, self.settings, related, spoken)]


def _by_rules(said: Sequence[Message]) -> Iterator[Fact]:
    # An assistant's "I" is not the user.
    for message in (message for message in said if message["role"].lower() in ("user", "human")):
        for sentence, (kind, content, is_guess) in rules.statements(message["content"]):
            source = message["content"] if len(message["content"]) <= _LONGEST_SOURCE else sentence
            importance, category = rules.KINDS[kind]
            yield Fact(content, importance, category, source, (kind,), message.get("author"), is_guess=is_guess)
