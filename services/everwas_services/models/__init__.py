"""The embedder, the judge, the LLMs and the other replaceable parts: making them, and running them."""
