"""`keepwell doctor`: checks of the store, the model, sync and the clients. One that fails stops no other."""

import functools
import os
import platform
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from keepwell import __version__, folders, times, wiring
from keepwell.config import Settings, config_file, load_settings
from keepwell.errors import ConfigError, InvalidInput, KeepwellError, StoreError
from keepwell.hooks.clients import HOOK_CLIENTS
from keepwell.memory import Memory
from keepwell.operations import sync_state
from keepwell.providers import loading, local
from keepwell.setup import clients, hook_config
from keepwell.setup.clients import CLAUDE_CODE, CLIENTS, ClientApp
from keepwell.setup.config_file import ConfigFile
from keepwell.storage import backends, migrations, sqlite_file, swaps
from keepwell.storage.adapters.jsonl import JsonlLog
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.copying import existing_log
from keepwell.storage.index import overview, spans
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store
from keepwell.sync import encryption, folder
from keepwell.sync.folder import Machine, SyncFile
from keepwell.sync.state import Link, all_links, is_own, links_to

_RESTORE = "Run `keepwell restore FILE` with a file made by `keepwell backup`. It keeps the damaged one."
_GAPS = "SELECT 1 FROM log_commits GROUP BY namespace HAVING count(*) != max(seq)"
_UNREADABLE = """
SELECT 1 FROM log_commits WHERE NOT json_valid(header) UNION ALL SELECT 1 FROM log_bodies WHERE NOT json_valid(body)
"""

_LOAD_SECONDS = 120
_JUMP_REPORTED_FOR = timedelta(days=30)
_FETCH = "Run `keepwell install CLIENT` again, with a connection, to fetch it."
_REBUILD = "Run `keepwell reindex --rebuild`."
_CHOOSE = "Set KEEPWELL_STORE to a file path, or unset it."

_SYNCED_FOLDER_NAME = re.compile(
    r"(Dropbox|OneDrive|Google ?Drive|My Drive|iCloud ?Drive|Mobile Documents|CloudStorage|Nextcloud|ownCloud)"
    r"( \(.*\)| - .*)?",
    re.IGNORECASE,
)
# What Syncthing, Dropbox and Resilio keep at the top of a folder. A folder called .dropbox holds only settings.
_SYNCED_FOLDER_MARKS = (".stfolder", ".dropbox.cache", ".sync/ID")
_SILENT = timedelta(days=30)
_AHEAD = timedelta(hours=1)


class CheckResult(TypedDict):
    check: str
    # With a warning Keepwell works, though not as well as it could.
    state: Literal["ok", "warning", "problem"]
    detail: str
    remedy: NotRequired[str]


class Diagnosis(TypedDict):
    status: Literal["ok", "problems"]
    checks: list[CheckResult]


async def diagnose(store: str | None, namespace: str | None) -> Diagnosis:
    versions = f"Keepwell {__version__}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    findings, settings = [_ok("versions", versions)], None
    try:
        settings = load_settings(store=store, namespace=namespace)
        models, fingerprint = await _check_models(settings)
    except KeepwellError as error:
        findings.append(_problem("settings", str(error), f"Correct it in the environment or in {config_file()}."))
    else:
        source = f"{config_file()}{'' if config_file().exists() else ' (absent)'}"
        findings.append(_ok("settings", f"Namespace {settings.namespace}; file {source}"))
        of_store = await check_store(settings, fingerprint)
        is_sound = all(finding["state"] != "problem" for finding in of_store)
        findings += of_store + await check_sync(settings, is_store_sound=is_sound) + models
    findings += check_clients(settings)
    has_problems = any(finding["state"] == "problem" for finding in findings)
    return {"status": "problems" if has_problems else "ok", "checks": findings}


def check_clients(settings: Settings | None) -> list[CheckResult]:
    findings: list[CheckResult] = []
    for client in CLIENTS.values():
        for path in filter(Path.exists, client.candidates()):
            try:
                findings += _check_server(client, client.open(path), settings)
            except ConfigError as error:
                findings.append(_problem_from(client.name, error, "Mend the file."))
    for name in HOOK_CLIENTS:
        try:
            findings += _check_hooks(CLIENTS[name])
        except ConfigError as error:
            finding = _problem_from(_hooks_check(CLIENTS[name]), error, "Mend the file.")
            # Gemini keeps its servers and its hooks in one file.
            if all(finding["detail"] != earlier["detail"] for earlier in findings):
                findings.append(finding)
    remedy = f"Run `keepwell install CLIENT`, with one of {', '.join(CLIENTS)}."
    return findings or [_warning("clients", "No client's own settings have Keepwell.", remedy)]


def check_windows_folders(path: Path) -> list[CheckResult]:
    """Warn of a default store that Claude Desktop would take with it, and of others that this one hides."""
    places = [(folder / folders.STORE_NAME).resolve() for folder in folders.windows_folders()]
    preferred, _, *redirected = places
    if path not in places:
        return []
    findings = []
    if path in redirected:
        remedy = f"Close every client, and move the folder {path.parent} to {preferred.parent}."
        findings.append(_warning("store", "Uninstalling Claude Desktop would delete it.", remedy))
    for other in places:
        if other != path and other.exists():
            remedy = f'Run `keepwell export old.jsonl --store "{other}"`, then `keepwell import old.jsonl`.'
            findings.append(_warning("store", f"Another store, which is not in use, is at {other}.", remedy))
    return findings


async def check_store(settings: Settings, fingerprint: str | None) -> list[CheckResult]:
    findings = []
    try:
        async for finding in _store_findings(settings, fingerprint):
            findings.append(finding)
            # Stop here, so that a damaged store is not opened.
            if finding["state"] == "problem":
                break
    except (KeepwellError, OSError) as error:
        findings.append(_problem_from("store", error, "Check KEEPWELL_STORE, and that the store can be reached."))
    return findings


async def check_sync(settings: Settings, *, is_store_sound: bool = True) -> list[CheckResult]:
    """Check the sync folders, and that the store itself is not in a synced folder. Nothing is written."""
    own, problems = await _own_links(settings) if is_store_sound else ([], {})
    folders = dict.fromkeys(Path(link.folder) for link in own)
    if settings.sync_folder:
        folders[Path(settings.sync_folder).expanduser().resolve()] = None
    findings = _check_store_location(settings, list(folders))
    for path in folders | dict.fromkeys(problems):
        try:
            findings += _check_folder(path, own, settings)
        except OSError as error:
            remedy = "Check its name, or mount its drive. `keepwell sync` makes a folder that is not there."
            findings.append(_warning("sync", f"The folder {path} cannot be read: {error.strerror}.", remedy))
        if path in problems and all(found["detail"] != problems[path] for found in findings):
            findings.append(_warning("sync", problems[path], f"`{sync_state.command_for(str(path))}` tries again."))
    return findings


def _ok(check: str, detail: str) -> CheckResult:
    return {"check": check, "state": "ok", "detail": detail}


def _warning(check: str, detail: str, remedy: str) -> CheckResult:
    return {"check": check, "state": "warning", "detail": detail, "remedy": remedy}


def _problem(check: str, detail: str, remedy: str) -> CheckResult:
    return {"check": check, "state": "problem", "detail": detail, "remedy": remedy}


def _problem_from(check: str, error: Exception, fallback: str) -> CheckResult:
    """Split an error into its cause and its remedy, which Keepwell's messages separate with a semicolon."""
    cause, has_remedy, remedy = str(error).partition("; ")
    if not has_remedy:
        return _problem(check, cause, fallback)
    return _problem(check, f"{cause}.", remedy[0].upper() + remedy[1:])


def _check_server(client: ClientApp, file: ConfigFile, settings: Settings | None) -> Iterator[CheckResult]:
    entry = file.get(client.entry_keys, dict)
    if not entry:
        return
    if clients.is_remote(entry):
        yield _ok(client.name, f"{file.path} names a remote server, which is not checked.")
        return
    words = [str(entry.get("command", "")), *map(str, file.get((*client.entry_keys, "args"), list))]
    yield _check_command(client.name, file.path, words, f"Run `keepwell install {client.name}`.")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        yield _warning(client.name, "Keepwell is turned off there.", f"Turn it on in {client.title}'s MCP settings.")
    store = file.get((*client.entry_keys, "env"), dict).get("KEEPWELL_STORE")
    if settings and store and not _is_same_store(str(store), settings.store):
        remedy = f"If that is not meant, make KEEPWELL_STORE the same here and in {file.path}."
        yield _warning(client.name, "It uses another store than this command does.", remedy)


def _check_hooks(client: ClientApp) -> Iterator[CheckResult]:
    form = client.hooks
    assert form
    file = ConfigFile(form.usual())
    commands = hook_config.commands(form, file)
    if not commands:
        return
    check, remedy = _hooks_check(client), f"Run `keepwell install {client.name} --hooks`."
    for words in dict.fromkeys(map(tuple, commands.values())):
        yield _check_command(check, file.path, words, remedy)
    missing = [event for event in form.timeouts if event not in commands]
    if missing:
        yield _warning(
            check, f"There is none for {', '.join(missing)}, so some of the recall or capture is off.", remedy
        )
    if file.get((), dict).get("disableAllHooks"):
        yield _warning(check, "All hooks are turned off.", f"Remove disableAllHooks from {file.path}.")
    if file.get(("hooksConfig",), dict).get("enabled") is False:
        yield _warning(check, "All hooks are turned off.", f"Remove hooksConfig.enabled from {file.path}.")
    if client.name == "codex":
        yield from _check_codex_hooks(client.open(client.candidates()[0]), file.path)


def _check_codex_hooks(config: ConfigFile, path: Path) -> Iterator[CheckResult]:
    if config.get(("features",), dict).get("hooks") is False:
        yield _warning("codex hooks", "All hooks are turned off.", f"Remove features.hooks from {config.path}.")
    if not any(str(path) in key for key in config.get(("hooks", "state"), dict)):
        yield _warning("codex hooks", "Codex has not been told to trust them.", "Open /hooks in Codex.")


def _hooks_check(client: ClientApp) -> str:
    if client is CLAUDE_CODE:
        return "hooks"
    return f"{client.name} hooks"


def _check_command(check: str, path: Path, words: Sequence[str], remedy: str) -> CheckResult:
    program = words[0]
    if not shutil.which(program):
        return _problem(check, f"{path} starts {program or 'nothing'}, which cannot be found.", remedy)
    if not Path(program).is_absolute():
        return _warning(check, f"{path} starts {program} by name, and clients often lack your PATH.", remedy)
    # Only a command that `keepwell install` wrote is known to be harmless to run.
    if tuple(words[1 : 1 + len(clients.ARGUMENTS)]) == clients.ARGUMENTS:
        version = _version_in(program)
        if version is None:
            return _problem(check, f"{path} starts {program}, which cannot run Keepwell.", remedy)
        if version != __version__:
            return _warning(check, f"{path} starts Keepwell {version}, and this is {__version__}.", remedy)
    return _ok(check, str(path))


@functools.cache
def _version_in(python: str) -> str | None:
    try:
        done = subprocess.run([python, *clients.ARGUMENTS, "--version"], capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip().removeprefix("keepwell ")


def _is_same_store(first: str, second: str) -> bool:
    return first == second or Path(first).expanduser().resolve() == Path(second).expanduser().resolve()


def _is_new(path: Path) -> bool:
    return not path.exists() or (path.is_file() and not path.stat().st_size)


def _check_new(path: Path) -> CheckResult:
    folder = next(place for place in path.parents if place.exists())
    if folder.is_dir() and os.access(folder, os.W_OK):
        return _ok("store", f"{path} is not made yet; the first memory creates it.")
    return _problem("store", f"{path} cannot be made in {folder}.", "Set KEEPWELL_STORE to a path that you may write.")


def _check_file(path: Path) -> list[CheckResult]:
    """Raises `StoreError` for a file that Keepwell would refuse."""
    with sqlite_file.reporting_errors(path):
        sqlite_file.prepare(path)
        findings = [_ok("store", f"{path} ({path.stat().st_size / 1e6:,.1f} MB)")]
        if os.name == "posix" and path.stat().st_mode & 0o077:
            findings.append(_warning("store", "Other users may read it.", f"Run `chmod 600 {shlex.quote(str(path))}`."))
        if swaps.has_foreign_wal(path):
            remedy = "Opening it mends that. Next time, use `keepwell restore FILE`."
            findings.append(_warning("store", "It was put in another's place, whose -wal file is still there.", remedy))
            return findings
        # Closing a writable connection would move a leftover write-ahead log into the file. A read-only one would
        # leave an empty log behind where there was none.
        mode = "ro" if Path(f"{path}-wal").exists() else "rw"
        with closing(sqlite3.connect(sqlite_file.uri(path, f"mode={mode}"), uri=True)) as db:
            db.execute("PRAGMA query_only = ON")
            if not _is_blank(db, path):
                findings.append(_integrity(db, path))
    return findings


def _is_blank(db: sqlite3.Connection, path: Path) -> bool:
    try:
        return not migrations.checked_version(db, path)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
            raise
        return False


def _integrity(db: sqlite3.Connection, path: Path) -> CheckResult:
    is_file_sound = _returns(db, "PRAGMA integrity_check", "ok")
    is_log_sound = is_file_sound or all(
        _returns(db, f"PRAGMA integrity_check({table})", "ok") for table in ("log_commits", "log_bodies")
    )
    if not (is_log_sound and _returns(db, _GAPS) and _returns(db, _UNREADABLE)):
        return _problem("integrity", "The log, which holds the memories, is damaged.", _RESTORE)
    if not is_file_sound:
        remedy = (
            "Run `keepwell reindex --rebuild`. If that fails, "
            f"`keepwell copy {shlex.quote(str(path))} NEW_FILE` makes a sound store to put in its place."
        )
        return _problem("integrity", "The index is damaged. The log, which holds the memories, is whole.", remedy)
    return _ok("integrity", "The file and its log are whole.")


def _returns(db: sqlite3.Connection, query: str, *expected: str) -> bool:
    try:
        return tuple(value for (value,) in db.execute(query)) == expected
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise
        return False


async def _check_models(settings: Settings) -> tuple[list[CheckResult], str | None]:
    """Check the models, and also return the embedder's fingerprint if it works."""
    findings, fingerprint = [], None
    embedder, reranker = loading.embedding_loader(settings.embedder, 0), loading.reranker_loader(settings.reranker, 0)
    if embedder is None:
        findings.append(_ok("model", "None, as set: search is by keywords only."))
    elif settings.embedder in local.BY_SETTING and local.cached_files(local.BY_SETTING[settings.embedder]) is None:
        findings.append(_warning("model", "It is not downloaded yet, so search is by keywords only.", _FETCH))
    elif embedding := await embedder.wait(_LOAD_SECONDS):
        fingerprint = embedding.fingerprint
        findings.append(_ok("model", f"{embedding.embedder.name} loads ({embedding.dimensions} dimensions)."))
    else:
        findings.append(_model_problem(embedder.problem, "KEEPWELL_EMBEDDER"))
    if reranker and await reranker.wait(_LOAD_SECONDS) is None:
        findings.append(_model_problem(reranker.problem, "KEEPWELL_RERANKER"))
    return findings, fingerprint


def _model_problem(reason: str, setting: str) -> CheckResult:
    return _problem("model", f"{reason[0].upper()}{reason[1:]}.", f"Mend that, or choose another with {setting}.")


async def _store_findings(settings: Settings, fingerprint: str | None) -> AsyncIterator[CheckResult]:
    if not settings.is_configured or settings.store.lower().startswith("memory://"):
        yield _warning("store", f"It is {settings.store}, so nothing outlasts the server.", _CHOOSE)
        return
    log = backends.log_for(settings.store)
    if isinstance(log, SqliteLog):
        if sys.platform == "win32":
            for finding in check_windows_folders(log.path):
                yield finding
        if _is_new(log.path):
            yield _check_new(log.path)
            return
        for finding in _check_file(log.path):
            yield finding
    else:
        try:
            existing_log(settings.store)
        except InvalidInput:
            yield _ok("store", f"{log.location} is not made yet; the first memory creates it.")
            return
    memory = wiring.build(settings.model_copy(update={"keep_index": False}))
    try:
        if not isinstance(log, SqliteLog):
            # Its index is private, and building that reads and checks every commit.
            for namespace in await memory.store.namespaces():
                await memory.store.catch_up(namespace)
            yield _ok("store", log.location)
            yield _ok("integrity", "Every commit of the log can be read.")
        yield await _check_index(memory, fingerprint if isinstance(log, SqliteLog) else None)
        if fingerprint == local.ENGLISH.name:
            for finding in await _check_language(memory):
                yield finding
        for finding in await _check_clock(memory):
            yield finding
        if not await memory.store.finish_erasures():
            yield _warning(
                "erase", "Erased text is still in the store's -wal file.", "Close what is reading the store."
            )
    finally:
        await wiring.close(memory)


async def _check_index(memory: Memory, fingerprint: str | None) -> CheckResult:
    store, database = memory.store, await memory.store.database()
    try:
        await database.write(overview.check_words)
        counts = {
            name: await store.read(name, partial(overview.count, fingerprint)) for name in await store.namespaces()
        }
    except StoreError as error:
        return _problem_from("index", error, _REBUILD)
    memories, lost, passages, words, embedded = (sum(count[place] for count in counts.values()) for place in range(5))
    if lost or words < passages:
        return _problem("index", "It lacks some of what the log holds.", _REBUILD)
    summary = (
        f"Memories: {memories:,}. Namespaces: {', '.join(list(counts)[:10]) or 'none'}{', …' * (len(counts) > 10)}."
    )
    if fingerprint and embedded < passages:
        waiting = f"{summary} Passages with no vector yet: {passages - embedded:,}."
        return _warning("index", waiting, "Run `keepwell reindex`, or let searches fill them in.")
    return _ok("index", summary)


async def _check_language(memory: Memory) -> list[CheckResult]:
    names = [name for name in await memory.store.namespaces() if await memory.engine.is_in_other_language(name)]
    if not names:
        return []
    reason = f"Much of the text in {', '.join(names[:10])} is not English, which the model needs."
    return [_warning("language", reason, f"Switch to the multilingual model with `{local.SWITCH}`.")]


async def _check_clock(memory: Memory) -> list[CheckResult]:
    for namespace in await memory.store.namespaces():
        sign = await memory.store.read(namespace, _sign_of_a_jump)
        if sign:
            remedy = "Check the clock of each machine that uses the store, and the dates of what was stored then."
            return [_warning("clock", f"In the namespace {namespace}, {sign}.", remedy)]
    return []


def _sign_of_a_jump(snapshot: Snapshot) -> str | None:
    now, last = times.now(), spans.last_written(snapshot)
    if last and last > now + spans.TOLERANCE:
        return f"the last write is dated {last:%Y-%m-%d}, which by this clock is in the future"
    jump = spans.last_step_back(snapshot)
    if jump and now - jump.after < _JUMP_REPORTED_FOR:
        return f"the clock jumped: a write dated {jump.before:%Y-%m-%d} is followed by one dated {jump.after:%Y-%m-%d}"
    trusted = spans.trusted_time(snapshot, now)
    if last and trusted < now and trusted < last:
        return f"the dates of the writes jump from {trusted:%Y-%m-%d} to {last:%Y-%m-%d}"
    return None


async def _own_links(settings: Settings) -> tuple[list[Link], dict[Path, str]]:
    """Return this store's sync links, and the problem that the last sync through each folder had."""
    try:
        async with Store(existing_log(settings.store)) as store:
            noted = await store.read(
                sync_state.SYNC_NAMESPACE, lambda snapshot: list(snapshot.select(sync_state.PROBLEMS))
            )
            problems = {Path(problem.source or ""): problem.content for problem in noted}
            return [link for link in await all_links(store) if is_own(link, store)], problems
    except KeepwellError:
        # The check of the store says why.
        return [], {}


def _check_store_location(settings: Settings, folders: list[Path]) -> list[CheckResult]:
    try:
        log = backends.log_for(settings.store if settings.is_configured else "memory://")
    except KeepwellError:
        return []
    if not isinstance(log, SqliteLog | JsonlLog):
        return []
    path = log.path if isinstance(log, SqliteLog) else log.marker
    for parent in path.parents:
        if parent in folders or _is_synced_folder(parent):
            detail = f"The live store is in the synced folder {parent}, where a copy made during a write can damage it."
            remedy = "Move it out and set KEEPWELL_STORE to its new place; `keepwell sync FOLDER` shares it safely."
            return [_warning("sync", detail, remedy)]
    return []


def _is_synced_folder(path: Path) -> bool:
    if _SYNCED_FOLDER_NAME.fullmatch(path.name) or os.path.isfile(path / ".dropbox"):  # noqa: PTH113
        return True
    # Unlike Path's, these do not raise for a folder that may not be read.
    return any(os.path.exists(path / mark) for mark in _SYNCED_FOLDER_MARKS)  # noqa: PTH110


def _check_folder(path: Path, own: list[Link], settings: Settings) -> list[CheckResult]:
    machines = folder.machines(path) if path.exists() or not path.parent.is_dir() else {}
    link = next(iter(links_to(own, path, machines)), None)
    findings = [_check_keys(path, list(machines.values()), link, settings)]
    is_encrypted = encryption.is_encrypted(machines.values())
    for machine in machines.values():
        findings.append(_check_machine(machine, link is not None and machine.id == link.id))
        if is_encrypted and not all(file.salt for file in machine.files):
            detail = f"{machine.name} has files in clear in {machine.path}, which are not used."
            findings.append(_warning("sync", detail, "Upgrade Keepwell there, and give it the passphrase."))
        whole = {file.key for file in machine.files if _is_whole(file)}
        broken = [file for file in machine.files if file.key not in whole]
        if broken:
            detail = f"Files that are incomplete or altered: {len(broken):,}, such as {broken[0].path}."
            remedy = "Let the folder finish copying, and run `keepwell sync`, which says what is wrong with each."
            findings.append(_warning("sync", detail, remedy))
    return findings


def _check_keys(path: Path, machines: list[Machine], link: Link | None, settings: Settings) -> CheckResult:
    kept = encryption.load(link.id) if link else None
    passphrase = settings.sync_passphrase.get_secret_value() if settings.sync_passphrase else None
    is_encrypted = encryption.is_encrypted(machines)
    if link and link.mode == "plain" and not (is_encrypted or kept or passphrase):
        return _ok("sync", f"Through {path}, which is not encrypted, as --plain asked. Machines: {len(machines)}.")
    try:
        encryption.unlock(path, machines, kept, passphrase)
    except KeepwellError as error:
        return _warning("sync", str(error), "Until then, memories are kept on this machine.")
    state = "is encrypted" if is_encrypted else "the next sync encrypts"
    return _ok("sync", f"Through {path}, which {state}. Machines: {len(machines)}.")


def _check_machine(machine: Machine, is_own: bool) -> CheckResult:
    name = f"{machine.name} ({'this machine' if is_own else machine.id})"
    if machine.heard is None:
        return _warning("sync", f"{name} has not finished a sync yet.", "Run `keepwell sync` there.")
    detail = f"{name} was last heard from at {times.show(machine.heard)}."
    age = times.now() - machine.heard
    if age < -_AHEAD:
        return _warning("sync", f"{detail} That is in the future.", "Set the clock right, there or here.")
    if age > _SILENT:
        remedy = f"Sync there, so that erasures reach it. If it is gone for good, sync here and delete {machine.path}."
        return _warning("sync", f"{detail} That is {age.days:,} days ago.", remedy)
    return _ok("sync", detail)


def _is_whole(file: SyncFile) -> bool:
    try:
        return file.read() is not None
    except OSError:
        return False
