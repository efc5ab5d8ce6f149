"""The whole service as one object. Each method is a plain function in the folder of its subject."""

from keepwell.facts import briefing, review
from keepwell.hooks import capturing, recall
from keepwell.importing import exporting, importing
from keepwell.operations import deleting, housekeeping, reading, searching, slash, storing
from keepwell.operations.arguments import Content, Name
from keepwell.operations.base import Base
from keepwell.operations.entities import entities, graph
from keepwell.operations.extraction import extracting
from keepwell.operations.operation import operation
from keepwell.operations.past import checkpoints
from keepwell.operations.sessions import compression, sessions
from keepwell.prompts import replies
from keepwell.results import Commanded, Fields
from keepwell.sync import syncing


class Memory(Base):
    """A method for each tool, with the same name, arguments and result. Get one from `keepwell.open`."""

    # Memories
    store_memory = operation(storing.store_memory)
    update_memory = operation(storing.update_memory)
    search_memory = operation(searching.search_memory)
    get_memory = operation(reading.get_memory)
    delete_memory = operation(deleting.delete_memory)
    erase_memories = operation(deleting.erase_memories)
    delete_in_all_namespaces = operation(deleting.delete_in_all_namespaces)
    move_memories = operation(deleting.move_memories)
    clear_memory = operation(deleting.clear_memory)

    # What is true now
    get_context = operation(briefing.get_context)
    review_memory = operation(review.review_memory)
    settle_findings = operation(review.settle_findings)

    # Checkpoints
    create_checkpoint = operation(checkpoints.create_checkpoint)
    list_checkpoints = operation(checkpoints.list_checkpoints)
    restore_checkpoint = operation(checkpoints.restore_checkpoint)
    delete_checkpoint = operation(checkpoints.delete_checkpoint)

    # Entities
    store_entity = operation(entities.store_entity)
    get_entities = operation(entities.get_entities)
    delete_entity = operation(entities.delete_entity)
    create_entities = operation(graph.create_entities)
    create_relations = operation(graph.create_relations)
    add_observations = operation(graph.add_observations)
    delete_entities = operation(graph.delete_entities)
    delete_observations = operation(graph.delete_observations)
    delete_relations = operation(graph.delete_relations)
    read_graph = operation(graph.read_graph)
    search_nodes = operation(graph.search_nodes)
    open_nodes = operation(graph.open_nodes)

    # Sessions
    add_messages = operation(sessions.add_messages)
    save_session = operation(sessions.save_session)
    resume_session = operation(sessions.resume_session)
    list_sessions = operation(sessions.list_sessions)
    delete_session = operation(sessions.delete_session)
    summarize_session = operation(sessions.summarize_session)
    compress_memory = operation(compression.compress_memory)
    extract_memories = operation(extracting.extract_memories)

    # Coding agents
    recall_for_session = operation(recall.recall_for_session)
    recall_for_prompt = operation(recall.recall_for_prompt)
    recall_for_failure = operation(recall.recall_for_failure)
    capture_conversation = operation(capturing.capture_conversation)

    # Other stores and files
    import_from = operation(importing.import_from)
    export_to = operation(exporting.export_to)
    sync = operation(syncing.sync)
    undo_sync = operation(syncing.undo_sync)

    # Upkeep
    memory_stats = operation(housekeeping.memory_stats)
    prune = operation(housekeeping.prune)
    reindex = operation(housekeeping.reindex)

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
