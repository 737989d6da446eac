"""Qdrant, embedders, sparse terms and the reranker."""
