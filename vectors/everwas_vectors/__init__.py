"""The vector index on Qdrant, embedded or on a server, and the models around it: embedders, reranker and judge."""
