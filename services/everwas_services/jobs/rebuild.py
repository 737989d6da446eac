"""Keeps the vector index whole: refills what it has lost, and rebuilds it when that is needed or asked for."""

import json
import logging
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

from everwas.errors import EverwasError, Unavailable
from everwas.models.maintenance import IndexState
from everwas.selection import EVER, Selection
from everwas.vector_index import VectorIndex
from everwas_graph import jobs
from everwas_graph.handles import Writer
from everwas_graph.system import IndexPlan, System
from everwas_services.local.folder import write_private
from everwas_services.models import plugins
from everwas_services.models.embeddings import EmbeddingSpace, EmbeddingSpaces, same_model
from everwas_services.settings import Settings
from everwas_services.telemetry import operation
from everwas_vectors.embedders.onnx import DEFAULT_MODEL

# How to run the embedder that the index was last built for, after the settings have moved on to another.
#
# It is kept in the data folder, since it names code to run and Neo4j is open to more people than the settings are.


log = logging.getLogger(__name__)

_FILE = "embedder.json"
_SETTINGS = {name for name in Settings.model_fields if name.startswith("embedder")}


class PreviousEmbedder:
    def __init__(self, settings: Settings) -> None:
        self.settings, self._running = settings, ExitStack()

    def start(self, model: str, index: VectorIndex) -> EmbeddingSpace | None:
        try:
            saved = json.loads((self.settings.data / _FILE).read_bytes())
            embedder = plugins.make_embedder(
                self.settings.model_copy(update={n: saved[n] for n in _SETTINGS}), self._running
            )
        except (OSError, ValueError, LookupError, TypeError, EverwasError):
            embedder = None
        if not embedder or embedder.name != model:
            return None
        space = EmbeddingSpace.of(embedder, index, self._running)
        if space.embeddings:
            space.embeddings.wait_until_tried(2)
        return space

    def succeed(self) -> None:
        """The embedder in the settings is now the one that the index is built for."""
        self.close()
        with suppress(OSError):
            write_private(self.settings.data / _FILE, self.settings.model_dump_json(include=_SETTINGS))

    def close(self) -> None:
        self._running.close()


INDEXING_VERSION = 1
"""Raise it with any change to what is indexed for a record. An older index is then rebuilt, keeping its embeddings."""

_EVERY_SECONDS = 600
_NO_MODEL = "none"


class IndexAuditor:
    """The plan is in Neo4j and the work in the outbox, so a restart carries on where the last run stopped."""

    def __init__(
        self, system: System, spaces: EmbeddingSpaces, outgoing: PreviousEmbedder, *, is_primary: bool
    ) -> None:
        """Only a process that is `deciding` may change which embedder the index is for."""
        self.is_primary = is_primary
        self._system, self._spaces, self._outgoing = system, spaces, outgoing
        self._index = spaces.new.index
        self._stopping, self._planning = threading.Event(), threading.Lock()
        self._openings, self._due = 0, 0.0
        self._sample: list[float] | None = None
        self._fault: str | None = None

    def start(self) -> None:
        with self._planning:
            if self.is_primary and (plan := self._system.index_plan()).indexing_version < INDEXING_VERSION:
                self._system.set_index_plan(self._upgraded(plan))
        self._look()
        threading.Thread(target=self._watch, name="index-audit", daemon=True).start()

    def switch_embedder(self, space: EmbeddingSpace, settings: Settings) -> None:
        """Index with this embedder from now on. If it is a new one, the one before answers until it can."""
        with self._planning:
            if not self.is_primary:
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
            self._compare_sample()

    def require_current(self, space: EmbeddingSpace) -> None:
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
        """Index every record afresh, and then drop whatever else the index holds.

        One under way goes on, and tries its failed records again.
        """
        with self._planning:
            plan = self._system.index_plan()
            if plan.rebuild_began and not plan.keeping:
                if not dry_run:
                    self._system.retry_indexing()
                return self.state()
            if not dry_run:
                self._system.set_index_plan(plan := _rebuilding(plan))
                self._spaces.keeping = False
            queued = self._queue_all(plan, dry_run=dry_run)
            return self.state().model_copy(update={"queued": queued})

    def state(self) -> IndexState:
        plan, (pending, failed) = self._system.index_plan(), self._system.rebuild_backlog()
        rebuilding = bool(plan.rebuild_began or plan.gaps)
        embeddings = self._spaces.new.embeddings
        causes = [self._fault, embeddings.fault if embeddings and rebuilding else None, *self._system.indexing_errors()]
        return IndexState(
            model=self._spaces.new.model,
            serving=self._spaces.serving.model,
            rebuilding=rebuilding,
            pending=pending if rebuilding else 0,
            failed=failed,
            errors=list(dict.fromkeys(filter(None, causes))),
            stalled=rebuilding and (self._fault is not None or 0 < pending <= failed),
        )

    def _changed(self, plan: IndexPlan, model: str | None) -> IndexPlan:
        changed = replace(plan, embedder=model, outgoing=None, sample=None)
        if not (model and any(self._system.owners().values())):
            return changed
        if plan.outgoing and plan.embedder:
            with suppress(Unavailable):
                self._index.drop_model(plan.embedder)
        complete = plan.outgoing or plan.embedder or _NO_MODEL
        return _rebuilding(replace(changed, outgoing=None if complete == model else complete))

    def _upgraded(self, plan: IndexPlan) -> IndexPlan:
        upgraded = replace(plan, indexing_version=INDEXING_VERSION)
        if not self._system.owners():
            return upgraded
        log.info("The vector index is from an earlier release. Rebuilding it in the background.")
        # Before version 1, a local model of the user's choice may have run without its pooling, prompts or layers.
        model = plan.embedder or _NO_MODEL
        chosen = model.startswith(("sentence-transformers:", "onnx:")) and model != f"onnx:{DEFAULT_MODEL}"
        afresh = (chosen and plan.indexing_version < 1) or (plan.rebuild_began and not plan.keeping)
        return _rebuilding(upgraded, keeping=not afresh)

    def _compare_sample(self) -> None:
        """Embed everything again if the embedder's name now stands for a model that gives other vectors."""
        embeddings = self._spaces.new.embeddings
        if not (self.is_primary and embeddings and embeddings.sample and embeddings.sample is not self._sample):
            return
        plan, sample = self._system.index_plan(), embeddings.sample
        if plan.embedder == embeddings.name and not (plan.sample and same_model(plan.sample, sample)):
            if plan.sample and self._system.owners():
                log.warning(
                    "The embedder %s gives other vectors than it did. Embedding everything again.", plan.embedder
                )
                plan = _rebuilding(replace(plan, outgoing=plan.outgoing or _NO_MODEL))
                self._spaces.changing = True
            self._system.set_index_plan(replace(plan, sample=sample))
        self._sample = sample

    def _watch(self) -> None:
        while not self._stopping.wait(1):
            try:
                self._look()
            except Exception:
                if not self._stopping.is_set():
                    log.exception("Could not check the vector index")
                    self._stopping.wait(60)

    def _look(self) -> None:
        try:
            with self._planning:
                self._compare_sample()
                # A Qdrant server can lose its data without a word.
                if (openings := self._index.openings()) != self._openings or time.monotonic() > self._due:
                    self._refill()
                    self._openings, self._due = openings, time.monotonic() + _EVERY_SECONDS
                self._follow_plan()
        except Unavailable as error:
            if str(error) != self._fault and not self._stopping.is_set():
                log.warning("Could not bring the vector index up to date. %s", error)
            self._fault = str(error)
        else:
            self._fault = None

    def _follow_plan(self) -> None:
        plan = self._system.index_plan()
        self._spaces.keeping = plan.keeping
        if not plan.queued:
            self._queue_all(plan)
        elif (plan.rebuild_began or plan.gaps) and not self._system.rebuilding():
            if plan.gaps:
                self._system.set_index_plan(plan := replace(plan, gaps=False))
                self._due = 0
            elif not self._system.rebuild_backlog()[0]:
                plan = self._conclude(plan)
        self._spaces.gaps = plan.gaps
        if self._spaces.changing and not plan.outgoing:
            self._spaces.old, self._spaces.changing = None, False
            self._outgoing.succeed()

    def _conclude(self, plan: IndexPlan) -> IndexPlan:
        self._index.drop_older(plan.rebuild_began or 0)
        if plan.outgoing:
            self._index.drop_model(plan.outgoing)
        self._spaces.old = None
        self._system.set_index_plan(done := replace(plan, outgoing=None, rebuild_began=None, keeping=False))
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
        settled = jobs.unowed(writer.reader(), ids, "index")
        present = {card.id for card in self._index.cards(writer.reader().at(EVER).selection, settled)}
        if missing := [id for id in settled if id not in present]:
            self._spaces.gaps = True
            self._system.set_index_plan(replace(self._system.index_plan(), gaps=True))
            writer.transaction(partial(jobs.enqueue, ids=missing, steps=["index"], priority="rebuild"))
        return len(missing)

    def _queue_all(self, plan: IndexPlan, *, dry_run: bool = False) -> int:
        queued = 0
        for owner in self._system.owners():
            for writer, ids in self._system.searchable(owner, live=False):
                queued += len(ids)
                if not dry_run:
                    writer.transaction(partial(jobs.enqueue, ids=ids, steps=["index"], priority="rebuild"))
        if not dry_run:
            self._system.set_index_plan(replace(plan, queued=True))
        return queued


def _rebuilding(plan: IndexPlan, *, keeping: bool = False) -> IndexPlan:
    """The plan with a rebuild that begins now."""
    return replace(plan, rebuild_began=time.time(), queued=False, keeping=keeping)
