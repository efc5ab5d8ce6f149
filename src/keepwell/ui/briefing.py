"""The page's view of the briefing that a new conversation gets, and the one that hooks give a coding session."""

from dataclasses import replace
from typing import get_args

from keepwell import times
from keepwell.config import Settings, load_settings
from keepwell.facts import briefing as briefings
from keepwell.hooks.recall import Section
from keepwell.importing.digests import CODING_TAG
from keepwell.keys import folded
from keepwell.memory import Memory
from keepwell.operations import history, records
from keepwell.operations.arguments import Name
from keepwell.operations.operation import operation, parameters
from keepwell.results import Fields
from keepwell.storage.draft import Draft
from keepwell.ui import rows

_MOST_LEFT_OUT = 200


@operation
async def briefing(memory: Memory, *, namespace: Name | None = None) -> Fields:
    """`get_context`, with its memories as rows under their headings, and those that it had no room for."""
    namespaces = memory.readable_namespaces(namespace)
    max_tokens = parameters(Memory.get_context)["max_tokens"].default
    given, left_out = await briefings.with_left_out(memory, namespaces, "", max_tokens, times.now(), None)
    left_out = left_out[:_MOST_LEFT_OUT]
    found = await rows.from_namespaces(memory, namespaces, [*given["ids"], *left_out], namespaces[0])
    groups = [
        {"title": title, "memories": [found[id] for id in ids if id in found]}
        for title, ids in given.get("sections", {}).items()
    ]
    not_given = [found[id] for id in left_out if id in found]
    return {"context": given["context"], "notice": given.get("notice"), "groups": groups, "not_told": not_given}


@operation
async def hooks_briefing(memory: Memory, project: Name, *, namespace: Name | None = None) -> Fields:
    """As `briefing`, for the start of a coding session. `not_told` has the global facts that are not marked for it."""
    own, shared = memory.resolve_namespace(namespace), global_namespaces()[0]
    allowed = memory.settings.allowed_namespaces
    if not allowed or shared in allowed:
        # A project's hooks read the global namespace, wherever the page was started.
        also_read = (*memory.settings.also_read, shared)
        memory = replace(memory, settings=memory.settings.model_copy(update={"also_read": also_read}))
    namespaces = memory.readable_namespaces(project)
    given = await memory.recall_for_session(namespace=project)
    by_section: dict[str, list[str]] = {section: [] for section in get_args(Section)}
    for reminder in given["reminders"]:
        by_section[reminder["section"]].append(reminder["id"])
    facts = await briefings.current_facts(memory.engine, [shared] * (shared in namespaces), times.now())
    unmarked = [f.record.id for f in facts if CODING_TAG not in map(folded, (*f.record.tags, f.record.topic or ""))]
    ids = [reminder["id"] for reminder in given["reminders"]]
    found = await rows.from_namespaces(memory, namespaces, [*ids, *unmarked[:_MOST_LEFT_OUT]], own)
    titles = [line.removeprefix("## ") for line in given["context"].split("\n") if line.startswith("## ")]
    groups = [
        {"title": title, "memories": [found[id] for id in members if id in found]}
        for title, members in zip(titles, filter(None, by_section.values()), strict=True)
    ]
    return {"context": given["context"], "groups": groups, "not_told": [found[id] for id in unmarked if id in found]}


@operation
async def mark_for_hooks(memory: Memory, id: Name, marked: bool, *, namespace: Name | None = None) -> Fields:
    """Add or remove the tag that lets hooks recall a global memory in any project."""

    def decide(draft: Draft) -> Fields:
        record = records.current(draft.snapshot, id)
        fields: Fields = {"tags": tuple(tag for tag in record.tags if folded(tag) != CODING_TAG)}
        if marked:
            fields["tags"] += (CODING_TAG,)
        elif folded(record.topic or "") == CODING_TAG:
            fields["topic"] = None
        records.revise(draft, record, fields)
        return {"undo": history.token(draft)}

    return await memory._write(namespace, decide)


def global_namespaces() -> list[str]:
    """The namespaces whose memories hooks recall only if they are marked for coding. The one in use is first."""
    usual = load_settings(".", {}, per_project=False).namespace
    return list(dict.fromkeys([usual, Settings.model_fields["namespace"].default]))
