"""A message in no provider's format.

Each part keeps the block that it was read from as `raw`, so it can be written back as it came. Without `raw`, it is
written anew.
"""

import base64
from dataclasses import dataclass, field
from typing import Literal

from everwas_pipelines.chat.values import JSON, parsed, readable
from everwas_pipelines.pack import one_line

Role = Literal["instructions", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    raw: JSON | None = None


@dataclass(frozen=True, slots=True)
class File:
    media_type: str
    name: str = ""
    data: str = ""
    """Its bytes in base64."""
    link: str = ""
    """A URL, or an id that only one provider knows."""
    raw: JSON | None = None

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image")

    @property
    def url(self) -> str:
        return self.link if self.link.startswith(("http://", "https://")) else ""

    @property
    def mark(self) -> str:
        kind = "image" if self.is_image else "file"
        return f"[{kind}: {one_line(self.name, 80)}]" if self.name else f"[{kind}]"


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str
    signed: bool = False
    hidden: int = 0
    """The length of what only the provider can decrypt."""
    raw: JSON | None = None
    bound: bool = False
    """Whether its signature also covers all that comes before it, as Claude's does."""


@dataclass(frozen=True, slots=True)
class Other:
    """A part that only its provider understands."""

    raw: JSON

    @property
    def text(self) -> str:
        return readable(self.raw)[0]


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: str
    hosted: bool = False
    """It needs no result in the next message: the provider runs it, or it is in OpenAI's old `function_call` form."""
    raw: JSON | None = None

    @property
    def input(self) -> JSON:
        """The arguments as an object, which most formats insist on."""
        value = parsed(self.arguments.strip() or "{}")
        return value if isinstance(value, dict) else {"input": value}


@dataclass(frozen=True, slots=True)
class Result:
    id: str
    content: tuple[Text | File | Other, ...]
    name: str = ""
    error: bool = False
    hosted: bool = False
    """It answers a hosted call, and stays where it is."""
    stray: bool = False
    """It answers no call, so it is shown as quoted text."""
    edited: bool = False
    """Its content is no longer that of `raw`."""
    raw: JSON | None = None
    call_type: str = ""
    """In the Responses API, the type of the call, which decides the shape of its result."""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part, Text))

    @property
    def marked_text(self) -> str:
        """All of it as text, with a mark for each file."""
        return "\n".join(part.mark if isinstance(part, File) else part.text for part in self.content)


Part = Text | File | Reasoning | Other | Call | Result


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: tuple[Part, ...]
    id: str = ""
    """The record that it comes from."""
    name: str = ""
    raw: JSON = field(default_factory=dict)
    asks: bool = False
    """Whether it has the user's own speech or files."""
    piece: bool = False
    """Whether it is one of the items that together make a reply in the Responses API."""


def file_from(source: str, media_type: str, name: str, raw: JSON) -> File:
    """A file given as a data URL, as another URL or in base64."""
    if source.startswith("data:"):
        header, _, data = source.partition(",")
        if header.endswith(";base64"):
            return File(header[5:].partition(";")[0] or media_type, name, data, raw=raw)
    if ":" in source[:20]:
        return File(media_type, name, link=source, raw=raw)
    return File(media_type, name, source, raw=raw)


def text_file(text: str, name: str, raw: JSON) -> File:
    return File("text/plain", name, base64.b64encode(text.encode()).decode(), raw=raw)
