"""Extracting facts from a conversation, with the language model if there is one, and otherwise by rules."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from keepwell import credentials, limits, times
from keepwell.errors import InvalidInput, ModelError, StoreError
from keepwell.facts import judging, review, similar, verdicts
from keepwell.facts.proposing import ProposedFact, propose
from keepwell.language import extraction, text
from keepwell.model import Filters
from keepwell.operations import history, records
from keepwell.operations.arguments import Content, Message, Messages, Name, Share
from keepwell.prompts import context
from keepwell.providers.ports import ChatModel
from keepwell.results import Extracted, Fields, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

_RELATED = 15
_COMPARED = 20
# Each fact keeps its source. From a longer message it keeps only its own sentence, or else the start.
_LONGEST_SOURCE = 2_000


async def extract_memories(
    memory: "Memory",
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
    """Store the lasting facts in an exchange as long-term memories. Each records its `source`."""
    own = memory.resolve_namespace(namespace, writing=not dry_run)
    exchange = (("user", user_message), ("assistant", assistant_message))
    conversation = [*(messages or ()), *(Message(role=role, content=words) for role, words in exchange if words)]
    if not conversation:
        raise InvalidInput("Nothing to extract from; give user_message, assistant_message or messages.")
    conversation = [message | {"content": context.without_context(message["content"])} for message in conversation]
    found = await _by_model(memory, memory.model, own, conversation) if memory.model else _by_rules(conversation)
    facts = [fact._replace(author=author or fact.author) for fact in found if fact.importance >= min_importance]

    def decide(draft: Draft) -> Extracted:
        result: Extracted = {"status": "ok", "memories": _store_facts(draft, facts, session)}
        if dry_run:
            result["memories"] = [{k: v for k, v in m.items() if k != "id"} for m in result["memories"]]
        elif not draft.is_empty:
            result["undo"] = history.token(draft)
        return result

    if dry_run:
        return await memory._write(namespace, decide, dry_run=True)
    result = await memory._add(namespace, decide)
    # The facts are safe by now, so nothing below may make the call fail.
    try:
        await _compare_all(memory, result, own)
    except StoreError as error:
        add_notice(result, f"They are stored, but similar memories could not be looked up: {memory._explain(error)}")
    return result


def _store_facts(draft: Draft, facts: Sequence[ProposedFact], session: str | None) -> list[Fields]:
    """Store each fact once. A fact replaces another only if the language model said so."""
    filters = (Filters(kinds=("long_term",), tags=t, unexpired_at=draft.now) for t in {f.tags for f in facts} if t)
    earlier = {
        (record.author, record.content): record
        for chosen in filters
        for record in draft.snapshot.select(chosen)
        if record.written_by == draft.by
    }
    kept: dict[str, Fields] = {}
    for fact in facts:
        shown: Fields = {"content": fact.content, "importance": fact.importance, "category": fact.category}
        if fact.topic:
            shown["topic"] = fact.topic
        record = earlier.get((fact.author, fact.content)) if fact.tags else None
        created = False
        if record is None:
            fields = records.fields_among({**fact._asdict(), "session": session})
            record, created = records.add(draft, "long_term", fact.content, fields)
        old = draft.get(fact.supersedes) if fact.supersedes and fact.supersedes != record.id else None
        # What a colleague said of themselves is not this speaker's to replace.
        if old and old.written_by in (None, draft.by):
            verdicts.apply(draft, record, [old.id], ())
            kept.pop(old.id, None)
            shown["supersedes"] = old.id
        kept.setdefault(record.id, {"id": record.id, **shown, "created": created})
    return list(kept.values())


async def _compare_all(memory: "Memory", result: Extracted, namespace: str) -> None:
    """Add the most similar facts to each new one, as a store does. If there is a language model, it judges them."""
    ids = [fact["id"] for fact in result["memories"]]
    questions = []
    for fact in result["memories"][:_COMPARED]:
        record = await memory.store.read(namespace, partial(Snapshot.get, id=fact["id"]))
        if record is None:
            continue
        nearest = await similar.find(memory.engine, namespace, record)
        if not fact["created"] and nearest.is_overtaken and verdicts.can_confirm(record):
            await memory._write(namespace, partial(verdicts.confirm, id=record.id))
        if others := [other for other in nearest.similar(record) if other["id"] not in ids]:
            fact["similar"] = others
            own = [other for other in others if other.get("written_by") in (None, record.written_by)]
            questions += judging.about_similar(similar.shown(record), own)
    if memory.model and questions:
        await _judge(memory, memory.model, result, questions, namespace)
    add_notice(result, *[similar.question(each["id"]) for each in result["memories"] if each.get("similar")][:3])


async def _judge(
    memory: "Memory", model: ChatModel, result: Extracted, questions: list[judging.FactQuestion], namespace: str
) -> None:
    try:
        answers = list(filter(None, await judging.ask(model, questions)))
    except ModelError:
        add_notice(result, "They are stored, but the language model failed to judge the similar ones.")
        return
    settled = await memory._add(namespace, lambda draft: review.settle(draft, answers, None))
    judged = [answer["arguments"] for answer in answers]
    for fact in result["memories"]:
        for arguments in (each for each in judged if each["id"] == fact["id"]):
            other = arguments.get("supersedes") or arguments["also_true"]
            fact["similar"] = [each for each in fact["similar"] if each["id"] != other]
            if "supersedes" in arguments:
                fact.setdefault("supersedes", other)
    if settled["settled"]:
        add_notice(result, f"The model judged similar facts; to undo that, first restore {settled['undo']}.")


async def _by_model(
    memory: "Memory", model: ChatModel, namespace: str, conversation: Sequence[Message]
) -> list[ProposedFact]:
    spoken = [message for message in conversation if message["role"].lower() in ("user", "assistant")] or conversation
    source = "\n".join(m["content"] for m in [m for m in spoken if m["role"].lower() == "user"] or spoken)
    filters = Filters(kinds=("long_term",), unexpired_at=times.now())
    found = await memory.engine.search([namespace], source[-limits.QUERY_CHARS :], filters, _RELATED, keep_weak=True)
    related = [hit.record.as_dict() | {"content": credentials.masked(hit.passage)} for hit in found.hits[:_RELATED]]
    source = text.shorten(source, _LONGEST_SOURCE)
    return [fact._replace(source=source) for fact in await propose(model, memory.settings, related, spoken)]


def _by_rules(conversation: Sequence[Message]) -> Iterator[ProposedFact]:
    # An assistant's "I" is not the user.
    for message in (message for message in conversation if message["role"].lower() in ("user", "human")):
        for sentence, (kind, content) in extraction.statements(message["content"]):
            source = message["content"] if len(message["content"]) <= _LONGEST_SOURCE else sentence
            importance, category = extraction.KINDS[kind]
            yield ProposedFact(content, importance, category, source=source, tags=(kind,), author=message.get("author"))
