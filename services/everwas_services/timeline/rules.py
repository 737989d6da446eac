"""A scope's rules of retirement."""

from everwas.models.timeline import Rules, RulesUpdate
from everwas_graph import facts, rules
from everwas_graph.handles import Tenant, Transaction
from everwas_services.timeline.facts import settle_facts, single_valued


def get(tenant: Tenant, scope: str | None) -> Rules:
    auto_retire, declared = rules.get(tenant.one_scope(scope))
    return Rules(auto_retire=auto_retire, single_valued=list(single_valued(declared)))


def update(tenant: Tenant, wanted: RulesUpdate) -> Rules:
    def change(tx: Transaction) -> Rules:
        auto_retire = tx.auto_retire if wanted.auto_retire is None else wanted.auto_retire
        declared = tx.single_valued if wanted.single_valued is None else list(dict.fromkeys(wanted.single_valued))
        rules.put(tx, auto_retire, declared)
        if differing := set(single_valued(declared)) ^ set(single_valued(tx.single_valued)):
            settle_facts(tx, facts.stating(tx, sorted(differing)), single_valued(declared))
        return Rules(auto_retire=auto_retire, single_valued=list(single_valued(declared)))

    return tenant.writer(wanted.scope).transaction(change)
