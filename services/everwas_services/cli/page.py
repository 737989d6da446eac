"""`everwas open`."""

import webbrowser
from typing import Annotated
from urllib.parse import urlencode

import typer

from everwas import Client
from everwas.discovery import find_service
from everwas_services.cli.output import say


def open_page(
    scope: Annotated[str | None, typer.Option(metavar="SCOPE", help="The scope to show. By default, all.")] = None,
    admin: Annotated[bool, typer.Option("--admin", help="Use the admin key too, to change models.")] = False,
    open_it: Annotated[bool, typer.Option("--open/--no-open", help="Open the page, or only print it.")] = True,
) -> None:
    """Open the memory page, signed in."""
    url, key = find_service(None, None)
    keys = {"ticket": key} | ({"admin_ticket": find_service(url, None, admin=True)[1]} if admin else {})
    fields = {"scope": scope} if scope else {}
    for name, each in keys.items():
        with Client(url, each) as client:
            fields[name] = client.ticket()
    address = f"{url}/memory#{urlencode(fields)}"
    if open_it and webbrowser.open(address):
        say(f"Opened {url}/memory in your browser.")
    else:
        say(f"Open this within a minute. It works once.\n{address}")
