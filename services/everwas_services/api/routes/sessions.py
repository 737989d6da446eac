from everwas._models.base import Name
from everwas._models.sessions import MessagePage, MessagesInput, MessagesReply
from everwas_services import sessions
from everwas_services.api.gate import At, Caller, NameFilter, Paged, router

routes = router("sessions")


@routes.post("/sessions/{id:path}/messages", status_code=202)
def add_messages(id: Name, body: MessagesInput, caller: Caller) -> MessagesReply:
    """Append chat messages to a session, making it if need be."""
    return sessions.append(caller, id, body)


@routes.get("/sessions/{id:path}/messages")
def list_messages(id: Name, caller: Caller, paging: Paged, moment: At, scope: NameFilter = None) -> MessagePage:
    """Read a session's history, oldest first. The scope is `default` unless given."""
    return sessions.history(caller, id, scope, paging, moment)
