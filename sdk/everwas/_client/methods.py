"""What a client can do: a method for each route. Those for status and keys are here."""

import time
from collections.abc import Sequence

from everwas._client.binding import action, listing
from everwas._client.calls import Call, Pages, Steps, ask, body, deadline_after, segment, send
from everwas._client.categories import Categories
from everwas._client.code import Code
from everwas._client.continuity import Continuity
from everwas._client.custody import Custody
from everwas._client.documents import Documents
from everwas._client.entities import Entities
from everwas._client.inspection import Inspection
from everwas._client.memories import Memories
from everwas._client.searches import Searches
from everwas._client.sessions import Sessions
from everwas._client.timeline import Timeline
from everwas._client.upkeep import Upkeep
from everwas._errors import Unavailable
from everwas._models.keys import Key, KeyInput, KeyPage, NewKey
from everwas._models.status import Health, Retried, Scope, ScopePage, Status


class Methods(
    Memories,
    Timeline,
    Categories,
    Searches,
    Documents,
    Code,
    Entities,
    Sessions,
    Continuity,
    Upkeep,
    Custody,
    Inspection,
):
    """The methods of both clients. A time is an ISO 8601 string, a date or a datetime; UTC unless it says."""

    @action
    def health(self) -> Steps[Health]:
        """Whether search has all its channels. Needs no key."""
        return ask(Health, Call("GET", "/health", key="none"))

    @action
    def status(self, scope: str | None = None) -> Steps[Status]:
        """Counts of records, entities and facts, and of the work still owed."""
        return ask(Status, Call("GET", "/v1/status", {"scope": scope}))

    @action
    def wait(self, scope: str | None = None, timeout: float | None = None) -> Steps[Status]:
        """Wait until no background work is pending. Raises `Unavailable` after `timeout` seconds."""
        deadline, pause = deadline_after(timeout), 0.05
        while (status := (yield from ask(Status, Call("GET", "/v1/status", {"scope": scope})))).pending:
            if (left := deadline - time.monotonic()) <= 0:
                raise Unavailable(f"{status.pending} steps are still pending after {timeout} s. Wait longer.")
            yield min(pause, left)
            pause = min(1.5 * pause, 1)
        return status

    @action
    def retry(self, scope: str | None = None) -> Steps[Retried]:
        """Queue the failed steps again."""
        return ask(Retried, Call("POST", "/v1/retry", {"scope": scope}))

    @listing
    def scopes(self) -> Pages[Scope]:
        """The scopes that the key may read."""
        return Pages(Call("GET", "/v1/scopes"), ScopePage, lambda page: page.scopes)

    @action
    def create_key(
        self,
        owner: str,
        *,
        name: str | None = None,
        scopes: Sequence[str] | None = None,
        read_only: bool = False,
        scope_required: bool = False,
    ) -> Steps[NewKey]:
        """Make a key, which is shown only this once. Needs the admin key."""
        key = body(
            KeyInput,
            owner=owner,
            name=name,
            scopes=scopes,
            read_only=read_only,
            scope_required=scope_required,
        )
        return ask(NewKey, Call("POST", "/v1/keys", body=key, key="admin"))

    @listing
    def keys(self, owner: str | None = None) -> Pages[Key]:
        """The keys' descriptions. Needs the admin key."""
        return Pages(Call("GET", "/v1/keys", {"owner": owner}, key="admin"), KeyPage, lambda page: page.keys)

    @action
    def revoke_key(self, id: str) -> Steps[None]:
        """Stop a key from working. Needs the admin key."""
        yield from send(Call("DELETE", f"/v1/keys/{segment(id)}", key="admin"))
