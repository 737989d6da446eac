import socket
import uuid

import pytest
from qdrant_client import QdrantClient

from containers import docker_answers, image
from everwas_vectors.embedded import EmbeddedIndex
from everwas_vectors.remote import RemoteIndex, connect


@pytest.fixture(scope="session")
def qdrant_url():
    """A real server's address where there is a Docker engine, else None."""
    if not docker_answers():
        yield None
        return
    from testcontainers.community.qdrant import QdrantContainer

    with QdrantContainer(image("qdrant")).with_env("QDRANT__TELEMETRY_DISABLED", "true") as container:
        yield f"http://{container.rest_host_address}"


@pytest.fixture
def prefix():
    return f"test{uuid.uuid4().hex}"


@pytest.fixture
def new_client(qdrant_url, tmp_path):
    """Makes a client for the server, or else one in local mode, of which one may be open at a time."""
    return lambda: connect(qdrant_url, None) if qdrant_url else QdrantClient(path=str(tmp_path / "local"))


@pytest.fixture(params=["embedded", "remote"])
def reopen(request, tmp_path, prefix):
    """Opens this test's index for a model, having closed it if it was open."""
    opened = []

    def reopen(model="first"):
        if opened:
            opened.pop().close()
        if request.param == "embedded":
            opened.append(EmbeddedIndex(tmp_path / "index", model))
        else:
            opened.append(RemoteIndex(request.getfixturevalue("new_client")(), model, prefix=prefix))
        return opened[0]

    yield reopen
    for index in opened:
        index.close()


@pytest.fixture
def index(reopen):
    return reopen()


@pytest.fixture
def dead_url():
    """An address on this machine that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
