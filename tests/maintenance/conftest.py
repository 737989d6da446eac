import pytest

from everwas import Client
from everything import fill


@pytest.fixture(scope="package")
def full(service):
    """The client of an owner who has one of everything, and that owner's export. Tests only read it."""
    key = service.new_key(owner="everything")
    with Client(service.url, key) as client, service.http(key) as http:
        fill(client)
        yield client, http.get("/v1/export").text


@pytest.fixture
def copy(full, client, http):
    """This test's own client, which has imported all that."""
    http.post("/v1/import", content=full[1]).raise_for_status()
    assert client.wait().failed == 0
    return client


@pytest.fixture
def stored(graph, owner):
    """Every property of every node and edge that an owner has, as Neo4j's operator sees them."""

    def stored(name=owner):
        query = """
        MATCH (n) WHERE n.owner = $owner AND NOT (n:Key OR n:Search OR n:Run OR n:Receipt)
        RETURN labels(n) AS labels, properties(n) AS fields,
               [(n)-[e]->(m) | [type(e), properties(e), coalesce(m.id, m.key), m.version]] AS edges
        """

        def plain(fields):
            kept = {key: value for key, value in fields.items() if key not in ("owner", "space", "writes")}
            return repr(sorted((key, getattr(value, "to_native", lambda v=value: v)()) for key, value in kept.items()))

        return sorted(
            repr(
                [
                    sorted(row["labels"]),
                    plain(row["fields"]),
                    sorted(repr([a, plain(b), *c]) for a, b, *c in row["edges"]),
                ]
            )
            for row in graph.read(query, {"owner": name})
        )

    return stored
