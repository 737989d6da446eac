"""The text layer: sentences, words and tokens."""
