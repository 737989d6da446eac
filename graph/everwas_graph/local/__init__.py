"""A Neo4j Community server that runs as a child of this process."""

from everwas_graph.local.server import LocalNeo4j, Neo4jRuntime

__all__ = ["LocalNeo4j", "Neo4jRuntime"]
