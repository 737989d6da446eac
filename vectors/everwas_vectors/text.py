"""Text as models can take it."""


def well_formed(text: str) -> str:
    """Replace half emoji (lone surrogates), which tokenizers and UTF-8 refuse."""
    return text.encode(errors="replace").decode()
