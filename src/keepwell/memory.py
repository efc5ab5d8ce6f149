"""The whole service as one object."""

from keepwell.facts.briefing import ContextBuilding
from keepwell.facts.review import Reviewing
from keepwell.hooks.capturing import Capturing
from keepwell.hooks.recall import Recalling
from keepwell.importing.exporting import Exporting
from keepwell.importing.importing import Importing
from keepwell.operations import slash
from keepwell.operations.arguments import Content, Name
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
from keepwell.results import Commanded, Fields
from keepwell.sync.syncing import Syncing


class Memory(
    Storing,
    Reading,
    Reviewing,
    Deleting,
    ContextBuilding,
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
    async def memory_command(self, command: Content, *, namespace: Name | None = None) -> Commanded:
        """Run a `/memory …` slash command."""
        self.resolve_namespace(namespace)
        texts, merged = [], Fields()
        for tool, arguments in slash.parse(command):
            result = await getattr(self, tool)(**arguments, namespace=namespace)
            texts.append(replies.render(tool, result))
            merged |= result
        return {"status": "ok", "text": "\n".join(texts) or slash.HELP, "result": merged}
