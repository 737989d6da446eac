"""What people decide about memories: retirements, conflicts, links, and a scope's rules."""

from functools import partial

from everwas.errors import InvalidInput, NotFound
from everwas.models.memories import InvalidateInput, Link, LinkInput, Links, Memory, SupersedeInput
from everwas.models.records import Record
from everwas.models.timeline import Conflict, ConflictPage, ResolveInput, Rules, RulesUpdate
from everwas.selection import NOW, Moment
from everwas_graph import verdicts
from everwas_graph.entities import facts
from everwas_graph.handles import Tenant, Transaction, Writer
from everwas_graph.verdicts import MemoryEdge
from everwas_services.jobs.workers import Workers
from everwas_services.memories.queries import get_memory
from everwas_services.paging import Paging
from everwas_services.records import rulings
from everwas_services.records.memories import require_record
from everwas_services.records.redaction import Redactor
from everwas_services.records.validity import single_valued, update_fact_validity, update_validity
from everwas_services.search.service import fetch_records

_NO_CONFLICT = "This key can see no open conflict with this id. It may have been settled already."


def invalidate(tenant: Tenant, workers: Workers, id: str, request: InvalidateInput) -> Memory:
    """Retire a memory that has no successor."""
    reason = Redactor()(request.reason) or "It was invalidated by hand."

    def rule(tx: Transaction) -> list[str]:
        return rulings.invalidate(tx, require_record(tx, id), request.at or tx.now, reason)

    workers.write(_writer_for(tenant, id), rule)
    return get_memory(tenant, id)


def close_item(tenant: Tenant, workers: Workers, id: str, request: InvalidateInput) -> Memory:
    """Close an open item. Closing it again changes nothing."""
    reason = Redactor()(request.reason) or "It was closed."

    def rule(tx: Transaction) -> list[str]:
        item = _shown(tx, id)
        if not item.open_item:
            raise InvalidInput("This memory is not an open item. If it has stopped being true, invalidate it.")
        if item.valid_to and item.valid_to <= tx.now:
            return []
        return rulings.invalidate(tx, item, request.at or tx.now, reason)

    workers.write(_writer_for(tenant, id), rule)
    return get_memory(tenant, get_memory(tenant, id).duplicate_of or id)


def supersede(tenant: Tenant, workers: Workers, id: str, request: SupersedeInput) -> Memory:
    """Retire a memory from when another begins."""
    reason = Redactor()(request.reason)

    def rule(tx: Transaction) -> list[str]:
        return rulings.supersede(tx, require_record(tx, request.by), require_record(tx, id), "user", reason)

    workers.write(_writer_for(tenant, id), rule)
    return get_memory(tenant, id)


def reinstate(tenant: Tenant, workers: Workers, id: str) -> Record:
    """Undo whatever retired a record of any type, ended its facts, weakened it, or took it for a duplicate."""
    writer = tenant.writer(fetch_records(tenant, [id], NOW).records[0].scope)
    workers.write(writer, lambda tx: rulings.reinstate(tx, require_record(tx, id, any_type=True)))
    return fetch_records(tenant, [id], NOW).records[0]


def list_conflicts(
    tenant: Tenant, scope: str | None, record: str | None, paging: Paging, moment: Moment
) -> ConflictPage:
    """List the open conflicts, or those of one record."""
    fetch = partial(verdicts.conflicts, tenant.reader(scope).at(moment), [record] if record else None)
    conflicts, cursor = paging.page(fetch, lambda each: [each.id])
    return ConflictPage(conflicts=conflicts, next_cursor=cursor)


def resolve(tenant: Tenant, workers: Workers, id: str, request: ResolveInput) -> Conflict:
    """Close a conflict, and return it with both sides as they now are."""
    reason = Redactor()(request.reason)
    conflict = verdicts.conflict(tenant.by_id(), id)
    if conflict is None:
        raise NotFound(_NO_CONFLICT)

    def rule(tx: Transaction) -> list[str]:
        still_open = verdicts.conflict(tx, id)
        if still_open is None:
            raise NotFound(_NO_CONFLICT)
        return rulings.resolve(tx, still_open, request.keep, "user", reason)

    workers.write(tenant.writer(conflict.older.scope), rule)
    older, newer = fetch_records(tenant, [conflict.older.id, conflict.newer.id], NOW).records
    return conflict.model_copy(update={"older": older, "newer": newer})


def add_link(tenant: Tenant, workers: Workers, id: str, request: LinkInput) -> Link:
    """Link two memories. `supersedes` retires its target, and `contradicts` opens a conflict."""
    reason = Redactor()(request.reason)

    def add(tx: Transaction) -> tuple[Link, list[str]]:
        source = _shown(tx, id)
        target = _shown(tx, request.target)
        if source.id == target.id:
            raise InvalidInput("A memory cannot be linked to itself.")
        changed = []
        if request.type == "supersedes":
            changed = rulings.supersede(tx, source, target, "user", reason)
        else:
            edge = MemoryEdge(source.id, request.type, target.id, "user", request.weight, reason)
            verdicts.add(tx, [edge], replacing=True)
        links = {(link.source, link.type, link.target): link for link in verdicts.links(tx, source.id)}
        return links[source.id, request.type, target.id], changed

    writer = _writer_for(tenant, id)
    link, changed = writer.transaction(add)
    workers.wait_for(writer, changed, ("index", "link", "judge"))
    return link


def delete_link(tenant: Tenant, workers: Workers, id: str, target: str, link_type: str) -> None:
    """Remove a link that a user made."""

    def remove(tx: Transaction) -> list[str]:
        edges = verdicts.edges_of(tx, [id])
        found = [edge for edge in edges if (edge.source, edge.type, edge.target) == (id, link_type, target)]
        if not found:
            raise NotFound(f"This memory has no {link_type} link to that target.")
        if found[0].by != "user":
            raise InvalidInput("This link is a verdict. Reinstate the retired memory, or resolve the conflict.")
        verdicts.retract(tx, found)
        return update_validity(tx, [id, target])

    workers.write(_writer_for(tenant, id), remove)


def list_links(tenant: Tenant, id: str, moment: Moment) -> Links:
    return Links(links=verdicts.links(tenant.by_id().at(moment), get_memory(tenant, id).id))


def get_rules(tenant: Tenant, scope: str | None) -> Rules:
    rules = verdicts.get_rules(tenant.one_scope(scope))
    return Rules(auto_retire=rules.auto_retire, single_valued=list(single_valued(rules.single_valued)))


def update_rules(tenant: Tenant, request: RulesUpdate) -> Rules:
    """Change a scope's rules. The facts of a predicate that gains or loses its single value are dated anew."""

    def change(tx: Transaction) -> Rules:
        auto_retire = tx.auto_retire if request.auto_retire is None else request.auto_retire
        declared = tx.single_valued if request.single_valued is None else list(dict.fromkeys(request.single_valued))
        verdicts.put_rules(tx, auto_retire, declared)
        predicates = single_valued(declared)
        if changed := set(predicates) ^ set(single_valued(tx.single_valued)):
            update_fact_validity(tx, facts.stating(tx, sorted(changed)), predicates)
        return Rules(auto_retire=auto_retire, single_valued=list(predicates))

    return tenant.writer(request.scope).transaction(change)


def _writer_for(tenant: Tenant, id: str) -> Writer:
    return tenant.writer(get_memory(tenant, id).scope)


def _shown(tx: Transaction, id: str) -> Record:
    """A memory, or for a duplicate the one that it repeats."""
    memory = require_record(tx, id)
    return require_record(tx, memory.duplicate_of) if memory.duplicate_of else memory
