"""Finishes the erasures of schema version 1, which left merges behind."""

from functools import partial

from everwas_graph import erasure
from everwas_graph.instance import Owners
from everwas_services.memories.withdrawing import erase_with_derived
from everwas_services.upkeep.rounds import scopes_of


def catch_up(owners: Owners) -> None:
    """It runs once, and leaves backups as they are: what the database lacks may have been lost, and not erased."""
    if not owners.erasures.any_untracked():
        return
    for tenant in map(owners.tenant, owners.names()):
        for writer in (tenant.writer(scope, exact=True) for scope in scopes_of(tenant.by_id())):
            if ids := erasure.half_erased(writer.reader()):
                writer.transaction(partial(erase_with_derived, ids=ids, from_backups=False))
    owners.erasures.mark_tracked()
