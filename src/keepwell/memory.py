"""The whole service as one object. Each method is a plain function in the folder of its subject.

Those functions read and write through `_read`, `_write` and `_add`, where a caller's access is decided.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

from keepwell.access import grants
from keepwell.access.authorship import SignedDraft
from keepwell.access.grants import Grant
from keepwell.config import Settings, check_namespace
from keepwell.errors import AccessDenied, KeepwellError
from keepwell.facts import briefing, review
from keepwell.hooks import capture, recall
from keepwell.importing import exporting, importing
from keepwell.model import Record
from keepwell.operations import (
    checkpoints,
    deleting,
    entities,
    extraction,
    graph,
    maintenance,
    policies,
    searching,
    sessions,
    slash,
    storing,
    summaries,
)
from keepwell.operations.arguments import Content, Name
from keepwell.operations.operation import operation
from keepwell.prompts import replies
from keepwell.providers.ports import ChatModel
from keepwell.results import Commanded, Fields, Result, add_notice
from keepwell.search.engine import SearchEngine
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store
from keepwell.sync.methods import sync, undo_sync

T = TypeVar("T")
R = TypeVar("R", bound=Result)


@dataclass(frozen=True, eq=False, repr=False)
class Memory:
    """A method for each tool, with the same name, arguments and result. Get one from `keepwell.open`."""

    settings: Settings
    store: Store
    engine: SearchEngine
    model: ChatModel | None = None
    # None for the store's owner.
    grant: Grant | None = None
    # How changes arrive, such as "page" or "python". Each commit records it.
    via: str = "python"
    # It is given each finished draft and its result, in a dry run too. If it raises, nothing is written.
    before_commit: Callable[[Draft, Any], None] | None = None

    # Memories
    store_memory = operation(storing.store_memory)
    update_memory = operation(storing.update_memory)
    search_memory = operation(searching.search_memory)
    get_memory = operation(searching.get_memory)
    delete_memory = operation(deleting.delete_memory)
    erase_memories = operation(deleting.erase_memories)
    delete_in_all_namespaces = operation(deleting.delete_in_all_namespaces)
    move_memories = operation(deleting.move_memories)
    clear_memory = operation(deleting.clear_memory)

    # What is true now
    get_context = operation(briefing.get_context)
    review_memory = operation(review.review_memory)
    settle_findings = operation(review.settle_findings)

    # Checkpoints
    create_checkpoint = operation(checkpoints.create_checkpoint)
    list_checkpoints = operation(checkpoints.list_checkpoints)
    restore_checkpoint = operation(checkpoints.restore_checkpoint)
    delete_checkpoint = operation(checkpoints.delete_checkpoint)

    # Entities
    store_entity = operation(entities.store_entity)
    get_entities = operation(entities.get_entities)
    delete_entity = operation(entities.delete_entity)
    create_entities = operation(graph.create_entities)
    create_relations = operation(graph.create_relations)
    add_observations = operation(graph.add_observations)
    delete_entities = operation(graph.delete_entities)
    delete_observations = operation(graph.delete_observations)
    delete_relations = operation(graph.delete_relations)
    read_graph = operation(graph.read_graph)
    search_nodes = operation(graph.search_nodes)
    open_nodes = operation(graph.open_nodes)

    # Sessions
    add_messages = operation(sessions.add_messages)
    save_session = operation(sessions.save_session)
    resume_session = operation(sessions.resume_session)
    list_sessions = operation(sessions.list_sessions)
    delete_session = operation(sessions.delete_session)
    summarize_session = operation(sessions.summarize_session)
    compress_memory = operation(summaries.compress_memory)
    extract_memories = operation(extraction.extract_memories)

    # Coding agents
    recall_for_session = operation(recall.recall_for_session)
    recall_for_prompt = operation(recall.recall_for_prompt)
    recall_for_failure = operation(recall.recall_for_failure)
    capture_conversation = operation(capture.capture_conversation)

    # Other stores and files
    import_from = operation(importing.import_from)
    export_to = operation(exporting.export_to)
    sync = operation(sync)
    undo_sync = operation(undo_sync)

    # Upkeep
    memory_stats = operation(maintenance.memory_stats)
    prune = operation(maintenance.prune)
    reindex = operation(maintenance.reindex)

    @operation
    async def memory_command(self, command: Content, *, namespace: Name | None = None) -> Commanded:
        """Run a `/memory …` slash command."""
        self.resolve_namespace(namespace)
        texts, merged = [], Fields()
        for tool, arguments in slash.parse(command):
            result = await getattr(self, tool)(**arguments, namespace=namespace)
            texts.append(replies.render(tool, result))
            merged |= result
        return {"status": "ok", "text": "\n".join(texts) or slash.HELP, "result": merged}

    def through(self, via: str) -> Self:
        """The same memory, with its changes recorded under this `via`."""
        return replace(self, via=via)

    def restricted_to(self, grant: Grant) -> Self:
        """The same memory as the holder of a token sees it."""
        return replace(self, grant=grant)

    def resolve_namespace(self, given: str | None, *, writing: bool = False) -> str:
        """The namespace that a call means. Raises `AccessDenied` if the caller may not use it in this way."""
        name = self.grant.namespaces[0] if self.grant else self.settings.namespace
        if given is not None:
            name = check_namespace(given)
        allowed = self.settings.allowed_namespaces
        if self.grant and name not in self.grant.namespaces:
            raise AccessDenied(f"This token is only for the namespaces {', '.join(self.grant.namespaces)}.")
        is_readable_extra = not writing and name in self.settings.also_read
        if allowed and name not in allowed and name != self.settings.namespace and not is_readable_extra:
            others = "" if self.grant else f", or use one of {', '.join(allowed)}"
            raise AccessDenied(f"The namespace {name} is not in KEEPWELL_ALLOWED_NAMESPACES; omit namespace{others}.")
        if writing and self.grant and not self.grant.can_write:
            raise AccessDenied(
                "This token may only read; ask for one made with `keepwell token create --write` or `--contribute`."
            )
        return name

    def readable_namespaces(self, given: str | None) -> list[str]:
        """The namespace asked for, then those of `KEEPWELL_ALSO_READ` that the caller may see."""
        others = [name for name in self.settings.also_read if not self.grant or name in self.grant.namespaces]
        return list(dict.fromkeys([self.resolve_namespace(given), *others]))

    def _may_change(self, record: Record) -> bool:
        """Lets an operation skip other people's records, where `_write` would refuse the whole operation."""
        return self.grant is None or self.grant.may_change(record)

    def _explain(self, error: KeepwellError) -> str:
        """An error as this caller may read it. Use it for every error that goes into a notice."""
        if self.grant is None:
            return str(error)
        return str(grants.for_token_holder(error))

    async def _read(self, namespace: str | None, work: Callable[[Snapshot], T]) -> T:
        return await self.store.read(self.resolve_namespace(namespace), work)

    async def _write(self, namespace: str | None, decide: Callable[[Draft], T], *, dry_run: bool = False) -> T:
        """Commit what `decide` drafts, signed by the caller, unless it changes what the caller may not."""

        def decide_and_check(draft: Draft) -> T:
            assert isinstance(draft, SignedDraft)
            draft.via = self.via
            result = decide(draft)
            if self.before_commit:
                self.before_commit(draft, result)
            draft.check()
            return result

        name = self.resolve_namespace(namespace, writing=not dry_run)
        new_draft = partial(SignedDraft, grant=self.grant)
        return await self.store.write(name, decide_and_check, dry_run=dry_run, new_draft=new_draft)

    async def _add(self, namespace: str | None, decide: Callable[[Draft], R], *, embed_later: bool = True) -> R:
        """Write memories, and in the same commit drop whatever the limits have no room for."""
        result = await self._write(namespace, partial(self._within_limits, decide))
        if embed_later:
            self.engine.fill_later(self.resolve_namespace(namespace))
        return result

    def _within_limits(self, decide: Callable[[Draft], R], draft: Draft) -> R:
        result = decide(draft)
        add_notice(result, *policies.enforce(draft, self.settings, self.store.log.capacity))
        return result
