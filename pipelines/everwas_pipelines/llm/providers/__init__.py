"""One module for each way to reach a model. Each is slow to import, so only the configured one is."""
