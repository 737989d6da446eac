"""From a fact as an extractor gives it to the edge that is stored, with its dates."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from everwas.days import local_time
from everwas.models.records import Record
from everwas.protocols import ExtractedFact
from everwas.selection import digest
from everwas_graph.links import NewFact
from everwas_pipelines.dates import event_time
from everwas_pipelines.names import name_key
from everwas_services.timeline.dating import beginning, last_moment


def new_fact(record: Record, fact: ExtractedFact, ids: Mapping[str, str], *, may_retire: bool) -> NewFact | None:
    subject, target = ids.get(name_key(fact.subject)), ids.get(name_key(fact.object))
    predicate = re.sub(r"\W+", "_", fact.predicate.lower()).strip("_")[:100]
    if not (subject and target and predicate) or subject == target:
        return None
    id, (since, vouched_at) = digest("fact", record.id, subject, predicate, target), _beginning(record, fact)
    until = fact.until and fact.until.astimezone(UTC)
    # When a document was stored says nothing of when it was true.
    dated = record.type != "chunk" or bool(record.occurred_at or since)
    retires = may_retire and dated and record.role in (None, "user")
    state = digest(id, record.author, since, until, vouched_at, dated, fact.evidence[:1000])
    return NewFact(
        id, subject, predicate, target, record.id, fact.evidence[:1000], retires, since, until, vouched_at, state
    )


def _beginning(record: Record, fact: ExtractedFact) -> tuple[datetime | None, datetime | None]:
    """When the text says that the fact began, and the latest time for which it vouches. None follows the record."""
    said = record.valid_from.astimezone(UTC)
    if record.type == "memory":
        return (fact.since.astimezone(UTC) if fact.since and fact.since < said else None), None
    undated = record.type == "chunk" and not record.occurred_at
    local = local_time(said, record.utc_offset)
    event = event_time(fact.evidence, local)
    # "Last year" means nothing in a document with no date.
    if event and undated and event != event_time(fact.evidence, local + timedelta(days=400)):
        event = None
    if event and (span := beginning(event, said)):
        return span[0], min(last_moment(event), said) if undated else span[1]
    if fact.since and fact.since <= said:
        return fact.since.astimezone(UTC), fact.since.astimezone(UTC) if undated or fact.until else said
    return None, None
