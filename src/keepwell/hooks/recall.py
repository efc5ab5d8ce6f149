"""Choosing the memories to show a coding agent at a session's start, on a prompt, and after a failed command.

The agent did not ask for them, so a memory must match much more closely than in a search.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, cached_property, partial
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from keepwell import credentials, projects, times
from keepwell.config import Settings, load_settings
from keepwell.facts.briefing import current_facts
from keepwell.hooks.capture import AnyPath, AnyText
from keepwell.importing import digests, failures, speech
from keepwell.importing.digests import CODING_TAG
from keepwell.importing.failures import Signature
from keepwell.importing.transcripts.reader import output_to_keep
from keepwell.keys import folded
from keepwell.language import text
from keepwell.language.query import parse
from keepwell.model import Filters, Record
from keepwell.operations.arguments import Name, Time
from keepwell.operations.session_records import FAILURE_CATEGORY, SUMMARY_CATEGORY
from keepwell.prompts import context
from keepwell.results import Result
from keepwell.search.hits import Match
from keepwell.storage.index.snapshot import Order, Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

Section = Literal["project", "user", "last_session", "recurring", "relevant", "earlier", "failure", "storing"]

# In the order shown.
_HEADINGS: dict[Section, str] = {
    "project": "This project",
    "user": "How the user works",
    "last_session": "Last session",
    "recurring": "Recurring failures",
    "relevant": "Relevant memories",
    "earlier": "From an earlier session",
    "failure": "This failure happened in an earlier session",
    "storing": "Storing",
}
_HISTORY = (SUMMARY_CATEGORY, FAILURE_CATEGORY)

# How many characters each section may take at the start of a session.
_PROJECT_CHARS, _USER_CHARS, _HISTORY_CHARS = 1_800, 600, 770
_RECURRING_CHARS, _SHORTEST_OUTCOME, _ANSWER_CHARS = 530, 100, 450
_RECORDS_READ, _ENTITIES = 300, 3
# The characters that a line needs for its date and its id.
_LINE_FRAME = 30
# A failure recurs if it was in two sessions, one of them recent, and cost this many calls in all.
_RECENT_SESSIONS, _RECENT_TIME, _WASTED_CALLS = 10, timedelta(days=14), 3

_CANDIDATES, _QUERY_CHARS, _FACTS_ON_A_PROMPT = 30, 600, 3
# The closeness that a fact needs, and how much less close than the best fact it may be.
_CLOSE_FACT, _FACT_MARGIN = 0.45, 0.12
# The score that an earlier answer needs: its closeness, and a bonus for each rare name from the code that it shares.
_CLOSE_ANSWER, _NAME_BONUS, _NAMES_COUNTED = 0.8, 0.05, 4
_RARE_NAME_ANSWERS, _ANSWER_MARGIN = 2, 0.04
_CODE_NAME = re.compile(r"\b(?:[\w-]{2,80}\.[a-z]{1,4}\b|[A-Za-z][a-z\d]+[A-Z]\w+|[^\W_]+_\w+)|(?<!\w)--[a-z][\w-]+")
_READ_CHARS = 20_000
# A prompt with fewer words, such as "run the tests", gets no earlier answer unless it is a question.
_ENOUGH_WORDS = 3


class Reminder(TypedDict):
    id: str
    section: Section
    # One line, with no credentials.
    content: str
    occurred_at: str
    updated_at: str


class Recalled(Result):
    namespace: str
    reminders: list[Reminder]
    # The reminders as the model is given them. Empty if there are none.
    context: str


async def recall_for_session(
    memory: "Memory",
    session: Name | None = None,
    *,
    compacted_at: Time | None = None,
    folder: AnyPath | None = None,
    namespace: Name | None = None,
) -> Recalled:
    """What a coding session starts with: stored facts, the last session's digest, and failures that recur.

    It changes nothing. `folder` is where the session runs. What `session` itself did is taken to be before the
    model, unless it has been compacted since.
    """
    scope = _scope(memory, namespace, session, compacted_at, folder)
    own = [name for name in scope.namespaces if name not in scope.global_namespaces]
    shared = [name for name in scope.namespaces if name in scope.global_namespaces]
    user_chars = _USER_CHARS if own else _PROJECT_CHARS
    reminders = [*await _facts(scope, own, "project", _PROJECT_CHARS), *await _facts(scope, shared, "user", user_chars)]

    sessions = await scope.history(SUMMARY_CATEGORY)
    recurring = await _recurring_failures(scope, sessions)
    reminders += await _last_session(scope, sessions, _HISTORY_CHARS - sum(len(_line(each)) for each in recurring))
    return scope.result(reminders + recurring)


async def recall_for_prompt(
    memory: "Memory",
    prompt: AnyText = "",
    session: Name | None = None,
    *,
    compacted_at: Time | None = None,
    folder: AnyPath | None = None,
    namespace: Name | None = None,
) -> Recalled:
    """The stored facts that answer a prompt, or one earlier reply that closely matches it. Usually there is none."""
    scope = _scope(memory, namespace, session, compacted_at, folder)
    # The embedder may be a remote one.
    prompt = credentials.removed(speech.spoken_text(prompt), mark="")
    query = _as_query(prompt)
    if not text.content_words(query):
        return scope.result([])
    # Search the kinds separately, so that a long conversation crowds out neither facts nor digests.
    hits = await _search(scope, query, Filters(kinds=("long_term", "short_term", "entity")))
    hits += await _search(scope, query, Filters(kinds=("episodic",)))
    facts = _close_facts([hit for hit in hits if not _is_history(hit.record)], query)
    reminders = [_fact("relevant", hit.record, hit.passage) for hit in facts]
    if len(set(text.content_words(query))) >= _ENOUGH_WORDS or "?" in query:
        sessions = await _search(scope, query, Filters(kinds=("episodic",), category=SUMMARY_CATEGORY))
        answers = await _earlier_answers(scope, sessions, [hit for hit in hits if hit.record.role == "assistant"])
        reminders += await _closest_answer(scope, answers, prompt[:_READ_CHARS])
    return scope.result(reminders)


async def recall_for_failure(
    memory: "Memory",
    command: AnyText = "",
    output: AnyText = "",
    session: Name | None = None,
    *,
    compacted_at: Time | None = None,
    folder: AnyPath | None = None,
    namespace: Name | None = None,
) -> Recalled:
    """What made a command work after it had failed with the same output in an earlier session."""
    scope = _scope(memory, namespace, session, compacted_at, folder)
    symptom = failures.symptom_of(command, output_to_keep(output))
    if symptom is None:
        return scope.result([])
    earlier = await scope.history(FAILURE_CATEGORY)
    fix = await _best_fix(scope, [each for each in earlier if Signature.stored_in(each).matches(symptom.signature)])
    if fix is None:
        return scope.result([])
    return scope.result([_reminder("failure", fix, _describe_failure(fix, briefly=False))])


def context_block(reminders: Sequence[Reminder]) -> str:
    """Return the text for the model. Capture recognises the tags around it, and does not store it again."""
    body = []
    for section, heading in _HEADINGS.items():
        lines = [_line(reminder) for reminder in reminders if reminder["section"] == section]
        if lines:
            body += [f"## {heading}", *lines]
    if not body:
        return ""
    return "\n".join([context.OPENING, *body, context.CLOSING])


@dataclass
class _RecallScope:
    """The memories that one session may be shown."""

    memory: "Memory"
    # The session's own namespace comes first.
    namespaces: list[str]
    global_namespaces: set[str]
    session: str | None
    compacted_at: datetime | None
    folder: str | Path | None
    now: datetime

    def __post_init__(self) -> None:
        self._project_of = cache(projects.namespace_of)

    def allows(self, namespace: str, record: Record) -> bool:
        if namespace in self.global_namespaces and CODING_TAG not in map(folded, (*record.tags, record.topic or "")):
            return False
        if _is_history(record):
            return not self._is_in_context(record) and not self._is_of_another_project(namespace, record)
        is_current = record.has_started(self.now) and not record.has_ended(self.now)
        return is_current and not projects.is_loaded_by_client(str(record.metadata.get("path", "")))

    async def select(self, filters: Filters, order: Order, namespaces: Iterable[str] | None = None) -> list[Record]:
        """Return the records that may be shown, among the first few hundred of each namespace."""

        def read(snapshot: Snapshot) -> list[Record]:
            wanted = [replace(filters, unexpired_at=self.now)]
            if snapshot.namespace in self.global_namespaces:
                wanted = [replace(wanted[0], tags=(CODING_TAG,)), replace(wanted[0], topic=CODING_TAG)]
            found = {record.id: record for each in wanted for record in snapshot.select(each, order, _RECORDS_READ)}
            return [record for record in found.values() if self.allows(snapshot.namespace, record)]

        names = self.namespaces if namespaces is None else namespaces
        return [record for name in names for record in await self.memory.store.read(name, read)]

    async def history(self, category: str) -> list[Record]:
        """Digests or failures, newest first."""
        records = await self.select(Filters(kinds=("episodic",), category=category), "newest")
        return sorted(records, key=lambda record: record.occurred_at, reverse=True)

    async def first_intact(self, records: Iterable[Record]) -> Record | None:
        """Return the first record that quotes no message which has since been deleted or corrected."""

        def is_intact(record: Record, snapshot: Snapshot) -> bool:
            sources = map(snapshot.get, record.derived_from)
            return all(source and source.updated_at <= record.updated_at for source in sources)

        for record in records:
            for name in self.namespaces:
                if await self.memory.store.read(name, partial(is_intact, record)):
                    return record
        return None

    def result(self, reminders: list[Reminder]) -> Recalled:
        return {
            "status": "ok",
            "namespace": self.namespaces[0],
            "reminders": reminders,
            "context": context_block(reminders),
        }

    def _is_in_context(self, record: Record) -> bool:
        return record.session == self.session and (self.compacted_at is None or record.created_at > self.compacted_at)

    def _is_of_another_project(self, namespace: str, record: Record) -> bool:
        """The global namespace has sessions of all projects, and repositories cloned from a template share one too."""
        is_global, folder = namespace in self.global_namespaces, record.metadata.get("folder")
        if namespace == self.namespaces[0] and not (is_global and self.folder):
            return False
        if not (self.folder and folder):
            return is_global
        # A folder that is not here may be this project's, on another machine.
        is_known = is_global or Path(str(folder)).exists()
        return is_known and self._project_of(str(folder)) != self._project_of(self.folder)


def _scope(
    memory: "Memory", namespace: str | None, session: str | None, compacted_at: Time | None, folder: str | Path | None
) -> _RecallScope:
    namespaces = memory.readable_namespaces(namespace)
    usual = load_settings(".", {}, per_project=False).namespace
    if projects.plain_name(namespaces[0]) and memory.settings.namespace == usual and not memory.grant:
        # A caller outside the project sees what the project's hooks would show, and they read the global namespace.
        namespaces = list(dict.fromkeys([*namespaces, usual]))
    global_namespaces = {usual, Settings.model_fields["namespace"].default}
    moment = times.parse_optional(compacted_at, "compacted_at")
    return _RecallScope(memory, namespaces, global_namespaces, session, moment, folder, times.now())


async def _facts(scope: _RecallScope, namespaces: list[str], section: Section, room: int) -> list[Reminder]:
    """Return the most important facts that fit. The newest is first, since it may have changed an earlier one."""
    records = await scope.select(Filters(pinned_only=True), "most_important", namespaces)
    records += await scope.select(Filters(kinds=("long_term",)), "most_important", namespaces)
    facts = {record.id: record for record in records if record.pinned or not _is_history(record)}
    ranked = sorted(facts.values(), key=lambda fact: (fact.pinned, fact.importance, fact.occurred_at), reverse=True)
    if sum(len(fact.content) + _LINE_FRAME for fact in ranked) > room:
        # If not all fit, a fact must not be shown without the later fact that is similar to it.
        later = {fact.record.id: fact.later for fact in await current_facts(scope.memory.engine, namespaces, scope.now)}
        ids = dict.fromkeys(id for fact in ranked for id in (later.get(fact.id), fact.id))
        ranked = [facts[id] for id in ids if id in facts]
    entities = await scope.select(Filters(kinds=("entity",)), "most_important", namespaces)
    chosen = []
    for record in [*ranked, *(entity for entity in entities[:_ENTITIES] if not entity.pinned)]:
        if min(len(record.content), text.PASSAGE_WIDTH) < room:
            chosen.append(record)
            room -= len(_line(_fact(section, record, record.content)))
    chosen.sort(key=lambda record: record.occurred_at, reverse=True)
    return [_fact(section, record, record.content) for record in chosen]


async def _last_session(scope: _RecallScope, sessions: list[Record], room: int) -> list[Reminder]:
    """Return the last session's digest. If it edited no file, add the digest of the last session that did."""
    chosen = [await scope.first_intact(sessions)]
    if chosen[0] and "Edited" not in digests.parts_of(chosen[0]):
        chosen.append(await scope.first_intact(each for each in sessions if "Edited" in digests.parts_of(each)))
    records = list(filter(None, chosen))
    room //= max(len(records), 1)
    return [_digest("last_session", record, digests.parts_of(record), room, scope.folder) for record in records]


async def _recurring_failures(scope: _RecallScope, sessions: list[Record]) -> list[Reminder]:
    """Return the failures that keep happening, starting with those that have cost the most tool calls."""
    groups: dict[Signature, list[Record]] = {}
    for record in await scope.history(FAILURE_CATEGORY):
        signature = Signature.stored_in(record)
        groups.setdefault(next((known for known in groups if known.matches(signature)), signature), []).append(record)
    recent = {record.session for record in sessions[:_RECENT_SESSIONS]}
    recent |= {record.session for record in sessions if sessions[0].occurred_at - record.occurred_at < _RECENT_TIME}

    def cost(group: list[Record]) -> int:
        return sum({record.session: int(record.metadata.get("calls", 0)) for record in group}.values())

    reminders: list[Reminder] = []
    room = _RECURRING_CHARS
    # A failure that the very next call fixes is cheap, however often it happens.
    for group in sorted(groups.values(), key=lambda group: cost(group) - len(group), reverse=True):
        seen_in = {record.session for record in group}
        fix = len(seen_in) > 1 and seen_in & recent and cost(group) >= _WASTED_CALLS and await _best_fix(scope, group)
        if fix:
            reminder = _reminder(
                "recurring", fix, f"In {len(seen_in)} sessions, {_describe_failure(fix, briefly=True)}"
            )
            if len(_line(reminder)) <= room or not reminders:
                reminders.append(reminder)
                room -= len(_line(reminder))
    return reminders


async def _best_fix(scope: _RecallScope, same: list[Record]) -> Record | None:
    """Return the newest failure whose fix is shown in full. A fix that was a mere retry comes last."""

    def weakness(record: Record) -> tuple[bool, bool]:
        parts = digests.parts_of(record)
        done = parts.get("Ran next", parts["Worked"])
        return done == parts.get("Failed"), "Also ran" in parts or "…" in done

    fixed = [record for record in same if "Worked" in digests.parts_of(record)]
    return await scope.first_intact(sorted(fixed, key=weakness))


def _as_query(prompt: str) -> str:
    if len(prompt) <= _QUERY_CHARS or digests.heading_of(prompt):
        return prompt[:_QUERY_CHARS]
    # The request comes before or after what was pasted.
    return f"{prompt[: _QUERY_CHARS // 2]} {prompt[-_QUERY_CHARS // 2 :]}"


async def _search(scope: _RecallScope, prompt: str, filters: Filters) -> list[Match]:
    filters = replace(filters, unexpired_at=scope.now)
    store = scope.memory.store
    names = [
        name for name in scope.namespaces if await store.read(name, lambda snapshot: snapshot.ids(filters, limit=1))
    ]
    if not names:
        return []
    found = await scope.memory.engine.search(names, prompt, filters, _CANDIDATES)
    return [hit for hit in found.hits if scope.allows(hit.namespace, hit.record)]


def _close_facts(hits: list[Match], prompt: str) -> list[Match]:
    """The facts that are close to the prompt, newest first, with any later fact that may have changed one."""
    minimum = max([_CLOSE_FACT, *(hit.closeness - _FACT_MARGIN for hit in hits)])
    named = [hit for hit in hits if hit.shares.get("identifier", 0) > 0]
    close = [hit for hit in hits if hit.closeness >= minimum or hit in named or _shares_most_words(hit, prompt)]
    close = close[:_FACTS_ON_A_PROMPT]
    later = {hit.later for hit in close}
    close += [hit for hit in hits if hit.record.id in later and hit not in close]
    return sorted(close, key=lambda hit: hit.record.occurred_at, reverse=True)


def _shares_most_words(hit: Match, prompt: str) -> bool:
    """Used in place of closeness if the text has no vector, or is in a script that has no spaces."""
    if hit.vector is not None and not any(map(text.is_unspaced, hit.terms)):
        return False
    return 2 * len(hit.terms) > len(parse(prompt, times.now()).terms)


@dataclass
class _EarlierAnswer:
    # The session's digest, or else the reply itself.
    hit: Match
    closeness: float
    # The full text of the assistant's final reply.
    reply: str

    @cached_property
    def names(self) -> set[str]:
        return set(_CODE_NAME.findall(f"{self.hit.record.content} {self.reply}"[:_READ_CHARS]))


async def _earlier_answers(scope: _RecallScope, sessions: list[Match], replies: list[Match]) -> list[_EarlierAnswer]:
    """Pair each digest with the reply that is its outcome, and add the other final replies."""

    def read(snapshot: Snapshot) -> list[_EarlierAnswer]:
        answers = []
        others = {hit.record.id: hit for hit in replies if hit.namespace == snapshot.namespace}
        for hit in (hit for hit in sessions if hit.namespace == snapshot.namespace):
            sources = filter(None, map(snapshot.get, hit.record.derived_from))
            outcome = next((source for source in sources if source.role == "assistant"), None)
            closeness = max(hit.closeness, others.pop(outcome.id, hit).closeness if outcome else 0)
            answers.append(_EarlierAnswer(hit, closeness, outcome.content if outcome else ""))
        least = _CLOSE_ANSWER - _NAME_BONUS * _NAMES_COUNTED
        finals = [hit for hit in others.values() if hit.closeness >= least and _is_final_reply(snapshot, hit.record)]
        return answers + [_EarlierAnswer(hit, hit.closeness, hit.record.content) for hit in finals]

    return [answer for name in scope.namespaces for answer in await scope.memory.store.read(name, read)]


def _is_final_reply(snapshot: Snapshot, message: Record) -> bool:
    since = Filters(session=message.session, messages_only=True, since=message.occurred_at)
    following = list(dropwhile(lambda record: record.id != message.id, snapshot.select(since, "oldest", 20)))[1:2]
    return all(record.role == "user" for record in following)


async def _closest_answer(scope: _RecallScope, answers: list[_EarlierAnswer], prompt: str) -> list[Reminder]:
    """Pick the closest earlier answer. Talk about one project all embeds alike, so rare code names count too."""
    named = set(_CODE_NAME.findall(prompt))
    answers_by_name = Counter(name for answer in answers for name in answer.names & named)
    rare = {name for name, count in answers_by_name.items() if count <= _RARE_NAME_ANSWERS}

    def score(answer: _EarlierAnswer) -> float:
        if len(prompt) <= _QUERY_CHARS and _shares_most_words(answer.hit, prompt):
            return _CLOSE_ANSWER
        return answer.closeness + _NAME_BONUS * min(len(answer.names & rare), _NAMES_COUNTED)

    minimum = max([_CLOSE_ANSWER, *(score(answer) - _ANSWER_MARGIN for answer in answers)])
    close = {answer.hit.record.id: answer for answer in answers if score(answer) >= minimum}
    # Of several that are about as close, the latest is the best informed.
    records = sorted((answer.hit.record for answer in close.values()), key=lambda record: record.occurred_at)
    record = await scope.first_intact(reversed(records))
    if record is None:
        return []
    excerpt = _excerpt(close[record.id].reply, rare)
    if record.role:
        return [_reminder("earlier", record, f"The assistant said: {excerpt}")]
    parts = digests.parts_of(record)
    if excerpt:
        parts["Outcome"] = excerpt
    return [_digest("earlier", record, parts, _HISTORY_CHARS, scope.folder)]


def _excerpt(reply: str, names: set[str]) -> str:
    """Return the reply, or only its lines that contain the names if it is too long."""
    lines = digests.prose_lines(reply)
    wanted = [line for line in lines if not names.isdisjoint(_CODE_NAME.findall(line))]
    # One line by itself is too often a side remark.
    if sum(map(len, lines)) > _ANSWER_CHARS and len(wanted) > 1:
        return text.shorten(" … ".join(wanted), _ANSWER_CHARS)
    return digests.prose(reply, _ANSWER_CHARS)


def _is_history(record: Record) -> bool:
    return bool(record.role) or record.category in _HISTORY


def _digest(section: Section, record: Record, parts: dict[str, str], room: int, folder: str | Path | None) -> Reminder:
    """Turn a digest into a reminder, shortening its parts until it fits in `room` characters."""
    parts.pop("Also edited", None)
    if folder and parts.get("Branch") == projects.branch_of(folder):
        parts.pop("Branch", None)

    def reminder_so_far() -> Reminder:
        lines = [value if label.isdigit() else f"{label}: {value}" for label, value in parts.items()]
        return _reminder(section, record, " | ".join(lines))

    commits = dict.fromkeys(digests.COMMIT_LABELS, 30)
    for label, shortest in {"Outcome": _SHORTEST_OUTCOME, **commits, "Last reply": 60, "Request": 60}.items():
        if label in parts:
            length = len(parts[label]) + room - len(_line(reminder_so_far()))
            parts[label] = text.shorten(parts[label], max(length, shortest))
    return reminder_so_far()


def _describe_failure(failure: Record, *, briefly: bool) -> str:
    """Describe a failure in the past tense and in quotes, so that a fix such as `rm -rf` is not read as an order."""
    parts = digests.parts_of(failure)

    def quoted(label: str, brief_length: int = 80) -> str:
        return '"' + text.shorten(parts.get(label, ""), brief_length if briefly else 300).replace('"', "'") + '"'

    description = f"{quoted('Failed', 50)} failed with {quoted('Error', 45 if 'Assistant' in parts else 80)}."
    if "Assistant" in parts:
        description += f" The assistant said {quoted('Assistant', 120)}."
    # Half of a command could do something else.
    after = f" after {quoted('Ran next', 300)} was run" if "Ran next" in parts else ""
    if "Also ran" in parts:
        after += f"{', with' if after else ' after'} {parts['Also ran']}"
    if parts["Worked"] == parts.get("Failed"):
        return f"{description} It worked{after or ' when it was run again'}."
    return f"{description} Then {quoted('Worked', 300)} worked{after}."


def _fact(section: Section, record: Record, passage: str) -> Reminder:
    # Remove credentials before shortening, because half of one would not be recognised.
    if credentials.found_in(record.content):
        passage = credentials.removed(record.content)
    speaker = record.written_by or record.author
    content = text.shorten(passage, _ANSWER_CHARS if section == "relevant" else text.PASSAGE_WIDTH)
    return _reminder(section, record, f"{speaker}: {content}" if speaker else content)


def _reminder(section: Section, record: Record, content: str) -> Reminder:
    return Reminder(
        id=record.id,
        section=section,
        content=credentials.removed(context.as_data(content)),
        occurred_at=times.show(record.occurred_at),
        updated_at=times.show(record.updated_at),
    )


def _line(reminder: Reminder) -> str:
    if reminder["section"] == "storing":
        return reminder["content"]
    day = times.wall_clock(datetime.fromisoformat(reminder["occurred_at"])).date()
    return f"- {day} {reminder['content']} [{reminder['id']}]"
