"""Readers turn files into documents. `files.read_file` picks the one for a file's extension."""
