"""The client's methods for entities and their facts."""

from collections.abc import Sequence
from datetime import date

from everwas.client.calls import Call, Pages, Steps, action, as_list, body, fetch_reply, listing, moment, segment
from everwas.models.entities import (
    AliasInput,
    Entity,
    EntityMergeInput,
    EntityPage,
    EntitySplitInput,
    Neighbourhood,
    Relation,
    RelationPage,
)


class Entities:
    @listing
    def entities(
        self,
        *,
        scope: str | None = None,
        name: str | None = None,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
    ) -> Pages[Entity]:
        """The entities, or those with a name or alias."""
        call = Call("GET", "/v1/entities", {"scope": scope, "name": name, **moment(as_of, known_at, include_retired)})
        return Pages(call, EntityPage, lambda page: page.entities)

    @action
    def entity(
        self,
        id: str,
        *,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
    ) -> Steps[Entity]:
        """An entity with its aliases."""
        return fetch_reply(Entity, Call("GET", f"/v1/entities/{segment(id)}", moment(as_of, known_at, include_retired)))

    @listing
    def relations(
        self,
        id: str,
        *,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
    ) -> Pages[Relation]:
        """The facts that have an entity as their subject or object."""
        call = Call("GET", f"/v1/entities/{segment(id)}/relations", moment(as_of, known_at, include_retired))
        return Pages(call, RelationPage, lambda page: page.relations)

    @listing
    def timeline(
        self, entity_id: str, *, predicate: str | None = None, known_at: str | date | None = None
    ) -> Pages[Relation]:
        """An entity's facts, ended or not, in the order in which they began."""
        call = Call(
            "GET", f"/v1/entities/{segment(entity_id)}/timeline", {"predicate": predicate, "known_at": known_at}
        )
        return Pages(call, RelationPage, lambda page: page.relations)

    @action
    def neighbours(
        self,
        id: str,
        *,
        hops: int = 1,
        limit: int = 100,
        as_of: str | date | None = None,
        known_at: str | date | None = None,
        include_retired: bool = False,
    ) -> Steps[Neighbourhood]:
        """The entities within `hops` facts of an entity, nearest first."""
        params = {"hops": hops, "limit": limit, **moment(as_of, known_at, include_retired)}
        return fetch_reply(Neighbourhood, Call("GET", f"/v1/entities/{segment(id)}/neighbours", params))

    @action
    def add_alias(self, id: str, name: str) -> Steps[Entity]:
        """Have another name stand for an entity. Its records are linked again in the background."""
        return fetch_reply(
            Entity, Call("POST", f"/v1/entities/{segment(id)}/aliases", body=body(AliasInput, name=name))
        )

    @action
    def merge_entity(self, id: str, *, into: str) -> Steps[Entity]:
        """Make an entity an alias of another, which is returned. Splitting its name off undoes it."""
        return fetch_reply(
            Entity, Call("POST", f"/v1/entities/{segment(id)}/merge", body=body(EntityMergeInput, into=into))
        )

    @action
    def split_entity(self, id: str, name: str, *, records: Sequence[str] | None = None) -> Steps[Entity]:
        """Make a new entity of one of an entity's aliases, or of what some records mean by it."""
        split = body(EntitySplitInput, name=name, records=as_list(records))
        return fetch_reply(Entity, Call("POST", f"/v1/entities/{segment(id)}/split", body=split))
