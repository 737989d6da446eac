"""The client's methods for feedback, upkeep and schedules."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal

from everwas._client.binding import action, listing
from everwas._client.calls import LONG_SECONDS, Call, Pages, Steps, ask, body, listed, segment, send
from everwas._models.custody import ExportKind
from everwas._models.upkeep import (
    Chore,
    Chores,
    ConsolidateInput,
    DecayInput,
    ExpireInput,
    Feedback,
    FeedbackInput,
    JobName,
    SaveInput,
    Schedule,
    ScheduleInput,
    SchedulePage,
    UpkeepReport,
    WeakenInput,
)


class Upkeep:
    @action
    def feedback(
        self,
        verdict: Literal["good", "bad"],
        ids: Iterable[str] | None = None,
        *,
        search: str | None = None,
        dry_run: bool = False,
    ) -> Steps[Feedback]:
        """On these records, else on the hits of the search with this id, else on those of the key's last."""
        wanted = body(FeedbackInput, verdict=verdict, ids=listed(ids), search=search, dry_run=dry_run)
        return ask(Feedback, Call("POST", "/v1/feedback", body=wanted))

    @action
    def decay(
        self, *, scope: str | None = None, unused_days: float = 90, min_uses: int = 3, dry_run: bool = False
    ) -> Steps[UpkeepReport]:
        """Archive the memories that have been unused for so long, and recalled fewer times than `min_uses`."""
        return _job("decay", body(DecayInput, scope=scope, unused_days=unused_days, min_uses=min_uses, dry_run=dry_run))

    @action
    def consolidate(
        self,
        *,
        scope: str | None = None,
        similarity: float = 0.85,
        decay: bool = True,
        unused_days: float = 90,
        min_uses: int = 3,
        dry_run: bool = False,
    ) -> Steps[UpkeepReport]:
        """Decay, merge the memories that overlap, and list the open conflicts."""
        decaying = {"decay": decay, "unused_days": unused_days, "min_uses": min_uses}
        return _job(
            "consolidate", body(ConsolidateInput, scope=scope, similarity=similarity, dry_run=dry_run, **decaying)
        )

    @action
    def weaken(
        self,
        pattern: str | None = None,
        reason: str | None = None,
        *,
        commits: Iterable[Mapping[str, object]] | None = None,
        folder: str | None = None,
        days: float = 7,
        before: str | date | None = None,
        scope: str | None = None,
        dry_run: bool = False,
    ) -> Steps[UpkeepReport]:
        """Rank lower the memories that name something deprecated.

        Each of `commits` has a `message` and an `at`. Or the service reads the last `days` of a registered `folder`.
        """
        about = {"pattern": pattern, "reason": reason, "commits": commits, "folder": folder, "days": folder and days}
        return _job("invalidate", body(WeakenInput, before=before, scope=scope, dry_run=dry_run, **about))

    @action
    def expire(
        self, days: float, *, scope: str | None = None, keep_memories: bool = True, dry_run: bool = False
    ) -> Steps[UpkeepReport]:
        """Erase for good the sessions that were last active so many days ago."""
        return _job("expire", body(ExpireInput, days=days, scope=scope, keep_memories=keep_memories, dry_run=dry_run))

    @action
    def chores(self) -> Steps[list[Chore]]:
        """How the scheduled backups, reindexing and retention last went. Needs the admin key."""
        reply = yield from ask(Chores, Call("GET", "/v1/chores", key="admin"))
        return reply.chores

    @action
    def save_export(
        self,
        *,
        scope: str | None = None,
        kind: ExportKind | None = None,
        kept: int | None = None,
        dry_run: bool = False,
    ) -> Steps[UpkeepReport]:
        """Have the service write an export into its own backup folder. `kept` deletes older ones."""
        return _job("export", body(SaveInput, scope=scope, kind=kind, kept=kept, dry_run=dry_run))

    @action
    def set_schedule(
        self, name: str, job: JobName, *, every_hours: float, options: Mapping[str, object] | None = None
    ) -> Steps[Schedule]:
        """Have the service run a job as this key, now and at intervals. `options` are the job's own arguments."""
        wanted = body(ScheduleInput, job=job, every_hours=every_hours, options=options)
        return ask(Schedule, Call("PUT", f"/v1/schedules/{segment(name)}", body=wanted))

    @listing
    def schedules(self) -> Pages[Schedule]:
        """The owner's schedules, each with how its last run went."""
        return Pages(Call("GET", "/v1/schedules"), SchedulePage, lambda page: page.schedules)

    @action
    def delete_schedule(self, name: str) -> Steps[None]:
        """Stop running a job."""
        yield from send(Call("DELETE", f"/v1/schedules/{segment(name)}"))


def _job(name: JobName, wanted: bytes) -> Steps[UpkeepReport]:
    return ask(UpkeepReport, Call("POST", f"/v1/upkeep/{name}", body=wanted, held=LONG_SECONDS))
