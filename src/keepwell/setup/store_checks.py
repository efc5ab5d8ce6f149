"""Checking the store, its index and the model."""

import sys
from collections.abc import AsyncIterator
from datetime import timedelta
from functools import partial

from keepwell import times, wiring
from keepwell.config import Settings
from keepwell.errors import InvalidInput, KeepwellError, StoreError
from keepwell.memory import Memory
from keepwell.providers import choice, local
from keepwell.setup import file_checks
from keepwell.setup.findings import Finding, of_error, ok, problem, warning
from keepwell.storage import backends
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.copying import existing_log
from keepwell.storage.index import clock, health
from keepwell.storage.index.snapshot import Snapshot

_LOAD_SECONDS = 120
_JUMP_TOLD_FOR = timedelta(days=30)
_FETCH = "Run `keepwell install CLIENT` again, with a connection, to fetch it."
_REBUILD = "Run `keepwell reindex --rebuild`."
_CHOOSE = "Set KEEPWELL_STORE to a file path, or unset it."


async def check_models(settings: Settings) -> tuple[list[Finding], str | None]:
    """Also gives the embedder's fingerprint, if it works."""
    findings, fingerprint = [], None
    embedder, reranker = choice.embedding_loader(settings.embedder, 0), choice.reranker_loader(settings.reranker, 0)
    if embedder is None:
        findings.append(ok("model", "None, as set: search is by keywords only."))
    elif settings.embedder in local.BY_SETTING and local.cached_files(local.BY_SETTING[settings.embedder]) is None:
        findings.append(warning("model", "It is not downloaded yet, so search is by keywords only.", _FETCH))
    elif embedding := await embedder.wait(_LOAD_SECONDS):
        fingerprint = embedding.fingerprint
        findings.append(ok("model", f"{embedding.embedder.name} loads ({embedding.dimensions} dimensions)."))
    else:
        findings.append(_model_problem(embedder.problem, "KEEPWELL_EMBEDDER"))
    if reranker and await reranker.wait(_LOAD_SECONDS) is None:
        findings.append(_model_problem(reranker.problem, "KEEPWELL_RERANKER"))
    return findings, fingerprint


def _model_problem(reason: str, setting: str) -> Finding:
    return problem("model", f"{reason[0].upper()}{reason[1:]}.", f"Mend that, or choose another with {setting}.")


async def check_store(settings: Settings, fingerprint: str | None) -> list[Finding]:
    findings = []
    try:
        async for finding in _store_findings(settings, fingerprint):
            findings.append(finding)
            # What is damaged is not opened.
            if finding["state"] == "problem":
                break
    except (KeepwellError, OSError) as error:
        findings.append(of_error("store", error, "Check KEEPWELL_STORE, and that the store can be reached."))
    return findings


async def _store_findings(settings: Settings, fingerprint: str | None) -> AsyncIterator[Finding]:
    if not settings.is_configured or settings.store.lower().startswith("memory://"):
        yield warning("store", f"It is {settings.store}, so nothing outlasts the server.", _CHOOSE)
        return
    log = backends.log_for(settings.store)
    if isinstance(log, SqliteLog):
        if sys.platform == "win32":
            for finding in file_checks.check_windows_folders(log.path):
                yield finding
        if file_checks.is_new(log.path):
            yield file_checks.check_new(log.path)
            return
        for finding in file_checks.check(log.path):
            yield finding
    else:
        try:
            existing_log(settings.store)
        except InvalidInput:
            yield ok("store", f"{log.location} is not made yet; the first memory creates it.")
            return
    memory = wiring.build(settings.model_copy(update={"keep_index": False}))
    try:
        if not isinstance(log, SqliteLog):
            # Its index is private, and building that reads and checks every commit.
            for namespace in await memory.store.namespaces():
                await memory.store.catch_up(namespace)
            yield ok("store", log.location)
            yield ok("integrity", "Every commit of the log can be read.")
        yield await _check_index(memory, fingerprint if isinstance(log, SqliteLog) else None)
        if fingerprint == local.ENGLISH.name:
            for finding in await _check_language(memory):
                yield finding
        for finding in await _check_clock(memory):
            yield finding
        if not await memory.store.finish_erasures():
            yield warning("erase", "Erased text is still in the store's -wal file.", "Close what is reading the store.")
    finally:
        await wiring.close(memory)


async def _check_index(memory: Memory, fingerprint: str | None) -> Finding:
    store, database = memory.store, await memory.store.database()
    try:
        await database.write(health.check_words)
        counts = {name: await store.read(name, partial(health.count, fingerprint)) for name in await store.namespaces()}
    except StoreError as error:
        return of_error("index", error, _REBUILD)
    memories, lost, passages, words, embedded = (sum(count[place] for count in counts.values()) for place in range(5))
    if lost or words < passages:
        return problem("index", "It lacks some of what the log holds.", _REBUILD)
    summary = (
        f"Memories: {memories:,}. Namespaces: {', '.join(list(counts)[:10]) or 'none'}{', …' * (len(counts) > 10)}."
    )
    if fingerprint and embedded < passages:
        waiting = f"{summary} Passages with no vector yet: {passages - embedded:,}."
        return warning("index", waiting, "Run `keepwell reindex`, or let searches fill them in.")
    return ok("index", summary)


async def _check_language(memory: Memory) -> list[Finding]:
    names = [name for name in await memory.store.namespaces() if await memory.engine.is_in_other_language(name)]
    if not names:
        return []
    reason = f"Much of the text in {', '.join(names[:10])} is not English, which the model needs."
    return [warning("language", reason, f"Switch to the multilingual model with `{local.SWITCH}`.")]


async def _check_clock(memory: Memory) -> list[Finding]:
    for namespace in await memory.store.namespaces():
        sign = await memory.store.read(namespace, _sign_of_a_jump)
        if sign:
            remedy = "Check the clock of each machine that uses the store, and the dates of what was stored then."
            return [warning("clock", f"In the namespace {namespace}, {sign}.", remedy)]
    return []


def _sign_of_a_jump(snapshot: Snapshot) -> str | None:
    now, last = times.now(), clock.last_written(snapshot)
    if last and last > now + clock.TOLERANCE:
        return f"the last write is dated {last:%Y-%m-%d}, which by this clock is in the future"
    jump = clock.last_step_back(snapshot)
    if jump and now - jump.after < _JUMP_TOLD_FOR:
        return f"the clock jumped: a write dated {jump.before:%Y-%m-%d} is followed by one dated {jump.after:%Y-%m-%d}"
    trusted = clock.trusted_time(snapshot, now)
    if last and trusted < now and trusted < last:
        return f"the dates of the writes jump from {trusted:%Y-%m-%d} to {last:%Y-%m-%d}"
    return None
