"""Batch ingestion: files and folders into a running service. `sync.ingest` is the way in."""
