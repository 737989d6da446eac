"""A stretch of a session's messages as turns, with what the session had been told."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from everwas.protocols import Turn
from everwas_graph import records
from everwas_graph.handles import Reader
from everwas_graph.sessions import log as sessions_log
from everwas_graph.sessions.log import LoggedMessage, SessionState
from everwas_pipelines import chat

_OPENING = 5


@dataclass(frozen=True)
class Material:
    """Some of a session's messages, ready to be distilled."""

    turns: list[Turn]
    sources: list[LoggedMessage]
    """For each turn, its message."""
    known: list[str]
    """What the session was told: its instructions, and the context recalled for it."""
    previous: str | None

    def asked_after(self, moment: datetime) -> bool:
        return any(
            turn.role == "user" and said.at > moment for turn, said in zip(self.turns, self.sources, strict=True)
        )


def read_material(reader: Reader, head: SessionState, said: Sequence[LoggedMessage]) -> Material:
    earlier = (
        sessions_log.messages_from(reader, head.id, head.start, _OPENING)
        if said and said[0].position > head.start
        else []
    )
    pinned = sessions_log.messages_by_id(reader, [*head.leading, *head.inline]).values()
    readings = {each.id: chat.read(each.message, each.format) for each in (*pinned, *earlier, *said)}
    known = [text for each in readings.values() for text in (each.context, each.role == "instructions" and each.text)]
    pairs = [(turn, each) for each in said for turn in readings[each.id].turns]
    redone = head.outdated and head.summarised_at is None
    summary = records.valid_by_id(reader, [head.summary]).get(head.summary) if head.summary and not redone else None
    return Material(
        turns=[turn for turn, _ in pairs],
        sources=[each for _, each in pairs],
        known=[text for text in dict.fromkeys(known) if text],
        previous=summary.text if summary else None,
    )
