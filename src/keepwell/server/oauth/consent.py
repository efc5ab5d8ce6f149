"""The consent page, on which a token's holder lets a client act for them.

The request travels in the page's address and nothing is kept until it is approved, so any server can take the answer.
The page sets no cookie: the token that is typed in is the only credential, so no other site can answer for the user.
"""

from html import escape
from importlib.resources import files
from string import Template
from typing import Annotated

from mcp.server.auth.provider import construct_redirect_uri
from mcp.shared.auth import InvalidRedirectUriError
from pydantic import AnyUrl, BaseModel, Field, ValidationError
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from keepwell.access import grants, oauth_grants, tokens
from keepwell.access.grants import RateLimit
from keepwell.errors import InvalidInput, KeepwellError, NotFound
from keepwell.model import OAuthGrant
from keepwell.server.oauth import clients
from keepwell.server.oauth.clients import LOOPBACK, Documents
from keepwell.storage.store import Store

PATH = "/consent"
_WRONG_TOKENS_A_MINUTE = 10
_HEADERS = {
    # No form-action, which browsers also apply to the redirect that follows the form.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    # Not no-referrer, under which a browser sends the form with the Origin null.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_FRAME, _FORM = (Template(files(__package__).joinpath(name).read_text("utf-8")) for name in ("frame.html", "form.html"))
_NOT_A_REQUEST = "<h1>This link is not complete</h1><p>Go back to the app that sent you here, and connect again.</p>"


class AuthorizationRequest(BaseModel):
    """An authorization request, as the page's query."""

    client_id: str
    redirect_uri: AnyUrl | None = None
    code_challenge: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{43}$")]
    scope: Annotated[str, Field(max_length=500)] = ""
    state: str | None = None


class ConsentPage:
    def __init__(self, store: Store, issuer: str, documents: Documents) -> None:
        self._store, self._issuer, self._documents = store, issuer, documents
        self._attempts = RateLimit(_WRONG_TOKENS_A_MINUTE)

    async def handle(self, request: Request) -> Response:
        """Show the page, or act on its form."""
        try:
            question = await self._read(request)
        except (ValidationError, InvalidRedirectUriError, NotFound):
            return _page(_NOT_A_REQUEST, 400)
        except InvalidInput as error:
            return _page(f"<h1>This app cannot sign in</h1><p>{escape(str(error))}</p>", 400)
        if request.method != "POST":
            return question.page()
        async with request.form() as form:
            is_denied, read_only, secret = "deny" in form, "read_only" in form, str(form.get("token", "")).strip()
        if is_denied:
            return question.answer(error="access_denied")
        try:
            return await self._approve(question, secret, read_only, address_of(request))
        except KeepwellError as error:
            return question.page(str(grants.for_token_holder(error)), 503, read_only=read_only)

    async def _read(self, request: Request) -> "_Question":
        asked = AuthorizationRequest.model_validate(dict(request.query_params))
        client = await self._documents.client(asked.client_id, address_of(request))
        if client is None:
            raise NotFound
        redirect_uri = client.validate_redirect_uri(asked.redirect_uri)
        return _Question(
            asked=asked, client_name=str(client.client_name), redirect_uri=redirect_uri, issuer=self._issuer
        )

    async def _approve(self, question: "_Question", secret: str, read_only: bool, address: str) -> Response:
        wait = self._attempts.take(address)
        if wait:
            return question.page(f"Too many wrong tokens. Try again in {wait} s.", 429, read_only=read_only)
        token = await tokens.grant_for(self._store, secret)
        if token is None:
            return question.page(
                "That is not a token of this server, or it has been revoked.", 403, read_only=read_only
            )
        self._attempts.give_back(address)
        asked = question.asked
        terms = OAuthGrant(
            approved_by=token.id,
            read_only=read_only,
            client_id=asked.client_id,
            scopes=asked.scope.split(),
            redirect_uri=str(question.redirect_uri),
            names_redirect_uri=asked.redirect_uri is not None,
            code_challenge=asked.code_challenge,
        )
        return question.answer(code=await oauth_grants.approve(self._store, question.client_name, terms))


class _Question(BaseModel):
    """A request whose client and redirect URI have been checked."""

    asked: AuthorizationRequest
    client_name: str
    redirect_uri: AnyUrl
    issuer: str

    def page(self, problem: str = "", status: int = 200, *, read_only: bool = False) -> Response:
        texts = {
            "client": self.client_name,
            "place": _place(self.redirect_uri),
            "uri": str(self.redirect_uri),
            "described": _described(self.asked.client_id),
            "problem": problem,
            "checked": "checked" if read_only else "",
        }
        return _page(_FORM.substitute({name: escape(value) for name, value in texts.items()}), status)

    def answer(self, **outcome: str) -> Response:
        url = construct_redirect_uri(str(self.redirect_uri), **outcome, state=self.asked.state, iss=self.issuer)
        # 303, so that the browser does not send the form, with its token, on to the client.
        return RedirectResponse(url, 303, _HEADERS)


def address_of(request: Request) -> str:
    """The sender's address. Behind a proxy that uvicorn trusts, it is the one that the proxy reports."""
    return request.client.host if request.client else ""


def _described(client_id: str) -> str:
    if clients.has_document(client_id):
        return f"The client says that it is the one described at {client_id}."
    return ""


def _place(uri: AnyUrl) -> str:
    if uri.scheme not in ("http", "https"):
        return f"the app on this device that opens {uri.scheme}: links"
    if uri.host in LOOPBACK:
        return "a program on this device"
    return str(uri.host)


def _page(body: str, status: int) -> Response:
    return HTMLResponse(_FRAME.substitute(body=body), status, _HEADERS)
