"""The whole service as one object."""

from keepwell.memory import slash
from keepwell.memory.arguments import Content, Name
from keepwell.memory.current.briefing import ContextBuilding
from keepwell.memory.current.recall import Recalling
from keepwell.memory.current.review import Reviewing
from keepwell.memory.deleting import Deleting
from keepwell.memory.entities.graph import GraphKeeping
from keepwell.memory.entities.keeping import EntityKeeping
from keepwell.memory.extraction.extracting import Extraction
from keepwell.memory.housekeeping import Housekeeping
from keepwell.memory.operation import operation
from keepwell.memory.past.checkpoints import Checkpointing
from keepwell.memory.reading import Reading
from keepwell.memory.sessions.keeping import SessionKeeping
from keepwell.memory.storing import Storing
from keepwell.memory.transfer.capturing import Capturing
from keepwell.memory.transfer.exporting import Exporting
from keepwell.memory.transfer.importing import Importing
from keepwell.memory.transfer.sync.syncing import Syncing
from keepwell.prompts import replies
from keepwell.results import Commanded, Fields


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
