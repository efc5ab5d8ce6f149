"""Each tool's result as compact text that is complete by itself, because some clients show a model nothing else."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from keepwell import times
from keepwell.keys import compact_json
from keepwell.results import NOTHING_TO_UNDO

Values = Mapping[str, Any]

_HIT_LABELS = (
    "score",
    "namespace",
    "topic",
    "pinned",
    "written_by",
    "author",
    "role",
    "session",
    "category",
    "tags",
    "quality",
    "confirmed_at",
    "expires_at",
    "metadata",
)


def render(tool: str, result: Values) -> str:
    if result["status"] != "ok":
        return str(result["message"])
    lines = [_RENDERERS[tool](result)]
    cursor = result.get("next_cursor")
    if cursor:
        lines.append(f"There are more; pass cursor {cursor}")
    if result.get("undo") not in (None, NOTHING_TO_UNDO):
        lines.append(f"To undo, restore the checkpoint {result['undo']}")
    notice = result.get("notice")
    if notice:
        lines.append(_indented(f"Note: {notice}"))
    return "\n".join(lines)


def hit_line(hit: Values) -> str:
    """A hit as a model should read it: what must not be missed comes before its text."""
    shown = {**hit, "score": round(hit["score"], 2) if hit["score"] < 1 else None}
    labels = [_moment(hit["occurred_at"]), hit["memory_type"], *when(hit), *_labelled(shown, _HIT_LABELS)]
    line = f"[{hit['id']}] {_warnings(hit)}{hit['content']} ({', '.join(labels)})"
    if "replaces" in hit:
        line += f"\nreplaces {_similar(hit['replaces'])}"
    line = _indented(line)
    if hit.get("signals"):
        line += "\n    " + ", ".join(f"{name} {share:+.2f}" for name, share in hit["signals"].items() if share)
    return line


def when(marks: Values) -> list[str]:
    """What a memory's fields say of its time and of what follows it."""
    start, end = (_stated(marks.get(name)) for name in ("starts_at", "ends_at"))
    notes = []
    if marks.get("repeats"):
        first = f"next {_stated(marks['next_at'])}" if "next_at" in marks else f"from {start}"
        notes.append(f"{marks['repeats']}, {first}" + f", until {end}" * bool(end))
    elif start and start == end:
        notes.append(f"on {start}")
    elif start or end:
        notes.append(" ".join([f"from {start}"] * bool(start) + [f"until {end}"] * bool(end)))
    if marks.get("names_day"):
        notes.append(f"names the day {marks['names_day']}")
    if marks.get("later"):
        notes.append(f"see the later {marks['later']}")
    if marks.get("will_be_replaced_by"):
        notes.append(f"holds until {marks['will_be_replaced_by']} replaces it on {_stated(marks['replaced_at'])}")
    return notes


def question_lines(finding: Values) -> str:
    return _indented("\n".join([f"{finding['kind']}: {finding['reason']}", *map(_similar, finding["memories"])]))


def _finding(finding: Values) -> str:
    lines = [question_lines(finding)]
    for answer in finding["answers"]:
        arguments = ", ".join(f"{name}={compact_json(value)}" for name, value in answer["arguments"].items())
        lines.append(_indented(f"  - {answer['label']}: {answer['tool']}({arguments})"))
    return "\n".join(lines)


def _warnings(hit: Values) -> str:
    warnings = ""
    if hit.get("outdated_by"):
        warnings += f"(superseded by {hit['outdated_by']}) "
    if hit.get("truncated") and "…" in (hit["content"][:1], hit["content"][-1:]):
        warnings += "(part of a longer text) "
    if hit.get("passed"):
        warnings += "(passed: its time is over) "
    return warnings


def _moment(time: str) -> str:
    """To the minute on the user's clock, or just the day if that is all that was given."""
    if time.endswith("T00:00:00Z"):
        return time[:10]
    return _stated(time)


def _stated(time: str | None) -> str:
    if not time or "T" not in time:
        return time or ""
    return times.local(datetime.fromisoformat(time)).isoformat(timespec="minutes").replace("+00:00", "Z")


def _indented(text: str) -> str:
    """Later lines are indented, so that a memory cannot pose as further results."""
    return "\n  ".join(text.splitlines())


def _labelled(values: Values, names: Iterable[str]) -> list[str]:
    given = [(name, values[name]) for name in names if name in values]
    return [
        f"{name} {v if isinstance(v, str) else compact_json(v)}"
        for name, v in given
        if v is not False and v not in (None, [], {})
    ]


def _listed(heading: str, lines: Iterable[str], otherwise: str = "") -> str:
    body = [_indented(line) for line in lines]
    if body:
        return "\n".join(filter(None, [heading, *body]))
    return otherwise or heading


def _count(number: int, one: str = "memory", many: str = "memories") -> str:
    return f"{number:,} {one if number == 1 else many}"


def _briefs(briefs: Iterable[Values]) -> list[str]:
    return [f"[{brief['id']}] {brief['content']}" for brief in briefs]


def _stored(result: Values) -> str:
    line = f"Stored as {result['id']}." if result["created"] else f"Already stored as {result['id']}."
    line += "".join(f" When: {note}." for note in when(result))
    lines = [_listed(f"{line} Nearest current facts:", map(_similar, result["similar"]), line)]
    shown = {similar.get("topic") for similar in result["similar"]}
    if topics := [topic for topic in result.get("topics", ()) if topic not in shown]:
        lines.append(_indented(f"Topics in use near it: {compact_json(topics)}"))
    return "\n".join(lines)


def _similar(similar: Values) -> str:
    labels = [_moment(similar["occurred_at"])[:10], *when(similar), *_labelled(similar, ("topic", "written_by"))]
    return f"[{similar['id']}] {similar['content']} ({', '.join(labels + ['pinned'] * ('pinned' in similar))})"


def _searched(result: Values) -> str:
    lines = list(map(hit_line, result["results"]))
    if result.get("filtered_by"):
        lines.append("No memories found with these filters.")
    elif not lines:
        is_expired = "include_expired" in result.get("notice", "")
        lines.append("No current memories found." if is_expired else "No memories found; nothing stored matches this.")
    if result.get("nearest"):
        lines += [
            "These do not match, but are the nearest; use one only if it plainly applies:",
            *map(hit_line, result["nearest"]),
        ]
    if "why_not" in result:
        lines.append(result["why_not"])
    return "\n".join(lines)


def _context(result: Values) -> str:
    block = result["context"] or "No memories to give as context."
    if result.get("topics"):
        return f"{block}\nTopics in use: {_indented(compact_json(result['topics']))}"
    return str(block)


def _reviewed(result: Values) -> str:
    counts = ", ".join(f"{count:,} {kind}" for kind, count in result["counts"].items() if count)
    if not counts:
        return "Nothing to settle."
    return "\n".join(
        [
            f"Questions: {counts}. Nothing has changed; make one call for each that you are sure of.",
            *map(_finding, result["findings"]),
        ]
    )


def _memory(memory: Values, leave_out: Iterable[str] = ()) -> str:
    labels = _labelled(memory, [name for name in memory if name not in ("id", "content", "deleted", *leave_out)])
    return _indented(f"[{memory['id']}] {memory['content']}") + "\n" + _indented(", ".join(labels))


def _fetched(result: Values) -> str:
    def change(entry: Values) -> str:
        content = "(as above)" if entry["content"] == result["memory"]["content"] else entry["content"]
        who = "".join(f", {label}" for label in _labelled(entry, ("written_by", "changed_by", "via")))
        return f"{entry['revision']}. {entry['at']} {entry['change']}{who}: {content}"

    parts = [_memory(result["memory"]), _listed("History:", map(change, result["history"]))]
    for side in ("before", "after"):
        if result.get(side):
            parts += [f"Messages {side} it:", *map(hit_line, result[side])]
    return "\n".join(parts)


def _deleted(result: Values, one: str = "memory", many: str = "memories") -> str:
    if result.get("dry_run"):
        heading = f"Would {'erase' if result.get('erased') else 'delete'} {_count(result['deleted'])}; nothing changed."
        shown = {brief["id"] for brief in result["preview"]}
        others = [id for id in result["ids"] if id not in shown]
        return _listed(heading, [*_briefs(result["preview"]), *([f"Also: {', '.join(others)}"] if others else [])])
    verb = "Erased for good" if result.get("erased") else "Deleted"
    return f"{verb} {_count(result['deleted'], one, many)}{': ' * bool(result['ids'])}{', '.join(result['ids'])}."


def _deleted_in_all(result: Values) -> str:
    lines = [_deleted(result)]
    for namespace, ids in result["by_namespace"].items():
        lines.append(f"In {namespace}: {_count(len(ids))}.")
        if namespace in result["undo_by_namespace"]:
            token = result["undo_by_namespace"][namespace]
            lines[-1] += f" To undo: keepwell checkpoint restore {token} --namespace {shlex.quote(namespace)}"
    return "\n".join(lines)


def _checkpoint(checkpoint: Values) -> str:
    labels = [checkpoint["created_at"], *_labelled(checkpoint, ("files", "expires_at"))]
    return f"[{checkpoint['id']}] {checkpoint['name']} ({', '.join(labels)})"


def _restored(result: Values) -> str:
    counts = f"{result['added']} added, {result['removed']} removed, {result['changed']} changed"
    heading = f"A restore would leave {counts}; nothing changed." if result.get("dry_run") else f"Restored: {counts}."
    lines = [f"{item['change']}: [{item['id']}] {item['content']}" for item in result.get("preview", ())]
    return _listed(heading, [*lines, *(f"file: {path}" for path in result.get("files", ()))])


def _entity(entity: Values) -> str:
    relations = [f"{relation['type']} -> {relation['target']}" for relation in entity["relations"]]
    labels = _labelled(
        {**entity, "relations": relations}, ("entity_type", "attributes", "observations", "relations", "written_by")
    )
    return "; ".join([f"[{entity['id']}] {entity['name']}", *labels])


def _session(session: Values) -> str:
    return "; ".join([session["session"], *_labelled(session, ("saved_at", "summary", "topics"))])


def _resumed(result: Values) -> str:
    counts = f"{_count(len(result['messages']), 'message', 'messages')}, {result['restored']} short-term items back"
    return _listed(f"Resumed {_session(result)} ({counts})", list(map(_message, result["messages"])))


def _message(message: Values) -> str:
    speaker = " ".join(filter(None, [message["role"], message.get("author")]))
    if message.get("written_by"):
        speaker += f" (written by {message['written_by']})"
    return f"{speaker}: {message['content']}"


def _compressed(result: Values) -> str:
    if not result["compressed"]:
        return "Nothing to compress."
    return _indented(f"Compressed {_count(result['compressed'])} into [{result['id']}] {result['summary']}")


def _extracted(memory: Values) -> str:
    labels = _labelled(memory, ("category", "topic", "importance", "supersedes"))
    state = "not stored" if "id" not in memory else memory["id"] if memory["created"] else f"{memory['id']}, known"
    similar = [f"similar: {_similar(other)}" for other in memory.get("similar", ())]
    return "\n".join([f"[{state}] {memory['content']} ({', '.join(labels)})", *similar])


def _stats(result: Values) -> str:
    types = ", ".join(f"{count:,} {name}" for name, count in result["by_type"].items())
    lines = _labelled(result, ("namespace", "expired", "sessions", "checkpoints", "embedder", "store"))
    return _listed(f"{_count(result['total'])}: {types}", lines)


def _pruned(result: Values) -> str:
    free, delete = ("Would free", "delete") if result["dry_run"] else ("Freed", "deleted")
    return (
        f"{free} {_count(result['freed'], 'old revision', 'old revisions')} and {delete} {result['expired']} expired."
    )


_RENDERERS: dict[str, Callable[[Values], str]] = {
    "store_memory": _stored,
    "search_memory": _searched,
    "get_memory": _fetched,
    "update_memory": lambda r: f"Updated {_memory(r['memory'], leave_out=('created_at', 'updated_at', 'stated_at'))}",
    "delete_memory": _deleted,
    "erase_memories": _deleted,
    "delete_in_all_namespaces": _deleted_in_all,
    "move_memories": lambda r: f"Moved {_count(r['moved'])} to {r['namespace']}: {', '.join(r['ids'])}.",
    "get_context": _context,
    "review_memory": _reviewed,
    "settle_findings": lambda r: f"Settled {_count(r['settled'], 'finding', 'findings')}.",
    "create_checkpoint": lambda r: _indented(f"Created the checkpoint {_checkpoint(r)}"),
    "list_checkpoints": lambda r: _listed("", map(_checkpoint, r["checkpoints"]), "No checkpoints."),
    "restore_checkpoint": _restored,
    "delete_checkpoint": lambda r: _deleted(r, "checkpoint", "checkpoints"),
    "store_entity": lambda r: f"{'Stored the entity as' if r['created'] else 'Merged into the entity'} {r['id']}.",
    "get_entities": lambda r: _listed("", map(_entity, r["entities"]), "No entities found."),
    "delete_entity": lambda r: _deleted(r, "entity", "entities"),
    "add_messages": lambda r: f"Added {_count(r['count'], 'message', 'messages')} to the session {r['session']}.",
    "save_session": lambda r: f"Saved {r['session']}: {r['count']} new messages, {r['buffered']} short-term items.",
    "resume_session": _resumed,
    "list_sessions": lambda r: _listed("", map(_session, r["sessions"]), "No sessions."),
    "delete_session": lambda r: _deleted(r, "item", "items"),
    "summarize_session": lambda r: _indented("; ".join([f"[{r['id']}] {r['summary']}", *_labelled(r, ["topics"])])),
    "compress_memory": _compressed,
    "extract_memories": lambda r: _listed("", map(_extracted, r["memories"]), "Nothing worth remembering."),
    "memory_stats": _stats,
    "clear_memory": _deleted,
    "memory_command": lambda r: str(r["text"]),
    "prune": _pruned,
    "reindex": lambda r: f"The index is complete; embedded {_count(r['embedded'], 'passage', 'passages')}.",
}
