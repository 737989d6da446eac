import asyncio
import inspect

import pytest

from everwas import AsyncClient, Client


class Awaited:
    """Runs an `AsyncClient`'s calls to their end, so that one test serves both clients."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = getattr(self._client, name)(*args, **kwargs)
            return self._runner.run(_listed(result) if inspect.isasyncgen(result) else result)

        return call


async def _listed(items):
    return [item async for item in items]


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Makes clients of each kind in turn."""
    made = []
    with asyncio.Runner() as runner:

        def make(*args, **kwargs):
            sync = request.param == "sync"
            made.append(Client(*args, **kwargs) if sync else Awaited(AsyncClient(*args, **kwargs), runner))
            return made[-1]

        yield make
        for client in made:
            client.close()
