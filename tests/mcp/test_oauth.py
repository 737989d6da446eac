"""Signing in as the Claude app does, and all the ways in which that must fail."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import httpx2
import pytest
from mcp.client.oauth import BrowserAuth

from everwas import Client
from everwas_graph.access import Grants
from everwas_graph.system import System
from everwas_services.access.service import KeyService, hash_token
from everwas_services.mcp.remote import Remote
from oauth_app import CALLBACK, LIST_TOOLS, App, returned


@pytest.fixture(scope="module")
def web(service):
    with service.http(None) as web:
        yield web


@pytest.fixture
def app(web):
    return App(web)


def test_the_official_client_signs_in(remote, client, key):
    def browse(url):
        with httpx.Client(follow_redirects=True, trust_env=False) as browser:
            page = browser.get(url)
            assert "Test agent" in page.text and "a program on this computer" in page.text
            browser.post(page.url, data={"key": key, "decision": "allow"})

    async def open_url(url):
        visits.append(pool.submit(browse, url))

    with ThreadPoolExecutor() as pool:
        visits = []
        auth = BrowserAuth(
            "Test agent", open_url=open_url, http_client_factory=lambda: httpx2.AsyncClient(trust_env=False)
        )
        id = remote(auth=auth).id("remember", text="We ship on Fridays.")
    assert [visit.result() for visit in visits] == [None]
    assert client.memory(id).text == "We ship on Fridays."


def test_a_token_has_its_keys_limits_and_dies_with_it(app, service, remote, owner):
    with Client(service.url, service.admin_key) as admin:
        key = admin.create_key(owner, read_only=True)
        tokens = app.sign_in(key.key)
        agent = remote(tokens["access_token"])
        assert agent("recent") == "There are no memories."
        assert "read-only" in agent.refused("remember", text="We ship on Fridays.")
        assert "Only the admin key" in agent.refused("reindex")
        admin.revoke_key(key.id)
    assert not app.works(tokens["access_token"])
    assert app.refresh(tokens["refresh_token"]).json()["error"] == "invalid_grant"


def test_each_secret_is_good_for_one_purpose_and_stored_as_a_hash(app, key, graph):
    code = returned(app.consent(key))["code"]
    tokens = app.exchange(code)
    access, refresh = tokens["access_token"], tokens["refresh_token"]
    assert [app.works(each) for each in (access, refresh, code)] == [True, False, False]
    assert app.web.get("/v1/status", headers={"Authorization": f"Bearer {access}"}).status_code == 401
    assert app.consent(access).status_code == 403
    assert app.refresh(access).status_code == App(app.web).refresh(refresh).status_code == 400
    stored = str(graph.read("MATCH (t:OAuthToken {client: $id}) RETURN properties(t)", {"id": app.id}))
    assert all(hash_token(each) in stored and each not in stored for each in (code, access, refresh, key))


def test_a_code_needs_its_verifier_and_works_once(app, key):
    back = returned(app.consent(key))
    assert back["state"] == "a b&c"
    assert app.exchange(back["code"], "w" * 50)["error"] == "invalid_grant"
    access = app.exchange(back["code"])["access_token"]
    assert app.exchange(back["code"])["error"] == "invalid_grant"
    assert not app.works(access)


def test_refresh_tokens_rotate_and_reuse_ends_only_that_grant(app, key):
    first, other = app.sign_in(key), app.sign_in(key)
    second = app.refresh(first["refresh_token"]).json()
    assert app.works(second["access_token"])
    assert app.refresh(first["refresh_token"]).json()["error"] == "invalid_grant"
    assert not app.works(second["access_token"]) and app.refresh(second["refresh_token"]).status_code == 400
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(app.refresh, [other["refresh_token"]] * 4))
    assert sorted(reply.status_code for reply in replies) == [200, 400, 400, 400]


@pytest.mark.parametrize("which", ["access_token", "refresh_token"])
def test_revoking_either_token_ends_both(app, key, which):
    tokens = app.sign_in(key)
    app.web.post("/revoke", data={"token": tokens[which]} | app.credentials).raise_for_status()
    assert not app.works(tokens["access_token"]) and app.refresh(tokens["refresh_token"]).status_code == 400


def test_expired_tokens_are_refused_and_swept(app, key, graph):
    tokens, mine = app.sign_in(key), ("MATCH (t:OAuthToken {client: $id})", {"id": app.id})
    graph.write(f"{mine[0]} SET t.expires_at = datetime() - duration('PT1S')", mine[1])
    assert not app.works(tokens["access_token"]) and app.refresh(tokens["refresh_token"]).status_code == 400
    App(app.web).sign_in(key)
    assert graph.read(f"{mine[0]} RETURN t.kind", mine[1]) == []


def test_the_consent_page(web, service):
    app = App(web, name="<script>alert(1)</script>\u202e$server")
    page = web.get(app.authorize().headers["location"])
    assert "&lt;script&gt;alert(1)&lt;/script&gt;$server" in page.text and "<strong>claude.ai</strong>" in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert returned(app.consent("", "deny")) == {"error": "access_denied", "state": "a b&c"}
    for key, why in [("wrong", "unknown or revoked"), (service.admin_key, "admin key")]:
        refusal = app.consent(key)
        assert refusal.status_code == 403 and why in refusal.text and key not in refusal.text


def test_a_code_goes_only_where_the_client_registered(app, web, key):
    def asks_consent(app, **changes):
        return "/consent?" in app.authorize(**changes).headers.get("location", "")

    native = App(web, redirect="http://localhost:1234/callback")
    assert asks_consent(native, redirect_uri="http://localhost:5678/callback")
    assert not asks_consent(native, redirect_uri="http://localhost:5678/other")
    assert asks_consent(app, redirect_uri=CALLBACK.replace(".ai", ".com"))
    assert not asks_consent(app, redirect_uri="https://other.example/api/mcp/auth_callback")
    assert not asks_consent(app, code_challenge_method="plain") and not asks_consent(app, code_challenge="")
    assert returned(app.authorize(resource="https://other.example/mcp"))["error"] == "invalid_target"
    edited = app.authorize().headers["location"].replace("claude.ai", "other.example")
    assert web.post(edited, data={"key": key, "decision": "allow"}).status_code == 422


def test_registration_is_bounded(app, web, key, graph):
    for uri in ("javascript:alert(1)", "http://other.example/cb", "https://claude.ai@other.example/", CALLBACK + "#x"):
        assert web.post("/register", json={"redirect_uris": [uri]}).json()["error"] == "invalid_redirect_uri"
    for size, status in [(5000, 400), (50_000, 413)]:
        assert (
            web.post("/register", json={"redirect_uris": [CALLBACK], "client_name": "x" * size}).status_code == status
        )
    app.sign_in(key)
    grants, ids = Grants(graph), [secrets.token_hex(8) for _ in range(3)]
    for id in ids:
        grants.add_client(id, "{}", unused_kept=2)
    assert [bool(grants.client(id)) for id in (app.id, *ids)] == [True, False, True, True]


@pytest.mark.parametrize("address", ["https://memory.example.org", "http://192.0.2.7:8765"])
def test_oauth_follows_the_public_address_and_keys_work_without_it(address, graph, key):
    """The app is called in this process: nothing is sent to these addresses."""

    async def call():
        system = System(graph)
        remote = Remote(None, SimpleNamespace(system=system, keys=KeyService(system, "admin")), address)
        async with remote.running(), httpx.AsyncClient(transport=httpx.ASGITransport(remote), base_url=address) as web:
            listed = await web.post("/mcp", json=LIST_TOOLS, headers={"Authorization": f"Bearer {key}"})
            paths = ("/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server")
            return [listed.json()] + [(await web.get(path)).json() for path in paths]

    listed, resource, server = asyncio.run(call())
    assert listed["result"]["tools"]
    if address.startswith("https"):
        assert (resource["resource"], resource["authorization_servers"]) == (f"{address}/mcp", [address])
        assert (server["issuer"], server["token_endpoint"]) == (address, f"{address}/token")
    else:
        assert "EVERWAS_PUBLIC_URL" in resource["detail"]
