"""The whole service as one object."""

from collections.abc import Mapping, Sequence
from typing import Any

from keepwell import times
from keepwell.facts import briefing, review
from keepwell.hooks.capturing import Capturing
from keepwell.hooks.recall import Recalling
from keepwell.importing.exporting import Exporting
from keepwell.importing.importing import Importing
from keepwell.operations import slash
from keepwell.operations.arguments import Content, Name, Positive, Query, Time
from keepwell.operations.deleting import Deleting
from keepwell.operations.entities.graph import GraphKeeping
from keepwell.operations.entities.keeping import EntityKeeping
from keepwell.operations.extraction.extracting import Extraction
from keepwell.operations.housekeeping import Housekeeping
from keepwell.operations.operation import operation
from keepwell.operations.past.checkpoints import Checkpointing
from keepwell.operations.reading import Reading
from keepwell.operations.sessions.keeping import SessionKeeping
from keepwell.operations.storing import Storing
from keepwell.prompts import replies
from keepwell.results import Commanded, Context, Fields, Reviewed, Settled
from keepwell.sync.syncing import Syncing


class Memory(
    Storing,
    Reading,
    Deleting,
    Recalling,
    Checkpointing,
    EntityKeeping,
    GraphKeeping,
    SessionKeeping,
    Extraction,
    Housekeeping,
    Importing,
    Capturing,
    Exporting,
    Syncing,
):
    """A method for each tool, with the same name, arguments and result. Get one from `keepwell.open`."""

    @operation
    async def get_context(
        self,
        query: Query | None = None,
        max_tokens: Positive = 1_500,
        *,
        as_of: Time | None = None,
        namespace: Name | None = None,
    ) -> Context:
        """A briefing as one block of text, with nothing in it that has been superseded or has ended.

        It holds what is pinned, who the user is, their preferences, what is coming up, known entities, and the
        memories that are recent or relevant to `query`.
        """
        namespaces = self.readable_namespaces(namespace)
        return await briefing.briefing(self, namespaces, (query or "").strip(), max_tokens, *times.viewpoint(as_of))

    @operation
    async def review_memory(
        self, *, cursor: Name | None = None, namespace: Name | None = None, whole: bool = False
    ) -> Reviewed:
        """Questions about secrets, facts that are alike and days that are past, with their possible answers.

        It changes nothing. `whole` gives them all at once.
        """
        return await review.review(self, self.resolve_namespace(namespace), cursor, whole=whole)

    @operation
    async def settle_findings(
        self, answers: Sequence[Mapping[str, Any]], *, reviewed_at: Time | None = None, namespace: Name | None = None
    ) -> Settled:
        """Carry out these answers to findings of `review_memory`, in one step that one undo token takes back.

        An answer about a memory that is gone, or has changed since `reviewed_at`, is passed over.
        """
        since = times.parse_optional(reviewed_at, "reviewed_at")
        return await self._add(namespace, lambda draft: review.settle(draft, answers, since))

    @operation
    async def memory_command(self, command: Content, *, namespace: Name | None = None) -> Commanded:
        """Run a `/memory …` slash command."""
        self.resolve_namespace(namespace)
        texts, merged = [], Fields()
        for tool, arguments in slash.parse(command):
            result = await getattr(self, tool)(**arguments, namespace=namespace)
            texts.append(replies.render(tool, result))
            merged |= result
        return {"status": "ok", "text": "\n".join(texts) or slash.HELP, "result": merged}
