"""What each tool returns. With `KEEPWELL_STORE=none` a result has only `status` and `message`."""

from typing import Any, Literal, NotRequired, TypedDict

# A memory's fields, as `docs/tools.md` lists them.
Fields = dict[str, Any]
# The `undo` of an operation that changed nothing, so that it can be used like any other.
NOTHING_TO_UNDO = "undo-0-0"


class Result(TypedDict):
    status: Literal["ok", "not_configured"]
    message: NotRequired[str]
    # Something the caller should know, such as a stage that was skipped or a memory that made room.
    notice: NotRequired[str]


class Brief(TypedDict):
    id: str
    content: str


class Similar(Brief):
    """A fact that a question is about, with no credential in it."""

    occurred_at: str
    topic: NotRequired[str]
    pinned: NotRequired[bool]
    written_by: NotRequired[str]
    starts_at: NotRequired[str]
    ends_at: NotRequired[str]
    repeats: NotRequired[str]
    names_day: NotRequired[str]


class Stored(Result):
    id: str
    created: bool
    # Its stated times, as they were understood.
    starts_at: NotRequired[str]
    ends_at: NotRequired[str]
    repeats: NotRequired[str]
    # The nearest current facts, for the caller to judge.
    similar: list[Similar]
    # The nearest topics in use, if its own is new.
    topics: NotRequired[list[str]]
    undo: NotRequired[str]


class Hit(TypedDict):
    """A memory as a search shows it. A field that is empty is left out."""

    id: str
    content: str
    memory_type: str
    score: float
    occurred_at: str
    topic: NotRequired[str]
    cues: NotRequired[list[str]]
    pinned: NotRequired[bool]
    starts_at: NotRequired[str]
    ends_at: NotRequired[str]
    repeats: NotRequired[str]
    # When one that repeats next takes place.
    next_at: NotRequired[str]
    # Its `ends_at` is behind.
    passed: NotRequired[bool]
    # The last day that its text names, if that was ahead when it was said and it has no stated dates.
    names_day: NotRequired[str]
    # The id of a later memory, close to this one, that nobody has judged.
    later: NotRequired[str]
    # The id of the memory that superseded it.
    outdated_by: NotRequired[str]
    # The id of a change that was announced ahead, and the time from which that replaces it.
    will_be_replaced_by: NotRequired[str]
    replaced_at: NotRequired[str]
    # What it superseded.
    replaces: NotRequired[Similar]
    written_by: NotRequired[str]
    importance: NotRequired[float]
    tags: NotRequired[list[str]]
    category: NotRequired[str]
    author: NotRequired[str]
    session: NotRequired[str]
    role: NotRequired[str]
    quality: NotRequired[float]
    expires_at: NotRequired[str]
    metadata: NotRequired[dict[str, Any]]
    source: NotRequired[str]
    # Only when it is not the namespace that was asked for.
    namespace: NotRequired[str]
    truncated: NotRequired[bool]
    confirmed_at: NotRequired[str]
    signals: NotRequired[dict[str, float]]


class Searched(Result):
    results: list[Hit]
    # Only when there are no results: the closest memories, which do not match.
    nearest: NotRequired[list[Hit]]
    # The arguments whose filters left out what would have matched.
    filtered_by: NotRequired[list[str]]
    why_not: NotRequired[str]
    next_cursor: NotRequired[str]


class Revised(TypedDict):
    revision: int
    id: str
    content: str
    at: str
    change: str
    # The tokens that wrote this text, and that made this change.
    written_by: NotRequired[str]
    changed_by: NotRequired[str]
    # The way in: an MCP client's own name for itself, page, command line, python, hook, import or sync.
    via: NotRequired[str]
    truncated: NotRequired[bool]


class Fetched(Result):
    memory: Fields
    history: list[Revised]
    deleted: bool
    # With `around`: the messages on either side, in the order of time.
    before: NotRequired[list[Hit]]
    after: NotRequired[list[Hit]]


class Updated(Result):
    memory: Fields
    undo: str


class Copies(TypedDict):
    """A place that may still hold what was erased."""

    where: str
    ids: list[str]
    # What takes it out of there.
    command: str


class Deleted(Result):
    deleted: int
    ids: list[str]
    # None after a dry run or an erase.
    undo: str | None
    dry_run: NotRequired[bool]
    preview: NotRequired[list[Brief]]
    erased: NotRequired[bool]
    # Earlier versions that the erased memory had superseded.
    also_erased: NotRequired[list[str]]
    # Summaries and facts made from the erased memory, which are still there.
    derived: NotRequired[list[str]]
    # What the erase left in this namespace that still holds the text.
    still_held: NotRequired[list[str]]
    backups: NotRequired[list[str]]
    # All that may still hold it: memories of any namespace that the caller may read, sync folders and backups.
    copies: NotRequired[list[Copies]]
    # After a delete in all namespaces: the ids in each, and each one's undo token.
    by_namespace: NotRequired[dict[str, list[str]]]
    undo_by_namespace: NotRequired[dict[str, str]]


class Moved(Result):
    moved: int
    # In the namespace that they are in now.
    ids: list[str]
    namespace: str
    # For the namespace that they left.
    undo: str


class Context(Result):
    context: str
    ids: list[str]
    # The ids under each heading.
    sections: NotRequired[dict[str, list[str]]]
    # The topics nearest the query, then the commonest, for a writer to reuse.
    topics: NotRequired[list[str]]


class Answer(TypedDict):
    """One way to settle a finding, as a call."""

    label: str
    tool: str
    arguments: dict[str, Any]


class Finding(TypedDict):
    kind: Literal["duplicate", "conflict", "passed", "secret"]
    # Of two, the earlier is first.
    ids: list[str]
    reason: str
    memories: list[Similar]
    # None of them is chosen.
    answers: list[Answer]
    # The two are what two machines made of one memory.
    from_sync: NotRequired[bool]


class Reviewed(Result):
    findings: list[Finding]
    # By kind, over all pages.
    counts: dict[str, int]
    next_cursor: NotRequired[str]


class Settled(Result):
    settled: int
    undo: str


class Checkpoint(TypedDict):
    id: str
    name: str
    created_at: str
    truncated: NotRequired[bool]
    files: NotRequired[list[str]]
    expires_at: NotRequired[str]


class CheckpointCreated(Result, Checkpoint):
    pass


class Checkpoints(Result):
    checkpoints: list[Checkpoint]
    next_cursor: NotRequired[str]


class Previewed(Brief):
    change: str
    # The content that a changed memory has now.
    current: NotRequired[str]


class Restored(Result):
    added: int
    removed: int
    changed: int
    undo: str | None
    dry_run: NotRequired[bool]
    preview: NotRequired[list[Previewed]]
    files: NotRequired[list[str]]


class Relation(TypedDict):
    type: str
    target: str


class Entity(TypedDict):
    id: str
    name: str
    entity_type: str | None
    attributes: dict[str, Any]
    observations: list[str]
    relations: list[Relation]
    written_by: NotRequired[str]
    truncated: NotRequired[bool]


class EntityStored(Result):
    id: str
    created: bool
    undo: NotRequired[str]


class Entities(Result):
    entities: list[Entity]
    next_cursor: NotRequired[str]


class MessagesAdded(Result):
    session: str
    count: int


class SessionSaved(MessagesAdded):
    buffered: int


class SessionResumed(Result):
    session: str
    messages: list[Fields]
    restored: int
    next_cursor: NotRequired[str]
    summary: NotRequired[str]
    topics: NotRequired[list[str]]


class Session(TypedDict):
    session: str
    saved_at: str
    truncated: NotRequired[bool]
    summary: NotRequired[str]
    topics: NotRequired[list[str]]


class Sessions(Result):
    sessions: list[Session]
    next_cursor: NotRequired[str]


class Summarized(Result):
    id: str
    summary: str
    topics: list[str]


class Compressed(Result):
    compressed: int
    id: str | None
    summary: NotRequired[str]
    undo: NotRequired[str]


class Extracted(Result):
    memories: list[Fields]
    undo: NotRequired[str]


class Stats(Result):
    namespace: str
    total: int
    by_type: dict[str, int]
    expired: int
    sessions: int
    checkpoints: int
    embedder: str
    store: NotRequired[str]


class Pruned(Result):
    freed: int
    expired: int
    dry_run: bool


class Reindexed(Result):
    embedded: int
    namespaces: int


class Skip(TypedDict):
    where: str
    reason: str


class LeftLine(Brief):
    file: str


class Imported(Result):
    format: str
    imported: int
    # Memories that were here already, and of which the source has a newer version.
    updated: int
    duplicates: int
    skipped: int
    # The first 1,000 of the skipped records.
    skips: list[Skip]
    namespaces: list[str]
    # For each namespace that changed, the id of the checkpoint from before.
    checkpoints: dict[str, str]
    # For each, the token that takes back the import and nothing else.
    undo: NotRequired[dict[str, str]]
    dry_run: bool
    # Of the new memories, how many the source gives no date for. They are dated now.
    undated: NotRequired[int]
    # How many were taken out of chats.
    credentials: NotRequired[int]
    # How much of each kind holds no memory, such as tool calls or abandoned branches.
    passed_over: NotRequired[dict[str, int]]
    # Lines of notes that a changed line has replaced.
    superseded: NotRequired[int]
    # Memories whose lines have left their file; they stay until deleted. The first 1,000.
    left: NotRequired[list[LeftLine]]
    # From the command only: for each namespace that changed, the findings of `keepwell review` by kind.
    review: NotRequired[dict[str, dict[str, int]]]


class Exported(Result):
    format: str
    exported: int
    namespaces: list[str]


class Commanded(Result):
    text: str
    result: dict[str, Any]


def add_notice(result: Result, *notices: str) -> None:
    joined = " ".join(filter(None, dict.fromkeys([result.get("notice"), *notices])))
    if joined:
        result["notice"] = joined
