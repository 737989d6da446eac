"""The background work that makes a stored record searchable and linked."""
