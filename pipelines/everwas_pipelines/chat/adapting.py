"""Making one logged message acceptable in a prompt's format. Repairs that span messages are in `units`."""

from collections.abc import Sequence
from dataclasses import replace

from everwas.models.sessions import Format
from everwas.selection import digest
from everwas_pipelines.chat.blocks import history_block, is_ours
from everwas_pipelines.chat.formats import DIALECTS, TWO_ROLES
from everwas_pipelines.chat.parts import Call, File, Message, Other, Part, Reasoning, Result, Text
from everwas_pipelines.chat.view import Entry

_NO_OUTPUT = Text("(no output)")


def adapt(entry: Entry, format: Format) -> Message | None:
    """None if nothing is left of it."""
    message = entry.parsed
    if message.role in ("user", "tool"):
        # What an earlier prompt added is added afresh, if it is still needed.
        message = replace(message, parts=tuple(part for part in message.parts if not is_ours(part)))
    if entry.format != format:
        message = _converted(message, format)
    parts = [_filled(p, format) if isinstance(p, Result) else p for p in message.parts if _usable(p, message, format)]
    if is_empty(parts, format):
        return None
    if format == "bedrock" and _holds(parts, "document") and not _has_plain_text(parts):
        parts.append(Text(history_block("A document is attached.")))
    return replace(message, parts=tuple(parts))


def is_empty(parts: Sequence[Part], format: Format) -> bool:
    """Whether these cannot be all that a message holds."""
    return all(_is_incidental(part, format) for part in parts)


def _holds(parts: list[Part], key: str) -> bool:
    return any(key in (part.raw or {}) for part in parts)


def _has_plain_text(parts: list[Part]) -> bool:
    return _holds(parts, "text") or any(isinstance(part, Text) and not part.raw for part in parts)


def _usable(part: Part, message: Message, format: Format) -> bool:
    if isinstance(part, Reasoning):
        # Its signature no longer matches its text. What is bound goes later, with the blocks that depend on it.
        return part.bound or not (part.signed and "[REDACTED:" in part.text)
    if isinstance(part, Text):
        # The AI SDK keeps some providers' signatures on empty text.
        return bool(part.text.strip() or (format == "ai-sdk" and (part.raw or {}).get("providerOptions")))
    if isinstance(part, Other) and message.role == "instructions":
        return format in ("openai", "responses") or (format == "bedrock" and _holds([part], "cachePoint"))
    return message.role != "instructions"


def _is_incidental(part: Part, format: Format) -> bool:
    if isinstance(part, Text):
        return not part.text.strip()
    if isinstance(part, Other):
        return "cachePoint" in part.raw
    return isinstance(part, Reasoning) and format == "openai"


def _filled(result: Result, format: Format) -> Result:
    """Anthropic and Bedrock refuse blank text in a result, and an error that says nothing."""
    if format not in TWO_ROLES or result.hosted:
        return result
    content = tuple(part for part in result.content if not isinstance(part, Text) or part.text.strip())
    is_bare_string = format == "anthropic" and len(result.content) < 2 and not any(part.raw for part in result.content)
    if (content or not result.error) and (content == result.content or is_bare_string):
        return result
    return replace(result, content=content or (_NO_OUTPUT,), edited=True)


def _converted(message: Message, format: Format) -> Message:
    parts: list[Part] = []
    for index, part in enumerate(message.parts):
        if isinstance(part, Text):
            parts.append(Text(part.text))
        elif isinstance(part, File):
            allowed = message.role in ("user", "tool") or (message.role, format) == ("assistant", "ai-sdk")
            parts.append(_file(part, format, (message.id, index), in_result=False) if allowed else Text(part.mark))
        elif isinstance(part, Call):
            parts.append(Text(f"[called {part.name}]") if part.hosted else replace(part, raw=None))
        elif isinstance(part, Result) and message.role != "assistant":
            parts.append(_result(part, format, (message.id, index)))
    return replace(message, parts=tuple(parts), raw={}, name=message.name if format == "openai" else "")


def _result(result: Result, format: Format, place: tuple[object, ...]) -> Result:
    content = tuple(
        _file(part, format, (*place, index), in_result=True) if isinstance(part, File) else Text(part.text)
        for index, part in enumerate(result.content)
    )
    return replace(result, content=content, raw=None, hosted=False, stray=result.hosted)


def _file(file: File, format: Format, place: tuple[object, ...], *, in_result: bool) -> File | Text:
    # Bedrock wants each document in a conversation to have a name of its own.
    named = replace(file, name=f"{file.name[:100]} ({digest(*place)[:8]})") if format == "bedrock" else file
    block = DIALECTS[format].file_block(named, in_result=in_result)
    return replace(file, raw=block) if block else Text(file.mark)
