"""What people decide about memories: retirements, conflicts, links, and a scope's rules."""

from collections.abc import Callable
from functools import partial

from everwas.errors import InvalidInput, NotFound
from everwas.models.memories import InvalidateInput, Link, LinkInput, Links, Memory, SupersedeInput
from everwas.models.records import Record
from everwas.models.timeline import Conflict, ConflictPage, ResolveInput, Rules, RulesUpdate
from everwas.selection import NOW, Moment
from everwas_graph import records, verdicts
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

_RULED_ON = ("memory", "claim")
_NO_CONFLICT = "This key can see no open conflict with this id. It may have been settled already."


def invalidate(tenant: Tenant, workers: Workers, id: str, request: InvalidateInput) -> Memory:
    """Retire a memory that has no successor, or one of its claims."""
    reason = Redactor()(request.reason) or "It was invalidated by hand."

    def rule(tx: Transaction) -> list[str]:
        return rulings.invalidate(tx, require_record(tx, id, types=_RULED_ON), request.at or tx.now, reason)

    return _rule_on(tenant, workers, id, rule)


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
    """Retire a memory, or one of its claims, from when another begins."""
    reason = Redactor()(request.reason)

    def rule(tx: Transaction) -> list[str]:
        winner, loser = (require_record(tx, each, types=_RULED_ON) for each in (request.by, id))
        if winner.collection:
            raise InvalidInput("Only a memory, or a claim of one, can supersede a memory.")
        return rulings.supersede(tx, winner, loser, "user", reason)

    return _rule_on(tenant, workers, id, rule)


def reinstate(tenant: Tenant, workers: Workers, id: str) -> Record:
    """Undo whatever retired a record of any type, ended its facts, weakened it, or took it for a duplicate."""
    writer = tenant.writer(fetch_records(tenant, [id], NOW).records[0].scope)
    workers.write(writer, lambda tx: rulings.reinstate(tx, require_record(tx, id, types=None)))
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
    sides = {name: each.id for name, each in conflict if isinstance(each, Record)}
    now = records.by_id(tenant.by_id(), list(sides.values()))
    return conflict.model_copy(update={name: now[id] for name, id in sides.items() if id in now})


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
        sources, targets = ({each, *records.claim_ids(tx, [each])} for each in (id, target))
        edges = verdicts.edges_of(tx, [id], claims=True)
        found = [edge for edge in edges if edge.type == link_type and edge.source in sources and edge.target in targets]
        if not found:
            raise NotFound(f"This memory has no {link_type} link to that target.")
        if all(edge.by != "user" for edge in found):
            raise InvalidInput("This link is a verdict. Reinstate the retired memory, or resolve the conflict.")
        verdicts.retract(tx, [edge for edge in found if edge.by == "user"])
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


def _rule_on(tenant: Tenant, workers: Workers, id: str, rule: Callable[[Transaction], list[str]]) -> Memory:
    """Commit a ruling on a memory or on one of its claims, and return the memory."""
    claim = records.by_id(tenant.by_id(), [id]).get(id)
    memory = claim.claim_of if claim and claim.claim_of else id
    workers.write(_writer_for(tenant, memory), rule)
    return get_memory(tenant, memory)


def _writer_for(tenant: Tenant, id: str) -> Writer:
    return tenant.writer(get_memory(tenant, id).scope)


def _shown(tx: Transaction, id: str) -> Record:
    """A memory, or for a duplicate the one that it repeats."""
    memory = require_record(tx, id)
    return require_record(tx, memory.duplicate_of) if memory.duplicate_of else memory
