"""The authorization server's storage and decisions. The MCP SDK has the endpoints, and checks PKCE."""

import re
import secrets
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl
from starlette.concurrency import run_in_threadpool

from everwas_graph.access import Grants, Token, TokenKind
from everwas_services.access.origins import is_loopback
from everwas_services.access.service import hash_token

CONSENT_PATH = "/consent"
UNUSED_CLIENTS = 1000

_LIFETIMES: dict[TokenKind, timedelta] = {
    "code": timedelta(minutes=5),
    "access": timedelta(hours=1),
    "refresh": timedelta(days=90),
}
_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_LONGEST_REQUEST = 4096
_LONGEST_REGISTRATION = 4096
_STORED_FIELDS = {
    "client_id",
    "client_secret",
    "client_name",
    "redirect_uris",
    "grant_types",
    "token_endpoint_auth_method",
}
_NOT_AN_APP = re.compile(r"javascript|vbscript|data|blob|file|filesystem|about|view-source|ftp|wss?")
_CLAUDE_CALLBACKS = {f"https://{host}/api/mcp/auth_callback" for host in ("claude.ai", "claude.com")}


class RegisteredClient(OAuthClientInformationFull):
    """A client that has registered itself."""

    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        """Any OAuth scope will do: what a token may do comes from its key."""
        return requested_scope.split() if requested_scope else None

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        if redirect_uri and any(_is_same_callback(redirect_uri, known) for known in self.redirect_uris or ()):
            return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


def registration(client: OAuthClientInformationFull) -> str:
    """Return what is stored of a client. Raise if its redirect URIs are unsafe, or it is too large."""
    if not all(map(_is_safe, client.redirect_uris or ())):
        raise RegistrationError(
            "invalid_redirect_uri",
            "A redirect URI must be HTTPS, HTTP on loopback or an app's own scheme, with no user or fragment.",
        )
    stored = client.model_dump_json(include=_STORED_FIELDS)
    if len(stored) > _LONGEST_REGISTRATION:
        raise RegistrationError("invalid_client_metadata", "Send a shorter name, or fewer redirect URIs.")
    return stored


def destination(uri: AnyUrl) -> str:
    """Where a redirect leads, in the words that a user should check."""
    if _on_this_computer(uri):
        return f"a program on this computer ({uri.host})"
    return uri.host if uri.host and uri.scheme == "https" else f"the app that opens {uri.scheme}: links"


def _is_safe(uri: AnyUrl) -> bool:
    if uri.username or uri.password or uri.fragment is not None or _NOT_AN_APP.fullmatch(uri.scheme):
        return False
    return uri.scheme != "http" or _on_this_computer(uri)


def _on_this_computer(uri: AnyUrl) -> bool:
    return uri.scheme == "http" and is_loopback((uri.host or "").strip("[]"))


def _is_same_callback(asked: AnyUrl, registered: AnyUrl) -> bool:
    """A native app listens on whichever port is free (RFC 8252), and Claude has one callback on two hosts."""
    if _on_this_computer(asked) and _on_this_computer(registered) and _is_safe(asked):
        return (asked.host, asked.path, asked.query) == (registered.host, registered.path, registered.query)
    return {str(asked), str(registered)} <= _CLAUDE_CALLBACKS


class Code(AuthorizationCode):
    stored: Token


class Refresh(RefreshToken):
    stored: Token


class Access(AccessToken):
    stored: Token


class Provider(OAuthAuthorizationServerProvider[Code, Refresh, Access]):
    """Issues codes and tokens, each of which stands for the key with which its user consented."""

    def __init__(self, grants: Grants, issuer: str, resource: str) -> None:
        self._grants = grants
        self.issuer = issuer
        self.resource = resource

    async def get_client(self, client_id: str) -> RegisteredClient | None:
        stored = await run_in_threadpool(self._grants.client, client_id)
        return RegisteredClient.model_validate_json(stored) if stored else None

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        stored = registration(client_info)
        await run_in_threadpool(self._grants.add_client, client_info.client_id, stored, unused_kept=UNUSED_CLIENTS)

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        """The request travels in the consent page's address, so nothing is stored for someone with no key."""
        self.check(params)
        query = urlencode({"client": client.client_id, "request": params.model_dump_json()})
        return f"{self.issuer}{CONSENT_PATH}?{query}"

    def check(self, params: AuthorizationParams) -> None:
        """Raise if an authorization request is for another resource, or is malformed."""
        if params.resource and params.resource.rstrip("/").lower() not in (self.resource.lower(), self.issuer.lower()):
            raise AuthorizeError("invalid_target", f"This server issues tokens only for {self.resource}.")
        if not _CHALLENGE.fullmatch(params.code_challenge):
            raise AuthorizeError("invalid_request", "code_challenge must be a SHA-256 hash in base64url, unpadded.")
        if len(params.model_dump_json()) > _LONGEST_REQUEST:
            raise AuthorizeError("invalid_request", "Send a shorter state or scope.")

    async def approve(self, client: RegisteredClient, params: AuthorizationParams, key: str) -> str:
        """The code for a request that the holder of this key has agreed to."""
        code = _new_secret("code")
        terms = params.model_copy(update={"state": None}).model_dump_json()
        token = Token(
            hash_token(code), "code", secrets.token_hex(12), client.client_id, hash_token(key), terms, _expiry("code")
        )
        await run_in_threadpool(self._grants.issue, [token])
        return code

    async def load_authorization_code(self, client: OAuthClientInformationFull, authorization_code: str) -> Code | None:
        if not (stored := await self._find(authorization_code, "code")):
            return None
        return Code(
            **_authorization(stored).model_dump(exclude={"state", "scopes"}),
            code=authorization_code,
            scopes=_scopes(stored),
            client_id=stored.client,
            expires_at=stored.expires_at.timestamp(),
            stored=stored,
        )

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> Refresh | None:
        if not (stored := await self._find(refresh_token, "refresh")):
            return None
        return Refresh(token=refresh_token, client_id=stored.client, scopes=_scopes(stored), stored=stored)

    async def load_access_token(self, token: str) -> Access | None:
        if not (stored := await self._find(token, "access")):
            return None
        return Access(token=token, client_id=stored.client, scopes=_scopes(stored), stored=stored)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: Code
    ) -> OAuthToken:
        return await self._exchange(authorization_code.stored)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: Refresh, scopes: list[str]
    ) -> OAuthToken:
        return await self._exchange(refresh_token.stored)

    async def revoke_token(self, token: Access | Refresh) -> None:
        await run_in_threadpool(self._grants.revoke, token.stored)

    async def _find(self, secret: str, kind: TokenKind) -> Token | None:
        return await run_in_threadpool(self._grants.token, hash_token(secret), kind)

    async def _exchange(self, spent: Token) -> OAuthToken:
        """A second use means that someone else has a copy, and there is no telling which of the two is the client."""
        made: dict[TokenKind, str] = {"access": _new_secret("access"), "refresh": _new_secret("refresh")}
        tokens = [
            replace(spent, hash=hash_token(secret), kind=kind, expires_at=_expiry(kind))
            for kind, secret in made.items()
        ]
        if not await run_in_threadpool(self._grants.issue, tokens, spent):
            raise TokenError("invalid_grant", "This was used before, so its tokens have been revoked. Sign in again.")
        return OAuthToken(
            access_token=made["access"],
            refresh_token=made["refresh"],
            expires_in=int(_LIFETIMES["access"].total_seconds()),
            scope=" ".join(_scopes(spent)) or None,
        )


def _new_secret(kind: TokenKind) -> str:
    return f"ew_{kind}_{secrets.token_urlsafe(32)}"


def _expiry(kind: TokenKind) -> datetime:
    return datetime.now(UTC) + _LIFETIMES[kind]


def _authorization(token: Token) -> AuthorizationParams:
    return AuthorizationParams.model_validate_json(token.terms)


def _scopes(token: Token) -> list[str]:
    return _authorization(token).scopes or []
