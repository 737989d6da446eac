"""Sessions around a model call. Nothing here imports `openai`: it works on the client that it is given."""
