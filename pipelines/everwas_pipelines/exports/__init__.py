"""The export format: JSON Lines, each an object with one key that says what it holds. docs/backups.md describes it."""

FORMAT = 2
"""Raise it when an older release would misread a new file, and have the reader bring older lines up to date."""

HEADER, FOOTER = "everwas", "end"
