"""The optional LLM. Only `providers` imports instructor and the SDKs."""
