"""Choosing what to tell a coding agent unasked. Nobody asked, so the bar is higher than a search's."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from itertools import chain

from pydantic import InstanceOf

from keepwell import credentials, projects, text, times
from keepwell.hooks import recall_privacy as privacy
from keepwell.hooks import recall_speech as speech
from keepwell.hooks.recall_history import History
from keepwell.hooks.recall_reminders import Recalled, Reminders
from keepwell.importing import transcripts
from keepwell.model import Filters, Record
from keepwell.operations.arguments import Name, Time
from keepwell.operations.base import Base
from keepwell.operations.operation import operation
from keepwell.search import query as queries
from keepwell.search.hits import Hit
from keepwell.storage.index.snapshot import Snapshot

_SESSION_TOKENS, _PROMPT_TOKENS = 900, 450
_FACTS, _RULES, _ENTITIES, _PREFERENCES, _FOR_A_PROMPT = 30, 6, 3, 5, 3
_CONSIDERED, _CANDIDATES, _QUERY_CHARS = 300, 30, 1_000
_MODEL_SECONDS = 3
# The closeness that a memory needs, and how far it may lie behind the closest.
_CLOSE, _BEHIND = 0.33, 0.2
_CLOSER, _CLOSEST = 0.42, 0.55
# Without a vector, more than this share of the prompt's words must match, or this many of them.
_MOST_WORDS, _ENOUGH_WORDS = 0.5, 3


class Recalling(Base):
    @operation
    async def recall_for_session(
        self, session: Name | None = None, *, compacted_at: Time | None = None, namespace: Name | None = None
    ) -> Recalled:
        """What a coding session starts with: the project's facts and rules, and where the last session stopped.

        The messages of `session` are taken to be before the model, unless they are from before `compacted_at`.
        """
        own, shared = self._own_and_shared(namespace)
        history = await self._history(own, session, compacted_at)
        facts = [fact for fact in await self._facts(own) if not privacy.is_out_of_place(fact, own[0])]
        stopped, undone = history.last_session()

        # In the order of their claim on the tokens.
        reminders = Reminders(_SESSION_TOKENS, history)
        reminders.add_facts("project", [fact for fact in facts if fact.pinned], _FACTS, share=0.5)
        reminders.add_points("undone", undone, len(undone))
        reminders.add_facts("project", facts, _FACTS, share=0.45)
        reminders.add_points("stopped", stopped, _FOR_A_PROMPT)
        reminders.add_points("project", history.rules(), _RULES)
        reminders.add_facts("user", filter(privacy.bears_on_work, await self._facts(shared)), _PREFERENCES)
        reminders.add_facts("project", facts, _FACTS)
        if projects.plain_name(own[0]):
            reminders.add_facts("project", await self.store.read(own[0], _entities), _ENTITIES)
        return reminders.as_result(own[0])

    @operation
    async def recall_for_prompt(
        self,
        prompt: InstanceOf[str] = "",
        session: Name | None = None,
        *,
        compacted_at: Time | None = None,
        namespace: Name | None = None,
    ) -> Recalled:
        """The few facts and conclusions that help with a prompt, which is mostly none. See `recall_for_session`."""
        own, shared = self._own_and_shared(namespace)
        prompt = _as_query(prompt)
        hits = []
        if speech.stems(prompt):
            found = await self.engine.search([*own, *shared], prompt, Filters(unexpired_at=times.now()), _CANDIDATES)
            hits = found.hits
        close = _close_to(prompt, [hit for hit in hits if _may_be_told(hit, prompt, own)])
        if not close:
            return {"status": "ok", "namespace": own[0], "reminders": []}

        history = await self._history(own, session, compacted_at)
        # The weaker hits too, because one of them may take a closer one back.
        for hit in hits:
            if hit.record.role and (hit in close or speech.takes_back(hit.passage)):
                await history.read_around(hit.namespace, hit.record)
        reminders = Reminders(_PROMPT_TOKENS, history, prompt)
        facts = [hit for hit in close if not hit.record.role]
        for hit in facts[:_FOR_A_PROMPT]:
            reminders.add_facts("relevant", [hit.record], 1, passage=hit.passage)
        points = chain.from_iterable(history.points_for(hit.record, speech.stems(prompt)) for hit in close)
        reminders.add_points("relevant", points, max(_FOR_A_PROMPT - len(facts), 1))
        return reminders.as_result(own[0])

    def _own_and_shared(self, namespace: str | None) -> tuple[list[str], list[str]]:
        """The project's namespaces, and the others that it reads."""
        first, *others = self.readable_namespaces(namespace)
        shared = [name for name in others if not projects.plain_name(name)]
        return [first, *(name for name in others if name not in shared)], shared

    async def _history(self, own: Sequence[str], session: str | None, compacted_at: Time | None) -> History:
        in_view = partial(_is_in_view, session, times.parse_optional(compacted_at, "compacted_at"))
        history = History(self.store, own, Filters(messages_only=True, unexpired_at=times.now()), in_view)
        await history.read_recent()
        return history

    async def _facts(self, namespaces: Sequence[str]) -> list[Record]:
        """Those that hold now: pinned, then important, then new."""
        read = partial(self.engine.current_facts, namespaces, times.now(), most=_CONSIDERED)
        found = await read()
        # Without the model, versions of one fact are told apart by their words alone.
        embedding = self.engine.embedding
        if len(found) > 1 and embedding and not embedding.model and await embedding.wait(_MODEL_SECONDS):
            found = await read()
        facts = [fact.record for fact in found if not fact.outdated_by and not fact.passed]
        return sorted(facts, key=lambda fact: (fact.pinned, fact.importance, fact.occurred_at), reverse=True)


def _as_query(prompt: str) -> str:
    # The embedder may be a remote one.
    prompt = credentials.removed(transcripts.spoken_text(prompt), mark="")
    if len(prompt) <= _QUERY_CHARS:
        return prompt
    # The request comes before or after what was pasted.
    return f"{prompt[: _QUERY_CHARS // 2]} {prompt[-_QUERY_CHARS // 2 :]}"


def _may_be_told(hit: Hit, prompt: str, own: Sequence[str]) -> bool:
    # The search has put the version that holds now among the hits.
    if hit.outdated_by or (hit.passed and not hit.record.role):
        return False
    if hit.namespace in own:
        is_for_work = not privacy.is_out_of_place(hit.record, own[0])
    else:
        is_named = hit.shares.get("identifier", 0) > 0 and not privacy.is_private(hit.record)
        is_for_work = is_named or privacy.bears_on_work(hit.record)
    return is_for_work or privacy.is_asked_for(hit.record, prompt, hit.closeness)


def _close_to(prompt: str, hits: Iterable[Hit]) -> list[Hit]:
    query = queries.parse(prompt, times.now())
    # The closest match to "run the tests" is the last time that it was said.
    is_task = all(sentence.kind == "task" for sentence in speech.of_user(prompt))
    is_routine = is_task and len(speech.stems(prompt)) < _ENOUGH_WORDS
    hits = [hit for hit in hits if not (is_routine and hit.record.role)]
    bar = max([_CLOSE, *(hit.closeness - _BEHIND for hit in hits)])
    close = [hit for hit in hits if hit.closeness >= bar and (not hit.record.role or _shares_words(hit, prompt))]
    return [hit for hit in hits if hit in close or _matches_literally(hit, query)]


def _shares_words(hit: Hit, prompt: str) -> bool:
    """All talk about one project sounds alike to the model, so a message that is only fairly close needs words too."""
    asked = speech.stems(prompt)
    needed = (hit.closeness < _CLOSER) + (hit.closeness < _CLOSEST)
    return len(asked & speech.stems(hit.passage)) >= min(needed, len(asked))


def _matches_literally(hit: Hit, query: queries.Query) -> bool:
    """What closeness cannot show: a date, an identifier, or words that the model has not read."""
    # As in "what did we do yesterday", for which the search lists that day.
    if not query.has_topic and (query.periods or query.lately):
        return True
    if hit.vector is None or any(map(text.is_unspaced, hit.terms)):
        return len(hit.terms) > _MOST_WORDS * len(query.terms) or len(hit.terms) >= _ENOUGH_WORDS
    return hit.shares.get("identifier", 0) > 0


def _is_in_view(session: str | None, compacted_at: datetime | None, message: Record) -> bool:
    return message.session == session and (compacted_at is None or message.created_at > compacted_at)


def _entities(snapshot: Snapshot) -> list[Record]:
    return list(snapshot.select(Filters(kinds=("entity",), unexpired_at=times.now()), "most_important", _ENTITIES))
