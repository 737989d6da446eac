"""Cuts a source file into chunks: one for each definition that tree-sitter finds, and others for what lies between."""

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
from everwas_pipelines.redaction.text import mark
from everwas_pipelines.redaction.tokens import formatted_secrets

_ONLY_CLOSING_BRACKETS = re.compile(r"(?:[\s{}()\[\];,]|end\b|<\?php|\?>)*+")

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
_FUNCTION = re.compile(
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
_MAX_DEPTH = 60
_LONGEST_NAME = 100


class Definition(NamedTuple):
    """A function, or a class or other container, with the definitions inside it."""

    name: str
    first: int
    """Its first line, from 0, counting the comments and decorators above it."""
    last: int
    is_function: bool
    inner: Sequence["Definition"]


class CodeChunk(NamedTuple):
    text: str
    start_line: int
    """From 1."""
    end_line: int
    symbol: str | None


class Chunked(NamedTuple):
    """A file's chunks, and how many secrets of each kind were taken out."""

    chunks: list[CodeChunk]
    redacted: Counter[str]


class Chunker:
    """Chunks by syntax. It is an object so that it can live in a process of its own, which a parser may crash."""

    def chunk(self, path: str, text: str, size: int) -> Chunked:
        return chunk_file(path, text, size, find_definitions)


def chunk_file(
    path: str, text: str, size: int, outline: Callable[[str, str], list[Definition]] | None = None
) -> Chunked:
    """Chunks of at most `size` characters, in order and without secrets. Only closing brackets are left out."""
    text, redacted = redact_in_place(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
    starts = [0, *(match.end() for match in re.finditer("\n", text)), len(text)]
    definitions = outline(path, text) if outline else []
    whole = Definition("", first=0, last=len(starts) - 2, is_function=False, inner=definitions)
    chunks = [
        CodeChunk(text[start:end], bisect_right(starts, start), bisect_right(starts, end - 1), symbol or None)
        for symbol, first, last in _line_runs(whole, "", starts, size)
        for start, end in split_span(text, (starts[first], starts[last + 1]), size, prose=False)
        if not _ONLY_CLOSING_BRACKETS.fullmatch(text, start, end)
    ]
    return Chunked(chunks, redacted)


def redact_in_place(text: str) -> tuple[str, Counter[str]]:
    """Like `redact`, but a secret of several lines leaves as many, so that all else keeps its line number."""
    clean, found = redact(text)
    if clean.count("\n") == text.count("\n"):
        return clean, found
    parts = []
    kept_from = 0
    for secret in sorted([*formatted_secrets(text), *contextual_secrets(text)]):
        if secret.start >= kept_from:
            parts += [text[kept_from : secret.start], mark(secret.kind)]
        parts.append("\n" * text.count("\n", max(secret.start, kept_from), secret.end))
        kept_from = max(kept_from, secret.end)
    lines = ("".join(parts) + text[kept_from:]).split("\n")
    return "\n".join(redact(line)[0] for line in lines), found


def find_definitions(path: str, text: str) -> list[Definition]:
    """The file's definitions in order. Empty for a language that has no grammar here."""
    grammar = _GRAMMARS.get(PurePosixPath(path).suffix.lower())
    if grammar is None:
        return []
    source = text.encode(errors="replace")
    starts = [0, *(match.end() for match in re.finditer(b"\n", source))]
    return list(_definitions(Parser(_language(grammar)).parse(source).root_node, starts, 0))


def _line_runs(whole: Definition, symbol: str, starts: Sequence[int], size: int) -> Iterator[tuple[str, int, int]]:
    """Runs of lines, each with its symbol. A function stays in one piece if it fits."""
    line = whole.first
    fits = whole.is_function and starts[whole.last + 1] - starts[whole.first] <= size
    for inner in () if fits else whole.inner:
        # A line belongs to the first definition on it.
        first = max(inner.first, line)
        last = min(inner.last, whole.last)
        if first > last or (symbol and first == last == whole.first):
            continue
        if line < first:
            yield symbol, line, first - 1
        name = f"{symbol}.{inner.name}" if symbol else inner.name
        yield from _line_runs(inner._replace(first=first, last=last), name, starts, size)
        line = last + 1
    if line <= whole.last:
        yield symbol, line, whole.last


@cache
def _language(grammar: str) -> Language:
    module, function = grammar.split(":")
    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())


def _definitions(parent: Node, starts: Sequence[int], depth: int) -> Iterator[Definition]:
    if depth >= _MAX_DEPTH:
        return
    for node in parent.named_children:
        if not node.named_child_count:
            continue
        inner = _definitions(node, starts, depth + 1)
        is_function = _is_function(node.type)
        name = None if is_function is None else _name(node, is_function)
        if is_function is not None and name:
            yield Definition(name[:_LONGEST_NAME], *_line_span(node, starts), is_function, list(inner))
        else:
            yield from inner


@cache
def _is_function(kind: str) -> bool | None:
    """True for a function, False for a container, and None for what is no definition."""
    if _FUNCTION.fullmatch(kind) or _BINDING.fullmatch(kind):
        return True
    return False if _CONTAINER.fullmatch(kind) else None


def _name(node: Node, is_function: bool) -> str | None:
    if _BINDING.fullmatch(node.type):
        value = _field(node, "value", "right")
        if value is None or value.type not in _FUNCTION_VALUES:
            return None
    elif node.type.endswith("_specifier") and _field(node, "body") is None:
        return None
    named = _field(node, "name", "declarator", "property", "left", "key", *(() if is_function else ["type"]))
    while named and named.type.endswith("declarator") and named.named_child_count:
        named = _field(named, "declarator") or named.named_children[-1]
    name = _text(named) if is_function else _text(named).partition("<")[0]
    # A Go method stands outside its type: `func (c *Cart) Total()`.
    receiver = re.search(r"(\w+)(?:\[.*\])?\s*\)$", _text(_field(node, "receiver"))[-200:])
    return f"{receiver[1]}.{name}" if receiver else name


def _field(node: Node, *names: str) -> Node | None:
    return next(filter(None, map(node.child_by_field_name, names)), None)


def _text(node: Node | None) -> str:
    return " ".join((node.text or b"").decode(errors="replace").split()) if node else ""


def _line_span(node: Node, starts: Sequence[int]) -> tuple[int, int]:
    """A definition's first and last line, with its `export`, decorators and comments."""

    def lines(of: Node) -> tuple[int, int]:
        return bisect_right(starts, of.start_byte) - 1, bisect_right(starts, max(of.start_byte, of.end_byte - 1)) - 1

    while node.parent and _WRAPPER.fullmatch(node.parent.type):
        if node.parent.named_child_count > 1 and node.parent.type.startswith(("lexical", "variable", "type")):
            break
        node = node.parent
    first, last = lines(node)
    above = _previous_node(node)
    while above and _PREAMBLE.fullmatch(above.type) and lines(above)[1] >= first - 1:
        first = lines(above)[0]
        above = _previous_node(above)
    return first, last


def _previous_node(node: Node) -> Node | None:
    """In Python and Ruby, a comment above a body's first definition stands outside the body."""
    if node.prev_sibling is None and node.parent:
        return node.parent.prev_named_sibling
    return node.prev_named_sibling
