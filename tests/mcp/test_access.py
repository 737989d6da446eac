"""What /mcp gives to whom."""

import pytest

SECRET = "Quillon Marsh keeps bees."


@pytest.fixture
def ids(client):
    texts = [{"text": SECRET, "pinned": True}, {"text": "Ring Quillon Marsh.", "open_item": True}]
    client.create_handoff("Calling Quillon Marsh.", scope="private")
    return [each.memory.id for each in client.remember_many(texts, scope="private").memories]


def reads(ids):
    searches = {"search": {"query": "bees"}, "search_code": {"query": "bees"}}
    by_id = {"fetch": {"ids": ids}, "history": {"id": ids[0]}}
    return (
        searches | by_id | {"start_context": {}, "profile": {"subject": "Quillon Marsh"}, "recent": {}, "overview": {}}
    )


def writes_by_id(ids):
    return {
        "update": {"id": ids[0], "text": "Changed."},
        "merge": {"ids": ids},
        "forget": {"id": ids[0], "erase": True},
        "close_item": {"id": ids[1]},
        "feedback": {"verdict": "bad", "ids": ids},
        "categorise": {"category": "Taken", "description": "Theirs", "ids": ids},
        "remember": {"text": "Replaced.", "supersedes": ids[:1]},
    }


@pytest.mark.parametrize("stranger", ["another owner", "another scope"])
def test_a_stranger_sees_and_changes_nothing(stranger, service, remote, client, owner, ids):
    before = client.fetch(ids)
    agent = remote(service.new_key(**({"owner": owner, "scopes": ["public"]} if stranger == "another scope" else {})))
    for tool, arguments in (reads(ids) | writes_by_id(ids)).items():
        if arguments.keys() & {"id", "ids", "supersedes"}:
            assert "can see no" in agent.refused(tool, **arguments)
        else:
            said = agent(tool, **arguments, scope="*")
            assert "Quillon" not in said and "private" not in said
    assert agent("recent", what="handoffs") == "There are no handoffs."
    assert client.fetch(ids) == before


def test_a_read_only_key_can_use_just_the_tools_that_say_they_only_read(service, remote, owner, ids):
    agent = remote(service.new_key(owner=owner, read_only=True))
    for tool, arguments in reads(ids).items():
        agent(tool, **arguments)
    assert SECRET in agent("search", query="bees")
    writes = writes_by_id(ids) | {"end_session": {"summary": "Nothing."}}
    for tool, arguments in writes.items():
        assert "read-only" in agent.refused(tool, **arguments)
    assert "Only the admin key" in agent.refused("reindex")
    hints = {name: tool.annotations.read_only_hint for name, tool in agent.tools().items()}
    assert hints == dict.fromkeys(reads(ids), True) | dict.fromkeys([*writes, "reindex"], False)


def test_the_admin_key_reaches_no_memory(service, remote):
    agent, ids = remote(service.admin_key), ["a", "b"]
    for tool, arguments in (reads(ids) | writes_by_id(ids) | {"end_session": {"summary": "Nothing."}}).items():
        assert "The admin key only" in agent.refused(tool, **arguments)


def test_a_limited_key_writes_to_its_one_scope_or_must_name_one(service, remote):
    assert " in shop." in remote(service.new_key(scopes=["shop"]))("remember", text="We ship on Fridays.")
    for limits in ({"scopes": ["shop", "blog"]}, {"scope_required": True}):
        assert "Name one `scope`" in remote(service.new_key(**limits)).refused("remember", text="We ship on Fridays.")


def test_bad_arguments_are_explained(remote, key):
    agent = remote(key)
    assert "no argument 'scopes'. It takes query, scope" in agent.refused("search", query="x", scopes=["a"])
    assert "ISO 8601" in agent.refused("search", query="x", as_of="last spring")
    assert "limit" in agent.refused("search", query="x", limit=0)
    assert "something to change" in agent.refused("update", id="a")
    assert "Name one `scope`" in agent.refused("remember", text="x", scope="*")


def test_mcp_is_guarded_like_any_route(service, http):
    with service.http(None) as nobody, service.http("wrong") as wrong:
        challenge = nobody.post("/mcp", json={})
        assert 'error="invalid_token"' in wrong.post("/mcp", json={}).headers["www-authenticate"]
    metadata = f'resource_metadata="{service.url}/.well-known/oauth-protected-resource/mcp"'
    assert challenge.status_code == 401 and metadata in challenge.headers["www-authenticate"]
    assert http.post("/mcp", json={}, headers={"Host": "other.example"}).status_code == 421
    assert http.post("/mcp", json={}, headers={"Origin": "https://other.example"}).status_code == 403
    for path in ("/nothing", "/mcp/nothing", "/.well-known/oauth-nothing"):
        reply = http.get(path)
        assert (reply.status_code, reply.headers["content-type"]) == (404, "application/problem+json")
