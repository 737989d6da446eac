"""The OAuth endpoints, and the page on which a user lets a client in."""

import html
import unicodedata
from importlib.resources import files
from string import Template
from urllib.parse import urlsplit

from mcp.server.auth.provider import AuthorizationParams, AuthorizeError, construct_redirect_uri
from mcp.server.auth.routes import create_auth_routes, create_protected_resource_routes, validate_issuer_url
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from mcp.shared.auth import InvalidRedirectUriError
from pydantic import AnyHttpUrl, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from everwas.errors import Forbidden, InvalidInput, Unauthorized
from everwas.text import one_line
from everwas_services.access.oauth import CONSENT_PATH, Provider, RegisteredClient, destination
from everwas_services.access.service import KeyService

RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"

_LARGEST_BODY = 32 * 1024
_PAGE = Template(files("everwas_services.access").joinpath("consent.html").read_text("utf-8"))
_HEADERS = {
    # `form-action` is left out because browsers apply it to the redirect that follows.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
    # Under `no-referrer` the form would be sent with `Origin: null`, and refused.
    "Referrer-Policy": "same-origin",
}


def can_issue(address: str) -> bool:
    """Whether OAuth can work at this address: it needs HTTPS or loopback, and the root of the host."""
    try:
        url = AnyHttpUrl(address)
        validate_issuer_url(url)
    except ValueError:
        return False
    return url.path == "/"


def endpoints(provider: Provider, keys: KeyService) -> ASGIApp:
    """Return the OAuth endpoints, with the metadata by which clients find them."""
    # Only this model keeps a slash off the end of the issuer, which clients compare as a string.
    issuer = AuthSettings.model_validate({"issuer_url": provider.issuer, "resource_server_url": None}).issuer_url
    (metadata,) = create_protected_resource_routes(AnyHttpUrl(provider.resource), [issuer], resource_name="Everwas")
    routes = [
        *create_auth_routes(
            provider,
            issuer,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        ),
        metadata,
        Route(RESOURCE_METADATA_PATH, metadata.endpoint, methods=["GET"]),
        Route(CONSENT_PATH, Consent(provider, keys).handle, methods=["GET", "POST"]),
    ]
    return RequestBodyLimitMiddleware(Router(routes), _LARGEST_BODY)


class Consent:
    """The page on which a user lets a client in, by giving a key, or turns it away."""

    def __init__(self, provider: Provider, keys: KeyService) -> None:
        self._provider = provider
        self._keys = keys

    async def handle(self, request: Request) -> Response:
        """Show the form, or act on it. It needs no CSRF token: with no cookie, a forgery would have to hold the key."""
        client, params = await self._read_request(request)
        if request.method != "POST":
            return self._page(client, params)
        async with request.form() as form:
            allowed = form.get("decision") == "allow"
            key = str(form.get("key", "")).strip()
        if not allowed:
            return _redirect_to_client(params, error="access_denied")
        try:
            await run_in_threadpool(self._keys.tenant, key)
        except Forbidden:
            return self._page(client, params, "That is the admin key, which has no memory. Give a key of your own.")
        except Unauthorized:
            return self._page(client, params, "That key is unknown or revoked. Check it, and try again.")
        return _redirect_to_client(params, code=await self._provider.approve(client, params, key))

    async def _read_request(self, request: Request) -> tuple[RegisteredClient, AuthorizationParams]:
        """Anyone can write this page's address, so all that `/authorize` checked is checked again."""
        refusal = InvalidInput("This sign-in link is not valid. Remove the connector from your app, and add it again.")
        if not (client := await self._provider.get_client(request.query_params.get("client", ""))):
            raise refusal
        try:
            params = AuthorizationParams.model_validate_json(request.query_params.get("request", ""))
            client.validate_redirect_uri(params.redirect_uri)
            self._provider.check(params)
        except (ValidationError, InvalidRedirectUriError, AuthorizeError):
            raise refusal from None
        return client, params

    def _page(self, client: RegisteredClient, params: AuthorizationParams, problem: str = "") -> Response:
        # Direction marks in a name could reorder the words around it.
        name = "".join(char for char in one_line(client.client_name or "", 80) if unicodedata.category(char)[0] != "C")
        fields = {
            "client": name or "An unnamed app",
            "destination": destination(params.redirect_uri),
            "server": urlsplit(self._provider.issuer).netloc,
            "problem": problem,
        }
        page = _PAGE.substitute({name: html.escape(value) for name, value in fields.items()})
        return HTMLResponse(page, 403 if problem else 200, _HEADERS)


def _redirect_to_client(params: AuthorizationParams, **outcome: str) -> Response:
    address = construct_redirect_uri(str(params.redirect_uri), **outcome, state=params.state)
    return RedirectResponse(address, 303, _HEADERS)
