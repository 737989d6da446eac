"""Running the service as a process: its folder, its port and its Neo4j."""
