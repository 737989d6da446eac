"""The `learn` step: read a session's new turns, and make a memory of each claim that lasts.

The session's `read_to` moves in the transaction that stores the memories, so each turn is read once. It moves back
only for a branch that returns. Such turns, and those that an earlier release distilled, may have memories already.
"""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from everwas.errors import EverwasError
from everwas.models.claims import LASTING, Claim, ClaimReader, Utterance
from everwas_graph import jobs, records, verdicts
from everwas_graph.handles import Reader, Source, Writer
from everwas_graph.maintenance import erasure
from everwas_graph.records import Draft
from everwas_graph.sessions import handoffs
from everwas_graph.sessions import log as sessions_log
from everwas_graph.sessions.log import LoggedMessage, SessionState
from everwas_graph.verdicts import MemoryEdge
from everwas_pipelines import chat, distilling
from everwas_pipelines.distilling.echoes import Known
from everwas_pipelines.llm.tasks import LlmReader
from everwas_pipelines.text.terms import terms_in
from everwas_services.jobs.workers import describe_failure
from everwas_services.models.llms import LanguageModels
from everwas_services.records.claims import is_personal
from everwas_services.records.erasure import erase_with_derived
from everwas_services.records.memories import claim_fields, learned_id, memory_draft, wording_key
from everwas_services.records.redaction import Redactor
from everwas_services.records.write import Write, write
from everwas_services.sessions.material import read_material
from everwas_services.sessions.messages import LEFT_BEHIND, withdraw_and_restore
from everwas_services.sessions.outputs import Origin
from everwas_services.telemetry import loggable

log = logging.getLogger(__name__)

_SLICE = 64
_SURE = 0.6
"""A claim with less confidence is kept as unimportant, and so stays out of its author's profile."""
_FINDINGS = ("problem", "outcome", "decision")
_RETOLD_SHARE = 0.6
"""The share of the shorter one's terms that a claim and an earlier memory must have in common to say the same."""
_READING = WeakValueDictionary[tuple[str, str], "threading.RLock"]()
"""By owner and session. Ending a session reads it too, and a model should not be asked twice."""


class _Found(NamedTuple):
    claim: Claim
    said: LoggedMessage
    origin: Origin

    def link(self, memory: str) -> MemoryEdge:
        return MemoryEdge(memory, "derived_from", self.said.id, "rule", span=[self.claim.start, self.claim.end])


@dataclass(frozen=True)
class _Slice:
    """Some turns that have been read."""

    head: SessionState
    turns: Sequence[LoggedMessage]
    stop: int
    """The first position that it does not cover."""
    fault: str | None
    """Why the built-in reader stood in for the LLM."""

    def still_stands(self, source: Source, now: SessionState | None) -> bool:
        """Whether nothing has been erased, cleared or left behind since."""
        unchanged = now is not None and (now.erased, now.start) == (self.head.erased, self.head.start)
        return unchanged and all(sessions_log.is_in_place(source, self.head.id, last) for last in self.turns[-1:])


@dataclass(frozen=True)
class Learner:
    reader: ClaimReader
    language_models: LanguageModels
    on_arrival: bool
    """If false, a session is read only when it is ended."""

    def __call__(self, writer: Writer, ids: Sequence[str]) -> None:
        for id in ids if self.on_arrival else ():
            self.read_on(writer, id)

    def read_on(self, writer: Writer, session: str) -> None:
        """Read a session's next few turns. If there are more, they get a job, so that other sessions can go between."""
        with _READING.setdefault((writer.owner, session), threading.RLock()):
            reader = writer.reader()
            head = sessions_log.get_session(reader, session)
            if head is None or head.read_to >= head.length:
                return
            start = max(head.read_to, head.start)
            # Schema version 1 left an erased memory's words in its turn, and no trace of which turn that was.
            if head.read_to == 0 and head.harvested and erasure.shows_erasure(reader, session):
                start = max(start, head.harvested)
            turns = sessions_log.spoken_from(reader, session, start, _SLICE)
            found, fault = self._find(writer, head, turns) if turns else ([], None)
            read = _Slice(head, turns, turns[-1].position + 1 if turns else start, fault)
            # The turns were redacted, but a question can show its answer to be a secret.
            redactor = Redactor()
            found = [each._replace(claim=replace(each.claim, text=redactor.ensure(each.claim.text))) for each in found]
            if head.personal and head.personal != head.scope:
                personal = [each for each in found if is_personal(each.claim)]
                # An earlier release may have kept it in the session's scope, where it may have been ended or deleted.
                personal = list(_unknown(reader, head, personal).values())
                _store_personal(writer, head.personal, read, personal, redactor)
                found = [each for each in found if not is_personal(each.claim)]
            write(writer, partial(_commit, read, found), redactor)

    def _find(
        self, writer: Writer, head: SessionState, turns: Sequence[LoggedMessage]
    ) -> tuple[list[_Found], str | None]:
        reader = writer.reader()
        messages = [*sessions_log.turn_before(reader, head.id, head.start, turns[0].position), *turns]
        readings = {each.id: chat.read(each.message, each.format) for each in messages}
        spoken = [(turn, each) for each in messages for turn in readings[each.id].turns]
        utterances = distilling.utterances([turn for turn, _ in spoken])
        new = [
            (utterance, turn, said)
            for utterance, (turn, said) in zip(utterances, spoken, strict=True)
            if utterance and said.position >= turns[0].position
        ]
        # Nobody expects an upgrade to send all that was ever said to a paid model.
        is_news = turns[-1].position >= head.harvested
        claims, fault = self._read(reader, writer.scope, [utterance for utterance, _, _ in new], with_llm=is_news)
        known = cache(lambda: Known(read_material(reader, head, messages).known))
        found = []
        for (_, turn, said), its_claims in zip(new, claims, strict=True):
            for claim in (each for each in its_claims if each.standing in LASTING):
                if turn.role == "user" or (_is_finding(claim) and not known().repeats(claim.text, turn.role)):
                    found.append(_Found(_placed(claim, turn.text, readings[said.id].text), said, Origin.of(turn, said)))
        return found, fault

    def _read(
        self, reader: Reader, scope: str, utterances: Sequence[Utterance], *, with_llm: bool
    ) -> tuple[Sequence[Sequence[Claim]], str | None]:
        fault = None
        if with_llm and (llm := self.language_models.reading):
            try:
                return LlmReader(llm, partial(reader.count_usage, scope)).read(utterances), None
            except EverwasError as error:
                log.warning("The LLM failed, so the built-in reader read some turns. %s", loggable(error))
                fault = f"The LLM failed, so the built-in reader read the turns. {describe_failure(error)}"
        return self.reader.read(utterances) if utterances else [], fault


def _is_finding(claim: Claim) -> bool:
    """Whether an assistant's claim is what it found out in its work, rather than what it believes of the user."""
    return claim.subject == "work" and claim.kind in _FINDINGS and claim.standing != "rule"


def _placed(claim: Claim, spoken: str, stored: str) -> Claim:
    """The claim with its full stop, and its span in the stored text, which has tool results and no marks for files."""
    if spoken.startswith((".", "。"), claim.end):
        claim = replace(claim, text=claim.text + spoken[claim.end])
    if spoken == stored:
        return claim
    start = stored.rfind(spoken[claim.start : claim.end])
    return replace(claim, start=max(start, 0), end=start + claim.end - claim.start if start >= 0 else len(stored))


def _commit(read: _Slice, found: Sequence[_Found], tx: Write) -> None:
    head = sessions_log.get_session(tx, read.head.id)
    if head is None:
        return
    if head.read_to == read.head.read_to and read.still_stands(tx, head):
        new = _unknown(tx, head, found)
        tx.put([_draft(tx, head, id, each, sequence=number) for number, (id, each) in enumerate(new.items())])
        verdicts.add(tx, [each.link(id) for id, each in new.items()])
        handoffs.add_distilled(tx, head.id, list(new))
        following = sessions_log.spoken_from(tx, head.id, read.stop, 1)
        head.read_to = following[0].position if following else head.length
        head.harvested = max(head.harvested, read.stop)
        failed = (
            [head.event(tx.now, "reading_failed", messages=len(read.turns), cause=read.fault)] if read.fault else []
        )
        sessions_log.save(tx, head, failed)
    if head.read_to < head.length:
        jobs.enqueue(tx, [head.id], ["learn"], jobs.priority_for(head.length - head.read_to))


def _store_personal(writer: Writer, scope: str, read: _Slice, found: Sequence[_Found], redactor: Redactor) -> None:
    """No edge or transaction crosses scopes, so each memory names its message, and is taken back if that has gone."""
    if not found:
        return
    head = read.head

    def store(tx: Write) -> dict[str, _Found]:
        new = _unknown(tx, head, found)
        drafts: list[Draft] = []
        for id, each in new.items():
            draft = _draft(tx, head, id, each, sequence=len(drafts), learned_in=head.scope)
            drafts.append(replace(draft, source_id=each.said.id, start=each.claim.start, end=each.claim.end))
        tx.put(drafts)
        return new

    personal = writer.for_scope(scope)
    stored = write(personal, store, redactor)
    reader = writer.reader()
    now = sessions_log.get_session(reader, head.id)
    if now is None or now.erased != head.erased:
        personal.transaction(partial(erase_with_derived, ids=list(stored)))
    elif left := [id for id, each in stored.items() if not sessions_log.is_in_place(reader, head.id, each.said)]:
        personal.transaction(partial(withdraw_and_restore, withdrawn=left, restored=[]))


def _unknown(source: Source, head: SessionState, found: Sequence[_Found]) -> dict[str, _Found]:
    """By their memories' ids, the claims that have none yet, and that say nothing which someone has deleted."""
    if not found:
        return {}
    by_id = {learned_id(source.scope, each.said.id, each.claim.text): each for each in found}
    wordings = {id: wording_key(source.scope, each.claim.text) for id, each in by_id.items()}
    said_at = {wordings[id]: each.said.at for id, each in by_id.items()}
    deleted = handoffs.deleted_wordings(source, head.name, said_at, LEFT_BEHIND)
    stored = records.by_id(source, list(by_id))
    again = {each.said.id for each in found if each.said.position < head.harvested}
    learned = handoffs.learned_texts(source, head.name, list(again), LEFT_BEHIND) if again else []
    earlier = [(each, terms_in(each.text)) for each in learned]

    def is_known(id: str, each: _Found) -> bool:
        if id in stored or wordings[id] in deleted:
            return True
        related = (terms for old, terms in earlier if old.deleted or each.said.id in old.messages)
        return each.said.id in again and any(map(partial(_say_the_same, terms_in(each.claim.text)), related))

    return {id: each for id, each in by_id.items() if not is_known(id, each)}


def _say_the_same(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) >= _RETOLD_SHARE * min(len(one), len(other)) > 0


def _draft(tx: Write, head: SessionState, id: str, found: _Found, **overrides: object) -> Draft:
    claim = found.claim
    importance = 2 if claim.confidence < _SURE else 4 if claim.standing == "rule" else 3
    options = found.origin.options(kind=claim.kind, importance=importance)
    draft = memory_draft(tx, id, claim.text, options, None, **claim_fields(claim), **overrides)
    return found.origin.applied_to(draft, head.name)
