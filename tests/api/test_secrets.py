import subprocess

from harness import put

TOKEN = "ghp_" + "Zq7Lm2Xc9Vb4" * 3
PASSWORD = "tr0ub4dor" + "Horse"
URL = f"postgres://app:{PASSWORD}@db.example/main"


def test_no_secret_reaches_the_disk_from_any_field(service, client):
    labels = {"tags": [TOKEN], "metadata": {"dsn": [URL]}, "author": TOKEN, "source_id": TOKEN}
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": f'{{"dsn": "{URL}"}}'}}
    replies = [
        client.remember(f"Deploys use {TOKEN}.", **labels),
        client.add_messages("a", [{"role": "assistant", "content": f"Try {URL}", "tool_calls": [call], **labels}]),
        put(
            client,
            {"title": TOKEN, "text": f"---\nnote: {TOKEN}\n---\n[db]({URL})", "url": URL, "origin": TOKEN, **labels},
        ),
    ]
    client.wait()
    search = client.search(f"deploys {TOKEN}", format="text")
    assert all(reply.redacted for reply in [*replies, search])
    assert replies[0].memory.text.startswith("Deploys use [REDACTED:")
    assert "@db.example/main" in next(client.messages("a"))["content"]
    on_disk = subprocess.run(
        ["grep", "-rliF", "-e", TOKEN[4:], "-e", PASSWORD, service.data, service.log], capture_output=True, text=True
    )
    assert on_disk.stdout == "" and TOKEN not in search.model_dump_json()


def test_a_refusal_does_not_echo_the_value(http):
    reply = http.post("/v1/memories", json={"text": "x", "occurred_at": TOKEN})
    assert reply.status_code == 422 and TOKEN not in reply.text
