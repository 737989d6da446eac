"""`everwas browser`."""

import webbrowser
from typing import Annotated
from urllib.parse import quote, urlencode

import typer

from everwas.discovery import find_instance
from everwas_services.cli.output import say

FIRST_QUERY = "MATCH p = (:Entity)-[f:FACT]->(:Entity) WHERE f.retracted_at IS NULL RETURN p LIMIT 100"


def browser(
    open_it: Annotated[bool, typer.Option("--open/--no-open", help="Open the page, or only print it.")] = True,
) -> None:
    """Open the local instance's Neo4j Browser with a first query, and tell the login."""
    instance = find_instance()
    server = instance.bolt_url.replace("://", f"://{instance.neo4j_user}@")
    url = f"{instance.browser_url}?" + urlencode({"dbms": server, "cmd": "edit", "arg": FIRST_QUERY}, quote_via=quote)
    password = instance.neo4j_password_file
    say(f"Address:  {url}")
    say(f"User:     {instance.neo4j_user}")
    say(f"Password: {password.read_text().strip() if password else 'the one in EVERWAS_NEO4J_PASSWORD'}")
    say("Sign in, then run the query that is waiting. Browser can see and change every owner's data.")
    if open_it:
        webbrowser.open(url)
