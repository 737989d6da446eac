"""The one place where the parts are put together."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Protocol, TypeVar

from everwas.errors import Unavailable
from everwas.models.code import CodeSettings
from everwas.models.maintenance import ConsolidateInput, DecayInput, ExpireInput, SaveInput, WeakenInput
from everwas.protocols import Extractor
from everwas_graph.code import FolderStore
from everwas_graph.database import Database
from everwas_graph.jobs import Leases, StepName
from everwas_graph.maintenance.instance import Owners, ScheduleStore
from everwas_graph.memories import UsageStore
from everwas_graph.schema import migrate
from everwas_graph.system import System
from everwas_services.access.service import KeyService, Tickets
from everwas_services.code.files import check_globs
from everwas_services.code.folders import Folders
from everwas_services.code.service import CodeService, Parsers
from everwas_services.documents.service import read_headers
from everwas_services.jobs.index import Indexer
from everwas_services.jobs.judge import MemoryJudge
from everwas_services.jobs.link import Linker
from everwas_services.jobs.llm import LlmSteps
from everwas_services.jobs.rebuild import IndexAuditor, PreviousEmbedder
from everwas_services.jobs.workers import Step, Workers
from everwas_services.limits import Limits
from everwas_services.maintenance.backups import Backups
from everwas_services.maintenance.erasure import expire, expire_for_all
from everwas_services.maintenance.models import ModelChecker, ModelSwitcher
from everwas_services.maintenance.purge import ManagedNeo4j, Purger
from everwas_services.maintenance.schedules import InstanceJob, Scheduler, UpkeepJob
from everwas_services.maintenance.status import StatusService
from everwas_services.maintenance.upkeep import consolidate, decay, invalidate
from everwas_services.memories.categories import CategorySorter
from everwas_services.memories.service import MemoryService
from everwas_services.models import plugins
from everwas_services.models.embeddings import EmbeddingSpace, EmbeddingSpaces
from everwas_services.models.llms import LanguageModels
from everwas_services.models.reading import CachedReader
from everwas_services.search.pipeline import SearchPipeline
from everwas_services.search.usage import UsageRecorder
from everwas_services.sessions.distiller import Distiller
from everwas_services.sessions.handoffs import WorkingMemoryService
from everwas_services.sessions.learner import Learner
from everwas_services.sessions.prompts import PromptService, token_counter
from everwas_services.sessions.service import QuietSessions
from everwas_services.settings import Settings


class _Closable(Protocol):
    def close(self) -> None: ...


_Part = TypeVar("_Part", bound=_Closable)


@dataclass(frozen=True)
class Services:
    """The parts that requests use. A route asks for one by its type, with `access.gate.part`."""

    settings: Settings
    system: System
    keys: KeyService
    tickets: Tickets
    limits: Limits
    spaces: EmbeddingSpaces
    llms: LanguageModels
    claim_reader: CachedReader
    workers: Workers
    search: SearchPipeline
    usage: UsageRecorder
    memories: MemoryService
    prompts: PromptService
    working_memory: WorkingMemoryService
    code: CodeService
    folders: Folders
    status: StatusService
    auditor: IndexAuditor
    model_switcher: ModelSwitcher
    model_checker: ModelChecker
    owners: Owners
    backups: Backups
    purger: Purger
    scheduler: Scheduler


def wire(
    settings: Settings,
    connect: Callable[[], Database],
    stack: ExitStack,
    *,
    admin_key: str,
    holder: str,
    neo4j: ManagedNeo4j | None = None,
    serving: bool = True,
) -> Services:
    """Start everything, and leave its stopping to `stack`, in reverse order.

    `holder` names this process in the leases of its jobs. `neo4j` is the server if it is the instance's own.
    A worker is not `serving`: it leaves to the service what only one process should do.
    """

    def closed_at_exit(part: _Part) -> _Part:
        stack.callback(part.close)
        return part

    # The models come first, as Neo4j may still be starting.
    extractor = plugins.make_extractor(settings, stack)
    embedder_stack = stack.enter_context(ExitStack())
    embedder = plugins.make_embedder(settings, embedder_stack)
    llms = LanguageModels.from_settings(settings)
    reranker = plugins.make_reranker(settings, stack)
    claim_reader = CachedReader(plugins.make_reader(settings))
    judge_model = plugins.make_judge(settings)
    expander = plugins.make_graph_expander(settings)
    count_tokens = token_counter(plugins.make_token_counter(settings))
    summariser = plugins.make_summariser(settings)
    index = closed_at_exit(plugins.make_vector_index(settings))
    spaces = EmbeddingSpaces(EmbeddingSpace.of(embedder, index, embedder_stack))
    sorter = CategorySorter(spaces, llms)
    judge = MemoryJudge(spaces, claim_reader.model, judge_model, llms)

    # The graph
    database = closed_at_exit(connect())
    migrate(database)
    system = System(database)
    owners = Owners(database)

    # Jobs
    auditor = IndexAuditor(system, spaces, PreviousEmbedder(settings), is_primary=serving)
    stack.callback(auditor.stop)
    indexer = Indexer(spaces, auditor.require_current)
    learner = Learner(claim_reader, llms, on_arrival=settings.distil_after > 0)
    steps = partial(_job_steps, settings, llms, indexer, extractor, judge, sorter, learner)
    rebuild = Step(replace(indexer, reembed=True), settings.reindex_batch, settings.reindex_concurrency)
    workers = Workers(Leases(database, holder, settings.lease_seconds), steps(), rebuild, bulk=settings.bulk_work)
    model_switcher = closed_at_exit(
        ModelSwitcher(settings, system, spaces, llms, auditor, embedder_stack, lambda: workers.replace_steps(steps()))
    )
    model_switcher.start()
    auditor.start()
    stack.callback(workers.stop)
    workers.start()
    _warm_up(system, spaces, judge, serving=serving)

    # Features
    index_is_shared = bool(settings.qdrant_url or settings.vector_index)
    usage = closed_at_exit(UsageRecorder(UsageStore(database), shared=index_is_shared))
    search = SearchPipeline(spaces, reranker, expander, usage, settings.code_results, settings.code_min_relevance)
    memories = MemoryService(workers, judge, sorter)
    closed_at_exit(QuietSessions(system, settings.distil_after))
    code = CodeService(closed_at_exit(Parsers()), _code_defaults(settings), spaces)
    folders = closed_at_exit(Folders(FolderStore(database), code, data=settings.data, watch=settings.code_watch))

    # Maintenance
    backups = closed_at_exit(Backups(owners, settings.backup_folder or settings.data / "backups", settings.data))
    backups.start()
    purger = Purger(owners, backups, spaces, neo4j)
    if serving:
        folders.resume()
        closed_at_exit(purger).start(timedelta(hours=settings.purge_hours))
    upkeep_jobs = _upkeep_jobs(memories, spaces, usage, folders, backups)
    instance_jobs = _instance_jobs(settings, owners, backups, auditor)
    scheduler = closed_at_exit(Scheduler(ScheduleStore(database), system, upkeep_jobs, instance_jobs))
    if serving:
        scheduler.schedule_instance_jobs()
    if settings.bulk_work:
        scheduler.start()

    return Services(
        settings=settings,
        system=system,
        keys=KeyService(system, admin_key),
        tickets=Tickets(admin_key),
        limits=Limits(system, settings.data, rate=settings.rate_limit, backlog=settings.max_backlog),
        spaces=spaces,
        llms=llms,
        claim_reader=claim_reader,
        workers=workers,
        search=search,
        usage=usage,
        memories=memories,
        prompts=PromptService(search, count_tokens, summariser, llms, claim_reader),
        working_memory=WorkingMemoryService(settings.working_memory_notes),
        code=code,
        folders=folders,
        status=StatusService(),
        auditor=auditor,
        model_switcher=model_switcher,
        model_checker=ModelChecker(model_switcher, spaces, llms, extractor),
        owners=owners,
        backups=backups,
        purger=purger,
        scheduler=scheduler,
    )


def _job_steps(
    settings: Settings,
    llms: LanguageModels,
    indexer: Indexer,
    extractor: Extractor | None,
    judge: MemoryJudge,
    sorter: CategorySorter,
    learner: Learner,
) -> dict[StepName, Step]:
    """What the workers do for each kind of job, and for how many records at once. An LLM takes one at a time."""
    llm_steps = LlmSteps(llms)
    lanes = settings.llm_concurrency
    return {
        "index": Step(indexer, 128),
        "link": Step(Linker(extractor, llms), 32),
        "judge": Step(judge.run, 16),
        "passages": Step(judge.run, 16),
        "sort": Step(sorter.run, 1, lanes, costly=True) if llms.categoriser else Step(sorter.run, 64),
        "enrich": Step(llm_steps.enrich, 1, lanes, costly=True) if llms.llm else Step(llm_steps.enrich, 128),
        "settle": Step(llm_steps.settle, 1, costly=True),
        "learn": Step(learner, 1, lanes) if llms.reading else Step(learner, 4, yields_to="index"),
        "header": Step(read_headers, 32),
        "distil": Step(Distiller(learner, llms), 1),
    }


def _warm_up(system: System, spaces: EmbeddingSpaces, judge: MemoryJudge, *, serving: bool) -> None:
    """Have Neo4j plan the usual statements and the models load, so that the first requests do not wait."""

    def plan_the_rest() -> None:
        with suppress(Unavailable):
            system.warm_up_agents()
            if system.has_memories():
                system.warm_up_page()

    if serving:
        system.warm_up()
        threading.Thread(target=plan_the_rest, name="warm-up", daemon=True).start()
    if system.has_memories():
        judge.load()
    if embeddings := spaces.new.embeddings:
        embeddings.wait_until_tried(2)


def _code_defaults(settings: Settings) -> CodeSettings:
    defaults = CodeSettings(**{name: getattr(settings, f"code_{name}") for name in CodeSettings.model_fields})
    check_globs(defaults)
    return defaults


def _upkeep_jobs(
    memories: MemoryService, spaces: EmbeddingSpaces, usage: UsageRecorder, folders: Folders, backups: Backups
) -> dict[str, UpkeepJob]:
    """The jobs that an owner can run or schedule."""
    return {
        "decay": UpkeepJob(DecayInput, lambda tenant, request: decay(tenant, usage, request)),
        "consolidate": UpkeepJob(
            ConsolidateInput, lambda tenant, request: consolidate(tenant, memories, spaces, usage, request)
        ),
        "invalidate": UpkeepJob(WeakenInput, lambda tenant, request: invalidate(tenant, folders, request)),
        "expire": UpkeepJob(ExpireInput, expire),
        "export": UpkeepJob(SaveInput, backups.save_export),
    }


def _instance_jobs(
    settings: Settings, owners: Owners, backups: Backups, auditor: IndexAuditor
) -> dict[str, InstanceJob]:
    """The jobs that the settings schedule, each with the hours between its runs. 0 is never."""
    days = settings.session_retention_days
    expiry = ExpireInput(days=days or 0, keep_memories=settings.retention_keeps_memories)
    return {
        "backup": InstanceJob(settings.backup_hours, partial(backups.back_up, settings.backups_kept)),
        "reindex": InstanceJob(settings.reindex_hours, lambda: auditor.rebuild(dry_run=False).queued),
        "retention": InstanceJob(6 if days else 0, partial(expire_for_all, owners, expiry)),
    }
