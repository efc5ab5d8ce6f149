"""One launch of the page: its files, the checks on each request, and one route for its operations."""

import json
import logging
import secrets
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from importlib import resources

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keepwell import listening
from keepwell.errors import InvalidInput, KeepwellError, NotFound
from keepwell.memory import Memory
from keepwell.operations.operation import parameters
from keepwell.ui import briefing, browsing, changes, editing, entities, review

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
    browsing.memory_story,
)
_OFFERED = {function.__name__: function for function in _OPERATIONS}

_HEADERS = {
    # Trusted types make the browser refuse any string as markup, so memory text cannot become HTML even by mistake.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Not no-referrer, under which a browser may send the page's own requests with the Origin null.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class PageGuard:
    """The token is the first part of every path. A cookie would also go to whatever listens on other ports."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._token = secrets.token_urlsafe(24)
        self._ticket: str | None = None
        self._origin = f"http://127.0.0.1:{port}"
        self.url = f"{self._origin}/{self._token}/"

    def single_use_url(self) -> str:
        """For a browser's command line, which the machine's other users can read."""
        self._ticket = secrets.token_urlsafe(24)
        return f"{self._origin}/{self._ticket}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        scope["root_path"] = f"/{self._token}"
        return await (self._answer(scope) or self._app)(scope, receive, send_with_headers)

    def _answer(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # Any port, so that the page works through a forwarded one.
        if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            return PlainTextResponse("This Host is not allowed; open the page at 127.0.0.1.", 421)
        if any(origin != f"http://{host}" for origin in headers.getlist("origin")):
            return PlainTextResponse("This Origin is not allowed; only the page itself may call.", 403)
        given = scope["path"][1:].partition("/")[0].encode()
        if self._ticket and secrets.compare_digest(given, self._ticket.encode()):
            self._ticket = None
            return RedirectResponse(self.url, 303)
        if not secrets.compare_digest(given, self._token.encode()):
            return PlainTextResponse("This address is out of date; open the one that `keepwell ui` printed.", 403)
        return None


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


async def serve(memory: Memory, port: int, announce: Callable[[str], None], *, open_browser: bool) -> None:
    # A store that cannot be opened is reported in the terminal, before any page is.
    await memory.store.database()
    listener = listening.listen(*listening.resolve("127.0.0.1", port))
    gate = PageGuard(build_app(memory), listener.getsockname()[1])
    announce(f"Your memory is at {gate.url}\nAnyone on this machine with that address can change it. Ctrl+C stops.")
    if open_browser:
        # On a thread, because some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[gate.single_use_url()], daemon=True).start()
    await listening.serve(gate, listener)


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
