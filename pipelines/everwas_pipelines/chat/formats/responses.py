"""OpenAI's Responses API. Each item is a message of the log, so one reply is several: reasoning, speech, calls."""

import re

from pydantic import JsonValue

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
)

CALL_ID = re.compile(r".{1,64}", re.DOTALL)
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]+")

TEXT_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "local_shell_call": "action",
    "shell_call": "action",
    "apply_patch_call": "operation",
}
"""The calls whose output can be trimmed or filled in, and the field that holds their arguments."""
_OTHER_CALLS = ("computer_call", "tool_search_call", "clock_call", "program", "video_metadata_call", "video_read_call")
_OUTPUTS = {f"{call}_output": call for call in (*TEXT_CALLS, *_OTHER_CALLS) if call != "tool_search_call"}
_OUTPUTS |= {"tool_search_output": "tool_search_call", "mcp_approval_response": "mcp_approval_request"}
ITEMS = frozenset(
    {*_OUTPUTS, *_OUTPUTS.values(), "reasoning", "item_reference", "additional_tools", "configuration_update"}
    | {"file_search_call", "web_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"}
    | {"mcp_list_tools", "compaction", "compaction_trigger", "reasoning_deadline", "current_time_reminder"}
)
"""The types of all items but messages."""

_RUN_BY_CLIENT = {*TEXT_CALLS, "computer_call", "mcp_approval_request"}
# Everwas's own fields, and those that the API or its SDK adds to a reply but does not take back.
_NOT_SENT = {"author", "source_id", "occurred_at", "tags", "metadata", "created_by", "parsed", "parsed_arguments"}


def kind_of(item: JSON) -> str:
    """Its type, which a message and a reference may leave out."""
    return as_string(item.get("type")) or ("item_reference" if item.keys() - _NOT_SENT == {"id"} else "message")


def role_of(item: JSON) -> str:
    """For an item with no role: what the client answers is a tool's, and the rest is the assistant's."""
    call = _OUTPUTS.get(kind_of(item))
    return "tool" if call and _is_for_client(call, item) else "assistant"


def _is_for_client(call: str, item: JSON) -> bool:
    return call in _RUN_BY_CLIENT or item.get("execution") == "client"


def parts(message: JSON) -> list[Part]:
    kind = kind_of(message)
    if kind == "message":
        return [*_content(message.get("content"))]
    id = as_string(message.get("call_id") or message.get("approval_request_id") or message.get("id"))
    if kind in ("tool_search_call", "tool_search_output"):
        id = as_string(message.get("call_id"))
    if kind == "reasoning":
        said = [*as_objects(message.get("summary")), *as_objects(message.get("content"))]
        text = "\n".join(as_string(each.get("text")) for each in said)
        return [Reasoning(text, hidden=len(as_string(message.get("encrypted_content"))), raw=message)]
    if kind in _OUTPUTS.values():
        given = message.get(TEXT_CALLS.get(kind, "arguments"), message.get("action") or message.get("code"))
        arguments = given if isinstance(given, str) else dump(given or {})
        return [Call(id, as_string(message.get("name")) or kind, arguments, kind not in TEXT_CALLS, message)]
    if call := _OUTPUTS.get(kind):
        return [Result(id, _output(call, message), hosted=call not in TEXT_CALLS, raw=message, call_type=call)]
    return [Other(message)]


def _content(content: JsonValue) -> tuple[Text | File | Other, ...]:
    return (Text(content),) if isinstance(content, str) else tuple(map(_part, as_objects(content)))


def _part(block: JSON) -> Text | File | Other:
    kind = as_string(block.get("type"))
    name = as_string(block.get("filename"))
    if kind in ("input_text", "output_text", "text", "refusal"):
        return Text(as_string(block.get("refusal" if kind == "refusal" else "text")), block)
    media_type = {"input_file": "application/pdf", "input_audio": "audio/*", "input_video_reference": "video/*"}
    media = media_type.get(kind, "image/*")
    sources = (as_string(block.get(key)) for key in ("image_url", "file_data", "file_url", "audio_url"))
    if source := next(filter(None, sources), ""):
        return file_from(source, media, name, block)
    return File(media, name, link=as_string(block.get("file_id") or block.get("video_id")), raw=block)


def _output(call: str, item: JSON) -> tuple[Text | File | Other, ...]:
    output = item.get("output")
    if call == "shell_call":
        return tuple(Text(as_string(run.get(stream))) for run in as_objects(output) for stream in ("stdout", "stderr"))
    if call == "computer_call":
        return (_part(as_object(output)),)
    if call == "mcp_approval_request":
        return (Text(f"{'Approved' if item.get('approve') else 'Denied'}. {as_string(item.get('reason'))}"),)
    return _content(output) if call in TEXT_CALLS else (Other(item),)


def file_block(file: File, *, in_result: bool) -> JSON | None:
    inline = f"data:{file.media_type};base64,{file.data}"
    if file.is_image and (file.url or file.data):
        return {"type": "input_image", "image_url": file.url or inline, "detail": "auto"}
    if file.media_type != "application/pdf" or not (file.url or file.data):
        return None
    source: JSON = (
        {"file_url": file.url} if file.url else {"filename": file.name or "document.pdf", "file_data": inline}
    )
    return {"type": "input_file", **source}


def paired(messages: list[Message]) -> list[Message]:
    """A reply and its results, without the calls that lack an output and the reasoning that leads to nothing."""
    answered = {part.id for message in messages for part in message.parts if isinstance(part, Result)}
    kept: list[Message] = []
    for message in reversed(messages):
        match message.parts:
            case (Call(id=id, raw=dict(item)),) if id not in answered and _is_for_client(kind_of(item), item):
                pass
            case (Reasoning(),) if not (kept and kept[-1].role == "assistant"):
                pass
            case _:
                kept.append(message)
    return kept[::-1]


def write(message: Message) -> list[JSON]:
    said = [part for part in message.parts if isinstance(part, Text | File)]
    items = [_item(part) for part in message.parts if not isinstance(part, Text | File)]
    if items and not said:
        return items
    speaker = "assistant" if message.role == "assistant" else "user"
    role = message.raw.get("role", "system") if message.role == "instructions" else speaker
    kept = {key: message.raw[key] for key in message.raw.keys() & {"type", "id", "status", "phase"}}
    return [kept | {"role": role, "content": _written(said, replying=role == "assistant")}, *items]


def _written(content: list[Text | File], *, replying: bool = False) -> JsonValue:
    if not any(part.raw for part in content):
        return "\n".join(part.text for part in content if isinstance(part, Text))
    kind = "output_text" if replying else "input_text"
    blocks = list[JsonValue]()
    for part in content:
        raw = part.raw or {}
        is_misnamed = isinstance(part, Text) and raw.get("type") not in (kind, "refusal")
        blocks.append({"type": kind, "text": part.text} if isinstance(part, Text) and is_misnamed else _sent(raw))
    return blocks


def _sent(raw: JSON) -> JSON:
    return {key: value for key, value in raw.items() if key not in _NOT_SENT}


def _item(part: Call | Result | Reasoning | Other) -> JSON:
    raw = _sent(part.raw or {})
    if isinstance(part, Call) and not part.hosted:
        call = raw or {"type": "function_call", "name": part.name, "arguments": part.arguments}
        return call | {"call_id": part.id} | ({"name": part.name} if "name" in call else {})
    return _result(part, raw) if isinstance(part, Result) and not part.hosted else raw


def _result(result: Result, raw: JSON) -> JSON:
    call = result.call_type if result.call_type in TEXT_CALLS else "function_call"
    raw = raw if raw.get("type") == f"{call}_output" else {}
    ids = [key for key in ("call_id", "id") if key in raw][:1] if call == "local_shell_call" else ["call_id"]
    item: JSON = raw | {"type": f"{call}_output"} | dict.fromkeys(ids or ["id"], result.id)
    if raw and not result.edited:
        return item
    if call == "shell_call":
        failed: JSON = {"type": "exit", "exit_code": 1}
        outcome = next((run.get("outcome") for run in as_objects(raw.get("output"))), failed)
        return item | {"output": [{"stdout": result.text, "stderr": "", "outcome": outcome}]}
    if call == "apply_patch_call":
        return {"status": "failed"} | item | {"output": result.text}
    content = [part for part in result.content if not isinstance(part, Other)]
    return item | {"output": result.text if call == "local_shell_call" else _written(content)}
