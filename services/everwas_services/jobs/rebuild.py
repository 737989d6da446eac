"""Keeps the vector index whole: refills what it has lost, and rebuilds it when that is needed or asked for.

What the index is meant to hold is an `IndexPlan` in Neo4j, and the work towards it is in the job queue. So a restart
carries on where the last run stopped.
"""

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
from everwas.user_files import write_private_text
from everwas.vector_index import VectorIndex
from everwas_graph import jobs
from everwas_graph.handles import Writer
from everwas_graph.nodes import RECORD_TYPES
from everwas_graph.system import IndexPlan, System
from everwas_services.models.embeddings import EmbeddingSpace, EmbeddingSpaces, same_model
from everwas_services.models.plugins import make_embedder
from everwas_services.settings import Settings
from everwas_services.telemetry import operation
from everwas_vectors.embedders.onnx import DEFAULT_MODEL

log = logging.getLogger(__name__)

INDEXING_VERSION = 2
"""Raise it with any change to what is indexed for a record. An older index is then rebuilt, keeping its embeddings."""

_AUDIT_SECONDS = 600
_NO_MODEL = "none"
_EMBEDDER_FILE = "embedder.json"
_EMBEDDER_SETTINGS = {name for name in Settings.model_fields if name.startswith("embedder")}


class PreviousEmbedder:
    """Runs the embedder that the index was last built for, after the settings have moved on to another.

    Its settings are saved in the data folder, since they name code to run and Neo4j is open to more people.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        """The current ones."""
        self._running = ExitStack()

    def start(self, model: str, index: VectorIndex) -> EmbeddingSpace | None:
        """Its space, or None if the saved settings do not give an embedder of this name."""
        try:
            saved = json.loads((self.settings.data / _EMBEDDER_FILE).read_bytes())
            settings = self.settings.model_copy(update={name: saved[name] for name in _EMBEDDER_SETTINGS})
            embedder = make_embedder(settings, self._running)
        except (OSError, ValueError, LookupError, TypeError, EverwasError):
            return None
        if not embedder or embedder.name != model:
            return None
        space = EmbeddingSpace.of(embedder, index, self._running)
        if space.embeddings:
            space.embeddings.wait_until_tried(2)
        return space

    def retire(self) -> None:
        """Stop it, and save the current settings as those that the index is built for."""
        self.close()
        with suppress(OSError):
            write_private_text(
                self.settings.data / _EMBEDDER_FILE, self.settings.model_dump_json(include=_EMBEDDER_SETTINGS)
            )

    def close(self) -> None:
        self._running.close()


class IndexAuditor:
    """Compares the index with Neo4j and with the plan, in a thread of its own, and enqueues what is missing."""

    def __init__(
        self, system: System, spaces: EmbeddingSpaces, previous: PreviousEmbedder, *, is_primary: bool
    ) -> None:
        """Only a process that `is_primary`, unlike a mere worker, may change which embedder the index is for."""
        self.is_primary = is_primary
        self._system = system
        self._spaces = spaces
        self._previous = previous
        self._index = spaces.new.index
        self._plan_lock = threading.Lock()
        self._stopping = threading.Event()
        self._openings_seen = 0
        self._next_audit = 0.0
        self._sample_compared: list[float] | None = None
        self._fault: str | None = None

    def start(self) -> None:
        """Begin a rebuild if the index is from an earlier release, check it once, and go on checking."""
        if self.is_primary:
            with self._plan_lock:
                plan = self._system.index_plan()
                if plan.indexing_version < INDEXING_VERSION:
                    self._system.set_index_plan(self._plan_for_upgrade(plan))
        self._check()
        threading.Thread(target=self._check_regularly, name="index-audit", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._previous.close()

    def switch_embedder(self, space: EmbeddingSpace, settings: Settings) -> None:
        """Index with this embedder from now on. If it is a new one, the one before answers until it can."""
        with self._plan_lock:
            if not self.is_primary:
                self.require_current(space)
            plan = self._system.index_plan()
            if plan.embedder != space.model:
                plan = self._plan_for_embedder(plan, space.model)
                self._system.set_index_plan(plan)
            self._previous.settings = settings

            old_space = None
            if plan.outgoing:
                old_space = self._spaces.old or self._previous.start(plan.outgoing, self._index)
            self._spaces.old = old_space
            self._spaces.new = space
            self._spaces.changing = bool(plan.outgoing)
            if plan.outgoing:
                meanwhile = f"go on with {plan.outgoing}" if old_space else "lean on keywords"
                log.warning(
                    "The embedder changed from %s to %s. Searches %s meanwhile.", plan.outgoing, space.model, meanwhile
                )
            else:
                self._previous.retire()
            self._compare_sample()

    def require_current(self, space: EmbeddingSpace) -> None:
        """Raise `Unavailable` if another process has changed the embedder, lest a job done with this one count."""
        planned = self._system.index_plan().embedder
        if planned != space.model:
            raise Unavailable(
                f"The index is being built for {planned or _NO_MODEL}, but this process embeds with "
                f"{space.model or _NO_MODEL}. Give every process the same EVERWAS_EMBEDDER settings, "
                "and start a service before its workers."
            )

    def rebuild(self, *, dry_run: bool) -> IndexState:
        """Embed and index every record again, and then drop whatever else the index holds.

        Such a rebuild that is under way goes on, and tries its failed records again.
        """
        with self._plan_lock:
            plan = self._system.index_plan()
            if _is_reembedding(plan):
                if not dry_run:
                    self._system.retry_indexing()
                return self.state()
            if not dry_run:
                plan = _with_new_rebuild(plan)
                self._system.set_index_plan(plan)
                self._spaces.keeps_embeddings = False
            queued = self._enqueue_all(plan, dry_run=dry_run)
            return self.state().model_copy(update={"queued": queued})

    def state(self) -> IndexState:
        """Which models the index is for, and how far any rebuild has come."""
        plan = self._system.index_plan()
        pending, failed = self._system.rebuild_backlog()
        rebuilding = bool(plan.rebuild_began or plan.gaps)
        embeddings = self._spaces.new.embeddings
        errors = [self._fault, embeddings.fault if embeddings and rebuilding else None, *self._system.indexing_errors()]
        return IndexState(
            model=self._spaces.new.model,
            serving=self._spaces.serving.model,
            rebuilding=rebuilding,
            pending=pending if rebuilding else 0,
            failed=failed,
            errors=list(dict.fromkeys(filter(None, errors))),
            stalled=rebuilding and (self._fault is not None or 0 < pending <= failed),
        )

    def _plan_for_embedder(self, plan: IndexPlan, model: str | None) -> IndexPlan:
        """The plan for changing to this embedder. The vectors of an unfinished change to another are dropped."""
        changed = replace(plan, embedder=model, outgoing=None, sample=None)
        has_records = any(self._system.owners().values())
        if not (model and has_records):
            return changed
        if plan.outgoing and plan.embedder:
            with suppress(Unavailable):
                self._index.drop_model(plan.embedder)
        last_complete = plan.outgoing or plan.embedder or _NO_MODEL
        return _with_new_rebuild(replace(changed, outgoing=None if last_complete == model else last_complete))

    def _plan_for_upgrade(self, plan: IndexPlan) -> IndexPlan:
        upgraded = replace(plan, indexing_version=INDEXING_VERSION)
        if not self._system.owners():
            return upgraded
        log.info("The vector index is from an earlier release. Rebuilding it in the background.")
        # Before version 1, a local model of the user's choice may have run without its pooling, prompts or layers.
        model = plan.embedder or _NO_MODEL
        is_users_choice = model.startswith(("sentence-transformers:", "onnx:")) and model != f"onnx:{DEFAULT_MODEL}"
        reembed = (is_users_choice and plan.indexing_version < 1) or _is_reembedding(plan)
        return _with_new_rebuild(upgraded, keep_embeddings=not reembed)

    def _check_regularly(self) -> None:
        while not self._stopping.wait(1):
            try:
                self._check()
            except Exception:
                if not self._stopping.is_set():
                    log.exception("Could not check the vector index")
                    self._stopping.wait(60)

    def _check(self) -> None:
        try:
            with self._plan_lock:
                self._compare_sample()
                # A Qdrant server can lose its data without a word, so the audit also runs by the clock.
                openings = self._index.openings()
                if openings != self._openings_seen or time.monotonic() > self._next_audit:
                    self._audit()
                    self._openings_seen = openings
                    self._next_audit = time.monotonic() + _AUDIT_SECONDS
                self._advance_plan()
        except Unavailable as error:
            if str(error) != self._fault and not self._stopping.is_set():
                log.warning("Could not bring the vector index up to date. %s", error)
            self._fault = str(error)
        else:
            self._fault = None

    def _compare_sample(self) -> None:
        """Embed everything again if the embedder's name now stands for a model that gives other vectors."""
        embeddings = self._spaces.new.embeddings
        if not (self.is_primary and embeddings):
            return
        sample = embeddings.sample
        if not sample or sample is self._sample_compared:
            return
        plan = self._system.index_plan()
        if plan.embedder == embeddings.name and not (plan.sample and same_model(plan.sample, sample)):
            if plan.sample and self._system.owners():
                log.warning(
                    "The embedder %s gives other vectors than it did. Embedding everything again.", plan.embedder
                )
                plan = _with_new_rebuild(replace(plan, outgoing=plan.outgoing or _NO_MODEL))
                self._spaces.changing = True
            self._system.set_index_plan(replace(plan, sample=sample))
        self._sample_compared = sample

    def _advance_plan(self) -> None:
        """Enqueue a rebuild that is planned, or end one whose jobs are done. Then have the spaces follow the plan."""
        plan = self._system.index_plan()
        self._spaces.keeps_embeddings = plan.keeping
        if not plan.queued:
            self._enqueue_all(plan)
        elif (plan.rebuild_began or plan.gaps) and not self._system.rebuilding():
            if plan.gaps:
                plan = replace(plan, gaps=False)
                self._system.set_index_plan(plan)
                self._next_audit = 0
            else:
                pending, _ = self._system.rebuild_backlog()
                plan = plan if pending else self._finish_rebuild(plan)
        self._spaces.gaps = plan.gaps
        if self._spaces.changing and not plan.outgoing:
            self._spaces.old = None
            self._spaces.changing = False
            self._previous.retire()

    def _finish_rebuild(self, plan: IndexPlan) -> IndexPlan:
        """Drop the points that the rebuild did not write, and the vectors of the embedder before."""
        self._index.drop_older(plan.rebuild_began or 0)
        if plan.outgoing:
            self._index.drop_model(plan.outgoing)
        self._spaces.old = None
        finished = replace(plan, outgoing=None, rebuild_began=None, keeping=False)
        self._system.set_index_plan(finished)
        log.info("The vector index is complete.")
        self._next_audit = 0
        return finished

    @operation("index.audit")
    def _audit(self) -> None:
        """Enqueue the records that the index lacks, for each owner that has fewer there than in Neo4j."""
        queued = 0
        for owner, record_count in self._system.owners().items():
            if self._index.count(Selection(owner, None, RECORD_TYPES, moment=EVER)) < record_count:
                for writer, ids in self._system.searchable(owner, live=True):
                    queued += self._enqueue_missing(writer, ids)
        if queued:
            log.warning("The vector index lacks %d records. Indexing them again in the background.", queued)

    def _enqueue_missing(self, writer: Writer, ids: list[str]) -> int:
        expected = jobs.without_job(writer.reader(), ids, "index")
        present = {card.id for card in self._index.cards(writer.reader().at(EVER).selection, expected)}
        missing = [id for id in expected if id not in present]
        if missing:
            self._spaces.gaps = True
            self._system.set_index_plan(replace(self._system.index_plan(), gaps=True))
            _enqueue_indexing(writer, missing)
        return len(missing)

    def _enqueue_all(self, plan: IndexPlan, *, dry_run: bool = False) -> int:
        queued = 0
        for owner in self._system.owners():
            for writer, ids in self._system.searchable(owner, live=False):
                queued += len(ids)
                if not dry_run:
                    _enqueue_indexing(writer, ids)
        if not dry_run:
            self._system.set_index_plan(replace(plan, queued=True))
        return queued


def _enqueue_indexing(writer: Writer, ids: list[str]) -> None:
    writer.transaction(partial(jobs.enqueue, ids=ids, steps=["index"], priority="rebuild"))


def _is_reembedding(plan: IndexPlan) -> bool:
    return bool(plan.rebuild_began) and not plan.keeping


def _with_new_rebuild(plan: IndexPlan, *, keep_embeddings: bool = False) -> IndexPlan:
    return replace(plan, rebuild_began=time.time(), queued=False, keeping=keep_embeddings)
