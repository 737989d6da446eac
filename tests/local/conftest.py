import os
from pathlib import Path

import platformdirs
import pytest

from everwas_services.local.java import neo4j_runtime


def _setting(name):
    return Path(value) if (value := os.environ.get(name)) else None


@pytest.fixture(scope="session")
def shared_cache():
    return _setting("EVERWAS_CACHE") or platformdirs.user_cache_path("everwas")


@pytest.fixture(scope="session")
def runtime(shared_cache):
    return neo4j_runtime(shared_cache, java=_setting("EVERWAS_JAVA"), jars=_setting("EVERWAS_NEO4J_JARS"))
