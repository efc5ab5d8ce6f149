"""The page's files, and one route for the operations that it calls."""

import json
import logging
from collections.abc import Awaitable, Callable
from importlib import resources

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from keepwell.errors import InvalidInput, KeepwellError, NotFound
from keepwell.memory import Memory
from keepwell.operations.operation import parameters
from keepwell.ui import briefing, browsing, changes, editing, entities, review, stories

logger = logging.getLogger(__name__)

# Not left to `mimetypes`, which on Windows reads a registry that often calls scripts plain text.
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_OPERATIONS: tuple[Callable[..., Awaitable[object]], ...] = (
    *(Memory.get_memory, Memory.update_memory, Memory.move_memories),
    *(Memory.create_checkpoint, Memory.list_checkpoints, Memory.delete_checkpoint),
    *(briefing.briefing, briefing.hooks_briefing, briefing.mark_for_hooks),
    *(browsing.summary, browsing.revision, browsing.filter_choices, browsing.browse, browsing.sessions),
    *(browsing.timeline, browsing.upcoming, browsing.time_span, browsing.memories_by_period),
    *(changes.recent_changes, changes.more_of_change, changes.preview_restore, changes.restore_as_shown),
    *(editing.add_memory, editing.bring_back, editing.bring_back_text, editing.take_back),
    *(editing.delete_as_shown, editing.erase_as_shown),
    *(entities.entity_map, entities.add_to_entity, entities.edit_fact, entities.rename_entity),
    *(review.questions, review.next_question, review.answer, review.duplicates, review.merge_duplicates),
    stories.memory_story,
)
_OFFERED = {function.__name__: function for function in _OPERATIONS}


def build_app(memory: Memory) -> Starlette:
    page = memory.through("page")
    folder = resources.files("keepwell.ui") / "static"
    files = {file.name: file.read_bytes() for file in folder.iterdir() if file.name.rpartition(".")[2] in _MEDIA_TYPES}

    async def send_file(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in files:
            return PlainTextResponse("There is no such file.", 404)
        return Response(files[name], media_type=_MEDIA_TYPES[name.rpartition(".")[2]])

    async def call(request: Request) -> Response:
        try:
            return JSONResponse(await _call(page, request.path_params["name"], await request.body()))
        except KeepwellError as error:
            return JSONResponse({"error": str(error), "kind": type(error).__name__}, _status(error))
        except Exception as error:
            logger.exception("A call from the page failed.")
            message = f"Keepwell failed with {type(error).__name__}; its terminal says where. Please report it."
            return JSONResponse({"error": message}, 500)

    return Starlette(
        routes=[Route("/", send_file), Route("/{name}", send_file), Route("/api/{name}", call, methods=["POST"])]
    )


def _status(error: KeepwellError) -> int:
    if isinstance(error, NotFound):
        return 404
    if isinstance(error, InvalidInput):
        return 400
    return 409


async def _call(page: Memory, name: str, body: bytes) -> object:
    if name not in _OFFERED:
        raise NotFound("The page has no such operation; reload it.")
    try:
        arguments = json.loads(body)
    except (ValueError, RecursionError):
        arguments = None
    known = parameters(_OFFERED[name])
    if not isinstance(arguments, dict) or arguments.keys() - known:
        raise InvalidInput(f"Send a JSON object with any of {', '.join(known)}.")
    return await _OFFERED[name](page, **arguments)
