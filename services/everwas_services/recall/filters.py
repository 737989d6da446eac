"""From a query's fields to the selection that the stores apply."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from everwas.days import day_start, is_bare, local_time, own_offset
from everwas.models.search import Query
from everwas.selection import Selection, trait, wanted_facets
from everwas_graph.handles import Tenant

RECENT = timedelta(days=30)


def asker_offset(tenant: Tenant, wanted: Query) -> int:
    """How many minutes the asker's clock is ahead of UTC, or 0 if nothing says."""
    return own_offset(wanted.asked_at) or own_offset(wanted.as_of) or tenant.utc_offset


def asked_at(wanted: Query, utc_offset: int = 0) -> datetime:
    moment = wanted.asked_at or wanted.as_of or wanted.known_at or datetime.now(UTC)
    return moment if is_bare(moment) else local_time(moment, utc_offset)


def filtered(selection: Selection, wanted: Query, utc_offset: int) -> Selection:
    groups = {
        "kind": wanted.kinds or (),
        "category": _listed(wanted.category),
        "importance": range(wanted.min_importance, 6) if wanted.min_importance else (),
        "confidence": range(int(10 * wanted.min_confidence), 11) if wanted.min_confidence is not None else (),
    }
    earliest = datetime.min.replace(tzinfo=UTC) + RECENT
    offset = own_offset(wanted.since) or own_offset(wanted.until) or utc_offset
    since, until = (each and day_start(each, offset) for each in (wanted.since, wanted.until))
    starts = [since, max(asked_at(wanted), earliest) - RECENT if wanted.recent else None]
    return replace(
        selection,
        types=tuple(wanted.types or ("memory", "message", "chunk")),
        collections=_listed(wanted.collection),
        sessions=_listed(wanted.session),
        tags=tuple(wanted.tags),
        facets=wanted_facets(wanted.metadata),
        since=max(filter(None, starts), default=None),
        until=until,
        utc_offset=offset,
        traits=tuple(tuple(trait(name, value) for value in values) for name, values in groups.items() if values),
        min_confidence=wanted.min_confidence or 0,
    )


def _listed(names: str | list[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())
