"""Coding agents: a module for each client, over a shared core that connects them, answers hooks and learns.

`clients` says what a client's module declares. Hooks import this package, so it holds nothing else.
"""
