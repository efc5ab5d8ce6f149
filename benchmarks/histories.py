"""Long conversations as memories to store and questions to ask. `docs/benchmarks.md` gives the files' form."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

KINDS = ("turns", "facts")
OFF_TOPIC = (Path(__file__).with_name("data") / "off-topic.txt").read_text("utf-8").splitlines()


class Item(NamedTuple):
    # The arguments of store_memory.
    arguments: dict[str, Any]
    covers: frozenset[str]


class Question(NamedTuple):
    text: str
    evidence: frozenset[str]
    as_of: str | None
    # A question about a whole period has more evidence than ten hits can cover.
    most: int

    def recall(self, hits: list[frozenset[str]]) -> float:
        return len(self.evidence & frozenset().union(*hits[:10])) / min(len(self.evidence), self.most)


class Conversation(NamedTuple):
    name: str
    items: dict[str, list[Item]]
    questions: list[Question]
    unanswerable: list[str]


class History(NamedTuple):
    """One conversation, stored in one way."""

    # The data set, and the kind if it is not turns.
    title: str
    conversation: Conversation
    items: list[Item]


def load(path: Path) -> list[Conversation]:
    data = json.loads(path.read_text("utf-8"))
    conversations = data["conversations"] if isinstance(data, dict) else data
    title = path.stem.partition("-")[0]
    return [_conversation(title, number, conversation) for number, conversation in enumerate(conversations)]


def load_all(paths: Iterable[Path]) -> list[History]:
    found = []
    for conversation in (conversation for path in paths for conversation in load(path)):
        title = conversation.name.partition("-")[0]
        found.append(History(title, conversation, conversation.items["turns"]))
        if conversation.items["facts"]:
            found.append(History(f"{title} facts", conversation, conversation.items["facts"]))
    return found


def _conversation(title: str, number: int, conversation: dict[str, Any]) -> Conversation:
    turns = [
        Item(
            {
                "content": f"{turn['speaker']}: {turn['text']}",
                "memory_type": "episodic",
                "author": turn["speaker"],
                "session": str(turn["session"]),
                "occurred_at": turn["time"],
            },
            frozenset([turn["id"]]),
        )
        for turn in conversation["turns"]
    ]
    facts = [
        Item({"content": fact["text"], "occurred_at": fact["time"]}, frozenset(fact["evidence"]))
        for fact in conversation.get("facts", ())
    ]
    questions = [_question(title, asked) for asked in conversation["questions"]]
    items = {"turns": turns, "facts": facts}
    return Conversation(f"{title}-{number}", items, questions, conversation.get("unanswerable", []))


def _question(title: str, asked: dict[str, Any]) -> Question:
    as_of, most = asked.get("asked_at"), len(asked["evidence"])
    if title == "longmemeval":
        # Its times within a day are not in order.
        as_of = f"{as_of[:10]}T23:59:59Z"
    if title == "temporal":
        most = 10
    return Question(asked["question"], frozenset(asked["evidence"]), as_of, most)
