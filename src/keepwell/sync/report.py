"""What one sync did."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from keepwell import credentials, text, times
from keepwell.results import add_notice
from keepwell.sync.folder import File, Machine
from keepwell.sync.receiving import Receiver
from keepwell.sync.results import SyncConflict, Synced

_SHOWN_CHARS = 300


class Report:
    def __init__(self) -> None:
        self.sent: set[tuple[str, str]] = set()
        self.undo: list[tuple[str, str]] = []
        self.notices: list[str] = []
        # It heard from some machine for the first time.
        self.is_first = False
        # What goes on being wrong until the user acts.
        self.problems: list[str] = []
        self._counts: Counter[str] = Counter()
        self._conflicts: dict[tuple[str, str], SyncConflict] = {}
        self._waiting: dict[str, list[str]] = {}
        self._refused: list[str] = []

    @property
    def has_received_erasures(self) -> bool:
        return self._counts["erased"] > 0

    @property
    def has_added(self) -> bool:
        return self._counts["added"] > 0

    def add(self, receiver: Receiver, counts: Counter[str]) -> None:
        """Call it with the draft that was committed, while its snapshot is open."""
        draft = receiver.draft
        namespace = draft.snapshot.namespace
        self._counts += counts
        if counts["added"] or counts["changed"] or counts["removed"]:
            self.undo.append((namespace, draft.undo))
        for id, loss in receiver.conflicts.items():
            winner = draft.get(id)
            self._conflicts[namespace, id] = {
                "namespace": namespace,
                "id": id,
                "outcome": "kept" if winner else "deleted",
                "content": _shown(winner.content) if winner else None,
                "other": _shown(loss.record.content),
            }

    def extend(self, other: "Report") -> None:
        """Take in the report of one commit."""
        self._counts += other._counts
        self._conflicts |= other._conflicts
        self.undo += other.undo
        self.notices += other.notices

    def wait_for(self, file: File, reason: str) -> None:
        """Note a file that could not be used whole."""
        self._waiting.setdefault(reason, []).append(file.name)

    def refuse(self, files: Sequence[File], problem: str) -> None:
        """Note files that are not to be trusted."""
        self._refused += [file.name for file in files]
        self.problems.append(problem)

    def waiting_notices(self) -> list[str]:
        notices = []
        for reason, names in self._waiting.items():
            more = f" and {len(names) - 1:,} more" if names[1:] else ""
            notices.append(f"Left for the next sync: {names[0]}{more}. {reason}")
        return notices

    def result(self, folder: str, others: Sequence[Machine], *, is_encrypted: bool) -> Synced:
        """The totals, with a notice for each kind of trouble."""
        result: Synced = {
            "status": "ok",
            "folder": folder,
            "encrypted": is_encrypted,
            "first": self.is_first,
            "sent": len(self.sent),
            "added": self._counts["added"],
            "changed": self._counts["changed"],
            "removed": self._counts["removed"],
            "erased": self._counts["erased"],
            "conflicts": list(self._conflicts.values()),
            "namespaces": list(dict.fromkeys(namespace for namespace, _ in self.undo)),
            "undo": self.undo[0][1] if len(self.undo) == 1 else None,
            "undo_steps": [{"namespace": namespace, "undo": token} for namespace, token in self.undo],
            "machines": [
                {"name": other.name, "id": other.id, "last_heard": times.show(other.heard) if other.heard else None}
                for other in others
            ],
            "waiting": list(chain(self._refused, *self._waiting.values())),
        }
        add_notice(result, *self.problems, *self.waiting_notices(), *self.notices)
        return result


def _shown(content: str) -> str:
    return text.shorten(credentials.removed(content), _SHOWN_CHARS)
