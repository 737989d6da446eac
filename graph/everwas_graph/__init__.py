"""Neo4j: the schema, every Cypher statement, and the launcher of the local server."""
