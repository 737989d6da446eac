"""No statement may cost more as other owners' data grows."""

import importlib
import pkgutil
import re

import pytest

import everwas_graph
from everwas_graph.database import planned_once


def statements():
    for module in pkgutil.iter_modules(everwas_graph.__path__):
        for name, value in vars(importlib.import_module(f"everwas_graph.{module.name}")).items():
            for each in value.values() if isinstance(value, dict) and name.isupper() else [value]:
                if re.fullmatch("[A-Z][A-Z_]*", name) and isinstance(each, str) and re.search(r"\$owner|\$queue", each):
                    yield pytest.param(each, id=f"{module.name}.{name}")


def operators(plan):
    yield plan["operatorType"].split("@")[0], plan["args"].get("Details", "")
    for child in plan.get("children", ()):
        yield from operators(child)


@pytest.mark.parametrize("statement", list(statements()))
def test_every_plan_starts_from_an_index_seek(graph, statement):
    with graph._driver.session() as session:
        plan = session.run(f"EXPLAIN {planned_once(statement)[0]}", p={}).consume().plan
    assert [step for step in operators(plan) if "Scan" in step[0]] == []
