"""Ending a session: when asked, or once it has gone quiet."""

import logging
import threading
from datetime import timedelta
from functools import partial

from everwas.errors import Unavailable
from everwas.models.handoffs import Distilled, EndInput
from everwas.models.memories import BATCH_SECONDS
from everwas_graph import handoffs, outbox, sessions, yields
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.outbox import Priority
from everwas_graph.sessions import Head
from everwas_graph.system import System
from everwas_services.redacting import Redactor
from everwas_services.sessions.handoffs import hand_off, redacted
from everwas_services.sessions.harvest import keep_summary
from everwas_services.sessions.log import existing
from everwas_services.work.workers import Workers

log = logging.getLogger(__name__)

_DISTILLING_SECONDS = 60
_LONGEST_PAUSE = 60
_AT_ONCE = 500


def end(tenant: Tenant, workers: Workers, session: str, wanted: EndInput) -> tuple[Distilled, bool]:
    """Also return whether all is done. The session can go on afterwards, and be ended again."""
    writer, clean, author = tenant.writer(wanted.scope), Redactor(), tenant.access.name
    summary, handoff = clean(wanted.summary), wanted.handoff and redacted(wanted.handoff, clean)

    def begin(tx: Transaction) -> Head:
        head = sessions.get_or_new(tx, session) if summary or handoff else existing(tx, session)
        if summary or handoff:
            head.active_at = tx.now
        _owe(tx, head, "live")
        if summary:
            head.summarised_at = tx.now
            keep_summary(tx, head, summary, author)
            sessions.save(tx, head)
        if handoff:
            hand_off(tx, head, handoff, author)
        return head

    head, reader, done = writer.transaction(begin), writer.reader(), False
    if wanted.wait and not workers.finish(writer, [head.id], ["distil"], _DISTILLING_SECONDS):
        ids = [each.id for each in yields.of_session(reader, head.id)]
        done = not workers.finish(writer, ids, ["judge", "index"], BATCH_SECONDS)
    head, memories = existing(reader, session), yields.of_session(reader, head.id)
    reply = Distilled(
        session=head.described(),
        summary=next((each for each in memories if each.id == head.summary), None),
        handoff=handoffs.of_session(reader, head.id),
        memories=[each for each in memories if each.kind != "session_summary"],
        redacted=clean.found,
    )
    return reply, done


def _owe(tx: Transaction, head: Head, priority: Priority) -> None:
    head.written_at = None
    sessions.save(tx, head)
    if head.distilled < head.length:
        outbox.owe(tx, [head.id], ["distil"], priority)


class QuietSessions:
    """Has each session distilled that nobody ended. Its state is in the graph, so a restart misses none."""

    def __init__(self, system: System, seconds: float) -> None:
        self._system, self._seconds, self._closed = system, seconds, threading.Event()
        if seconds:
            threading.Thread(target=self._watch, name="quiet-sessions", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.is_set():
            found = []
            try:
                found = self._system.quiet_sessions(self._seconds, _AT_ONCE)
                for writer, id in found:
                    writer.transaction(partial(self._end, id))
            except Exception as error:
                found = []
                if not (isinstance(error, Unavailable) or self._closed.is_set()):
                    log.exception("Could not look for quiet sessions")
            self._closed.wait(0 if len(found) == _AT_ONCE else min(_LONGEST_PAUSE, max(self._seconds / 4, 0.25)))

    def _end(self, id: str, tx: Transaction) -> None:
        head = sessions.get(tx, id)
        if head and head.written_at and head.written_at <= tx.now - timedelta(seconds=self._seconds):
            _owe(tx, head, "bulk")
