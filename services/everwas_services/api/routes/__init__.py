"""The routes, by feature. Each checks its input, makes one call and returns the result."""
