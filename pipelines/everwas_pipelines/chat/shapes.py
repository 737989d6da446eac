"""Telling a message's format, and whether it can be of a given one."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from pydantic import JsonValue

from everwas.errors import InvalidInput
from everwas.models.sessions import Format
from everwas_pipelines.chat.formats import responses
from everwas_pipelines.chat.parts import JSON, as_object, as_objects, as_string, is_portable

_USER = ("user",)
_ASSISTANT = ("assistant",)
_ROLES: dict[Format, tuple[str, ...]] = {
    "openai": ("system", "developer", "user", "assistant", "tool", "function"),
    "responses": ("system", "developer", "user", "assistant"),
    "ai-sdk": ("system", "user", "assistant", "tool"),
    "anthropic": ("system", "user", "assistant"),
    "bedrock": ("system", "user", "assistant"),
}
_Needs = Mapping[str, type | tuple[type, ...]]
# For each known part: the roles that may hold it, and the fields that it needs.
_PARTS: dict[Format, dict[str, tuple[tuple[str, ...], _Needs]]] = {
    "openai": {
        "text": (_ROLES["openai"], {"text": str}),
        "refusal": (_ASSISTANT, {"refusal": str}),
        "image_url": (_USER, {"image_url": (dict, str)}),
        "input_audio": (_USER, {"input_audio": dict}),
        "file": (_USER, {"file": dict}),
    },
    "responses": {
        **dict.fromkeys(("input_text", "output_text", "text"), (_ROLES["responses"], {"text": str})),
        "refusal": (_ASSISTANT, {"refusal": str}),
        **dict.fromkeys(
            ("input_image", "input_file", "input_audio", "input_video_reference"), (("system", "developer", "user"), {})
        ),
    },
    "ai-sdk": {
        "text": (("system", "user", "assistant"), {"text": str}),
        "file": (("user", "assistant"), {"data": (str, dict)}),
        "image": (_USER, {"image": (str, dict)}),
        "reasoning": (_ASSISTANT, {"text": str}),
        "tool-call": (_ASSISTANT, {"toolCallId": str, "toolName": str}),
        "tool-result": (("assistant", "tool"), {"toolCallId": str, "toolName": str, "output": dict}),
        "tool-approval-request": (_ASSISTANT, {"approvalId": str, "toolCallId": str}),
        "tool-approval-response": (("tool",), {"approvalId": str}),
    },
    "anthropic": {
        "text": (_ROLES["anthropic"], {"text": str}),
        "image": (_USER, {"source": dict}),
        "document": (_USER, {"source": dict}),
        "thinking": (_ASSISTANT, {"thinking": str}),
        "redacted_thinking": (_ASSISTANT, {"data": str}),
        "tool_use": (_ASSISTANT, {"id": str, "name": str}),
        "server_tool_use": (_ASSISTANT, {"id": str, "name": str}),
        "tool_result": (_USER, {"tool_use_id": str, "content": (str, list, type(None))}),
    },
    "bedrock": {
        "text": (_ROLES["bedrock"], {"text": str}),
        "image": (_USER, {"source": dict}),
        "document": (_USER, {"source": dict, "name": str}),
        "reasoningContent": (_ASSISTANT, {}),
        "toolUse": (_ASSISTANT, {"toolUseId": str, "name": str}),
        "toolResult": (("user", "assistant"), {"toolUseId": str, "content": list}),
    },
}
_SERVER_TOOLS = (
    "web_search web_fetch advisor code_execution bash_code_execution text_editor_code_execution tool_search mcp"
)
# The other parts that the providers define, which go back to them as they came.
_PASSED_ON: dict[Format, Collection[str]] = {
    "openai": ("video_url", "audio_url"),
    "responses": (),
    "ai-sdk": ("custom", "reasoning-file"),
    "anthropic": {
        *("search_result", "container_upload", "compaction", "fallback", "tool_reference", "browser_state"),
        *("mcp_tool_use", "mcp_tool_listing", "tool_addition", "tool_removal"),
        *(f"{tool}_tool_result" for tool in _SERVER_TOOLS.split()),
    },
    "bedrock": {
        *("video", "audio", "json", "guardContent", "cachePoint", "citationsContent", "searchResult"),
        *("toolAddition", "toolRemoval"),
    },
}
_AI_SDK_OUTPUTS = ("text", "json", "error-text", "error-json", "execution-denied", "content")
_IN_AI_SDK_OUTPUT = {"text", "file", "media", "custom", "file-data", "file-url", "file-id", "file-reference"}
_IN_AI_SDK_OUTPUT |= {"image-data", "image-url", "image-file-id", "image-file-reference"}
_ITEM_NEEDS: dict[str, _Needs] = {
    **{call: {"call_id": str, field: dict} for call, field in responses.TEXT_CALLS.items()},
    "function_call": {"call_id": str, "name": str, "arguments": str},
    "custom_tool_call": {"call_id": str, "name": str, "input": str},
    "function_call_output": {"output": (str, list)},
    "custom_tool_call_output": {"call_id": str, "output": (str, list)},
}
_NEVER_EMPTY = {"id", "call_id", "name", "toolCallId", "toolName", "tool_use_id", "toolUseId", "tool_call_id"}
_OPENAI_FIELDS = ("tool_calls", "tool_call_id", "function_call", "refusal")


def detect(messages: Sequence[JSON]) -> Format | None:
    """The format that the first distinctive shape belongs to. None if there is none, as in plain text."""
    if any(map(_is_of_responses, messages)):
        return "responses"
    for message in messages:
        for block in as_objects(message.get("content")):
            if owner := _owner(block):
                return owner
        if any(map(message.get, _OPENAI_FIELDS)):
            return "openai"
    # Weaker signs: clients also attach these to the messages of other formats.
    for message in messages:
        blocks = as_objects(message.get("content"))
        if any("providerOptions" in holder for holder in (message, *blocks)):
            return "ai-sdk"
        if message.get("role") in ("function", "tool"):
            return "openai"
    # Anthropic's replies have this type too, but never a string.
    is_typed = any(each.get("type") == "message" and isinstance(each.get("content"), str) for each in messages)
    return "responses" if is_typed else None


def _is_of_responses(message: JSON) -> bool:
    owners = {_owner(block) for block in as_objects(message.get("content"))}
    if message.get("role") is None or message.get("type") == "additional_tools" or "responses" in owners:
        return True
    return message.get("type") == "message" and any(
        block.get("type") == "refusal" for block in as_objects(message.get("content"))
    )


def _owner(block: JSON) -> Format | None:
    if "type" not in block:
        return "bedrock" if block else None
    kind = as_string(block["type"])
    if kind == "file":
        return "openai" if "file" in block else "ai-sdk"
    if kind == "image":
        return "ai-sdk" if "image" in block else "anthropic"
    if kind == "input_audio":
        return "openai" if kind in block else "responses"
    typed: tuple[Format, ...] = ("openai", "responses", "ai-sdk", "anthropic")
    return None if kind == "text" else next((format for format in typed if _is_known(kind, format)), None)


def _is_known(kind: str, format: Format) -> bool:
    return kind in _PARTS[format] or kind in _PASSED_ON[format]


def check(message: JSON, format: Format) -> None:
    """Raise `InvalidInput` if the message cannot be of this format. That includes any part that is not understood."""
    if fault := next(_faults(message, format), None):
        raise InvalidInput(f"This is not a valid {format} message: {fault}. Correct it, or set `format`.")


def _faults(message: JSON, format: Format) -> Iterator[str]:
    role = as_string(message.get("role"))
    content = message.get("content")
    if not is_portable(message):
        yield "it is nested too deeply, or holds NaN, infinity or half a surrogate pair"
    if format == "responses" and responses.kind_of(message) != "message":
        yield from _item_faults(message)
        return
    if not role and responses.kind_of(message) in responses.ITEMS:
        yield f"this `{responses.kind_of(message)}` item belongs to the responses format"
    if role not in _ROLES[format]:
        yield f"its role is {role[:40]!r}, and must be one of {', '.join(_ROLES[format])}"
    if format == "openai":
        yield from _openai_faults(message)
    elif field := next((field for field in _OPENAI_FIELDS if message.get(field)), None):
        yield f"`{field}` belongs to the openai format"
    elif role == "tool" and not isinstance(content, list):
        yield "a tool message needs a list of `tool-result` parts"
    yield from _content_faults(content, role, format)


def _content_faults(content: JsonValue, role: str, format: Format) -> Iterator[str]:
    if isinstance(content, str | None):
        return
    if not isinstance(content, list) or len(as_objects(content)) < len(content):
        yield "`content` must be a string or a list of objects"
    for block in as_objects(content):
        yield from _part_faults(block, role, format)


def _part_faults(block: JSON, role: str, format: Format) -> Iterator[str]:
    kind = as_string(block.get("type"))
    body = block
    owner = _owner(block)
    if format == "bedrock":
        if len(block) != 1 or "type" in block:
            yield "each block must have exactly one field, such as `text`, and no `type`"
        kind = next(iter(block))
        body = block if kind == "text" else as_object(block[kind])
    elif not kind:
        yield "a part has no `type`, as in the bedrock format"
    elif owner not in (None, format) and (kind, format) != ("refusal", "responses"):
        yield f"this `{kind}` part belongs to the {owner} format"
    if not _is_known(kind, format):
        yield _unknown("a part", kind)
    roles, needs = _PARTS[format].get(kind, ((role,), {}))
    if role not in roles:
        yield f"a `{kind}` part cannot be in a message of the role {role}"
    yield from _missing(f"a `{kind}` part", body, needs)
    if kind in ("tool_result", "toolResult"):
        yield from _content_faults(body.get("content"), "user", format)
    if kind == "tool-result":
        yield from _output_faults(as_object(body.get("output")))


def _unknown(what: str, kind: JsonValue) -> str:
    return f"{what} of the type {as_string(kind)[:60]!r} is not understood"


def _output_faults(output: JSON) -> Iterator[str]:
    yield from _missing("a tool's `output`", output, {"type": str})
    if output.get("type") not in _AI_SDK_OUTPUTS:
        yield _unknown("a tool's `output`", output.get("type"))
    for block in as_objects(output.get("value")) if output.get("type") == "content" else ():
        if as_string(block.get("type")) not in _IN_AI_SDK_OUTPUT:
            yield _unknown("a part", block.get("type"))


def _item_faults(item: JSON) -> Iterator[str]:
    kind = responses.kind_of(item)
    if kind not in responses.ITEMS:
        yield _unknown("an item", kind)
    if item.get("role") != ("developer" if kind == "additional_tools" else None):
        yield f"a `{kind}` item cannot have the role {as_string(item.get('role'))[:40]!r}"
    yield from _missing(f"a `{kind}` item", item, _ITEM_NEEDS.get(kind, {}))
    if kind in ("function_call_output", "custom_tool_call_output"):
        yield from _content_faults(item.get("output"), "user", "responses")


def _openai_faults(message: JSON) -> Iterator[str]:
    role = message.get("role")
    calls = message.get("tool_calls") or []
    if role in ("tool", "function"):
        yield from _missing(f"a {role} message", message, {"tool_call_id" if role == "tool" else "name": str})
    if role != "assistant" and (calls or message.get("function_call")):
        yield "only the assistant can call tools"
    if not isinstance(calls, list) or len(as_objects(calls)) < len(calls):
        yield "`tool_calls` must be a list of objects"
    for call in as_objects(calls):
        kind = "custom" if call.get("type") == "custom" else "function"
        yield from _missing("a tool call", call, {"id": str, kind: dict})
        yield from _missing(f"a tool call's `{kind}`", as_object(call.get(kind)), {"name": str})
    if message.get("function_call"):
        yield from _missing("`function_call`", as_object(message["function_call"]), {"name": str})


def _missing(what: str, body: JSON, needs: _Needs) -> Iterator[str]:
    for name, types in needs.items():
        if not isinstance(body.get(name), types) or (name in _NEVER_EMPTY and not body[name]):
            yield f"{what} has no usable `{name}`"
