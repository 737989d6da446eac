import secrets

import pytest

from everwas import Client
from harness import Service, everwas


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """Everwas with its default settings. Tests share it, each as an owner of its own."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def owner():
    return secrets.token_hex(6)


@pytest.fixture
def key(service, owner):
    return service.new_key(owner=owner)


@pytest.fixture
def client(service, key):
    with Client(service.url, key) as client:
        yield client


@pytest.fixture
def http(service, key):
    with service.http(key) as http:
        yield http


@pytest.fixture
def cli(service, key):
    return lambda *arguments: everwas(*arguments, url=service.url, key=key)
