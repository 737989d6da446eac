"""Finds a model's names and quotations in a text, whatever it did to their case, spacing and punctuation."""

import re

from everwas_pipelines.names import Text, name_key

# Thai, Japanese and Chinese put no spaces between words, so a word may end at any of their letters.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_EDGE = rf"(?:(?<![^\W_{_UNSPACED}])|(?![^\W_{_UNSPACED}]))"
# The full stop of "3. März" ends no sentence.
_SENTENCE_END = re.compile(r"(?<!\b\d)(?<!\b\d\d)[.!?]+[\"”’)]*(?=\s|$)|[。！？\n]")
_REACH = 300


def has_name(name: str, text: Text) -> bool:
    """Whether the text holds the name as whole words."""
    key = name_key(name)
    return bool(key and re.search(rf"{_EDGE}{re.escape(key)}{_EDGE}(?![+#])", " ".join(text.words)))


def quotation(quoted: str, text: str) -> re.Match[str] | None:
    """Where the text has these words, in this order, with no others between them."""
    words = re.findall(r"[^\W_]+", quoted)
    pattern = r"[\W_]+".join(map(re.escape, words))
    return re.search(f"{_EDGE}{pattern}{_EDGE}", text, re.IGNORECASE) if words else None


def sentence_around(quoted: re.Match[str]) -> str:
    """The quotation in the text's own spelling, with the rest of its sentence if that is near."""
    text, (start, end) = quoted.string, quoted.span()
    earlier = [stop.end() for stop in _SENTENCE_END.finditer(text, max(0, start - _REACH), start)]
    start = earlier[-1] if earlier else 0 if start <= _REACH else start
    later = _SENTENCE_END.search(text, end, end + _REACH)
    end = later.end() if later else len(text) if len(text) - end <= _REACH else end
    return text[start:end].strip()
