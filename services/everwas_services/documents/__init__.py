"""Documents: the service stores them, and `everwas ingest` keeps collections in step with files."""
