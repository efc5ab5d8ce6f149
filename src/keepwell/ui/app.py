"""The page's files, and one route for the operations that it calls."""

import json
import logging
from importlib import resources

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from keepwell.errors import InvalidInput, KeepwellError, NotFound
from keepwell.memory import Memory
from keepwell.operations.operation import parameters
from keepwell.ui.operations import PageMemory

logger = logging.getLogger(__name__)

# Not left to `mimetypes`, which on Windows reads a registry that often calls scripts plain text.
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_TOOLS = """store_memory get_memory update_memory delete_memory store_entity delete_observations delete_relations
    create_checkpoint list_checkpoints restore_checkpoint delete_checkpoint""".split()  # noqa: SIM905
_OFFERED = frozenset(_TOOLS).union(name for name in dir(PageMemory) if name[0] != "_" and not hasattr(Memory, name))


def build_app(memory: Memory) -> Starlette:
    page = PageMemory(memory.settings, memory.store, memory.engine, memory.model)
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


async def _call(page: PageMemory, name: str, body: bytes) -> object:
    if name not in _OFFERED:
        raise NotFound("The page has no such operation; reload it.")
    try:
        arguments = json.loads(body)
    except (ValueError, RecursionError):
        arguments = None
    known = parameters(getattr(PageMemory, name))
    if not isinstance(arguments, dict) or arguments.keys() - known:
        raise InvalidInput(f"Send a JSON object with any of {', '.join(known)}.")
    return await getattr(page, name)(**arguments)
