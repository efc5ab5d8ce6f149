"""Claude Code's transcripts, stored as its hook stores them."""

from collections.abc import Iterator

from keepwell.importers import transcripts
from keepwell.importers.fields import Fields, Shape
from keepwell.importers.items import Item
from keepwell.importers.messages import Conversation

_FORMAT = "claude-code"
_READ = ("type", "message", "uuid", "sessionId", "cwd", *transcripts.NOT_SPEECH)


def _matches(record: Fields) -> bool:
    return record.has("sessionId", "type") or record.has("leafUuid") or record.get("type") == "file-history-snapshot"


def _read(record: Fields) -> Iterator[Item]:
    turn = transcripts.turn_of({name: record.get(name) for name in _READ})
    if turn:
        conversation = Conversation(
            _FORMAT, turn.session or record.file.path.stem, metadata=record.pick("cwd", "gitBranch")
        )
        yield from conversation.message(record.where, turn.role, turn.content, turn.uuid, record.time("timestamp"))


SHAPE = Shape(_FORMAT, _matches, _read)
