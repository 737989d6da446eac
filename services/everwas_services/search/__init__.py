"""Search over memories, messages, document chunks and code. Start reading at `pipeline.py`."""
