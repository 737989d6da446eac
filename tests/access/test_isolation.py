"""Every route in the OpenAPI document, called by everyone who should get nothing from it."""

import pytest

from everwas import Client
from harness import put

PRIVATE = "Quillon Marsh"
READING_POSTS = {
    "/v1/search",
    "/v1/search/trace",
    "/v1/map",
    "/v1/tickets",
    "/v1/ask",
    "/v1/records/fetch",
    "/v1/memories/check",
    "/v1/context",
    "/v1/sessions/{id}/prompt",
}
NEED_DATA = {"/v1/handoffs/latest", "/v1/working-memory/load"}
ADMIN = ("/v1/keys", "/v1/folders", "/v1/reindex", "/v1/backup", "/v1/restore", "/v1/owners", "/v1/index", "/metrics")
ADMIN += ("/v1/chores", "/v1/purge", "/v1/models/")
ANY_KEY = ("/v1/models", "/v1/tickets")
WHOLE_OWNER = ("/v1/schedules", "/v1/import")
EMPTY = '{"everwas": {"format": 1}}\n{"scope": {"scope": "private", "created_at": "2025-01-01"}}\n{"end": {"lines": 3}}'
BY_IDS = {"/v1/records/fetch", "/v1/memories/merge", "/v1/feedback", "/v1/erase"}


@pytest.fixture(scope="module")
def victim(service):
    """An owner with one of everything in the scope `private`, and a valid request for each route."""
    with Client(service.url, service.new_key(owner="victim")) as client:
        memory = client.remember(f"{PRIVATE} lives in Lisbon.", scope="private").memory.id
        other = client.remember(f"{PRIVATE} plays the oboe.", scope="private").memory.id
        client.link(memory, other, type="contradicts")
        client.link(memory, other)
        client.add_messages("chat", [{"role": "user", "content": f"I met {PRIVATE}."}], scope="private")
        client.create_handoff(f"Calling {PRIVATE}.", scope="private", session="chat", next=[f"Ring {PRIVATE}."])
        client.push_note(PRIVATE, scope="private")
        stored = put(client, (PRIVATE, PRIVATE, f"{PRIVATE} works at Tolvex."), scope="private", collection=PRIVATE)
        files = [{"path": f"{PRIVATE}.py", "text": f"def quillon_in_lisbon(): return '{PRIVATE}'"}]
        repository = client.add_code(PRIVATE, files, scope="private").repository.id
        client.wait()
        ids = {
            "memories": memory,
            "documents": stored.documents[0].id,
            "runs": stored.run.id,
            "entities": next(client.entities(name=PRIVATE)).id,
            "records": memory,
            "conflicts": next(client.conflicts()).id,
            "categories": client.create_category(PRIVATE, "Anything", scope="private").id,
            "sessions": "chat",
            "repositories": repository,
            "folders": "none",
            "owners": "nobody",
            "schedules": client.set_schedule("nightly", "decay", every_hours=24, options={"scope": PRIVATE}).name,
            "keys": next(Client(service.url, service.admin_key).keys("victim")).id,
        }
        bodies = {
            "/v1/search": {
                "query": "Quillon in Lisbon",
                "hops": 3,
                "explain": True,
                "format": "text",
                "types": ["memory", "message", "chunk", "code"],
            },
            "/v1/records/fetch": {"ids": [memory]},
            "/v1/memories": {"text": "An intruder's note."},
            "/v1/documents": {"documents": [{"source_id": "x", "text": "An intruder's page."}]},
            "/v1/documents/{id}/retire": {},
            "/v1/sessions/{id}/messages": {"messages": [{"role": "user", "content": "An intruder's turn."}]},
            "/v1/sessions/{id}/sync": {
                "messages": [{"role": "user", "content": "An intruder's edit."}],
                "sends": "all",
            },
            "/v1/sessions/{id}/prompt": {"recall": True},
            "/v1/sessions/{id}/compact": {},
            "/v1/sessions/{id}/end": {"wait": False},
            "/v1/context": {},
            "/v1/feedback": {"verdict": "bad", "ids": [memory]},
            "/v1/erase": {"type": "memory", "id": memory},
            "/v1/upkeep/decay": {"unused_days": 0},
            "/v1/upkeep/consolidate": {"unused_days": 0},
            "/v1/upkeep/invalidate": {"pattern": "Quillon", "reason": "An intruder's."},
            "/v1/upkeep/expire": {"days": 0},
            "/v1/upkeep/export": {"dry_run": True},
            "/v1/search/trace": {"query": "Quillon in Lisbon", "hops": 3},
            "/v1/map": {"shown": [memory, ids["entities"]]},
            "/v1/models/{role}": {"provider": "unknown"},
            "/v1/schedules/{id}": {"job": "decay", "every_hours": 1},
            "/v1/index/rebuild": {"dry_run": True},
            "/v1/handoffs": {"what": "An intruder's task.", "session": "chat"},
            "/v1/handoffs/cleanup": {"keep": 0},
            "/v1/working-memory": {"text": "An intruder's note."},
            "/v1/memories/{id}/close": {},
            "/v1/keys": {"owner": "victim"},
            "/v1/code": {"repository": "theirs", "files": [{"path": "a.py", "text": "intrude()"}]},
            "/v1/folders": {"path": "not absolute", "owner": "victim", "scope": "private"},
            "/v1/ask": {"query": "Quillon in Lisbon", "known_at": "2999-01-01"},
            "/v1/facts": {"subject": "Intruder", "predicate": "likes", "object": "Notes"},
            "/v1/memories/batch": {"memories": [{"text": "An intruder's batch."}]},
            "/v1/memories/check": {"text": "Quillon lives in Ghent."},
            "/v1/memories/merge": {"ids": [memory, other]},
            "/v1/memories/{id}": {"text": "An intruder's edit."},
            "/v1/memories/{id}/links": {"target": other},
            "/v1/memories/{id}/invalidate": {},
            "/v1/memories/{id}/supersede": {"by": other},
            "/v1/conflicts/{id}/resolve": {"keep": "newer"},
            "/v1/rules": {"auto_retire": True},
            "/v1/categories": {"name": "Intruders", "description": "Theirs"},
            "/v1/categories/{id}": {"name": "Taken"},
            "/v1/categories/sort": {},
            "/v1/runs/failures": {"failures": [{"source_id": "x", "cause": "An intruder's."}]},
            "/v1/entities/{id}/aliases": {"name": "Intruder"},
            "/v1/entities/{id}/merge": {"into": next(client.entities(name="Tolvex")).id},
            "/v1/entities/{id}/split": {"name": "Intruder", "records": [memory]},
        }

        def state():
            carried = (
                client.snapshot("chat", scope="private"),
                client.working_memory("private"),
                client.latest_handoff(),
                list(client.repository_files(repository)),
                [each.job for each in client.schedules()],
            )
            return client.status(), client.memory(memory).version, next(client.conflicts()).id, carried

        before = state()
        yield ids, bodies
        assert state() == before
        assert client.memory(memory).retracted_at is None


def walk(service, victim, key, scope):
    """Call every route, reads before writes, and give each reply by (method, path)."""
    (ids, bodies), replies = victim, {}
    with service.http(key) as http:
        paths = http.get("/openapi.json").json()["paths"]
        routes = [(method.upper(), path) for path in paths for method in paths[path] if path != "/health"]
        # A handoff is loaded before the caller's other writes can give it one of its own, in the background.
        routes.sort(key=lambda route: (writes(*route), route[1] not in NEED_DATA, "expire" in route[1]))
        for method, path in routes:
            takes_file = path in ("/v1/import", "/v1/restore")
            takes_body = "requestBody" in paths[path][method.lower()] and not takes_file
            body = bodies[path] if takes_body else None
            if scope and takes_body and not (path.startswith(ADMIN + WHOLE_OWNER) or by_id(path)):
                body = body | {"scope": scope}
            url = path.format(id=ids[path.split("/")[2]]) if "{id}" in path else path.format(role="extraction")
            names = [each["name"] for each in paths[path][method.lower()].get("parameters", ())]
            known = {"scope": scope, "since": "2000-01-01", "target": bodies["/v1/memories/{id}/links"]["target"]}
            params = {name: value for name, value in known.items() if value and name in names}
            if path in ("/v1/backup", "/v1/purge") and key == service.admin_key:
                # It would read or purge what every other test has stored.
                params = {"unknown": 1}
            replies[method, path] = http.request(
                method, url, params=params, json=body, content=(takes_file and EMPTY) or None
            )
    assert len(replies) >= 98
    return replies


def writes(method, path):
    return method != "GET" and path not in READING_POSTS


def by_id(path):
    return ("{id}" in path and "sessions" not in path and "schedules" not in path) or path in BY_IDS


@pytest.mark.parametrize("key", [None, "ew_wrong"])
def test_no_route_answers_without_a_key(service, victim, key):
    for route, reply in walk(service, victim, key, "private").items():
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), route


@pytest.mark.parametrize("scope", ["private", None])
def test_another_owner_sees_and_changes_nothing(service, victim, scope):
    for (method, path), reply in walk(service, victim, service.new_key(), scope).items():
        assert "Marsh" not in reply.text and "Tolvex" not in reply.text, path
        if path.startswith(ADMIN):
            assert reply.status_code == 403
        elif by_id(path) or path in NEED_DATA or ("{id}" in path and not writes(method, path)):
            assert reply.status_code == 404, (method, path)
        else:
            assert reply.is_success, (method, path)


@pytest.mark.parametrize("scope", ["private", None])
def test_a_key_for_another_scope_sees_and_changes_nothing(service, victim, scope):
    key = service.new_key(owner="victim", scopes=["a", "z"])
    for (method, path), reply in walk(service, victim, key, scope).items():
        assert "Marsh" not in reply.text and "Tolvex" not in reply.text, path
        if by_id(path) and not path.startswith(ADMIN):
            assert reply.status_code == 404, (method, path)
        elif path.startswith(WHOLE_OWNER):
            assert reply.status_code == 403, (method, path)
        elif path == "/v1/scopes":
            assert reply.json()["scopes"] == []
        elif scope and path not in (*ANY_KEY, "/v1/access"):
            assert reply.status_code == 403, (method, path)


def test_a_read_only_key_reads_everything_and_writes_nothing(service, victim):
    for (method, path), reply in walk(
        service, victim, service.new_key(owner="victim", read_only=True), "private"
    ).items():
        assert reply.status_code == (403 if writes(method, path) or path.startswith(ADMIN) else 200), (method, path)


def test_scope_required_refuses_whatever_names_neither_a_scope_nor_an_id(service, victim):
    for (method, path), reply in walk(service, victim, service.new_key(scope_required=True), None).items():
        if not (
            by_id(path)
            or path.startswith((*ADMIN, *ANY_KEY, "/v1/scopes", "/v1/access"))
            or ("schedules" in path and method != "PUT")
        ):
            assert reply.status_code == 400 and "scope_required" in reply.json()["detail"], (method, path)


def test_the_admin_key_reaches_no_data(service, victim):
    ids, bodies = victim
    for (method, path), reply in walk(service, (ids | {"keys": "none"}, bodies), service.admin_key, "private").items():
        assert (reply.status_code == 403) != path.startswith(ADMIN + ANY_KEY), (method, path)


def test_no_walk_crosses_scopes(client):
    put(client, ("a", "Heron Gateway", "Heron Gateway is led by Ada Brandt."), scope="one")
    put(client, ("a", "Ada Brandt", "Ada Brandt lives in Tartu."), scope="two")
    assert "Tartu" not in client.search("Heron Gateway", scope="one", hops=3, explain=True).model_dump_json()
    assert [hit.explanation.path for hit in client.search("Heron Gateway", hops=3, explain=True).hits] == [[], []]
    assert [entity.scope for entity in client.entities(name="Ada Brandt")] == ["one", "two"]
