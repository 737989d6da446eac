from everwas.models.access import KeyLimits
from everwas.models.status import Retried, ScopePage, Status
from everwas_services import status
from everwas_services.api.gate import Caller, NameFilter, Paged, Wired, router

routes = router("status")


@routes.get("/status")
def get_status(caller: Caller, services: Wired, scope: NameFilter = None) -> Status:
    """Count the caller's records, entities and facts, and the work still owed for them."""
    return status.status(caller, services.spaces.new.index, services.census, scope)


@routes.post("/retry")
def retry_failed(caller: Caller, services: Wired, scope: NameFilter = None) -> Retried:
    """Try all failed work again."""
    return status.retry(caller, services.workers, scope)


@routes.get("/scopes")
def list_scopes(caller: Caller, paging: Paged) -> ScopePage:
    """The scopes that the key may read and that have been written to."""
    return status.scopes(caller, paging)


@routes.get("/access")
def get_access(caller: Caller) -> KeyLimits:
    """What this key may do, so that a client need offer nothing else."""
    access = caller.access
    scopes = access.everything().scopes
    return KeyLimits(
        owner=access.owner,
        name=access.name,
        scopes=None if scopes is None else list(scopes),
        read_only=access.read_only,
        scope_required=access.scope_required,
    )
