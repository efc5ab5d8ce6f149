"""Erasing memories with everything that belongs to them, and reporting what may still hold their text."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from keepwell.errors import AccessDenied, StoreError
from keepwell.language import english, text
from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.operations import entity_records, history, paging, sync_state
from keepwell.operations.listing import join_names
from keepwell.operations.selection import LiteralText, original_of, texts_of
from keepwell.operations.session_records import FAILURE_CATEGORY, SUMMARY_CATEGORY
from keepwell.results import Copies, Deleted, add_notice
from keepwell.storage.backup import delete_command, erase_notice, read
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes, writer
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

_NAMED = 50
_NAMESPACES_NAMED = 10
_LIST_CHARS = 2_000
_NOT_MEMORIES = ("session", "checkpoint", "file")
_WITH_TEXT = Filters(kinds=(*MEMORY_TYPES, "buffered", *_NOT_MEMORIES))
# The categories of what hooks make from captured messages.
_DIGESTS = (SUMMARY_CATEGORY, FAILURE_CATEGORY)
# When more texts than this are erased, other records are searched only for `matching`.
_MOST_TEXTS = 100
# Another record repeats a text if it has this share of the text's words, weighted by rarity.
_LEAST_SHARE = 0.6
# It also does if it has a code or a long word from the text that at most this many records have.
_MOST_RECORDS_WITH_RARE_WORD = 20
_LONG_WORD = 8
# Any other word is rare if no more than this share of the records have it, or no more than a few.
_RARE_SHARE, _FEW = 0.1, 5
# Rare words may name this share of the records between them.
_NAMED_SHARE = 0.25
_CODE = re.compile(r"(?=[\w-]{6})(?:\w+(?:[-_.@]\w+)+|\w*\d\w*)|\b(?!19|20)\d{4,}\b")
_DATE = re.compile(r"(19|20)\d\d-\d\d(-\d\d)?")


class Erased(NamedTuple):
    """What an erase destroys. It is used to find other records that hold the same text."""

    ids: Collection[str]
    texts: Collection[str]
    literal: LiteralText | None


class _Remnant(NamedTuple):
    """A record that may still hold erased text."""

    namespace: str
    id: str
    kind: str
    label: str
    # It contains the exact text of `matching`.
    is_literal: bool
    # It only has one of the text's rare words, and may well be about something else.
    is_doubtful: bool = False


class _ErasedText:
    """The words and codes of one erased text."""

    def __init__(self, content: str) -> None:
        self.words = set(text.content_words(content)) or set(text.words(content))
        codes = (code for code in _CODE.findall(content) if not _DATE.fullmatch(code))
        self.codes = [frozenset(words) for code in codes if (words := text.words(code))]
        self.words.update(*self.codes)

    def is_repeated_in(self, held: set[str], counts: Counter[str], total: int, *, is_message: bool) -> bool:
        """`counts` says how many of the `total` records have each word."""

        def weight(words: set[str]) -> float:
            return sum(math.log(1 + total / max(counts[word], 1)) for word in words)

        shared = held & self.words
        if not shared:
            return False
        if weight(shared) >= _LEAST_SHARE * weight(self.words):
            return True
        rare = {word for word in self.words if counts[word] <= _MOST_RECORDS_WITH_RARE_WORD}
        if any(code <= shared and code & rare for code in self.codes):
            return True
        # A message often words it differently, but still has the one word that matters.
        longest = max(map(len, rare), default=0)
        return is_message and longest >= _LONG_WORD and any(len(word) == longest for word in shared & rare)


def erase_all(draft: Draft, ids: Sequence[str], result: Deleted, literal: LiteralText | None) -> Erased:
    """Draft the erase, and add to `result` what else is erased with it. `literal` is the text of `matching`."""
    snapshot = draft.snapshot
    to_erase = _with_superseded(snapshot, ids)
    texts = dict.fromkeys(record.content for record in _revisions(snapshot, to_erase))
    superseded = list(to_erase)[len(ids) :]
    made = snapshot.labelled("derived_from", *to_erase, past_too=True)
    digests = [
        *dict.fromkeys(r.id for r in made if r.category in _DIGESTS and "coding" in r.tags and r.id not in to_erase)
    ]
    gone = dict.fromkeys(chain(to_erase, digests, *map(snapshot.attached_ids, [*to_erase, *digests])))
    derived = [id for id in _made_from(snapshot, gone) if id not in gone]
    history.carry_out_announced(draft, gone)
    for id in gone:
        draft.blanks.update(step.ref for step in changes.steps(snapshot, id))
        draft.hide(id, "erased")
    entity_records.unlink(draft, entity_records.keys_among(snapshot, ids))
    result["erased"] = True
    result["also_erased"] = paging.first_within([*superseded, *digests], _LIST_CHARS)
    result["derived"] = paging.first_within(derived, _LIST_CHARS)
    _add_list_notice(result, "The versions that it superseded go too", superseded)
    _add_list_notice(result, "The session digests that were made from it go too", digests)
    _add_list_notice(result, "These were made from it, or name it, and they or their history may repeat it", derived)
    return Erased({f"{snapshot.namespace}/{id}" for id in gone}, texts, literal)


async def finish(memory: "Memory", namespace: str | None, erased: Erased, result: Deleted) -> None:
    """Wipe the store's files, and name every other place that the caller may read and that may hold the text."""
    try:
        if result["deleted"] and not result.get("dry_run") and not await memory.store.finish_erasures():
            add_notice(result, "Another process is reading the store, so its last copy is wiped when that read ends.")
    except StoreError as error:
        reason = memory._explain(error)
        add_notice(result, f"The text is not wiped from the store's files yet, and will be once it can: {reason}")
    try:
        _report_remnants(await _find_remnants(memory, erased), namespace, erased, result)
        if memory.grant is None and (result["deleted"] or erased.literal):
            await _report_files(memory, erased, result)
    except StoreError as error:
        add_notice(result, f"Other copies could not be looked for: {memory._explain(error)}")


async def readable_namespaces(memory: "Memory") -> list[str]:
    found = []
    for name in memory.grant.namespaces if memory.grant else await memory.store.namespaces():
        with suppress(AccessDenied):
            found.append(memory.resolve_namespace(name))
    return found


def _with_superseded(snapshot: Snapshot, ids: Sequence[str]) -> dict[str, None]:
    to_erase, pending = dict.fromkeys(ids), list(ids)
    while pending:
        for earlier, _ in snapshot.predecessors(pending.pop()):
            # One that has been brought back is a memory of its own again.
            if earlier not in to_erase and snapshot.get(earlier) is None:
                to_erase[earlier] = None
                pending.append(earlier)
    return to_erase


def _made_from(snapshot: Snapshot, ids: Collection[str]) -> list[str]:
    quotes: set[str] = set()
    keys = set()
    for record in _revisions(snapshot, ids):
        # Facts from one message each hold all of it, so they repeat one another too.
        quotes.update(writer.quotes(record.content), writer.quotes(record.source or ""))
        if record.kind == "entity":
            keys.add(record.key)
    made = snapshot.labelled("derived_from", *ids, past_too=True)
    made += snapshot.labelled("quote", *quotes, past_too=True)
    made += snapshot.labelled("target", *keys, past_too=True)
    return list(dict.fromkeys(record.id for record in made if record.kind in MEMORY_TYPES))


def _revisions(snapshot: Snapshot, ids: Collection[str]) -> Iterator[Record]:
    for id in ids:
        yield from (revision.record for revision in snapshot.revisions(id) if revision.record)


async def _find_remnants(memory: "Memory", erased: Erased) -> list[_Remnant]:
    wanted = [_ErasedText(content) for content in erased.texts] if len(erased.texts) <= _MOST_TEXTS else []
    words = set[str]().union(*(each.words for each in wanted))
    if not words and not erased.literal:
        return []
    candidates: list[tuple[_Remnant, set[str]]] = []
    total = 0
    for name in await readable_namespaces(memory):
        found, count = await memory.store.read(name, partial(_candidates, erased, words))
        candidates += found
        total += count
    by_record: dict[tuple[str, str], set[str]] = {}
    for remnant, held in candidates:
        by_record.setdefault(remnant[:2], set()).update(held)
    counts = Counter(chain.from_iterable(by_record.values()))
    # With `matching`, the caller has said which words matter.
    rare = set[str]() if erased.literal else _rare_words(counts, total)
    remnants: dict[tuple[str, str], _Remnant] = {}
    for remnant, held in sorted(candidates, key=lambda candidate: not candidate[0].is_literal):
        is_message = remnant.kind == "episodic"
        if remnant.is_literal or any(
            each.is_repeated_in(held, counts, total, is_message=is_message) for each in wanted
        ):
            remnants.setdefault(remnant[:2], remnant)
    for remnant, held in candidates:
        if held & rare and remnant.kind not in _NOT_MEMORIES:
            remnants.setdefault(remnant[:2], remnant._replace(is_doubtful=True))
    return list(remnants.values())


def _rare_words(counts: Counter[str], total: int) -> set[str]:
    """The rarest of the words that say something of a subject, for as long as they name few of the `total` records."""
    most = min(max(_FEW, total * _RARE_SHARE), _MOST_RECORDS_WITH_RARE_WORD)
    room = min(max(2 * _FEW, total * _NAMED_SHARE), _NAMED)
    found = set()
    for word in sorted(counts, key=lambda word: (counts[word], -len(word), word)):
        is_plain = word in english.FILLER or english.TIME_WORD.match(word) or english.PREFERENCE.match(word)
        is_long_enough = len(word) > 2 or text.is_unspaced(word)
        if is_long_enough and not is_plain and word not in text.STOP_WORDS and counts[word] <= min(most, room):
            found.add(word)
            room -= counts[word]
    return found


def _candidates(erased: Erased, words: set[str], snapshot: Snapshot) -> tuple[list[tuple[_Remnant, set[str]]], int]:
    """The revisions that hold the literal text or any of these words, and how many revisions there are."""
    found, count = [], 0
    for when, records in (("", snapshot.stream(_WITH_TEXT)), ("deleted or earlier ", snapshot.past())):
        for record in records:
            if record.kind not in _WITH_TEXT.kinds or f"{snapshot.namespace}/{record.id}" in erased.ids:
                continue
            count += 1
            field = erased.literal.field_in(record) if erased.literal else None
            held = words.intersection(text.words(" ".join(texts_of(record)))) if words else set()
            if field or held:
                label = when + _label(record, field)
                found.append(
                    (_Remnant(snapshot.namespace, original_of(record.id), record.kind, label, bool(field)), held)
                )
    return found, count


def _label(record: Record, field: str | None) -> str:
    if record.kind in _NOT_MEMORIES:
        return "saved session's name" if record.kind == "session" else "checkpoint"
    if field not in (None, "content"):
        return str(field)
    if record.kind == "entity":
        return "whole entity"
    if record.role:
        return "message"
    if record.category in _DIGESTS:
        return "session digest"
    return field or "memory"


def _report_remnants(remnants: Sequence[_Remnant], namespace: str | None, erased: Erased, result: Deleted) -> None:
    """Name them only by id, because the reply may be saved where the text must not be."""
    by_namespace: dict[str, list[_Remnant]] = {}
    for remnant in sorted(remnants, key=lambda remnant: remnant.namespace != namespace):
        by_namespace.setdefault(remnant.namespace, []).append(remnant)
    here = [each.id for each in by_namespace.get(namespace or "", ()) if each.is_literal or not erased.literal]
    if here:
        result["still_held"] = paging.first_within(here, _LIST_CHARS)
    room = _NAMED
    for name, found in list(by_namespace.items())[:_NAMESPACES_NAMED]:
        where = f"--namespace {shlex.quote(name)}"
        others = [each for each in found if each.kind in _NOT_MEMORIES]
        doubtful = [each for each in found if each.is_doubtful]
        entities = [each for each in found if each.kind == "entity" and not each.is_doubtful]
        memories = [each for each in found if each.kind not in (*_NOT_MEMORIES, "entity") and not each.is_doubtful]
        # Erasing a message or a successor takes these along, and the command would then not find them.
        memories.sort(key=lambda each: not each.label.startswith(("deleted", "session digest")))
        if memories:
            most = max(room, 3)
            room -= len(memories)
            ids = [each.id for each in memories[:most]]
            command = f"keepwell delete {' '.join(ids)} --erase {where}"
            _add_copies(result, f"the namespace {name}", ids, command)
            add_notice(
                result,
                f"In the namespace {name}, these hold the text or its rare words: {_labelled(memories, most)}. "
                f"Check them, then erase each with delete_memory (id, erase, namespace), or all with `{command}`.",
            )
        # These get no ready-made command, because most may be about something else.
        if doubtful:
            add_notice(
                result,
                f"In the namespace {name}, these share a rare word with it: {_labelled(doubtful, _NAMED)}. "
                "Read each, and if it tells the same, erase it with delete_memory (id, erase, namespace).",
            )
        if entities:
            ids = [each.id for each in entities[:3]]
            command = f"keepwell delete {' '.join(ids)} --erase {where}"
            _add_copies(result, f"the namespace {name}", ids, command)
            add_notice(
                result,
                f"In the namespace {name}, these entities hold it too: {_labelled(entities, 3)}. `{command}` destroys "
                "all their observations and relations, so read them first, and store again what should stay.",
            )
        if others:
            command = f"keepwell prune --older-than 0 {where}"
            _add_copies(result, f"the namespace {name}", [each.id for each in others[:3]], command)
            add_notice(
                result, f"In the namespace {name}, delete these too, then run `{command}`: {_labelled(others, 3)}."
            )
    if len(by_namespace) > _NAMESPACES_NAMED:
        add_notice(result, f"So do memories in {len(by_namespace) - _NAMESPACES_NAMED:,} more namespaces.")
    if namespace and any(each.is_literal and each.kind in MEMORY_TYPES for each in remnants):
        add_notice(
            result, "The same `keepwell delete` with --erase --everywhere --all-namespaces takes all that match."
        )


async def _report_files(memory: "Memory", erased: Erased, result: Deleted) -> None:
    folders = await sync_state.folders(memory.store)
    for folder in folders:
        _add_copies(result, f"the sync folder {folder}", [], sync_state.command_for(folder))
    if folders and result["deleted"]:
        commands = " and ".join(f"`{sync_state.command_for(folder)}`" for folder in folders)
        add_notice(result, f"It leaves the sync folders and the other machines once you run {commands}, and they sync.")
    if folders and erased.literal:
        if not result.get("dry_run"):
            await sync_state.note_prune(memory.store)
        add_notice(
            result,
            "This machine cannot look through text that it has pruned or never received. Other machines may hold some, "
            f"as may their files in {', '.join(folders)}; run this erase with --everywhere on each, and sync.",
        )
    backups = await read(memory.store)
    if backups:
        result["backups"] = backups
        for backup in backups:
            _add_copies(result, f"the backup {backup}", [], delete_command([backup]))
        add_notice(result, erase_notice(backups))


def _add_copies(result: Deleted, where: str, ids: list[str], command: str) -> None:
    copies: Copies = {"where": where, "ids": ids, "command": command}
    result.setdefault("copies", []).append(copies)


def _labelled(remnants: Sequence[_Remnant], most: int) -> str:
    return join_names([f"{each.id} ({each.label})" for each in remnants], most)


def _add_list_notice(result: Deleted, what: str, names: list[str]) -> None:
    if names:
        add_notice(result, f"{what}: {join_names(names, _NAMED)}.")
