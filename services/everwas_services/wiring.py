"""The one place where the parts are put together."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from everwas_graph.database import Database
from everwas_graph.leases import Leases
from everwas_graph.schema import migrate
from everwas_graph.system import System
from everwas_services import plugins
from everwas_services.embeddings import Embeddings
from everwas_services.keys import Keys
from everwas_services.recall.engine import Recall
from everwas_services.settings import Settings
from everwas_services.work.audit import Audit
from everwas_services.work.indexing import Indexer
from everwas_services.work.linking import Linker
from everwas_services.work.workers import Workers
from everwas_vectors.embedded import EmbeddedIndex
from everwas_vectors.index import VectorIndex


@dataclass(frozen=True)
class Services:
    system: System
    keys: Keys
    index: VectorIndex
    embeddings: Embeddings | None
    workers: Workers
    recall: Recall


def wire(
    settings: Settings, connect: Callable[[], Database], stack: ExitStack, *, admin_key: str, holder: str
) -> Services:
    """Start everything, and leave its stopping to `stack`. Models load first, while Neo4j may be starting."""
    extractor, embedder = plugins.extractor(settings, stack), plugins.embedder(settings, stack)
    reranker = plugins.reranker(settings, stack)
    model = embedder.name if embedder else None
    index = stack.enter_context(closing(_index(settings, model)))
    embeddings = stack.enter_context(closing(Embeddings(embedder, index))) if embedder else None

    database = stack.enter_context(closing(connect()))
    migrate(database)
    system = System(database)
    audit = Audit(system, index)
    stack.callback(audit.stop)
    audit.start(model)
    workers = Workers(Leases(database, holder), {"index": Indexer(index, embeddings), "link": Linker(extractor)})
    stack.callback(workers.stop)
    workers.start()
    system.warm_up()
    if embeddings:
        embeddings.wait_until_tried(2)
    return Services(system, Keys(system, admin_key), index, embeddings, workers, Recall(index, embeddings, reranker))


def _index(settings: Settings, model: str | None) -> VectorIndex:
    if settings.qdrant_url is None:
        return EmbeddedIndex(settings.data / "vectors", model)
    from everwas_vectors import remote  # Importing qdrant-client takes a second.

    key = settings.qdrant_api_key and settings.qdrant_api_key.get_secret_value()
    return remote.RemoteIndex(
        remote.connect(settings.qdrant_url, key or None),
        model,
        prefix=settings.qdrant_prefix,
        shards=settings.qdrant_shards,
        replicas=settings.qdrant_replicas,
    )
