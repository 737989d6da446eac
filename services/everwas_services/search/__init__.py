"""Search: one engine for every type of record."""
