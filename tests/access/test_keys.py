import pytest

from everwas import Client, NotFound, Unauthorized
from harness import found


@pytest.fixture
def admin(service):
    with Client(service.url, service.admin_key) as admin:
        yield admin


def test_a_team_shares_a_workspace_and_each_key_signs_its_writes(service, owner):
    ana, ben = service.client(owner=owner, name="Ana"), service.client(owner=owner, name="Ben", read_only=True)
    ana.remember("The staging cluster is rebuilt on Mondays.")
    assert found(ben, "staging", "author") == ["Ana"]


def test_a_key_is_shown_once_and_stored_as_a_hash(admin, owner, graph):
    made = admin.create_key(owner, name="ci", scopes=["builds"])
    (listed,) = admin.keys(owner)
    assert (listed.id, listed.name, listed.scopes) == (made.id, "ci", ["builds"])
    (stored,) = graph.read("MATCH (k:Key {id: $id}) RETURN properties(k) AS k", {"id": made.id})
    assert made.key[3:] not in str(stored) + listed.model_dump_json()


def test_a_revoked_key_stops_at_once(service, admin, owner):
    made = admin.create_key(owner)
    client = Client(service.url, made.key)
    assert client.status().records == 0
    admin.revoke_key(made.id)
    with pytest.raises(Unauthorized, match="revoked"):
        client.status()
    assert next(admin.keys(owner)).revoked_at
    with pytest.raises(NotFound):
        admin.revoke_key("unknown")


def test_a_search_with_no_scope_covers_just_what_the_key_may_read(service, client, owner):
    for scope in ("a", "b", "c"):
        client.remember(f"The ferry to pier {scope} is late.", scope=scope)
    assert sorted(found(service.client(owner=owner, scopes=["a", "c"]), "ferry", "scope")) == ["a", "c"]
    assert [scope.name for scope in client.scopes()] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "rebound.example"}, 421),
        ({"Host": "localhost.rebound.example"}, 421),
        ({"Host": "rebound.example@localhost"}, 421),
        ({"Host": "localhost:port"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(http, headers, status):
    assert [http.get(path, headers=headers).status_code for path in ("/health", "/v1/scopes")] == [status] * 2
