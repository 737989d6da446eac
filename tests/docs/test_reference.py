"""docs/reference is what scripts/reference.py makes of the code today, and leaves nothing out."""

import inspect
import runpy
from pathlib import Path

import pytest

from everwas import Client
from everwas_services.settings import Settings

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def committed():
    return {path.name: path.read_text("utf-8") for path in (ROOT / "docs/reference").iterdir()}


def test_the_reference_is_fresh(committed):
    generated = runpy.run_path(str(ROOT / "scripts/reference.py"))["pages"]()
    stale = sorted(name for name in generated | committed if generated.get(name) != committed.get(name))
    assert stale == [], "Run `make docs`, and commit the result."


def test_every_route_is_listed(committed, http):
    paths = http.get("/openapi.json").json()["paths"]
    routes = [f"`{method.upper()} {path}`" for path, operations in paths.items() for method in operations]
    assert "`POST /v1/search`" in routes
    assert [route for route in routes if route not in committed["http.md"]] == []


def test_every_method_is_listed(committed):
    methods = [name for name, _ in inspect.getmembers(Client, callable) if not name.startswith("_")]
    assert "search" in methods
    assert [name for name in methods if f"`{name}(" not in committed["python.md"]] == []


def test_every_setting_is_described(committed):
    for name, field in Settings.model_fields.items():
        assert field.description, name
        assert f"`EVERWAS_{name.upper()}`" in committed["settings.md"], name
