"""Cutting a reply down to what a model can read. What matters least goes first."""

from collections.abc import Iterable
from typing import Any

from keepwell import limits, text
from keepwell.keys import compact_json
from keepwell.operations import caps
from keepwell.prompts import replies
from keepwell.results import Commanded, Extracted, add_notice

_FOR_THE_NOTICE = 600
_SHORTEST = 160
_LONGEST_FIELD = 600
_ESSENTIAL = ("id", "content", "memory_type", "deleted")


def fit_memory(tool: str, result: Any, most: int) -> None:
    """The result and its text together stay within `most` characters, and a notice says how to get the rest."""
    needed = _size(tool, result)
    if needed <= most:
        return
    memory = result["memory"]
    lists = [result.get(name, []) for name in ("history", "before", "after")]
    history, before, after = lists

    def is_too_long() -> bool:
        return _size(tool, result) > most - _FOR_THE_NOTICE

    shorten_all(history[:-1], 2_000)
    shorten_all([entry for entry in history if entry["content"] == memory["content"]], _SHORTEST)
    length = most // 2
    while is_too_long() and length > _SHORTEST:
        length = max(length * 2 // 3, _SHORTEST)
        shorten_all([*history, *before, *after], length)
    while is_too_long() and len(history) + len(before) + len(after) > 3:
        del history[: len(history) // 2], before[: len(before) // 2], after[(len(after) + 1) // 2 :]
    for name in sorted(memory.keys() - _ESSENTIAL, key=lambda name: -len(compact_json(memory[name]))):
        if len(compact_json(memory[name])) > most // 20 and is_too_long():
            memory[name] = (
                text.shorten(memory[name], _SHORTEST) if isinstance(memory[name], str) else type(memory[name])()
            )
            memory["truncated"] = True
    length = min(len(memory["content"]), most // 2)
    while is_too_long() and length > _SHORTEST:
        length = max(length * 9 // 10, _SHORTEST)
        shorten_all([memory], length)
    add_notice(result, f"This reply is cut to fit; get_memory with max_chars {2 * needed + 1_000} gives all of it.")


def fit_extracted(result: Extracted) -> None:
    """Show only the facts that fit."""
    found = result["memories"]
    shortened = ({**memory, "content": caps.shortened(memory["content"])} for memory in found)
    if caps.fill("extract_memories", result, "memories", shortened) < len(found):
        add_notice(result, f"Only the first of {len(found):,} facts are shown; search_memory with no query lists them.")


def fit_command(result: Commanded) -> None:
    """A command's reply holds its text twice, and its data."""
    if _size("memory_command", result) <= limits.REPLY_CHARS:
        return
    result["text"] = caps.shortened(result["text"], limits.REPLY_CHARS // 3)
    kept = result["result"].items()
    result["result"] = {name: value for name, value in kept if len(compact_json(value)) <= _LONGEST_FIELD}
    add_notice(result, "This reply is cut to fit; the tool that the command stands for gives the rest in pages.")


def shorten_all(entries: Iterable[Any], length: int) -> None:
    for entry in entries:
        if len(entry["content"]) > length:
            entry["content"], entry["truncated"] = text.shorten(entry["content"], length), True


def _size(tool: str, result: Any) -> int:
    return len(compact_json(result)) + len(replies.render(tool, result))
