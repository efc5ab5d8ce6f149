"""One event, from its settings to its reply."""

import asyncio
import json
from collections.abc import Mapping
from typing import NamedTuple

from keepwell import limits, projects, wiring
from keepwell.config import Settings, load_settings
from keepwell.hooks import wording
from keepwell.hooks.events import Event
from keepwell.hooks.told import Told
from keepwell.memory import Memory
from keepwell.model import new_id
from keepwell.providers import local

# A file of this name at the top of a project leaves the project out.
LEFT_OUT = ".no-keepwell"


class Call(NamedTuple):
    """How the hook was started."""

    environ: Mapping[str, str]
    folder: str
    store: str | None = None
    namespace: str | None = None
    no_capture: bool = False

    def store_in_use(self) -> str:
        # The flag was installed for every project, and the variable may be this project's own.
        if self.environ.get("KEEPWELL_STORE", "").lower() == "none":
            return "none"
        return self.store or load_settings(self.folder, self.environ, per_project=False).store


class Reply(NamedTuple):
    stdout: str = ""
    notice: str = ""


def settings_for(event: Event, call: Call) -> Settings | None:
    """None if the hook is to do nothing here."""
    store = call.store_in_use()
    root = projects.namespace_of(event.folder).checkout.root
    if store.lower() == "none" or (root / LEFT_OUT).exists() or (event.folder / LEFT_OUT).exists():
        return None
    settings = load_settings(str(event.folder), call.environ, store=store, namespace=call.namespace, per_project=True)
    return settings.model_copy(update={"hook_capture": settings.hook_capture and not call.no_capture})


async def handle_alone(event: Event, call: Call) -> Reply:
    """With a memory of its own, which loads a model only to recall."""
    settings = settings_for(event, call)
    if settings is None:
        return Reply()
    embedder = "none"
    if event.moment in ("start", "prompt") and _starts_quickly(settings.embedder):
        embedder = settings.embedder
    memory = wiring.build(settings.model_copy(update={"embedder": embedder, "reranker": "none"}))
    try:
        return await handle(memory, event)
    finally:
        await wiring.close(memory, patience=0)


async def handle(memory: Memory, event: Event) -> Reply:
    """Keep what was said, and give the reply that tells the model what it should know and has not been told."""
    session = event.session[: limits.NAME_CHARS]
    told = Told(memory.store.log.location, session or event.sent_at or new_id())
    notice = ""
    try:
        notice = await _capture(memory, event, session)
    finally:
        if event.moment == "compaction" or event.is_after_compaction:
            await asyncio.to_thread(told.note_compaction)
    if event.moment not in ("start", "prompt"):
        return Reply(notice=notice)

    compacted_at = await asyncio.to_thread(told.compacted_at)
    if event.moment == "start":
        recalled = await memory.recall_for_session(session, compacted_at=compacted_at)
    else:
        recalled = await memory.recall_for_prompt(event.prompt, session, compacted_at=compacted_at)
    lines = [wording.line_for(reminder) for reminder in recalled["reminders"]]
    if event.moment == "start" and memory.settings.per_project and not event.sender.server_knows_project:
        lines.append(wording.where_to_store(recalled["namespace"]))
    new = await asyncio.to_thread(told.claim, [line.key for line in lines])
    if not new:
        return Reply(notice=notice)
    context = wording.block([line for line in lines if line.key in new])
    return Reply(f"{json.dumps(event.sender.with_context(event.name, context), ensure_ascii=False)}\n", notice)


async def _capture(memory: Memory, event: Event, session: str) -> str:
    if not memory.settings.hook_capture or event.moment == "start":
        return ""
    # Without a transcript, the prompt is seen only now.
    if event.moment == "prompt" and (event.transcript or not session):
        return ""
    kept = await memory.capture_conversation(
        session or "unnamed", transcript=event.transcript, prompt=event.prompt, reply=event.last_reply
    )
    return kept.get("notice", "")


def _starts_quickly(embedder: str) -> bool:
    """A prompt is better searched by keywords than held up by a download, or by importing torch."""
    if embedder == "local":
        return local.cached_files() is not None
    return not embedder.startswith("sentence-transformers:")
