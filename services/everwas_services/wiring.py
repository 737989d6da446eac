"""The one place where the parts are put together."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from everwas.errors import Unavailable
from everwas.models.code import CodeSettings
from everwas.models.maintenance import ConsolidateInput, DecayInput, ExpireInput, SaveInput, WeakenInput
from everwas_graph.database import Database
from everwas_graph.folders import Registry
from everwas_graph.handles import Writer
from everwas_graph.instance import Owners
from everwas_graph.leases import Leases
from everwas_graph.outbox import StepName
from everwas_graph.schedules import Timetable
from everwas_graph.schema import migrate
from everwas_graph.strength import Ledger
from everwas_graph.system import System
from everwas_services import plugins
from everwas_services.code.folders import Folders
from everwas_services.code.index import CodeIndex
from everwas_services.code.parsing import Parsers
from everwas_services.code.scanning import check_globs
from everwas_services.custody.backups import Backups
from everwas_services.custody.erasing import expire, expire_for_all
from everwas_services.custody.purging import ManagedNeo4j, Purger
from everwas_services.judges import Judges
from everwas_services.keys import Keys
from everwas_services.limits import Limits
from everwas_services.memories.keeper import Keeper
from everwas_services.memories.sorting import Sorter
from everwas_services.memories.uses import Uses
from everwas_services.models.checkup import Checkup
from everwas_services.models.lineup import Lineup
from everwas_services.models.switchboard import Switchboard
from everwas_services.recall.engine import Recall
from everwas_services.sessions.distilling import Distiller
from everwas_services.sessions.ending import QuietSessions
from everwas_services.sessions.prompting import Prompter
from everwas_services.sessions.summarising import counting
from everwas_services.sessions.working import Working
from everwas_services.settings import Settings
from everwas_services.spaces import Space, Spaces
from everwas_services.status import Census
from everwas_services.timeline.candidates import Candidates
from everwas_services.timeline.judging import Judging
from everwas_services.upkeep.consolidation import consolidate
from everwas_services.upkeep.decay import decay
from everwas_services.upkeep.scheduling import Chore, Job, Scheduler
from everwas_services.upkeep.weakening import invalidate
from everwas_services.web.tickets import Tickets
from everwas_services.work.audit import Audit
from everwas_services.work.consulting import Consultant
from everwas_services.work.indexing import Indexer
from everwas_services.work.linking import Linker
from everwas_services.work.outgoing import Outgoing
from everwas_services.work.workers import Step, Workers


@dataclass(frozen=True)
class Services:
    system: System
    keys: Keys
    spaces: Spaces
    workers: Workers
    recall: Recall
    keeper: Keeper
    lineup: Lineup
    switchboard: Switchboard
    checkup: Checkup
    tickets: Tickets
    prompter: Prompter
    working: Working
    code: CodeIndex
    folders: Folders
    uses: Uses
    audit: Audit
    owners: Owners
    backups: Backups
    purger: Purger
    jobs: Mapping[str, Job]
    scheduler: Scheduler
    census: Census
    limits: Limits
    data: Path
    largest_import: int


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
    extractor, embedding = plugins.extractor(settings, stack), stack.enter_context(ExitStack())
    embedder, lineup = plugins.embedder(settings, embedding), Lineup.of(settings)
    reranker, judge = plugins.reranker(settings, stack), plugins.judge(settings, stack)
    expander = plugins.graph_expander(settings)
    count, summariser = counting(plugins.token_counter(settings)), plugins.summariser(settings)
    index = stack.enter_context(closing(plugins.vector_index(settings)))
    spaces = Spaces(Space.of(embedder, index, embedding))
    judges, sorter, consultant = Judges(judge), Sorter(spaces, lineup), Consultant(lineup)
    judging = Judging(Candidates(spaces), judges if judge else None, lineup)

    database = stack.enter_context(closing(connect()))
    migrate(database)
    system = System(database)
    audit = Audit(system, spaces, Outgoing(settings), deciding=serving)
    indexer = Indexer(spaces, audit.require_current)

    def judge_each(writer: Writer, ids: Sequence[str]) -> None:
        for id in ids:
            judges.when_loaded(partial(writer.transaction, partial(judging, id=id)))

    def steps() -> dict[StepName, Step]:
        lanes = settings.llm_concurrency
        return {
            "index": Step(indexer, 128),
            "link": Step(Linker(extractor, lineup), 32),
            "judge": Step(judge_each, 16),
            "sort": Step(sorter, 1, lanes, costly=True) if lineup.categoriser else Step(sorter, 64),
            "enrich": Step(consultant.enrich, 1, lanes, costly=True) if lineup.llm else Step(consultant.enrich, 128),
            "settle": Step(consultant.settle, 1, costly=True),
            "distil": Step(Distiller(lineup, sorter), 1),
        }

    rebuild = Step(replace(indexer, afresh=True), settings.reindex_batch, settings.reindex_concurrency)
    workers = Workers(Leases(database, holder, settings.lease_seconds), steps(), rebuild, bulk=settings.bulk_work)
    stack.callback(audit.stop)
    switchboard = Switchboard(settings, system, spaces, lineup, audit, embedding, lambda: workers.reshape(steps()))
    stack.enter_context(closing(switchboard)).start()
    audit.start()
    stack.callback(workers.stop)
    workers.start()
    if serving:
        system.warm_up()
        threading.Thread(target=partial(_warm_up, system), name="warm-up", daemon=True).start()
    if system.has_memories():
        judges.load()
    if embeddings := spaces.new.embeddings:
        embeddings.wait_until_tried(2)
    uses = stack.enter_context(
        closing(Uses(Ledger(database), shared=bool(settings.qdrant_url or settings.vector_index)))
    )
    recall = Recall(spaces, reranker, expander, uses, settings.code_results, settings.code_min_relevance)
    keeper = Keeper(workers, judges, judging, sorter)
    stack.enter_context(closing(QuietSessions(system, settings.distil_after)))
    (code, folders), owners = _code(settings, database, spaces, stack), Owners(database)
    if serving:
        folders.resume()
    backups = Backups(owners, settings.backup_folder or settings.data / "backups", settings.data)
    stack.enter_context(closing(backups)).start()
    purger = Purger(owners, backups, spaces, neo4j)
    if serving:
        stack.enter_context(closing(purger)).start(timedelta(hours=settings.purge_hours))
    jobs, chores = _jobs(keeper, spaces, uses, folders, backups), _chores(settings, owners, backups, audit)
    scheduler = stack.enter_context(closing(Scheduler(Timetable(database), system, jobs, chores)))
    if serving:
        scheduler.set_chores()
    if settings.bulk_work:
        scheduler.start()
    return Services(
        system=system,
        keys=Keys(system, admin_key),
        spaces=spaces,
        workers=workers,
        recall=recall,
        keeper=keeper,
        lineup=lineup,
        switchboard=switchboard,
        checkup=Checkup(switchboard, spaces, lineup, extractor),
        tickets=Tickets(admin_key),
        prompter=Prompter(recall, count, summariser, lineup),
        working=Working(settings.working_memory_notes),
        code=code,
        folders=folders,
        uses=uses,
        audit=audit,
        owners=owners,
        backups=backups,
        purger=purger,
        jobs=jobs,
        scheduler=scheduler,
        census=Census(),
        limits=Limits(system, settings.data, rate=settings.rate_limit, backlog=settings.max_backlog),
        data=settings.data,
        largest_import=settings.max_import_bytes,
    )


def _warm_up(system: System) -> None:
    with suppress(Unavailable):
        system.warm_up_agents()
        if system.has_memories():
            system.warm_up_page()


def _jobs(keeper: Keeper, spaces: Spaces, uses: Uses, folders: Folders, backups: Backups) -> dict[str, Job]:
    return {
        "decay": Job(DecayInput, lambda tenant, wanted: decay(tenant, uses, wanted)),
        "consolidate": Job(ConsolidateInput, lambda tenant, wanted: consolidate(tenant, keeper, spaces, uses, wanted)),
        "invalidate": Job(WeakenInput, lambda tenant, wanted: invalidate(tenant, folders, wanted)),
        "expire": Job(ExpireInput, expire),
        "export": Job(SaveInput, backups.save_export),
    }


def _chores(settings: Settings, owners: Owners, backups: Backups, audit: Audit) -> dict[str, Chore]:
    days = settings.session_retention_days
    old = ExpireInput(days=days or 0, keep_memories=settings.retention_keeps_memories)
    return {
        "backup": Chore(settings.backup_hours, partial(backups.back_up, settings.backups_kept)),
        "reindex": Chore(settings.reindex_hours, lambda: audit.rebuild(dry_run=False).queued),
        "retention": Chore(6 if days else 0, partial(expire_for_all, owners, old)),
    }


def _code(settings: Settings, database: Database, spaces: Spaces, stack: ExitStack) -> tuple[CodeIndex, Folders]:
    defaults = CodeSettings(**{name: getattr(settings, f"code_{name}") for name in CodeSettings.model_fields})
    check_globs(defaults)
    code = CodeIndex(stack.enter_context(closing(Parsers())), defaults, spaces)
    folders = Folders(Registry(database), code, data=settings.data, watch=settings.code_watch)
    return code, stack.enter_context(closing(folders))
