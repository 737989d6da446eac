import os
import re
from contextlib import ExitStack, asynccontextmanager

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


class Agent:
    """The official client, for a test that is not async."""

    def __init__(self, portal, client):
        self._portal, self.client, self.used = portal, client, set()

    def __call__(self, tool, **arguments):
        failed, text = self._call(tool, arguments)
        assert not failed, text
        self.used.add(tool)
        return text

    def id(self, tool, **arguments):
        return re.search(r"\[(\w+)]", self(tool, **arguments))[1]

    def refused(self, tool, **arguments):
        failed, text = self._call(tool, arguments)
        assert failed, text
        return text

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self.client.list_tools).tools}

    def _call(self, tool, arguments):
        result = self._portal.call(self.client.call_tool, tool, arguments)
        (content,) = result.content
        assert result.structured_content is None
        return result.is_error, content.text


@pytest.fixture
def connect():
    with start_blocking_portal() as portal, ExitStack() as stack:

        def connect(server, **options):
            return Agent(portal, stack.enter_context(portal.wrap_async_context_manager(Client(server, **options))))

        yield connect


@pytest.fixture
def remote(service, connect):
    """Connects to /mcp with a key or token, or with an `auth`."""

    @asynccontextmanager
    async def transport(key, auth):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        async with (
            httpx2.AsyncClient(headers=headers, auth=auth, trust_env=False, timeout=120) as http,
            streamable_http_client(f"{service.url}/mcp", http_client=http) as streams,
        ):
            yield streams

    return lambda key=None, auth=None, **options: connect(transport(key, auth), **options)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user with no settings and no service."""
    for name in [name for name in os.environ if name.startswith(("EVERWAS_", "XDG_", "CLAUDE_"))]:
        monkeypatch.delenv(name)
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    return folder.resolve()
