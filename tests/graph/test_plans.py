"""No statement may cost more as other owners' data grows."""

import re
from contextlib import closing

import pytest

from everwas_graph.database import Database, prepare_statement
from everwas_graph.schema import migrate
from statements import graph_statements

INDEXED = """
SHOW INDEXES YIELD type, entityType, labelsOrTypes, properties WHERE type = 'RANGE' AND labelsOrTypes <> ['Everwas']
RETURN entityType AS kind, labelsOrTypes[0] AS label, collect(properties) AS fields
"""
KEPT = re.compile(r"\$owner|\$queue|(?s:USING INDEX.*\$)")


@pytest.fixture(scope="module", params=["sampled", "unsampled"])
def nearly_empty(spare_neo4j, request):
    """A plan is kept for good, and these are the stores where a scan looks cheapest.

    One has one of each thing. The other looks as a new store does until Neo4j has sampled its first writes: it has
    nodes and edges, but its indexes seem empty.
    """
    with closing(Database(spare_neo4j["neo4j_url"], "neo4j", spare_neo4j["neo4j_password"])) as database:
        database.write("MATCH (n) DETACH DELETE n")
        migrate(database)
        for row in database.read(INDEXED):
            pattern = f"(n:{row['label']})" if row["kind"] == "NODE" else f"()-[n:{row['label']}]->()"
            fields = {name: "x" for names in row["fields"] for name in names}
            rows = [fields] if request.param == "sampled" else [{}] * 20
            database.write(f"UNWIND $rows AS row CREATE {pattern} SET n = row", {"rows": rows})
        database.read("CALL db.prepareForReplanning()")
        yield database


def statements():
    """Those that a request or a worker runs. One that several modules import counts once."""
    names = {statement: name for name, statement in graph_statements() if KEPT.search(statement)}
    return [pytest.param(statement, id=name.removeprefix("everwas_graph.")) for statement, name in names.items()]


def operators(plan):
    yield plan["operatorType"].split("@")[0], plan["args"].get("Details", "")
    for child in plan.get("children", ()):
        yield from operators(child)


@pytest.mark.parametrize("statement", statements())
def test_every_plan_starts_from_an_index_seek(nearly_empty, statement):
    with nearly_empty._driver.session() as session:
        plan = session.run(f"EXPLAIN {prepare_statement(statement)[0]}", p={}).consume().plan
    assert [step for step in operators(plan) if "Scan" in step[0]] == []
