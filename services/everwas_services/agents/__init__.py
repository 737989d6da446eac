"""Coding agents: connecting them, their hooks, and learning from their history. Hooks import this: keep it empty."""
