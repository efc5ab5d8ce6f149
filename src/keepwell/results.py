"""What each tool returns. With `KEEPWELL_STORE=none` a result has only `status` and `message`."""

from typing import Any, Literal, NotRequired, TypedDict

# A memory's fields, as `docs/tools.md` lists them.
Fields = dict[str, Any]
# The `undo` of an operation that changed nothing, so that it can be used like any other.
NOTHING_TO_UNDO = "undo-0-0"


class Result(TypedDict):
    status: Literal["ok", "not_configured"]
    message: NotRequired[str]
    # Something that the caller should know, such as a step that was skipped or a memory that was dropped.
    notice: NotRequired[str]


class Brief(TypedDict):
    id: str
    content: str


class Similar(Brief):
    """A fact that is similar to another, with any credential masked."""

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
    # The times that were given, as Keepwell understood them.
    starts_at: NotRequired[str]
    ends_at: NotRequired[str]
    repeats: NotRequired[str]
    # The most similar current facts. The caller decides whether the new memory replaces them.
    similar: list[Similar]
    # The most similar topics in use, if the memory's topic is new.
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
    # When a repeating memory next takes place.
    next_at: NotRequired[str]
    # True if `ends_at` is in the past.
    passed: NotRequired[bool]
    # The last future day that the text named when it was stored. Only for a memory without stated dates.
    names_day: NotRequired[str]
    # The id of a later, similar memory. Nobody has said yet whether it replaces this one.
    later: NotRequired[str]
    # The id of the memory that superseded it.
    outdated_by: NotRequired[str]
    # The id of a memory that will replace this one, at the time in `replaced_at`.
    will_be_replaced_by: NotRequired[str]
    replaced_at: NotRequired[str]
    # The memory that this one superseded.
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
    # Present only if it differs from the namespace that was searched.
    namespace: NotRequired[str]
    truncated: NotRequired[bool]
    confirmed_at: NotRequired[str]
    signals: NotRequired[dict[str, float]]


class Searched(Result):
    results: list[Hit]
    # The closest memories, although they do not match. Present only if there are no results.
    nearest: NotRequired[list[Hit]]
    # The names of the filters that left out memories which would have matched.
    filtered_by: NotRequired[list[str]]
    why_not: NotRequired[str]
    next_cursor: NotRequired[str]


class Revised(TypedDict):
    revision: int
    id: str
    content: str
    at: str
    change: str
    # The name of the token that wrote this text. `changed_by` names the one that made this change.
    written_by: NotRequired[str]
    changed_by: NotRequired[str]
    # How the change arrived: an MCP client's name, page, command line, python, hook, import or sync.
    via: NotRequired[str]
    truncated: NotRequired[bool]


class Fetched(Result):
    memory: Fields
    history: list[Revised]
    deleted: bool
    # With `around`, the messages before and after it, oldest first.
    before: NotRequired[list[Hit]]
    after: NotRequired[list[Hit]]


class Updated(Result):
    memory: Fields
    undo: str


class Copies(TypedDict):
    """A place that may still hold what was erased."""

    where: str
    ids: list[str]
    # The command that removes it from there.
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
    # The ids in this namespace that hold the text or a rare word of it. Read each before you erase it.
    still_held: NotRequired[list[str]]
    backups: NotRequired[list[str]]
    # Every namespace, sync folder and backup that may still hold the text.
    copies: NotRequired[list[Copies]]
    # After a delete in all namespaces, the deleted ids in each.
    by_namespace: NotRequired[dict[str, list[str]]]
    undo_by_namespace: NotRequired[dict[str, str]]


class Moved(Result):
    moved: int
    # Their ids in the new namespace.
    ids: list[str]
    namespace: str
    # Use it in the namespace that they came from.
    undo: str


class Context(Result):
    context: str
    ids: list[str]
    # The ids under each heading.
    sections: NotRequired[dict[str, list[str]]]
    # Topics to reuse: those closest to the query, then the most common.
    topics: NotRequired[list[str]]


class Answer(TypedDict):
    """One way to settle a finding, as a call."""

    label: str
    tool: str
    arguments: dict[str, Any]


class Finding(TypedDict):
    kind: Literal["duplicate", "conflict", "passed", "secret"]
    # The earlier memory comes first.
    ids: list[str]
    reason: str
    memories: list[Similar]
    answers: list[Answer]
    # True if these are two machines' versions of one memory.
    from_sync: NotRequired[bool]


class Reviewed(Result):
    findings: list[Finding]
    # The number of findings of each kind, on all pages together.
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
    # How many stored memories had a newer version in the source.
    updated: int
    duplicates: int
    skipped: int
    # The first 1,000 of the skipped records.
    skips: list[Skip]
    namespaces: list[str]
    # For each namespace that changed, the id of the checkpoint from before.
    checkpoints: dict[str, str]
    # For each namespace that changed, an undo token that reverses only the import.
    undo: NotRequired[dict[str, str]]
    dry_run: bool
    # How many new memories had no date in the source. They get the time of the import.
    undated: NotRequired[int]
    # How many credentials were removed from chats.
    credentials: NotRequired[int]
    # Counts of what was ignored because it holds no memory, such as tool calls or abandoned branches.
    passed_over: NotRequired[dict[str, int]]
    # How many memories from notes were replaced by a changed line.
    superseded: NotRequired[int]
    # The first 1,000 memories whose lines are no longer in their file. They stay until you delete them.
    left: NotRequired[list[LeftLine]]
    # Set only by `keepwell import`. For each namespace that changed, the review's findings by kind.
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
