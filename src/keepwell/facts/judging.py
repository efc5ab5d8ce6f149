"""Questions about facts, and having a chat model choose among their answers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keepwell import times
from keepwell.prompts import judging as prompt
from keepwell.providers import chat
from keepwell.providers.ports import ChatModel
from keepwell.results import Answer, Finding

BATCH = 20


class FactQuestion(NamedTuple):
    # The earlier memory comes first.
    memories: Sequence[Mapping[str, Any]]
    answers: Sequence[Answer]


def update(label: str, id: str, **arguments: Any) -> Answer:
    """An answer that calls `update_memory`."""
    return {"label": label, "tool": "update_memory", "arguments": {"id": id, **arguments}}


def is_for_model(finding: Finding) -> bool:
    """What is pinned, holds a secret or came out of a sync is for the user to judge."""
    is_pinned = any(memory.get("pinned") for memory in finding["memories"])
    return finding["kind"] != "secret" and not is_pinned and not finding.get("from_sync")


def about_similar(stored: Mapping[str, Any], similar: Sequence[Mapping[str, Any]]) -> list[FactQuestion]:
    """A question for each similar fact in a store's reply, except for pinned ones."""
    stored = {"occurred_at": times.show(times.now()), **stored}
    questions = []
    for other in similar:
        if other.get("pinned"):
            continue
        answers = [
            update("It replaces the other", stored["id"], supersedes=other["id"]),
            update("Both are true", stored["id"], also_true=other["id"]),
        ]
        questions.append(FactQuestion([other, stored], answers))
    return questions


async def ask(model: ChatModel, questions: Sequence[FactQuestion]) -> list[Answer | None]:
    """The model's answer to each. One that is unsure, missing or malformed is None. Raises `ModelError`."""
    asked = prompt.questions(times.local(times.now()).date(), [question.memories for question in questions])
    try:
        verdicts = (await chat.ask(model, prompt.SYSTEM, asked, prompt.Verdicts)).verdicts
    except chat.MalformedReply:
        verdicts = []
    given = defaultdict(set)
    for verdict in verdicts:
        given[verdict.question].add(verdict.answer)
    chosen = []
    for number, question in enumerate(questions, 1):
        offered = dict(zip(prompt.choices(question.memories), question.answers, strict=False))
        chosen.append(offered.get(given[number].pop()) if len(given[number]) == 1 else None)
    return chosen
