"""Serves the page's files and icons, and signs it in."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Header, Response
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse
from lucide import IconDoesNotExist
from lucide.jinja import lucide

from everwas.errors import NotFound
from everwas_services.access.gate import part
from everwas_services.access.service import Tickets

_Tickets = Annotated[Tickets, part(Tickets)]

_STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".txt": "text/plain"}
_FILES = {path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*") if path.suffix in _TYPES}
_GRAPH_STYLES = (
    "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=' 'sha256-jtRRMYY2VbEXuBKbHvqM1/fPT8vazFrEooXdvwUK4y8=' "
    "'sha256-9xjtvxMT1ApHlgn9ohbh2FNfvK5Tqtzy94BjfXBeMSY='"
)
"""The style elements that force-graph adds. The browser's console names the new ones after an upgrade."""
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_GRAPH_STYLES}; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

routes = APIRouter(prefix="/memory", include_in_schema=False)


@routes.post("/sign-in")
def sign_in(tickets: _Tickets, ticket: Annotated[str, Header(alias="Everwas-Ticket")] = "") -> Response:
    """Exchange a ticket for its key."""
    return JSONResponse({"key": tickets.redeem(ticket)}, headers={"Cache-Control": "no-store"})


@routes.get("")
async def page() -> Response:
    return FileResponse(_STATIC / "index.html", headers=_HEADERS)


@routes.get("/icons/{name}.svg")
def icon(name: str) -> Response:
    """Any name may be given to a category, so an unknown one gets a plain icon."""
    try:
        drawn = lucide(name)
    except IconDoesNotExist:
        drawn = lucide("tag")
    file = str(drawn).replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
    return Response(file, media_type=_TYPES[".svg"], headers=_HEADERS | {"Cache-Control": "max-age=86400"})


@routes.get("/{name:path}")
async def static_file(name: str) -> Response:
    if not name:
        return RedirectResponse("../memory")
    if name not in _FILES:
        raise NotFound("The memory page has no such file.")
    return FileResponse(_FILES[name], media_type=_TYPES[_FILES[name].suffix], headers=_HEADERS)
