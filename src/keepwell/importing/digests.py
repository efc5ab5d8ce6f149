"""Summarising a coding session as records: its digest, and the commands that failed in it.

Capture and import both use this, so they store the same records. It relies on the structure of the transcript, never on
its wording.
"""

import re
from collections import Counter
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from keepwell.importing import failures, items
from keepwell.importing.failures import Failure
from keepwell.importing.items import ChatMessage
from keepwell.importing.messages import MessageFinder, fit_to_keep
from keepwell.importing.transcripts.reader import END_OF_REPLY, ToolCall
from keepwell.keys import digest
from keepwell.language import text
from keepwell.model import Record
from keepwell.operations.session_records import FAILURE_CATEGORY, SUMMARY_CATEGORY
from keepwell.storage.draft import Draft

# Hooks show a memory of the global namespace only if it has this tag.
CODING_TAG = "coding"
# A commit is labelled by when it was made, so that it is not taken to hold other work.
COMMIT_LABELS = (_COMMIT_OF_WORK, _EARLIER_COMMIT, _LATER_COMMIT) = ("Commit", "Earlier commit", "Later commit")
_REQUEST_WORDS, _REQUEST_CHARS = 4, 120
_FOLLOW_UPS, _FOLLOW_UP_CHARS = 3, 50
_OUTCOME_CHARS, _REMARK_CHARS, _ENDING_CHARS = 500, 240, 120
# Replies of this length count as equally full. Of two, the later wins, because it may correct the earlier.
_FULL_REPLY = 120
_MOST_EDITED, _FILES_KEPT = 3, 20

_HEADING = re.compile(r"#{1,6} +(\S.*)")
_CODE_BLOCK = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.DOTALL | re.MULTILINE)
_NOT_PROSE = re.compile(r"#{1,6} |[-|: ]{3,}$")
_BULLET = re.compile(r"^(?:[-*•]|\d{1,2}\.) +")
# A short sentence that only announces a list.
_LEAD_IN = re.compile(r"(?:^|(?<=[.!]) )(?:[\w'’]+ ){1,7}\w+:$")
# Code comes first, so that stars inside it stay.
_BOLD = re.compile(r"(`[^`\n]*`)|(?<![\w/*])\*\*(?=[\w`\"])([^\n]{1,200}?)\*\*(?![\w/*])")
_COMMIT = re.compile(r"\bgit(?: -[cC] \S+)* (?:commit|revert)\b(?![^\n]*--dry-run)")
_COMMITTED = re.compile(r"^\[[^\]\n]{1,200} ([0-9a-f]{7,40})\] (.+)$", re.MULTILINE)
_FAILED = re.compile(r"^\W*(?:error|fatal|failed)\b", re.IGNORECASE | re.MULTILINE)
_COMMIT_MESSAGE = re.compile(r"""<<-? ?['"]?\w+['"]?\n\s*(.+)| -a?m ?(?:"([^"\n$]+)|'([^'\n]+))""")
# The commands that throw away uncommitted edits: to the paths that they name, or else to all.
_DISCARD = re.compile(
    r"git (?:(?:checkout(?: HEAD)?(?: --)?|restore(?:(?: --staged)? --worktree)?(?: --)?)((?: [^\s-]\S*)+)"
    r"|reset --hard(?: \S+)?)"
)
_SCRATCH_FILE = re.compile(r"/\.|/te?mp/", re.IGNORECASE)


class _FinalReply(NamedTuple):
    """The assistant's last message in reply to a prompt."""

    message: ChatMessage
    prompt: ChatMessage | None
    # A file for each edit.
    edits: tuple[str, ...]

    @property
    def weight(self) -> tuple[int, int]:
        return len(self.edits), min(len(self.message.content), _FULL_REPLY)


@dataclass
class Work:
    """What a session has done so far. It takes the messages in order, and keeps only a few of them."""

    session: str
    # Where the session ran, if the client says so outside the transcript.
    folder: str | None = None
    _cwd: str | None = None
    _branch: str | None = None
    _time: datetime | None = None
    _request: ChatMessage | None = None
    _prompt: ChatMessage | None = None
    # The assistant's last message, while it may still be the final reply.
    _ending: ChatMessage | None = None
    _outcome: _FinalReply | None = None
    _last_answer: _FinalReply | None = None
    # The first few prompts after the outcome, and the last. Any of them may have had it undone.
    _follow_ups: tuple[ChatMessage, ...] = ()
    _unanswered_edits: tuple[str, ...] = ()
    _edits: Counter[str] = field(default_factory=Counter)
    _uncommitted: Counter[str] = field(default_factory=Counter)
    _reverted: tuple[str, ...] = ()
    _commit: str = ""
    # The prompt that led to the commit, if it came after the outcome.
    _commit_prompt: ChatMessage | None = None
    _failures: list[Failure] = field(default_factory=list)

    def add(self, messages: Iterable[ChatMessage]) -> None:
        for message in messages:
            self._time = message.occurred_at or self._time
            self._cwd = self._cwd or message.metadata.get("cwd")
            self._branch = message.metadata.get("gitBranch") or self._branch
            for failure in self._open_failures():
                failure.see_message(message)
            if message.role == "user":
                self._end_reply()
                self._follow_ups = (*self._follow_ups[:_FOLLOW_UPS], message)
                # A word such as "continue" carries on the request before it.
                if _is_request(message) or not _is_request(self._prompt):
                    self._prompt = message
            else:
                self._ending = message
                self._note_request()
            for call in message.calls:
                self._add_call(call, message)

    def branch(self) -> "Work":
        """Return a copy that can be added to without changing this one. Closed failures move to the copy."""
        all_failures, self._failures = self._failures, self._open_failures()
        edits, uncommitted = self._edits.copy(), self._uncommitted.copy()
        return replace(self, _edits=edits, _uncommitted=uncommitted, _failures=list(map(copy, all_failures)))

    def save(self, draft: Draft) -> None:
        """Draft the digest and the failures. The messages must be in the store or the draft by now."""
        self._end_reply()
        quotes = _Quotes(draft)
        content = self._describe(quotes)
        if content:
            id = items.imported_id("digest", ascii(self.session))
            self._put(draft, id, content, SUMMARY_CATEGORY, self._time, quotes.ids, {})
        for failure in self._failures:
            quotes, signature = _Quotes(draft), failure.symptom.signature.encode()
            # The id is made from the call's id, so that a fork of the session does not count the failure again.
            id = items.imported_id("failure", ascii(failure.call.id), failure.after.id)
            if not failure.is_ordinary:
                content = failure.describe(prose(quotes.text_of(failure.remark), _REMARK_CHARS))
                content = content.replace(f"{self._cwd}/", "./") if self._cwd else content
                metadata = {"signature": signature, "calls": failure.calls_spent}
                self._put(draft, id, content, FAILURE_CATEGORY, failure.after.created_at, quotes.ids, metadata)
            elif draft.get(id):
                draft.hide(id)

    def _open_failures(self) -> list[Failure]:
        return [failure for failure in self._failures if not failure.is_closed]

    def _note_request(self) -> None:
        if not _is_request(self._request):
            self._request = self._prompt

    def _end_reply(self) -> None:
        if self._ending:
            answer = _FinalReply(self._ending, self._prompt, self._unanswered_edits)
            if self._outcome is None or answer.weight >= self._outcome.weight:
                self._outcome, self._follow_ups, self._commit_prompt = answer, (), None
            self._last_answer, self._ending, self._unanswered_edits = answer, None, ()

    def _add_call(self, call: ToolCall, after: ChatMessage) -> None:
        if call is END_OF_REPLY:
            self._end_reply()
            return
        self._ending = None
        self._note_request()
        for failure in self._open_failures():
            failure.see_call(call)
        if call.succeeded is not False:
            files = tuple(filter(None, map(self._in_project, call.files)))
            self._edits.update(files)
            self._uncommitted.update(files)
            self._unanswered_edits += files
        if call.succeeded and after.metadata.get("cwd") == self._cwd:
            self._revert(self._discarded_by(call.command))
        if _has_committed(call):
            self._uncommitted.clear()
            if not call.is_private and (commit := _commit_in(call)):
                self._commit, self._commit_prompt = commit, next(reversed(self._follow_ups), None)
        if call.succeeded is False and call.command and not call.is_private:
            self._add_failure(call, after)

    def _discarded_by(self, command: str) -> list[str]:
        """The files whose edits a command has thrown away. A stash is not counted, since it can be brought back."""
        paths: list[str] = []
        # Only `&&` shows that each part succeeded, and after a `cd` the paths are not known.
        for part in command.strip().removeprefix(f"cd {self._cwd} && ").split(" && "):
            if part.startswith("cd ") or re.search(r"[;|\n]", part):
                break
            if found := _DISCARD.fullmatch(part):
                paths += [self._in_project(path.strip("'\"")) for path in (found[1] or ".").split()]
        return list(dict.fromkeys(file for path in paths for file in self._uncommitted if _is_within(file, path)))

    def _revert(self, files: list[str]) -> None:
        if not files:
            return
        self._edits -= Counter({file: self._uncommitted.pop(file) for file in files})
        self._reverted = tuple(dict.fromkeys([*files, *self._reverted]))
        self._unanswered_edits = tuple(file for file in self._unanswered_edits if file not in files)
        if self._outcome and self._outcome.edits and self._edits.keys().isdisjoint(self._outcome.edits):
            self._outcome = self._last_answer = None

    def _add_failure(self, call: ToolCall, after: ChatMessage) -> None:
        if failures.names_any(call.output, {path.rpartition("/")[2] for path in self._edits}):
            return
        symptom = failures.symptom_of(call.command, call.output)
        if symptom:
            self._failures.append(Failure(call, symptom, after))

    def _in_project(self, path: str) -> str:
        """Make the path relative to the session's folder. Empty for a client's own file, such as a plan."""
        folder = (self._cwd or self.folder or "").replace("\\", "/").rstrip("/")
        if folder and path.startswith(f"{folder}/"):
            return path.removeprefix(f"{folder}/")
        if folder and re.match(r"/|\w:", path) and _SCRATCH_FILE.search(path):
            return ""
        return path

    def _describe(self, quotes: "_Quotes") -> str:
        outcome, last = self._outcome, self._last_answer
        has_answer = outcome and (_is_request(self._request) or len(outcome.message.content) >= _FULL_REPLY)
        if not (has_answer or self._edits or self._reverted or self._commit):
            return ""
        parts = {"Request": _title(quotes.text_of(self._request))}
        parts["Reverted"] = ", ".join(map(fit_to_keep, self._reverted[:_MOST_EDITED]))
        parts["Reverted"] += ", …" * (len(self._reverted) > _MOST_EDITED)
        if outcome and outcome.prompt is not self._request and _is_request(outcome.prompt):
            parts["Later request"] = _title(quotes.text_of(outcome.prompt))
        files = [fit_to_keep(path) for path, _ in self._edits.most_common(_FILES_KEPT)]
        parts["Edited"] = ", ".join(files[:_MOST_EDITED])
        asked = self._asked_since(quotes) if outcome else ""
        label = _COMMIT_OF_WORK
        if asked and self._commit_prompt:
            label = _LATER_COMMIT
        elif self._uncommitted:
            label = _EARLIER_COMMIT
        ending = {
            "Outcome": prose(quotes.text_of(outcome.message if outcome else None), _OUTCOME_CHARS),
            "Then asked": asked,
        }
        parts |= {**ending, label: self._commit} if label == _LATER_COMMIT else {label: self._commit, **ending}
        if last and last is not outcome and not self._commit:
            parts["Last reply"] = prose(quotes.text_of(last.message), _ENDING_CHARS)
        if not any(parts.values()):
            return ""
        parts |= {"Branch": self._branch or "", "Also edited": ", ".join(files[_MOST_EDITED:])}
        return "\n".join(f"{label}: {' '.join(value.split())}" for label, value in parts.items() if value)

    def _asked_since(self, quotes: "_Quotes") -> str:
        asked = []
        for place, prompt in enumerate(self._follow_ups):
            if place == _FOLLOW_UPS - 1 < len(self._follow_ups) - 1:
                asked.append("…")
            # The commit says all that "commit it" does.
            elif prompt is not self._commit_prompt or _is_request(prompt):
                asked.append(text.shorten(_title(quotes.text_of(prompt)), _FOLLOW_UP_CHARS))
        return "; ".join(filter(None, asked))

    def _put(
        self,
        draft: Draft,
        id: str,
        content: str,
        category: str,
        moment: datetime | None,
        sources: list[str],
        metadata: dict[str, Any],
    ) -> None:
        """Add the record or bring it up to date, unless someone has edited or deleted it."""
        metadata = {**metadata, "checksum": digest(content)[:8], "folder": self.folder or self._cwd or ""}
        fields = {"derived_from": tuple(dict.fromkeys(sources)), "occurred_at": moment or draft.now}
        known = draft.get(id)
        if known is None and not draft.snapshot.revisions(id):
            labels = {"category": category, "session": self.session, "tags": (CODING_TAG,), "metadata": metadata}
            draft.put(Record.new("episodic", content, draft.now, id=id, **labels, **fields), "created")
        elif known and known.metadata.get("checksum") == digest(known.content)[:8]:
            # A resumed session's transcript has only a part of the earlier one.
            is_behind = moment is not None and moment < known.occurred_at
            has_changed = content != known.content or metadata.get("calls", 0) > known.metadata.get("calls", 0)
            if has_changed and not is_behind:
                metadata = {**known.metadata, **metadata}
                draft.put(replace(known, content=content, metadata=metadata, updated_at=draft.now, **fields))  # type: ignore[arg-type]


def parts_of(record: Record) -> dict[str, str]:
    """A digest's or a failure's lines by their labels. A line that someone added has its number for a label."""
    parts = {}
    for number, line in enumerate(record.content.splitlines()):
        label, colon, value = line.partition(": ")
        parts[label if colon else str(number)] = value if colon else line
    return parts


def prose(markdown: str, length: int) -> str:
    """A reply on one line."""
    lines = prose_lines(markdown)
    # The items of a list have no full stops.
    ended = [line + ";" * (line[-1] not in ".!?:;,。|") for line in lines[:-1]]
    return text.shorten(" ".join([*ended, *lines[-1:]]), length)


def prose_lines(markdown: str) -> list[str]:
    """The lines of a reply, without its code blocks, headings, bullets and emphasis."""
    lines = [line.strip() for line in _CODE_BLOCK.sub("", markdown[:20_000]).splitlines()]
    lines = [_BULLET.sub("", line) for line in lines if not _NOT_PROSE.match(line)]
    if len(lines) > 1:
        lines[0] = _LEAD_IN.sub("", lines[0])
    return [_BOLD.sub(lambda found: found[1] or found[2], line) for line in lines if line]


def heading_of(prompt: str) -> str:
    """The title of a pasted plan or issue."""
    headings = filter(None, map(_HEADING.match, prompt.split("\n", 4)[:4]))
    return next((heading[1] for heading in headings if len(heading[1].split()) > 1), "")


class _Quotes:
    """Quotes messages from the store, so that text that was deleted, erased or corrected is not repeated."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.ids: list[str] = []

    def text_of(self, message: ChatMessage | None) -> str:
        found = message and MessageFinder().find(self._draft, message)
        if not found or found.record is None:
            return ""
        self.ids.append(found.id)
        return found.record.content


def _is_request(message: ChatMessage | None) -> bool:
    return message is not None and len(text.words(message.content[:200])) >= _REQUEST_WORDS


def _is_within(file: str, path: str) -> bool:
    # A file outside the session's folder has kept its whole path.
    return bool(path) and not re.match(r"/|\w:", file) and PurePosixPath(file).is_relative_to(path)


def _title(prompt: str) -> str:
    return text.shorten(" ".join((heading_of(prompt) or prompt[: 4 * _REQUEST_CHARS]).split()), _REQUEST_CHARS)


def _has_committed(call: ToolCall) -> bool:
    """A wrapper or a pipe can hide git's status, so without git's own report the output must show no failure."""
    if not (call.succeeded and _COMMIT.search(call.command)):
        return False
    return bool(_COMMITTED.search(call.output)) or not _FAILED.search(call.output)


def _commit_in(call: ToolCall) -> str:
    printed, given = _COMMITTED.search(call.output), _COMMIT_MESSAGE.search(call.command.partition(" commit")[2])
    subject = ""
    if printed:
        subject = f"{printed[1][:7]} {printed[2]}"
    elif given and "nothing to commit" not in call.output:
        subject = given[1] or given[2] or given[3]
    return text.shorten(fit_to_keep(subject), _REQUEST_CHARS)
