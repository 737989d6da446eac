import json

import pytest

from everwas import Client, InvalidInput, NotFound
from everwas.models.code import CodeOptions
from everwas_services.cli.code import describe_repository, index_folder, index_request
from harness import eventually

RETRY = 'def retry_later(call):\n    """Wait twice as long after each failed attempt."""\n    return call()\n'
FILES = {
    "src/net/backoff.py": RETRY,
    "src/net/client.py": "def fetch(url):\n    return retry_later(lambda: retry_later(url))\n",
    "src/cart.js": "class Cart {\n  totalPrice() { return this.items.length; }\n}\n",
}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name, text in FILES.items():
        (tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop" / name).write_text(text)
    return tmp_path / "shop"


def index(client, root, full=False, **options):
    assert index_folder(client, root, index_request(root, "s", None, CodeOptions(**options), full))
    return next(client.repositories("s"))


def code(client, query, **options):
    return client.search(query, types=["code"], **options).hits


def test_the_commands_index_search_report_and_remove(cli, client, shop, monkeypatch):
    assert "shop, in s: 3 added" in cli("code", "index", shop, "--scope", "s").stdout
    found = cli("code", "search", "how long do we pause between tries?", "--scope", "s").stdout
    assert found.startswith("1. src/net/backoff.py:1-3 retry_later\n")
    (shop / "src/cart.js").unlink()
    monkeypatch.chdir(shop)
    described = describe_repository(client, next(client.repositories()))
    assert "3 files, 4 chunks, indexed" in described and "stale: 1 changed" in described and "MiniLM" in described
    assert cli("code", "remove", "shop").returncode == 0
    assert json.loads(cli("code", "status", "--json").stdout) == {"repositories": []}
    assert (client.wait().records, client.status().indexed) == (0, 0)


def test_only_changes_are_sent_and_what_is_replaced_is_removed(client, shop, capsys):
    index(client, shop)
    before, old = code(client, "retry_later")[0], code(client, "Cart.totalPrice")[0]
    assert (before.symbol, old.symbol) == ("retry_later", "Cart.totalPrice")
    (shop / "src/net/backoff.py").write_text(f"import time\n\n\n{RETRY}")
    (shop / "src/cart.js").unlink()
    index(client, shop)
    assert "0 added, 1 updated, 1 deleted, 1 unchanged; 3 chunks" in capsys.readouterr().out
    after = code(client, "retry_later")[0]
    assert (after.id, after.recorded_at, after.start_line, after.end_line) == (before.id, before.recorded_at, 4, 6)
    with pytest.raises(NotFound):
        client.fetch([old.id])
    index(client, shop, full=True)
    assert "2 updated" in capsys.readouterr().out
    assert (client.wait().indexed, client.status().entities) == (3, 0)
    assert code(client, "a recipe for rhubarb crumble") == []


def test_code_changes_no_other_search(client, shop):
    texts = ["We retry a failed call.", "Each attempt has a timeout.", "Prices include tax."]
    client.add_documents([{"source_id": text, "text": text} for text in texts], scope="s")
    client.wait()
    before = client.search("retry attempt price", explain=True)
    index(client, shop)
    assert client.search("retry attempt price", explain=True) == before
    mixed = client.search("retry attempt price", types=["chunk", "code"], format="text")
    assert [(hit.id, hit.score) for hit in mixed.hits if hit.type == "chunk"] == [(h.id, h.score) for h in before.hits]
    assert "code, shop, src/net/backoff.py:1-3 retry_later" in mixed.text


def test_a_memory_is_flagged_only_for_files_that_are_gone(client, shop):
    gone = ["src/net/backoff.py", "backoff.py", "/home/ana/shop/src/net/backoff.py", "src/net/older.py"]
    fine = "src/net/client.py src/cart.js src/net/big.py src/net/local.py other/backoff.py lib/x.py Node.js os.path"
    text = f"Retries: {' '.join(gone)} {fine} https://example.com/src/net/backoff.py"
    (shop / "src/net/big.py").write_text("x = 1\n" * 100)
    (shop / "src/net/local.py").write_text("x = 1")
    (shop / "src/net/ok.py").write_text("x = 1")
    (shop / ".gitignore").write_text("local.py")
    for scope in ("s", "unindexed"):
        client.remember(text, scope=scope)
    index(client, shop, max_file_bytes=500)
    (shop / "src/net/backoff.py").unlink()
    assert index(client, shop, exclude=["*.js", "client.py"]).options.max_file_bytes == 500
    reply = client.search("retries", format="text")
    assert {hit.scope: hit.missing_files for hit in reply.hits} == {"s": gone, "unindexed": []}
    assert "no longer in the code: src/net/backoff.py" in reply.text
    assert client.search_index("retries", scope="s").hits[0].missing_files == gone
    (shop / "src/net/backoff.py").write_text(RETRY)
    index(client, shop)
    assert client.search("retries", scope="s").hits[0].missing_files == ["src/net/older.py"]


def test_the_service_reads_and_watches_only_registered_folders(service, client, owner, shop):
    with Client(service.url, service.admin_key) as admin:
        with pytest.raises(NotFound, match="reads no others"):
            admin.reindex(str(shop))
        with pytest.raises(InvalidInput, match="its own data"):
            admin.register_folder(str(service.data), owner=owner, scope="s")
        folder = admin.register_folder(str(shop), owner=owner, scope="s")
        try:
            eventually(lambda: next(client.repositories()).watched)
            (shop / "tax.py").write_text("def add_vat(price): return price * 1.2")
            eventually(lambda: any(hit.symbol == "add_vat" for hit in code(client, "add_vat")))
            assert [each.updated for each in admin.reindex(str(shop), full=True)] == [4]
            shop.rename(shop.with_name("away"))
            assert "no folder" in admin.reindex(folder.id)[0].error
        finally:
            admin.unregister_folder(folder.id)
        assert folder.id not in [each.id for each in admin.folders()]
    assert [(each.files, each.watched) for each in client.repositories()] == [(4, False)]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"files": [{"path": "../a.py", "text": "x"}]}, "within the repository"),
        ({"files": [{"path": "a.py", "text": "x"}], "deleted": ["a.py"]}, "only once"),
        ({"options": {"exclude": ["a\\"]}}, "not valid"),
    ],
)
def test_bad_input_stores_nothing(http, fields, cause):
    reply = http.post("/v1/code", json={"repository": "r"} | fields)
    assert reply.status_code == 422 and cause in reply.json()["detail"]
    assert http.get("/v1/repositories").json()["repositories"] == []
