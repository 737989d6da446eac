"""The AI SDK's `LanguageModelV3Message`."""

import re

from pydantic import JsonValue

from everwas_pipelines.chat.formats.openai import is_claudes
from everwas_pipelines.chat.parts import (
    JSON,
    Call,
    File,
    Message,
    Other,
    Part,
    Reasoning,
    Result,
    Text,
    as_object,
    as_objects,
    as_string,
    dump,
    file_from,
    text_file,
    without_base64,
)

CALL_ID = TOOL_NAME = re.compile(r".+", re.DOTALL)

_SEALS = ("signature", "thoughtSignature", "redactedData", "redactedContent", "reasoningEncryptedContent")
_CLAUDES = ("signature", "redactedData", "redactedContent")


def parts(message: JSON) -> list[Part]:
    content = message.get("content")
    hosted = message.get("role") == "assistant"
    return [Text(content)] if isinstance(content, str) else [_part(block, hosted) for block in as_objects(content)]


def _part(block: JSON, hosted: bool) -> Part:
    call = as_string(block.get("toolCallId"))
    name = as_string(block.get("toolName"))
    match block.get("type"):
        case "reasoning":
            options = [as_object(provider) for provider in as_object(block.get("providerOptions")).values()]
            signed = any(provider.get(seal) for provider in options for seal in _SEALS)
            hidden = sum(len(as_string(provider.get(seal))) for provider in options for seal in _SEALS[2:])
            bound = any(any(map(each.get, _CLAUDES)) or is_claudes(each.get("reasoning_details")) for each in options)
            return Reasoning(as_string(block.get("text")), signed, hidden, block, bound)
        case "tool-call":
            given = block.get("input")
            arguments = given if isinstance(given, str) else dump({} if given is None else given)
            return Call(call, name, arguments, bool(block.get("providerExecuted")), block)
        case "tool-result":
            output = as_object(block.get("output"))
            error = output.get("type") in ("error-text", "error-json", "execution-denied")
            return Result(call, _output(output, hosted), name, error, hosted, raw=block)
    return _content_part(block)


def _content_part(block: JSON) -> Text | File | Other:
    kind = as_string(block.get("type"))
    if kind == "text":
        return Text(as_string(block.get("text")), block)
    if kind not in ("file", "image", "media") and not kind.startswith(("file-", "image-")):
        return Other(block)
    media_type = as_string(block.get("mediaType")) or ("image/*" if kind.startswith("image") else "")
    name = as_string(block.get("filename"))
    source = block.get("data") or block.get("url") or block.get("image")
    # From V4, `data` is an object that says which kind of source it has.
    if isinstance(source, dict) and source.get("type") == "text":
        return text_file(as_string(source.get("text")), name, block)
    given = source.get("data") or source.get("url") if isinstance(source, dict) else source
    if isinstance(given, str):
        return file_from(given, media_type, name, block)
    return File(media_type, name, link=dump(source or block.get("fileId")), raw=block)


def _output(output: JSON, hosted: bool) -> tuple[Text | File | Other, ...]:
    value = output.get("value")
    if output.get("type") == "content":
        return tuple(map(_content_part, as_objects(value)))
    if output.get("type") == "execution-denied":
        return (Text(as_string(output.get("reason")) or "The call was denied."),)
    if isinstance(value, str):
        return (Text(value),)
    return (Text(without_base64(value)[0] if hosted else dump(value)),)


def file_block(file: File, *, in_result: bool) -> JSON | None:
    if not (file.data or file.url) or not file.media_type:
        return None
    named: JSON = {"filename": file.name} if file.name else {}
    if not in_result:
        return {"type": "file", "data": file.data or file.url, "mediaType": file.media_type, **named}
    kind = "image" if file.is_image else "file"
    if file.url:
        return {"type": f"{kind}-url", "url": file.url}
    return {"type": f"{kind}-data", "data": file.data, "mediaType": file.media_type, **({} if file.is_image else named)}


def write(message: Message) -> list[JSON]:
    options = {key: message.raw[key] for key in message.raw.keys() & {"providerOptions"}}
    if message.role == "instructions":
        text = "\n".join(part.text for part in message.parts if isinstance(part, Text))
        return [{"role": "system", "content": text, **options}]
    return [{"role": message.role, "content": [_block(part) for part in message.parts], **options}]


def _block(part: Part) -> JsonValue:
    raw = part.raw or {}
    if isinstance(part, Call):
        given = raw.get("input", part.input)
        return raw | {"type": "tool-call", "toolCallId": part.id, "toolName": part.name, "input": given}
    if isinstance(part, Result):
        output = raw["output"] if raw and not part.edited else _new_output(part)
        return raw | {"type": "tool-result", "toolCallId": part.id, "toolName": part.name, "output": output}
    return {"type": "text", "text": part.text} if isinstance(part, Text) and not raw else raw


def _new_output(result: Result) -> JSON:
    if any(isinstance(part, File) for part in result.content):
        return {"type": "content", "value": [_block(part) for part in result.content]}
    return {"type": "error-text" if result.error else "text", "value": result.text}
