"""The HTTP client.

Each method is written once, as a generator that yields what it needs done and does no I/O.
`Client` and `AsyncClient` do it, each in its own way.
"""
