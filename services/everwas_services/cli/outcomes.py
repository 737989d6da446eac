"""What became of a stored statement, in words, and how to undo it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from everwas import Client, MemoriesReply, MemoryReply, Outcome, Record
from everwas_services.cli.output import if_slow, say, show_json
from everwas_services.cli.records import brief, day, look_up, why


def judging() -> AbstractContextManager[None]:
    return if_slow("Waiting for the service. It loads the judge's model on first use, which can take a minute.")


def show_outcome(client: Client, reply: MemoryReply, done: str, as_json: bool) -> None:
    if as_json:
        show_json(reply)
        return
    note_redacted(reply.redacted)
    if reply.outcome == "duplicate":
        say(f"Already known as {brief(reply.memory)}")
        say(f"   This is kept as a duplicate. If it says something else: everwas memories reinstate {reply.stored_as}")
    else:
        say(f"{done} {brief(reply.memory)}")
    _show_effects(client, [reply])
    if not reply.judged:
        say("It has yet to be compared with the other memories. `everwas status` shows what is pending.")


def show_outcomes(client: Client, reply: MemoriesReply) -> None:
    note_redacted(reply.redacted)
    repeats = sum(each.outcome == "duplicate" for each in reply.memories)
    say(f"Stored {len(reply.memories):,}: {len(reply.memories) - repeats:,} new, {repeats:,} already known.")
    _show_effects(client, reply.memories)
    if owed := sum(not each.judged for each in reply.memories):
        say(f"Up to {owed:,} have yet to be compared with the others. `everwas status` shows what is pending.")


def retirement(record: Record) -> str:
    """That a record is retired, why, and how to undo it."""
    start = f", from {day(record.valid_to, record)}" if record.valid_to else ""
    successor = f" Its successor is [{record.superseded_by}]." if record.superseded_by else ""
    return (
        f"Retired {brief(record)}\n   Why{start}: {why(record.reason or 'No reason was given.')}{successor}\n"
        f"   To undo: everwas memories reinstate {record.id}"
    )


def note_redacted(found: Mapping[str, int]) -> None:
    if found:
        say(f"Secrets were taken out: {', '.join(f'{count} {kind}' for kind, count in found.items())}.", error=True)


def _show_effects(client: Client, outcomes: Sequence[Outcome]) -> None:
    others = look_up(client, (id for each in outcomes for id in (*each.retired, *each.conflicts)))
    # A statement about the past can be retired from the start, by a later one that was already there.
    arrived_retired = {each.memory.id: each.memory for each in outcomes if each.memory.valid_to}
    known = {**others, **arrived_retired}
    for id in dict.fromkeys([*(id for each in outcomes for id in each.retired), *arrived_retired]):
        say(retirement(known[id]) if id in known else f"Retired [{id}]\n   To undo: everwas memories reinstate {id}")
    for each in outcomes:
        for id in each.conflicts:
            say(f"[{each.stored_as}] may contradict {brief(others[id]) if id in others else f'[{id}]'}")
        if each.conflicts:
            say(f"   Both are kept. To settle it, see: everwas conflicts list --record {each.stored_as}")
