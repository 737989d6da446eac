"""The memory page. Its files are in `static/`, and need no build step."""
