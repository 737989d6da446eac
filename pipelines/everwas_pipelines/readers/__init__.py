"""Files in, documents out. `files.read_file` picks the reader."""
