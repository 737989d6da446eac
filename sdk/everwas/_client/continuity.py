"""Starting and ending sessions, handoffs, and working memory."""

from collections.abc import Iterable, Mapping, Sequence

from everwas._client.binding import action, listing
from everwas._client.calls import MODEL_SECONDS, Call, Pages, Steps, ask, body, listed
from everwas._client.sessions import path
from everwas._models.continuity import (
    CleanedUp,
    CleanUpInput,
    Distilled,
    EndInput,
    Handoff,
    HandoffInput,
    HandoffPage,
    NoteInput,
    StartContext,
    StartInput,
    WorkingMemory,
)


class Continuity:
    @action
    def start_context(
        self, scope: str | Sequence[str] | None = None, *, max_tokens: int = 2000, sessions: int = 5
    ) -> Steps[StartContext]:
        """What a new session should know: recent sessions, confirmed knowledge and open items."""
        wanted = body(StartInput, scope=scope, max_tokens=max_tokens, sessions=sessions)
        return ask(StartContext, Call("POST", "/v1/context", body=wanted))

    @action
    def end_session(
        self,
        session: str,
        *,
        scope: str | None = None,
        summary: str | None = None,
        handoff: Mapping[str, object] | None = None,
        wait: bool = True,
    ) -> Steps[Distilled]:
        """Distil what is new in a session into its summary, its handoff and durable memories."""
        wanted = body(EndInput, scope=scope, summary=summary, handoff=handoff, wait=wait)
        return ask(Distilled, Call("POST", path(session, "end"), body=wanted, held=MODEL_SECONDS))

    @action
    def create_handoff(
        self,
        what: str,
        *,
        scope: str | None = None,
        session: str | None = None,
        next: Iterable[str] = (),
        artifacts: Iterable[str] = (),
        blockers: Iterable[str] = (),
    ) -> Steps[Handoff]:
        """Say where a session's work stands. Its next steps and blockers become open items."""
        lists = {"next": listed(next), "artifacts": listed(artifacts), "blockers": listed(blockers)}
        wanted = body(HandoffInput, what=what, scope=scope, session=session, **lists)
        return ask(Handoff, Call("POST", "/v1/handoffs", body=wanted))

    @action
    def latest_handoff(self, scope: str | None = None, *, session: str | None = None) -> Steps[Handoff | None]:
        """The newest handoff, or that of one session. None if there is none."""
        page = yield from ask(
            HandoffPage, Call("GET", "/v1/handoffs", {"scope": scope, "session": session, "limit": 1})
        )
        return page.handoffs[0] if page.handoffs else None

    @listing
    def handoffs(self, scope: str | None = None) -> Pages[Handoff]:
        """Each session's handoff, newest first."""
        return Pages(Call("GET", "/v1/handoffs", {"scope": scope}), HandoffPage, lambda page: page.handoffs)

    @action
    def clean_up_handoffs(self, scope: str | None = None, *, keep: int = 5) -> Steps[CleanedUp]:
        """Remove all but a scope's newest handoffs. Their open items stay."""
        wanted = body(CleanUpInput, scope=scope, keep=keep)
        return ask(CleanedUp, Call("POST", "/v1/handoffs/cleanup", body=wanted))

    @action
    def push_note(self, text: str, *, scope: str | None = None, importance: float = 0.5) -> Steps[WorkingMemory]:
        """Add to working memory. When it is full, the least important note goes, then the oldest."""
        wanted = body(NoteInput, text=text, scope=scope, importance=importance)
        return ask(WorkingMemory, Call("POST", "/v1/working-memory", body=wanted))

    @action
    def working_memory(self, scope: str | None = None, *, min_importance: float = 0) -> Steps[WorkingMemory]:
        """A scope's notes, the most important first."""
        return ask(WorkingMemory, Call("GET", "/v1/working-memory", {"scope": scope, "min_importance": min_importance}))

    @action
    def flush_working_memory(self, scope: str | None = None) -> Steps[WorkingMemory]:
        """Empty it. The reply's `evicted` has what was there."""
        return ask(WorkingMemory, Call("DELETE", "/v1/working-memory", {"scope": scope}))

    @action
    def load_handoff(self, scope: str | None = None, *, session: str | None = None) -> Steps[WorkingMemory]:
        """Push the newest handoff, or that of one session, into working memory."""
        call = Call("POST", "/v1/working-memory/load", {"scope": scope, "session": session})
        return ask(WorkingMemory, call)
