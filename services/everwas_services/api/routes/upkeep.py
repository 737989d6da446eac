from everwas.models.base import Name
from everwas.models.maintenance import (
    ConsolidateInput,
    DecayInput,
    ExpireInput,
    Feedback,
    FeedbackInput,
    SaveInput,
    Schedule,
    ScheduleInput,
    SchedulePage,
    UpkeepReport,
    WeakenInput,
)
from everwas_services.api.gate import Caller, Paged, Wired, router
from everwas_services.upkeep import feedback

routes = router("upkeep")


@routes.post("/feedback")
def give_feedback(body: FeedbackInput, caller: Caller, services: Wired) -> Feedback:
    """Say that a search's hits, or some records, were good or bad. Later searches rank them higher or lower."""
    return feedback.give(caller, services.uses, body)


@routes.post("/upkeep/decay")
def decay(body: DecayInput, caller: Caller, services: Wired) -> UpkeepReport:
    """Archive the memories that nobody uses. They can be restored."""
    return services.jobs["decay"].run(caller, body)


@routes.post("/upkeep/consolidate")
def consolidate(body: ConsolidateInput, caller: Caller, services: Wired) -> UpkeepReport:
    """Decay, merge the memories that overlap, and list the open conflicts."""
    return services.jobs["consolidate"].run(caller, body)


@routes.post("/upkeep/invalidate")
def weaken(body: WeakenInput, caller: Caller, services: Wired) -> UpkeepReport:
    """Weaken the memories about something that is no longer used. Reinstating one undoes it."""
    return services.jobs["invalidate"].run(caller, body)


@routes.post("/upkeep/expire")
def expire(body: ExpireInput, caller: Caller, services: Wired) -> UpkeepReport:
    """Erase old sessions for good."""
    return services.jobs["expire"].run(caller, body)


@routes.post("/upkeep/export")
def save_export(body: SaveInput, caller: Caller, services: Wired) -> UpkeepReport:
    """Write an export into the service's backup folder. It is meant to be scheduled: `GET /v1/export` sends one."""
    return services.jobs["export"].run(caller, body)


@routes.get("/schedules")
def list_schedules(caller: Caller, services: Wired, paging: Paged) -> SchedulePage:
    return services.scheduler.listed(caller, paging)


@routes.put("/schedules/{id:path}")
def set_schedule(id: Name, body: ScheduleInput, caller: Caller, services: Wired) -> Schedule:
    """Have the service run a job, as this key, now and at intervals. `id` is a name of your choice."""
    return services.scheduler.put(caller, id, body)


@routes.delete("/schedules/{id:path}", status_code=204)
def delete_schedule(id: Name, caller: Caller, services: Wired) -> None:
    services.scheduler.delete(caller, id)
