"""One machine's instance: what it fetches, its data folder, its Neo4j, and running it in the background."""
