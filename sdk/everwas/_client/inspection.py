"""The client's methods for what the memory page shows: the map, a search's trace and the models."""

from collections.abc import Iterable
from datetime import date

from everwas._client.binding import action
from everwas._client.calls import LONG_SECONDS, Call, Steps, ask, body, listed, segment
from everwas._models.keys import Ticket
from everwas._models.lineup import ModelChoice, Models, ModelState, Role
from everwas._models.maps import Map, MapInput
from everwas._models.search import Query, Trace


class Inspection:
    @action
    def map(
        self,
        *,
        scope: str | None = None,
        around: str | None = None,
        shown: Iterable[str] = (),
        as_of: str | date | None = None,
        limit: int = 100,
    ) -> Steps[Map]:
        """An overview of the graph, or the neighbours of one record or entity."""
        wanted = body(MapInput, scope=scope, around=around, shown=listed(shown), as_of=as_of, limit=limit)
        return ask(Map, Call("POST", "/v1/map", body=wanted))

    @action
    def trace(self, /, query: str, **options: object) -> Steps[Trace]:
        """A search's lists, paths and timings. It takes the options of `ask`."""
        wanted = body(Query, query=query, **options)
        return ask(Trace, Call("POST", "/v1/search/trace", body=wanted))

    @action
    def models(self) -> Steps[list[ModelState]]:
        """The models in use, and whether each answers."""
        reply = yield from ask(Models, Call("GET", "/v1/models", held=LONG_SECONDS))
        return reply.models

    @action
    def choose_model(
        self,
        role: Role,
        provider: str | None,
        model: str | None = None,
        *,
        base_url: str | None = None,
        dimensions: int | None = None,
    ) -> Steps[ModelState]:
        """Use another model, if it answers. With no provider, go back to the environment's. Needs the admin key."""
        path = f"/v1/models/{segment(role)}"
        if provider is None:
            return ask(ModelState, Call("DELETE", path, key="admin", held=LONG_SECONDS))
        wanted = body(ModelChoice, provider=provider, model=model, base_url=base_url, dimensions=dimensions)
        return ask(ModelState, Call("PUT", path, body=wanted, key="admin", held=LONG_SECONDS))

    @action
    def ticket(self) -> Steps[str]:
        """For a minute, `/memory#ticket=TICKET` opens the memory page signed in with this client's key, once."""
        reply = yield from ask(Ticket, Call("POST", "/v1/tickets"))
        return reply.ticket
