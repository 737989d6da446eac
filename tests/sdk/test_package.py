import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import everwas
from everwas.models.access import KeyInput
from everwas.models.memories import FactInput, MemoryInput, MemoryUpdate
from everwas.models.search import Query, SearchInput
from everwas.models.timeline import CheckInput, RulesUpdate
from harness import environment

ROOT = Path(__file__).parents[2]


def python(*arguments, **settings):
    done = subprocess.run([sys.executable, *arguments], env=environment(**settings), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_import_is_light():
    loaded = python("-c", "import sys, everwas; print(*sys.modules)").split()
    assert not {"httpx", "pydantic", "numpy", "everwas_services"} & set(loaded)


def test_every_public_name_exists():
    assert [getattr(everwas, name).__name__ for name in everwas.__all__] == everwas.__all__
    assert not hasattr(everwas, "SearchInput")


@pytest.mark.parametrize(
    ("method", "model", "left_out"),
    [
        ("search", SearchInput, set()),
        ("search_index", SearchInput, {"format", "max_tokens", "explain"}),
        ("ask", Query, set()),
        ("remember", MemoryInput, set()),
        ("assert_fact", FactInput, set()),
        ("check", CheckInput, set()),
        ("set_rules", RulesUpdate, set()),
        ("create_key", KeyInput, set()),
    ],
)
def test_methods_offer_their_requests_fields_and_defaults(method, model, left_out):
    parameters = inspect.signature(getattr(everwas.Client(), method)).parameters
    parameters = {name: each for name, each in parameters.items() if name != "idempotency_key"}
    assert set(parameters) == set(model.model_fields) - left_out
    for name, parameter in parameters.items():
        assert parameter.default in (None, parameter.empty, model.model_fields[name].default)


def test_update_offers_every_field():
    assert set(inspect.signature(everwas.Client().update).parameters) == {"id", *MemoryUpdate.model_fields}


def test_the_manuals_code_runs(service, key):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"), re.DOTALL)
    assert python("-c", "\n".join(blocks), url=service.url, key=key).splitlines() == [
        "done",
        "The staging environment is rebuilt every Monday.",
        "ledger-db.md",
    ]


def test_the_quickstart_runs_twice_alike(service, key):
    for _ in range(2):
        printed = python(ROOT / "examples/quickstart.py", url=service.url, key=key)
        assert re.match(r"5 records, \d+ entities, 3 facts\n", printed)
        assert re.search(r"\d\. services/ledger-db.md: .* every night at 02:00 UTC.\n   Connected to ", printed)
        assert "\n   billing-api depends on ledger-db\n" in printed
