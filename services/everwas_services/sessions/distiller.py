"""The `distil` step: turn what is new in a session into its summary, its handoff and memories."""

import logging
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, cast

from everwas.days import local_time
from everwas.errors import EverwasError
from everwas.models.handoffs import HandoffText
from everwas.models.memories import Memory
from everwas.protocols import Turn
from everwas_graph import records
from everwas_graph.handles import Reader, Transaction, Writer
from everwas_graph.sessions import handoffs
from everwas_graph.sessions import log as sessions_log
from everwas_graph.sessions.log import LoggedMessage, SessionState
from everwas_pipelines import chat, distilling
from everwas_pipelines.distilling import Distillate, Learned
from everwas_pipelines.kinds import is_personal
from everwas_pipelines.labels import select_labels
from everwas_services.jobs.workers import describe_failure
from everwas_services.models.llms import LanguageModels
from everwas_services.records import rulings
from everwas_services.records.erasure import erase_with_derived
from everwas_services.records.memories import store_summary, wording_key
from everwas_services.records.redaction import Redactor
from everwas_services.records.write import Write, write
from everwas_services.sessions.messages import reread
from everwas_services.sessions.outputs import By, Finding, store_findings, store_handoff, store_personal_findings
from everwas_services.telemetry import loggable

log = logging.getLogger(__name__)

_SLICE = 500
_OPENING = 5
_OPEN_ITEMS = 50
_LISTED = 20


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


@dataclass(frozen=True)
class _Result:
    head: SessionState
    stop: int
    """The first position that it does not cover."""
    read: Material
    found: Distillate
    open_items: Sequence[Memory]
    by: By
    fault: str | None


@dataclass(frozen=True)
class Distiller:
    language_models: LanguageModels

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        for id in ids:
            if sessions_log.misread_messages(writer.reader(), id):
                write(writer, partial(reread, id))
            while (head := sessions_log.get_session(writer.reader(), id)) and head.distilled < head.length:
                result = self._distil(writer, head)
                redactor = Redactor()
                result = replace(result, found=_redacted(result.found, redactor))
                write(writer, partial(self._keep, self._personal(writer, result, redactor)), redactor)

    def _personal(self, writer: Writer, result: _Result, redactor: Redactor) -> _Result:
        """Store the standing preferences that belong in the user's own scope, and return the rest."""
        head = result.head
        read = result.read
        if head.personal in (None, head.scope):
            return result
        own = [each for each in result.found.memories if _is_personal(each, read)]
        findings = [_finding(each, read, open_item=False) for each in own]
        if findings and head.personal:
            personal = writer.for_scope(head.personal)
            kept = write(personal, partial(store_personal_findings, state=head, findings=findings), redactor)
            if (now := sessions_log.get_session(writer.reader(), head.id)) is None or now.erased != head.erased:
                # It, or some of its words, was erased while it was being read.
                personal.transaction(partial(erase_with_derived, ids=kept))
        rest = tuple(each for each in result.found.memories if each not in own)
        return replace(result, found=replace(result.found, memories=rest))

    def _distil(self, writer: Writer, head: SessionState) -> _Result:
        reader = writer.reader()
        said = sessions_log.messages_from(reader, head.id, head.distilled, _SLICE)
        stop = max(said[-1].position + 1 if said else 0, head.length if len(said) < _SLICE else 0)
        # The first new turn may accept what the assistant proposed before it.
        earlier = sessions_log.turn_before(reader, head.id, head.start, head.distilled) if said else []
        if earlier and chat.read(earlier[0].message, earlier[0].format).role == "assistant":
            said = earlier + said
        read = read_material(reader, head, said)
        items = handoffs.flagged_memories(reader, "open_item", _OPEN_ITEMS)
        texts = [each.text for each in items]
        fault = None
        if (llm := self.language_models.llm) and read.turns:
            try:
                usage = partial(reader.count_usage, writer.scope)
                found = llm.distil(read.turns, read.previous, read.known, texts, usage)
                return _Result(head, stop, read, found, items, "llm", None)
            except EverwasError as error:
                log.warning("The LLM failed, so rules distilled a session. %s", loggable(error))
                fault = f"The LLM failed, so rules distilled the session. {describe_failure(error)}"
        found = distilling.distil(read.turns, previous=read.previous, known=read.known, open_items=texts)
        return _Result(head, stop, read, found, items, "rules", fault)

    def _keep(self, result: _Result, tx: Write) -> None:
        """Only the first to commit a stretch of messages keeps it, so each is distilled once."""
        head = sessions_log.get_session(tx, result.head.id)
        read = result.read
        found = result.found
        if head is None or _progress(head) != _progress(result.head):
            return
        events = []
        if count := len({each.id for each in read.sources if each.position >= head.distilled}):
            author = next((s.author for t, s in zip(read.turns, read.sources, strict=True) if t.role == "user"), None)
            author = author or read.sources[0].author
            _close(tx, result)
            # Said once and read twice, as after an edit or a clearing, it must not count as stated twice.
            had = handoffs.distilled_wordings(tx, head.id)
            findings = [_finding(each, read, open_item=False) for each in found.memories if _is_new(each, result)]
            findings += _hand_off(tx, head, result, author, had)
            fresh = [each for each in findings if wording_key(tx.scope, each.text) not in had]
            store_findings(tx, head, fresh, result.by)
            # What a caller wrote on purpose stands until a user has spoken again.
            if found.summary and (head.summarised_at is None or read.asked_after(head.summarised_at)):
                store_summary(tx, head, found.summary, author)
            events = [head.event(tx.now, "session_distilled", messages=count, cause=result.fault)]
        head.distilled = result.stop
        head.harvested = max(head.harvested, result.stop)
        head.outdated = False
        sessions_log.save(tx, head, events)


def _redacted(found: Distillate, redactor: Redactor) -> Distillate:
    """The messages were redacted, but a retelling can show a value to be a secret. Every copy must then lose it."""

    def without_secrets(items: Sequence[Learned]) -> tuple[Learned, ...]:
        return tuple(replace(each, text=redactor.ensure(each.text)) for each in items)

    return replace(
        found,
        summary=redactor.ensure(found.summary),
        what=redactor.ensure(found.what),
        artifacts=tuple(redactor.ensure(found.artifacts)),
        next=without_secrets(found.next),
        blockers=without_secrets(found.blockers),
        memories=without_secrets(found.memories),
    )


def _progress(head: SessionState) -> tuple[object, ...]:
    return head.distilled, head.harvested, head.outdated, head.summarised_at, head.erased


def _is_new(learned: Learned, result: _Result) -> bool:
    """Whether it comes from a turn that has yet to yield anything, or from a proposal just before one."""
    sources = result.read.sources
    harvested = result.head.harvested
    proposes = result.read.turns[learned.source].role == "assistant"
    return sources[min(learned.source + proposes, len(sources) - 1)].position >= harvested


def _close(tx: Transaction, result: _Result) -> None:
    """Close the open items that the session has dealt with. An old session cannot close what was raised since."""
    at = max(each.at for each in result.read.sources)
    for item in records.valid_by_id(tx, [result.open_items[n].id for n in result.found.closed]).values():
        if item.valid_from <= at:
            rulings.invalidate(tx, item, at, f"It was dealt with in the session {result.head.name!r}.")


def _hand_off(tx: Transaction, head: SessionState, result: _Result, author: str, had: Set[str]) -> list[Finding]:
    """Write the session's handoff, and return its new open items."""
    old = handoffs.session_handoff(tx, head.id)
    read = result.read
    found = result.found
    if not found.what or (old and old.by == "user" and not read.asked_after(old.created_at)):
        return []
    standing = {each.text for each in handoffs.distilled_from(tx, head.id) if each.open_item}

    def carried(before: Sequence[str], new: Sequence[Learned]) -> list[str]:
        raised = [each.text for each in new if wording_key(tx.scope, each.text) not in had]
        return list(dict.fromkeys([*(each for each in before if each in standing), *raised]))

    text = HandoffText.model_construct(
        what=found.what,
        next=carried(old.next if old else (), found.next),
        blockers=carried(old.blockers if old else (), found.blockers),
        artifacts=list(dict.fromkeys([*found.artifacts, *(old.artifacts if old else ())]))[:_LISTED],
    )
    store_handoff(tx, head, text, result.by, author, max(each.at for each in read.sources))
    return [_finding(each, read, open_item=True) for each in (*found.blockers, *found.next)]


def _is_personal(learned: Learned, read: Material) -> bool:
    said_by_user = read.turns[learned.source].role == "user"
    return learned.kind == "preference" and said_by_user and is_personal(learned.text)


def _finding(learned: Learned, read: Material, *, open_item: bool) -> Finding:
    turn = read.turns[learned.source]
    said = read.sources[learned.source]
    assistants = turn.role != "user"
    author = (turn.author or "assistant") if assistants else said.author
    at = local_time(said.at, said.utc_offset)
    found = Finding(learned.text, learned.kind, author, at, learned.importance, open_item, said.id, assistants)
    given = cast(dict[str, Any], said.message)
    tags, metadata = select_labels(given.get("tags") or (), given.get("metadata") or {})
    return replace(found, tags=tags, metadata=metadata)
