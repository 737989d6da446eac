"""`everwas status`."""

from typing import Annotated

import typer

from everwas import Client
from everwas_services.cli.names import note_unknown
from everwas_services.cli.options import AnyScope
from everwas_services.cli.output import AsJson, say, show_json


def status(
    scope: AnyScope = None,
    retry: Annotated[bool, typer.Option("--retry", help="First try failed work again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count what is stored, and the work that is pending or has failed."""
    with Client() as client:
        if retry:
            client.retry(scope)
        state = client.status(scope)
        if scope and not state.records:
            note_unknown(client, [scope])
    if as_json:
        show_json(state)
        return
    for name, count in state.model_dump(exclude={"errors", "llm"}).items():
        say(f"{name:9}{'unknown' if count is None else count}")
    if (llm := state.llm).calls:
        say(f"llm      {llm.calls:,} calls, {llm.input_tokens:,} tokens in, {llm.output_tokens:,} out")
    for error in state.errors:
        say(f"error    {error}")
