import base64
import subprocess

import pytest

from everwas import InvalidInput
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


def attached(text):
    """A text file, as each format carries it."""
    data = base64.b64encode(text.encode()).decode()
    url = f"data:text/plain;base64,{data}"
    return {
        "openai": {"type": "file", "file": {"filename": "a.txt", "file_data": url}},
        "anthropic": {"type": "document", "source": {"type": "base64", "media_type": "text/plain", "data": data}},
        "bedrock": {"document": {"format": "txt", "name": "a", "source": {"bytes": data}}},
        "ai-sdk": {"type": "file", "mediaType": "text/plain", "data": data},
        "responses": {"type": "input_file", "filename": "a.txt", "file_data": url},
    }


@pytest.mark.parametrize("format", attached(""))
def test_an_attached_text_loses_only_its_secret(client, http, format):
    message = {"role": "user", "content": [attached(f"Deploys use {TOKEN}.")[format]]}
    assert client.add_messages("a", [message], format=format).redacted == {"github_token": 1}
    (stored,) = http.get("/v1/sessions/a/messages").json()["messages"]
    assert stored["content"] == [attached("Deploys use [REDACTED:github_token].")[format]]


@pytest.mark.parametrize("name", [TOKEN, f"user/{TOKEN}", URL])
def test_a_name_that_holds_a_secret_is_refused(client, name):
    writes = [
        lambda: client.remember("We ship on Fridays.", scope=name),
        lambda: client.add_messages(name, [{"role": "user", "content": "Hello."}]),
        lambda: client.add_documents([{"source_id": "a", "text": "Hello."}], collection=name),
    ]
    for write in writes:
        with pytest.raises(InvalidInput, match="holds a token or a password"):
            write()
    assert list(client.scopes()) == []


def test_a_refusal_does_not_echo_the_value(http):
    reply = http.post("/v1/memories", json={"text": "x", "occurred_at": TOKEN})
    assert reply.status_code == 422 and TOKEN not in reply.text
