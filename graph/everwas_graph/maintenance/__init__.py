"""Exports, imports, erasure, and what belongs to the instance as a whole."""
