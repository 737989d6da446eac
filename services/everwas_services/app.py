"""The one place where the parts are put together."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from everwas.errors import Unavailable
from everwas.models.code import CodeSettings
from everwas.models.maintenance import ConsolidateInput, DecayInput, ExpireInput, SaveInput, WeakenInput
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
from everwas_services.models.judge import ManagedJudge
from everwas_services.models.llms import LanguageModels
from everwas_services.search.pipeline import SearchPipeline
from everwas_services.search.usage import UsageRecorder
from everwas_services.sessions.distiller import Distiller
from everwas_services.sessions.handoffs import WorkingMemoryService
from everwas_services.sessions.prompts import PromptService, token_counter
from everwas_services.sessions.service import QuietSessions
from everwas_services.settings import Settings


@dataclass(frozen=True)
class Services:
    """The parts that requests use. A route asks for one by its type, with `access.gate.part`."""

    system: System
    keys: KeyService
    spaces: EmbeddingSpaces
    workers: Workers
    search: SearchPipeline
    memory_service: MemoryService
    language_models: LanguageModels
    model_switcher: ModelSwitcher
    model_checker: ModelChecker
    tickets: Tickets
    prompter: PromptService
    working: WorkingMemoryService
    code: CodeService
    folders: Folders
    uses: UsageRecorder
    audit: IndexAuditor
    owners: Owners
    backups: Backups
    purger: Purger
    scheduler: Scheduler
    census: StatusService
    limits: Limits
    settings: Settings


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
    """Start everything, and leave its stopping to `stack`. Models load first, while Neo4j may be starting."""
    extractor, embedding = plugins.make_extractor(settings, stack), stack.enter_context(ExitStack())
    embedder, language_models = plugins.make_embedder(settings, embedding), LanguageModels.from_settings(settings)
    reranker, judge = plugins.make_reranker(settings, stack), plugins.make_judge(settings, stack)
    expander = plugins.make_graph_expander(settings)
    count, summariser = token_counter(plugins.make_token_counter(settings)), plugins.make_summariser(settings)
    index = stack.enter_context(closing(plugins.make_vector_index(settings)))
    spaces = EmbeddingSpaces(EmbeddingSpace.of(embedder, index, embedding))
    sorter = CategorySorter(spaces, language_models)
    consultant = LlmSteps(language_models)
    memory_judge = MemoryJudge(spaces, ManagedJudge(judge) if judge else None, language_models)

    database = stack.enter_context(closing(connect()))
    migrate(database)
    system = System(database)
    audit = IndexAuditor(system, spaces, PreviousEmbedder(settings), is_primary=serving)
    indexer = Indexer(spaces, audit.require_current)

    def steps() -> dict[StepName, Step]:
        lanes = settings.llm_concurrency
        return {
            "index": Step(indexer, 128),
            "link": Step(Linker(extractor, language_models), 32),
            "judge": Step(memory_judge.run, 16),
            "sort": Step(sorter.run, 1, lanes, costly=True) if language_models.categoriser else Step(sorter.run, 64),
            "enrich": Step(consultant.enrich, 1, lanes, costly=True)
            if language_models.llm
            else Step(consultant.enrich, 128),
            "settle": Step(consultant.settle, 1, costly=True),
            "distil": Step(Distiller(language_models), 1),
        }

    rebuild = Step(replace(indexer, reembed=True), settings.reindex_batch, settings.reindex_concurrency)
    workers = Workers(Leases(database, holder, settings.lease_seconds), steps(), rebuild, bulk=settings.bulk_work)
    stack.callback(audit.stop)
    model_switcher = ModelSwitcher(
        settings, system, spaces, language_models, audit, embedding, lambda: workers.replace_steps(steps())
    )
    stack.enter_context(closing(model_switcher)).start()
    audit.start()
    stack.callback(workers.stop)
    workers.start()
    if serving:
        system.warm_up()
        threading.Thread(target=partial(_warm_up, system), name="warm-up", daemon=True).start()
    if system.has_memories():
        memory_judge.load()
    if embeddings := spaces.new.embeddings:
        embeddings.wait_until_tried(2)
    uses = stack.enter_context(
        closing(UsageRecorder(UsageStore(database), shared=bool(settings.qdrant_url or settings.vector_index)))
    )
    recall = SearchPipeline(spaces, reranker, expander, uses, settings.code_results, settings.code_min_relevance)
    memory_service = MemoryService(workers, memory_judge, sorter)
    stack.enter_context(closing(QuietSessions(system, settings.distil_after)))
    (code, folders), owners = _code(settings, database, spaces, stack), Owners(database)
    if serving:
        folders.resume()
    backups = Backups(owners, settings.backup_folder or settings.data / "backups", settings.data)
    stack.enter_context(closing(backups)).start()
    purger = Purger(owners, backups, spaces, neo4j)
    if serving:
        stack.enter_context(closing(purger)).start(timedelta(hours=settings.purge_hours))
    jobs, chores = _jobs(memory_service, spaces, uses, folders, backups), _chores(settings, owners, backups, audit)
    scheduler = stack.enter_context(closing(Scheduler(ScheduleStore(database), system, jobs, chores)))
    if serving:
        scheduler.schedule_instance_jobs()
    if settings.bulk_work:
        scheduler.start()
    return Services(
        system=system,
        keys=KeyService(system, admin_key),
        spaces=spaces,
        workers=workers,
        search=recall,
        memory_service=memory_service,
        language_models=language_models,
        model_switcher=model_switcher,
        model_checker=ModelChecker(model_switcher, spaces, language_models, extractor),
        tickets=Tickets(admin_key),
        prompter=PromptService(recall, count, summariser, language_models),
        working=WorkingMemoryService(settings.working_memory_notes),
        code=code,
        folders=folders,
        uses=uses,
        audit=audit,
        owners=owners,
        backups=backups,
        purger=purger,
        scheduler=scheduler,
        census=StatusService(),
        limits=Limits(system, settings.data, rate=settings.rate_limit, backlog=settings.max_backlog),
        settings=settings,
    )


def _warm_up(system: System) -> None:
    with suppress(Unavailable):
        system.warm_up_agents()
        if system.has_memories():
            system.warm_up_page()


def _jobs(
    memory_service: MemoryService, spaces: EmbeddingSpaces, uses: UsageRecorder, folders: Folders, backups: Backups
) -> dict[str, UpkeepJob]:
    return {
        "decay": UpkeepJob(DecayInput, lambda tenant, wanted: decay(tenant, uses, wanted)),
        "consolidate": UpkeepJob(
            ConsolidateInput, lambda tenant, wanted: consolidate(tenant, memory_service, spaces, uses, wanted)
        ),
        "invalidate": UpkeepJob(WeakenInput, lambda tenant, wanted: invalidate(tenant, folders, wanted)),
        "expire": UpkeepJob(ExpireInput, expire),
        "export": UpkeepJob(SaveInput, backups.save_export),
    }


def _chores(settings: Settings, owners: Owners, backups: Backups, audit: IndexAuditor) -> dict[str, InstanceJob]:
    days = settings.session_retention_days
    old = ExpireInput(days=days or 0, keep_memories=settings.retention_keeps_memories)
    return {
        "backup": InstanceJob(settings.backup_hours, partial(backups.back_up, settings.backups_kept)),
        "reindex": InstanceJob(settings.reindex_hours, lambda: audit.rebuild(dry_run=False).queued),
        "retention": InstanceJob(6 if days else 0, partial(expire_for_all, owners, old)),
    }


def _code(
    settings: Settings, database: Database, spaces: EmbeddingSpaces, stack: ExitStack
) -> tuple[CodeService, Folders]:
    defaults = CodeSettings(**{name: getattr(settings, f"code_{name}") for name in CodeSettings.model_fields})
    check_globs(defaults)
    code = CodeService(stack.enter_context(closing(Parsers())), defaults, spaces)
    folders = Folders(FolderStore(database), code, data=settings.data, watch=settings.code_watch)
    return code, stack.enter_context(closing(folders))
