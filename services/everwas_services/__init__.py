"""The use cases, and the ways in: the HTTP API and the command line."""
