"""Entities, their aliases and mentions, and the facts between them."""
