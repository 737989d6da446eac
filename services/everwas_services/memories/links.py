"""The links that people make between memories."""

from everwas.errors import InvalidInput, NotFound
from everwas.models.memories import Link, LinkInput, Links
from everwas.selection import Moment
from everwas_graph import ties
from everwas_graph.handles import Tenant, Transaction
from everwas_graph.ties import Tie
from everwas_services.memories.reading import existing, get
from everwas_services.redacting import Redactor
from everwas_services.timeline.rulings import overrule
from everwas_services.timeline.settling import settle
from everwas_services.work.workers import Workers


def connect(tenant: Tenant, workers: Workers, id: str, wanted: LinkInput) -> Link:
    """`supersedes` retires its target, and `contradicts` opens a conflict."""
    reason, made = Redactor()(wanted.reason), list[Link]()

    def add(tx: Transaction) -> list[str]:
        source, target = (existing(tx, existing(tx, each).duplicate_of or each) for each in (id, wanted.target))
        if source.id == target.id:
            raise InvalidInput("A memory cannot be linked to itself.")
        changed = overrule(tx, source, target, "user", reason) if wanted.type == "supersedes" else []
        if wanted.type != "supersedes":
            ties.add(tx, [Tie(source.id, wanted.type, target.id, "user", wanted.weight, reason)], replacing=True)
        key = source.id, wanted.type, target.id
        made[:] = [link for link in ties.links(tx, source.id) if (link.source, link.type, link.target) == key]
        return changed

    workers.write(tenant.writer(get(tenant, id).scope), add)
    return made[0]


def disconnect(tenant: Tenant, workers: Workers, id: str, target: str, link_type: str) -> None:
    def remove(tx: Transaction) -> list[str]:
        found = [
            tie for tie in ties.touching(tx, [id]) if (tie.source, tie.type, tie.target) == (id, link_type, target)
        ]
        if not found:
            raise NotFound(f"This memory has no {link_type} link to that target.")
        if found[0].by != "user":
            raise InvalidInput("This link is a verdict. Reinstate the retired memory, or resolve the conflict.")
        ties.retract(tx, found)
        return settle(tx, [id, target])

    workers.write(tenant.writer(get(tenant, id).scope), remove)


def listed(tenant: Tenant, id: str, moment: Moment) -> Links:
    return Links(links=ties.links(tenant.by_id().at(moment), get(tenant, id).id))
