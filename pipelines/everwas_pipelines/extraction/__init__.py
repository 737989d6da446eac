"""Entities and facts from text, with spaCy and no LLM."""
