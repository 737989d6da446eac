"""The vector index on Qdrant, embedded or on a server, and the models: embedders, reranker, reader and judge."""
