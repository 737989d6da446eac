"""Keeps the vector index whole: refills what it has lost, and rebuilds it for a new model or when asked."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from everwas._errors import Unavailable
from everwas._models.custody import IndexState
from everwas._selection import EVER, Selection
from everwas_graph import outbox
from everwas_graph.handles import Writer
from everwas_graph.system import IndexPlan, System
from everwas_services.settings import Settings
from everwas_services.spaces import Space, Spaces
from everwas_services.telemetry.operations import operation
from everwas_services.work.outgoing import Outgoing

log = logging.getLogger(__name__)

_EVERY_SECONDS = 600
_NO_MODEL = "none"


class Audit:
    """The plan is in Neo4j and the work in the outbox, so a restart carries on where the last run stopped."""

    def __init__(self, system: System, spaces: Spaces, outgoing: Outgoing, *, deciding: bool) -> None:
        """Only a process that is `deciding` may change which embedder the index is for."""
        self.deciding = deciding
        self._system, self._spaces, self._outgoing = system, spaces, outgoing
        self._index = spaces.new.index
        self._stopping, self._planning = threading.Event(), threading.Lock()
        self._openings, self._due = 0, 0.0

    def start(self) -> None:
        self._look()
        threading.Thread(target=self._watch, name="index-audit", daemon=True).start()

    def adopt(self, space: Space, settings: Settings) -> None:
        """Index with this embedder from now on. If it is a new one, the one before answers until it can."""
        with self._planning:
            if not self.deciding:
                self.require_current(space)
            plan, spaces = self._system.index_plan(), self._spaces
            if plan.embedder != space.model:
                self._system.set_index_plan(plan := self._changed(plan, space.model))
            self._outgoing.settings = settings
            old = spaces.old or self._outgoing.start(plan.outgoing, self._index) if plan.outgoing else None
            spaces.old, spaces.new, spaces.changing = old, space, bool(plan.outgoing)
            if plan.outgoing:
                how = f"go on with {plan.outgoing}" if old else "lean on keywords"
                log.warning(
                    "The embedder changed from %s to %s. Searches %s meanwhile.", plan.outgoing, space.model, how
                )
            else:
                self._outgoing.succeed()

    def require_current(self, space: Space) -> None:
        """Another process may have changed the embedder, and a job done with the old one would count as done."""
        if (planned := self._system.index_plan().embedder) != space.model:
            raise Unavailable(
                f"The index is being built for {planned or _NO_MODEL}, but this process embeds with "
                f"{space.model or _NO_MODEL}. Give every process the same EVERWAS_EMBEDDER settings, "
                "and start a service before its workers."
            )

    def stop(self) -> None:
        self._stopping.set()
        self._outgoing.close()

    def rebuild(self, *, dry_run: bool) -> IndexState:
        """Index every record afresh, and then drop whatever else the index holds. One under way just goes on."""
        with self._planning:
            plan = self._system.index_plan()
            if plan.rebuild_began:
                return self.state()
            if not dry_run:
                self._system.set_index_plan(plan := replace(plan, rebuild_began=time.time(), queued=False))
            queued = self._queue_all(plan, dry_run=dry_run)
            return self.state().model_copy(update={"queued": queued})

    def state(self) -> IndexState:
        plan, (pending, failed) = self._system.index_plan(), self._system.rebuild_backlog()
        return IndexState(
            model=self._spaces.new.model,
            serving=self._spaces.serving.model,
            rebuilding=bool(plan.rebuild_began or plan.gaps),
            pending=pending,
            failed=failed,
        )

    def _changed(self, plan: IndexPlan, model: str | None) -> IndexPlan:
        if not (model and any(self._system.owners().values())):
            return IndexPlan(model, gaps=plan.gaps)
        if plan.outgoing and plan.embedder:
            with suppress(Unavailable):
                self._index.drop_model(plan.embedder)
        complete = plan.outgoing or plan.embedder or _NO_MODEL
        outgoing = None if complete == model else complete
        return IndexPlan(model, outgoing, time.time(), queued=False, gaps=plan.gaps)

    def _watch(self) -> None:
        while not self._stopping.wait(1):
            try:
                self._look()
            except Exception:
                if not self._stopping.is_set():
                    log.exception("Could not check the vector index")
                    self._stopping.wait(60)

    def _look(self) -> None:
        with self._planning, suppress(Unavailable):
            plan = self._system.index_plan()
            if not plan.queued:
                self._queue_all(plan)
            elif (plan.rebuild_began or plan.gaps) and not self._system.rebuilding():
                plan = self._conclude(plan)
            self._spaces.gaps = plan.gaps
            if self._spaces.changing and not plan.outgoing:
                self._spaces.old, self._spaces.changing = None, False
                self._outgoing.succeed()
            # A Qdrant server can lose its data without a word.
            if (openings := self._index.openings()) != self._openings or time.monotonic() > self._due:
                self._refill()
                self._openings, self._due = openings, time.monotonic() + _EVERY_SECONDS

    def _conclude(self, plan: IndexPlan) -> IndexPlan:
        self._spaces.old = None
        if plan.outgoing:
            self._index.drop_model(plan.outgoing)
        if plan.rebuild_began and not self._system.rebuild_backlog()[1]:
            self._index.drop_older(plan.rebuild_began)
        self._system.set_index_plan(done := IndexPlan(plan.embedder))
        log.info("The vector index is complete.")
        self._due = 0
        return done

    @operation("index.audit")
    def _refill(self) -> None:
        queued = 0
        for owner, records in self._system.owners().items():
            if self._index.count(Selection(owner, None, moment=EVER)) < records:
                queued += sum(self._queue_missing(*each) for each in self._system.searchable(owner, live=True))
        if queued:
            log.warning("The vector index lacks %d records. Indexing them again in the background.", queued)

    def _queue_missing(self, writer: Writer, ids: list[str]) -> int:
        settled = outbox.unowed(writer.reader(), ids, "index")
        present = {card.id for card in self._index.cards(writer.reader().at(EVER).selection, settled)}
        if missing := [id for id in settled if id not in present]:
            self._spaces.gaps = True
            self._system.set_index_plan(replace(self._system.index_plan(), gaps=True))
            writer.transaction(partial(outbox.owe, ids=missing, steps=["index"], priority="rebuild"))
        return len(missing)

    def _queue_all(self, plan: IndexPlan, *, dry_run: bool = False) -> int:
        queued = 0
        for owner in self._system.owners():
            for writer, ids in self._system.searchable(owner, live=False):
                queued += len(ids)
                if not dry_run:
                    writer.transaction(partial(outbox.owe, ids=ids, steps=["index"], priority="rebuild"))
        if not dry_run:
            self._system.set_index_plan(replace(plan, queued=True))
        return queued
