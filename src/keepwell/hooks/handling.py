"""Handling one hook event: finding its settings, capturing the conversation, and replying with memories."""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from keepwell import limits, projects, wiring
from keepwell.config import Settings, load_settings
from keepwell.hooks import capture, recall
from keepwell.hooks.clients import HookEvent
from keepwell.hooks.recall import Recalled, Reminder
from keepwell.hooks.session_state import SessionState
from keepwell.importing import failures
from keepwell.importing.transcripts.reader import output_to_keep
from keepwell.memory import Memory
from keepwell.model import new_id
from keepwell.providers import local

_INSTALLED_HOOK = re.compile(r"""keepwell(?:\.exe)?(?:\\?["'])? hook\b""")


class Invocation(NamedTuple):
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


class HookOutput(NamedTuple):
    stdout: str = ""
    notice: str = ""


def settings_for(event: HookEvent, call: Invocation) -> Settings | None:
    """Return the settings for the event's project, or None if the hook should do nothing there."""
    store = call.store_in_use()
    if (
        store.lower() == "none"
        or any(map(projects.is_left_out, {event.folder, event.cwd}))
        or _has_installed_hook(event, call)
    ):
        return None
    settings = load_settings(str(event.folder), call.environ, store=store, namespace=call.namespace, per_project=True)
    return settings.model_copy(update={"hook_capture": settings.hook_capture and not call.no_capture})


async def handle_alone(event: HookEvent, call: Invocation) -> HookOutput:
    """Handle the event without a server. The embedding model is loaded only for a prompt."""
    settings = settings_for(event, call)
    if settings is None:
        return HookOutput()
    embedder = "none"
    if event.moment == "prompt" and _starts_quickly(settings.embedder):
        embedder = settings.embedder
    memory = wiring.build(settings.model_copy(update={"embedder": embedder, "reranker": "none"}))
    try:
        return await handle(memory, event)
    finally:
        await wiring.close(memory, patience=0)


async def handle(memory: Memory, event: HookEvent) -> HookOutput:
    """Capture the conversation, and reply with the reminders that this session has not been shown yet."""
    session = event.session[: limits.NAME_CHARS]
    state = SessionState(memory.store.log.location, session or event.sent_at or new_id())
    is_compaction = event.moment == "compaction" or event.is_after_compaction
    try:
        notice = await _capture(memory.through("hook"), event, session)
    finally:
        compacted_at = await asyncio.to_thread(state.note_event, event.name, is_compaction=is_compaction)

    if event.moment == "start":
        recalled = await memory.recall_for_session(session, compacted_at=compacted_at, folder=event.folder)
        if memory.settings.per_project and not event.sender.server_knows_project:
            recalled["reminders"].append(_where_to_store(recalled["namespace"]))
    elif event.moment == "prompt":
        recalled = await memory.recall_for_prompt(event.prompt, session, compacted_at=compacted_at, folder=event.folder)
    elif event.moment == "failure":
        recalled = await _recall_for_failure(memory, event, session, compacted_at)
    else:
        return HookOutput(notice=notice)

    reminders = {_key(reminder): reminder for reminder in recalled["reminders"]}
    new = await asyncio.to_thread(state.claim, list(reminders)) if reminders else set()
    if not new:
        return HookOutput(notice=notice)
    context = recall.context_block([reminder for key, reminder in reminders.items() if key in new])
    return HookOutput(f"{json.dumps(event.sender.reply(event.name, context), ensure_ascii=False)}\n", notice)


async def _recall_for_failure(
    memory: Memory, event: HookEvent, session: str, compacted_at: datetime | None
) -> Recalled:
    async def recall_for(output: str) -> Recalled:
        return await memory.recall_for_failure(
            event.command, output, session, compacted_at=compacted_at, folder=event.folder
        )

    output = output_to_keep(event.output)
    recalled = await recall_for(output)
    # Claude Code may give the status alone, and leave the output to the transcript.
    is_status_only = "\n" not in output.strip()
    if not event.transcript or not (recalled["reminders"] or is_status_only):
        return recalled
    reader = await capture.read_transcript(memory, recalled["namespace"], session, event.transcript)
    if reader and is_status_only and not recalled["reminders"] and event.call_id in reader.calls:
        output = reader.calls[event.call_id].output
        recalled = await recall_for(output)
    if reader and failures.names_any(output, reader.edited):
        recalled["reminders"] = []
    return recalled


def _key(reminder: Reminder) -> str:
    """Identify a reminder. A session's start only outlines a failure, so it is shown again when it happens."""
    return f"{reminder['id']} {reminder['updated_at']} {reminder['section'] == 'failure'}"


def _where_to_store(namespace: str) -> Reminder:
    """Name the project's namespace, for a client whose MCP server cannot see which project is open."""
    advice = (
        f'Keepwell keeps this project under namespace="{namespace}". Give that to search_memory, and to store_memory '
        "for each rule, decision or lesson, with a topic and cues."
    )
    return Reminder(id="", section="storing", content=advice, occurred_at="", updated_at="")


def _has_installed_hook(event: HookEvent, call: Invocation) -> bool:
    """True in the plugin's hook if `keepwell install` has set one up too. That one has the user's flags, so it wins."""
    if "CLAUDE_PLUGIN_ROOT" not in call.environ:
        return False
    user_folder = Path(call.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    for path in (user_folder / "settings.json", *(event.folder / ".claude").glob("settings*.json")):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if _INSTALLED_HOOK.search(json.dumps(json.loads(path.read_bytes())["hooks"][event.name])):
                return True
    return False


async def _capture(memory: Memory, event: HookEvent, session: str) -> str:
    if not memory.settings.hook_capture or event.moment in ("start", "failure"):
        return ""
    # Without a transcript, the prompt is seen only now.
    if event.moment == "prompt" and (event.transcript or not session):
        return ""
    kept = await memory.capture_conversation(
        session or "unnamed",
        transcript=event.transcript,
        prompt=event.prompt,
        reply=event.last_reply,
        folder=event.folder,
    )
    return kept.get("notice", "")


def _starts_quickly(embedder: str) -> bool:
    """A prompt is better searched by keywords than held up by a download, or by importing torch."""
    if embedder == "local":
        return local.cached_files() is not None
    return not embedder.startswith("sentence-transformers:")
