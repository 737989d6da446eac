"""`everwas sessions`, `everwas profile` and `everwas context`."""

from typing import Annotated

import typer

from everwas import Distilled, Profile, Session
from everwas.days import day_here
from everwas.text import one_line
from everwas_services.cli import options
from everwas_services.cli.options import open_client
from everwas_services.cli.output import (
    AsJson,
    format_time,
    indented,
    notice_if_slow,
    record_line,
    show,
    show_list,
    warn_unknown_names,
)

SessionId = Annotated[str, typer.Argument(metavar="SESSION", help="Its id, as `sessions list` shows it.")]
Scopes = Annotated[
    list[str] | None,
    typer.Option("--scope", metavar="SCOPE", help="Repeatable. By default, all that the key may read."),
]

commands = typer.Typer(help="List, read, end and clear chats.", no_args_is_help=True)


def profile(
    subject: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A person or system. By default, you.")
    ] = None,
    scopes: Scopes = None,
    as_of: options.AsOf = None,
    tags: options.Tags = None,
    metadata: Annotated[str | None, typer.Option(metavar="JSON", help="Values that the metadata must have.")] = None,
    max_tokens: Annotated[int, typer.Option(metavar="N", help="A hard cap on the text for a prompt.")] = 4000,
    prompt: Annotated[bool, typer.Option("--prompt", help="Print that text, with no sources.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what holds about you or someone else, by topic, with the source of each line."""
    with open_client() as client:
        labels = options.parse_metadata(metadata)
        found = client.profile(
            subject, scope=scopes or None, as_of=as_of, max_tokens=max_tokens, tags=tags, metadata=labels
        )
        if not found.topics:
            warn_unknown_names(client, scopes or ())
    show(found, found.text if prompt else _describe_profile(found), as_json)


def context(
    scopes: Scopes = None,
    max_tokens: Annotated[int, typer.Option(metavar="N", help="A hard cap.")] = 2000,
    as_json: AsJson = False,
) -> None:
    """Print what a new session is told: your profile, standing instructions, recent sessions and open items."""
    with open_client() as client:
        reply = client.start_context(scopes or None, max_tokens=max_tokens)
    show(reply, reply.text or "Nothing to tell yet.", as_json)


@commands.command("list")
def list_sessions(scope: options.AnyScope = None, limit: options.Limit = 50, as_json: AsJson = False) -> None:
    """List sessions, the most recently active first."""
    with open_client() as client:
        if not show_list("sessions", client.sessions(scope), _describe, as_json, limit) and scope:
            warn_unknown_names(client, [scope])


@commands.command("show")
def show_session(session: SessionId, scope: options.OneScope = None, as_json: AsJson = False) -> None:
    """Print a session's messages."""
    from everwas_pipelines import chat

    with open_client() as client:
        messages = list(client.messages(session, scope=options.scope_or_workspace(scope)))
    lines = []
    for message in messages:
        reading = chat.read(message, chat.detect([message]) or "openai")
        calls = [f"calls {name} {one_line(arguments)}" for turn in reading.turns for name, arguments in turn.calls]
        lines += [f"{reading.role}:", indented("\n".join(filter(None, [reading.text, *calls])))]
    show({"messages": messages}, "\n".join(lines) or "No messages.", as_json)


@commands.command()
def end(
    session: SessionId,
    scope: options.OneScope = None,
    summary: Annotated[str | None, typer.Option(metavar="TEXT", help="In place of a distilled one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Distil a session into a summary and a handoff, and list the memories that it has left."""
    with open_client() as client, notice_if_slow("Distilling. The first time, the models have to load."):
        distilled = client.end_session(session, scope=options.scope_or_workspace(scope), summary=summary)
    show(distilled, _describe_distilled(distilled), as_json)


@commands.command()
def clear(session: SessionId, scope: options.OneScope = None, as_json: AsJson = False) -> None:
    """Empty a session. What was distilled from it stays."""
    with open_client() as client:
        client.clear(session, scope=options.scope_or_workspace(scope))
    show({"cleared": session}, f"Cleared {one_line(session)}.", as_json)


def _describe(session: Session) -> str:
    notes = f"scope {one_line(session.scope)}, messages {session.messages:,}, {format_time(session.active_at)}"
    return f"{one_line(session.id, 256)}  {notes}{', not yet distilled' if session.undistilled else ''}"


def _describe_profile(found: Profile) -> str:
    lines: list[str] = []
    for topic in found.topics:
        lines.append(topic.topic)
        for claim in topic.claims:
            source = [str(day_here(claim.valid_from, claim.utc_offset)), claim.author, f"scope {claim.scope}"]
            source += [*claim.parties, *([f"session {claim.session}"] if claim.session else [])]
            lines += [f"  {one_line(claim.text, 500)}", f"    {one_line(', '.join(source), 300)}  [{claim.source}]"]
    if found.truncated:
        lines.append("More is known than fits. Raise --max-tokens.")
    return "\n".join(lines) or f"Nothing is known of {one_line(found.subject)} yet."


def _describe_distilled(distilled: Distilled) -> str:
    lines = [_describe(distilled.session)]
    if distilled.summary:
        lines.append(indented(distilled.summary.text))
    lines += [f"{'Open' if memory.open_item else 'Remembered'} {record_line(memory)}" for memory in distilled.memories]
    return "\n".join(lines)
