"""The `distil` step: turn what is new in a session into its summary, its handoff and open items."""

import logging
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

from everwas.errors import EverwasError
from everwas.models.handoffs import HandoffText
from everwas.models.memories import Memory
from everwas_graph import records
from everwas_graph.handles import Transaction, Writer
from everwas_graph.sessions import handoffs
from everwas_graph.sessions import log as sessions_log
from everwas_graph.sessions.log import SessionState
from everwas_pipelines import chat, distilling
from everwas_pipelines.distilling import SUMMARY_TOKENS, Distillate, Learned
from everwas_services.jobs.workers import describe_failure
from everwas_services.models.llms import LanguageModels
from everwas_services.records import rulings
from everwas_services.records.memories import store_summary, wording_key
from everwas_services.records.redaction import Redactor
from everwas_services.records.write import Write, write
from everwas_services.sessions.learner import Learner
from everwas_services.sessions.material import Material, read_material
from everwas_services.sessions.messages import reread
from everwas_services.sessions.outputs import OpenItem, Origin, store_handoff, store_open_items
from everwas_services.telemetry import loggable

log = logging.getLogger(__name__)

_SLICE = 500
_OPEN_ITEMS = 50
_LISTED = 20


@dataclass(frozen=True)
class _Result:
    head: SessionState
    stop: int
    """The first position that it does not cover."""
    read: Material
    found: Distillate
    open_items: Sequence[Memory]
    fault: str | None


@dataclass(frozen=True)
class Distiller:
    learner: Learner
    language_models: LanguageModels

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        for id in ids:
            if sessions_log.misread_messages(writer.reader(), id):
                write(writer, partial(reread, id))
            while (head := sessions_log.get_session(writer.reader(), id)) and head.is_behind:
                if head.read_to < head.length:
                    self.learner.read_on(writer, id)
                    continue
                result = self._distil(writer, head)
                redactor = Redactor()
                result = replace(result, found=_redacted(result.found, redactor))
                write(writer, partial(self._keep, result), redactor)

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
        found = distilling.distil(
            read.turns, self.learner.reader, previous=read.previous, known=read.known, open_items=texts
        )
        fault = None
        if (llm := self.language_models.llm) and found.summary:
            try:
                usage = partial(reader.count_usage, writer.scope)
                summary = llm.summarise(read.previous, read.turns, SUMMARY_TOKENS, usage, self.learner.reader)
                found = replace(found, summary=summary)
            except EverwasError as error:
                log.warning("The LLM failed, so the reader chose a session's summary. %s", loggable(error))
                fault = f"The LLM failed, so the reader chose the summary. {describe_failure(error)}"
        return _Result(head, stop, read, found, items, fault)

    def _keep(self, result: _Result, tx: Write) -> None:
        """Only the first to commit a stretch of messages keeps it, so each is distilled once."""
        head = sessions_log.get_session(tx, result.head.id)
        read = result.read
        found = result.found
        if head is None or _progress(head) != _progress(result.head):
            return
        if read.sources and not sessions_log.is_in_place(tx, head.id, read.sources[-1]):
            return
        events = []
        if count := len({each.id for each in read.sources if each.position >= head.distilled}):
            author = next((s.author for t, s in zip(read.turns, read.sources, strict=True) if t.role == "user"), None)
            author = author or read.sources[0].author
            _close(tx, result)
            # Said once and read twice, as after an edit or a clearing, it must not count as stated twice.
            had = handoffs.distilled_wordings(tx, head.id)
            items = _hand_off(tx, head, result, author, had)
            store_open_items(tx, head, [each for each in items if wording_key(tx.scope, each.text) not in had])
            # What a caller wrote on purpose stands until a user has spoken again.
            if found.summary and (head.summarised_at is None or read.asked_after(head.summarised_at)):
                store_summary(tx, head, found.summary, author)
            events = [head.event(tx.now, "session_distilled", messages=count, cause=result.fault)]
        head.distilled = result.stop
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
    )


def _progress(head: SessionState) -> tuple[object, ...]:
    return head.distilled, head.outdated, head.summarised_at, head.erased


def _close(tx: Transaction, result: _Result) -> None:
    """Close the open items that the session has dealt with. An old session cannot close what was raised since."""
    at = max(each.at for each in result.read.sources)
    for item in records.valid_by_id(tx, [result.open_items[n].id for n in result.found.closed]).values():
        if item.valid_from <= at:
            rulings.invalidate(tx, item, at, f"It was dealt with in the session {result.head.name!r}.")


def _hand_off(tx: Transaction, head: SessionState, result: _Result, author: str, had: Set[str]) -> list[OpenItem]:
    """Write the session's handoff, and return its new open items."""
    old = handoffs.session_handoff(tx, head.id)
    read = result.read
    found = result.found
    if not found.what or (old and old.by == "user" and not read.asked_after(old.created_at)):
        return []
    standing = {each.text: each.kind for each in handoffs.distilled_from(tx, head.id) if each.open_item}
    listed = {*old.next, *old.blockers} if old else set()
    # These came back with their branch.
    returned = [text for text in standing if text not in listed and any(text in turn.text for turn in read.turns)]

    def carried(before: Sequence[str], new: Sequence[Learned], *, blocking: bool) -> list[str]:
        before = [*before, *(text for text in returned if (standing[text] == "problem") == blocking)]
        raised = [each.text for each in new if wording_key(tx.scope, each.text) not in had]
        return list(dict.fromkeys([*(each for each in before if each in standing), *raised]))

    text = HandoffText.model_construct(
        what=found.what,
        next=carried(old.next if old else (), found.next, blocking=False),
        blockers=carried(old.blockers if old else (), found.blockers, blocking=True),
        artifacts=list(dict.fromkeys([*found.artifacts, *(old.artifacts if old else ())]))[:_LISTED],
    )
    store_handoff(tx, head, text, "rules", author, max(each.at for each in read.sources))
    return [_open_item(each, read) for each in (*found.blockers, *found.next)]


def _open_item(learned: Learned, read: Material) -> OpenItem:
    origin = Origin.of(read.turns[learned.source], read.sources[learned.source])
    return OpenItem(learned.text, learned.kind, origin, learned.importance)
