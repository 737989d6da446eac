"""Cut a source file into chunks: one for each definition, and others for what lies between."""

import importlib
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

from everwas_pipelines.chunking import split_span
from everwas_pipelines.redaction import redact
from everwas_pipelines.redaction.contexts import contextual_secrets
from everwas_pipelines.redaction.text import formatted_secrets, mark

_ONLY_CLOSES = re.compile(r"(?:[\s{}()\[\];,]|end\b|<\?php|\?>)*+")


class Definition(NamedTuple):
    name: str
    first: int
    """Its first line, from 0, counting the comments and decorators above it."""
    last: int
    routine: bool
    inner: Sequence["Definition"]


class CodeChunk(NamedTuple):
    text: str
    start_line: int
    """From 1."""
    end_line: int
    symbol: str | None


class Chunked(NamedTuple):
    chunks: list[CodeChunk]
    redacted: Counter[str]


def chunk_file(
    path: str, text: str, size: int, outline: Callable[[str, str], list[Definition]] | None = None
) -> Chunked:
    """Chunks of at most `size` characters, in order and without secrets. Only closing brackets are left out."""
    text, redacted = redact_in_place(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
    starts = [0, *(match.end() for match in re.finditer("\n", text)), len(text)]
    whole = Definition("", 0, len(starts) - 2, False, outline(path, text) if outline else [])
    chunks = [
        CodeChunk(text[start:end], bisect_right(starts, start), bisect_right(starts, end - 1), symbol or None)
        for symbol, first, last in _parts(whole, "", starts, size)
        for start, end in split_span(text, (starts[first], starts[last + 1]), size, prose=False)
        if not _ONLY_CLOSES.fullmatch(text, start, end)
    ]
    return Chunked(chunks, redacted)


def _parts(whole: Definition, symbol: str, starts: Sequence[int], size: int) -> Iterator[tuple[str, int, int]]:
    """Runs of lines, each with its symbol. A function stays in one piece if it fits."""
    line = whole.first
    fits = whole.routine and starts[whole.last + 1] - starts[whole.first] <= size
    for inner in () if fits else whole.inner:
        # A line belongs to the first definition on it.
        first, last = max(inner.first, line), min(inner.last, whole.last)
        if first > last or (symbol and first == last == whole.first):
            continue
        if line < first:
            yield symbol, line, first - 1
        name = f"{symbol}.{inner.name}" if symbol else inner.name
        yield from _parts(inner._replace(first=first, last=last), name, starts, size)
        line = last + 1
    if line <= whole.last:
        yield symbol, line, whole.last


def redact_in_place(text: str) -> tuple[str, Counter[str]]:
    """Like `redact`, but a secret of several lines leaves as many, so that all else keeps its line number."""
    clean, found = redact(text)
    if clean.count("\n") == text.count("\n"):
        return clean, found
    parts, kept_from = [], 0
    for secret in sorted([*formatted_secrets(text), *contextual_secrets(text)]):
        if secret.start >= kept_from:
            parts += [text[kept_from : secret.start], mark(secret.kind)]
        parts.append("\n" * text.count("\n", max(secret.start, kept_from), secret.end))
        kept_from = max(kept_from, secret.end)
    lines = ("".join(parts) + text[kept_from:]).split("\n")
    return "\n".join(redact(line)[0] for line in lines), found


# The definitions in a source file, as tree-sitter finds them.


_SUFFIXES = {
    "python:language": ".py .pyi .pyw",
    "javascript:language": ".js .jsx .mjs .cjs",
    "typescript:language_typescript": ".ts .mts .cts",
    "typescript:language_tsx": ".tsx",
    "go:language": ".go",
    "rust:language": ".rs",
    "java:language": ".java",
    "c:language": ".c",
    # A header may be either, and the C++ grammar reads both.
    "cpp:language": ".h .cc .cpp .cxx .hh .hpp .hxx",
    "c_sharp:language": ".cs",
    "ruby:language": ".rb .rake",
    "php:language_php": ".php",
}
_GRAMMARS = {suffix: grammar for grammar, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}

# The grammars name their nodes much alike, so one set of patterns serves them all.
_ROUTINE = re.compile(
    r"(generator_)?function_(definition|declaration|item)|method_(definition|declaration)|(singleton_)?method"
    r"|(constructor|destructor)_declaration|macro_definition"
)
_CONTAINER = re.compile(
    r"(abstract_)?(class|interface|enum|struct|record|trait|namespace|type_alias|annotation_type)_(declaration|definition)"
    r"|(struct|enum|union|trait|impl|mod)_item|(class|struct|enum|union)_specifier|type_(spec|definition)"
    r"|class|module|internal_module"
)
_BINDING = re.compile(r"variable_declarator|(public_)?field_definition|assignment_expression|pair")
_FUNCTION_VALUES = ("arrow_function", "function_expression", "generator_function")
_WRAPPER = re.compile(
    r"decorated_definition|export_statement|(template|lexical|variable|type)_declaration|expression_statement"
)
_PREAMBLE = re.compile(r"(line_|block_)?comment|decorator|attribute_item")
_DEEPEST, _LONGEST_NAME = 60, 100


def outline(path: str, text: str) -> list[Definition]:
    """In order. Empty for a language that has no grammar here."""
    if (grammar := _GRAMMARS.get(PurePosixPath(path).suffix.lower())) is None:
        return []
    source = text.encode(errors="replace")
    starts = [0, *(match.end() for match in re.finditer(b"\n", source))]
    return list(_definitions(Parser(_language(grammar)).parse(source).root_node, starts, 0))


@cache
def _language(grammar: str) -> Language:
    module, function = grammar.split(":")
    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())


def _definitions(parent: Node, starts: Sequence[int], depth: int) -> Iterator[Definition]:
    for node in parent.named_children if depth < _DEEPEST else ():
        if not node.named_child_count:
            continue
        inner = _definitions(node, starts, depth + 1)
        if (routine := _is_routine(node.type)) is not None and (name := _name(node, routine)):
            yield Definition(name[:_LONGEST_NAME], *_extent(node, starts), routine, list(inner))
        else:
            yield from inner


@cache
def _is_routine(kind: str) -> bool | None:
    """None for what is no definition."""
    if _ROUTINE.fullmatch(kind) or _BINDING.fullmatch(kind):
        return True
    return False if _CONTAINER.fullmatch(kind) else None


def _name(node: Node, routine: bool) -> str | None:
    if _BINDING.fullmatch(node.type):
        value = _field(node, "value", "right")
        if value is None or value.type not in _FUNCTION_VALUES:
            return None
    elif node.type.endswith("_specifier") and _field(node, "body") is None:
        return None
    named = _field(node, "name", "declarator", "property", "left", "key", *(() if routine else ["type"]))
    while named and named.type.endswith("declarator") and named.named_child_count:
        named = _field(named, "declarator") or named.named_children[-1]
    name = _text(named) if routine else _text(named).partition("<")[0]
    # A Go method stands outside its type: `func (c *Cart) Total()`.
    receiver = re.search(r"(\w+)(?:\[.*\])?\s*\)$", _text(_field(node, "receiver"))[-200:])
    return f"{receiver[1]}.{name}" if receiver else name


def _field(node: Node, *names: str) -> Node | None:
    return next(filter(None, map(node.child_by_field_name, names)), None)


def _text(node: Node | None) -> str:
    return " ".join((node.text or b"").decode(errors="replace").split()) if node else ""


def _extent(node: Node, starts: Sequence[int]) -> tuple[int, int]:
    def lines(of: Node) -> tuple[int, int]:
        return bisect_right(starts, of.start_byte) - 1, bisect_right(starts, max(of.start_byte, of.end_byte - 1)) - 1

    while (outer := node.parent) and _WRAPPER.fullmatch(outer.type):
        if outer.named_child_count > 1 and outer.type.startswith(("lexical", "variable", "type")):
            break
        node = outer
    first, last = lines(node)
    while (above := _before(node)) and _PREAMBLE.fullmatch(above.type) and lines(above)[1] >= first - 1:
        node, first = above, lines(above)[0]
    return first, last


def _before(node: Node) -> Node | None:
    """In Python and Ruby, a comment above a body's first definition stands outside the body."""
    if node.prev_sibling is None and (body := node.parent):
        return body.prev_named_sibling
    return node.prev_named_sibling


# Syntax-aware chunking as an object, so that it can live in a process of its own.


class Chunker:
    def chunk(self, path: str, text: str, size: int) -> Chunked:
        return chunk_file(path, text, size, outline)
