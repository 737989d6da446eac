"""What each provider rejects in a list of messages. It shares no code with Everwas, so that it can judge it.

Rules that depend on the model are left out: a final assistant turn, and text in the same turn as tool results.
"""

import re
from collections import Counter

# The second half is what OpenAI's own replies carry, and what compatible servers ask to be sent back.
OPENAI_ASSISTANT = {"name", "tool_calls", "function_call", "refusal", "audio"} | {
    *("annotations", "parsed", "reasoning", "reasoning_content", "reasoning_details", "thinking_blocks"),
    *("extra_content", "provider_specific_fields"),
}
OPENAI_FIELDS = {
    "system": {"name"},
    "developer": {"name"},
    "user": {"name"},
    "assistant": OPENAI_ASSISTANT,
    "tool": {"tool_call_id", "name"},
    "function": {"name"},
}
OPENAI_PARTS = {"image_url": {"user"}, "input_audio": {"user"}, "file": {"user"}, "refusal": {"assistant"}}
RESPONSES_CALLS = {
    f"{kind}_call" for kind in ("function", "custom_tool", "computer", "shell", "local_shell", "apply_patch")
}
AI_SDK_PARTS = {
    "text": {"user", "assistant"},
    "file": {"user", "assistant"},
    "reasoning": {"assistant"},
    "tool-call": {"assistant"},
    "tool-result": {"assistant", "tool"},
    "tool-approval-response": {"tool"},
}
AI_SDK_OUTPUTS = {"text", "json", "error-text", "error-json", "execution-denied", "content"}
ANTHROPIC_PARTS = {
    "image": {"user"},
    "document": {"user"},
    "tool_result": {"user"},
    "tool_use": {"assistant"},
    "thinking": {"assistant"},
    "redacted_thinking": {"assistant"},
}
BEDROCK_PARTS = {"image": {"user"}, "document": {"user"}, "toolUse": {"assistant"}, "reasoningContent": {"assistant"}}
TYPED_PARTS = {"text", *OPENAI_PARTS, *AI_SDK_PARTS, *ANTHROPIC_PARTS}


def problems(format, messages, system=None):
    """Every reason for which the provider would answer 400. Empty if it would accept the request."""
    if not isinstance(messages, list) or not messages:
        return ["there must be at least one message"]
    if not all(isinstance(message, dict) for message in messages):
        return ["each message must be an object"]
    if system is not None and format in ("openai", "responses", "ai-sdk"):
        return ["there is no top-level system"]
    rules = {"openai": _openai, "ai-sdk": _ai_sdk, "anthropic": _anthropic, "bedrock": _bedrock}
    rules |= {"responses": _responses}
    try:
        return list(rules[format](messages, system))
    except (AttributeError, KeyError, TypeError) as error:
        return [f"a field is missing or has the wrong type: {error!r}"]


def _matches(pattern, value):
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _unknown_fields(at, message, known):
    return [f"{at}: unknown field {name}" for name in message if name not in {"role", "content", *known}]


def _misplaced(at, role, parts, own):
    for part in parts:
        kind = part["type"]
        if kind == "text" and not isinstance(part["text"], str):
            yield f"{at}: text must be a string"
        if role not in own.get(kind, {role}) or kind in TYPED_PARTS - {"text", *own}:
            yield f"{at}: a {role} message cannot hold {kind}"


def _repeated(ids):
    return [f"the tool call id {id} is not unique" for id, times in Counter(ids).items() if times > 1]


def _openai(messages, _):
    waiting = []
    for at, message in enumerate(messages):
        if message["role"] not in OPENAI_FIELDS:
            yield f"{at}: unknown role {message['role']}"
            continue
        yield from _openai_message(at, message)
        if message["role"] != "tool":
            yield from (f"{at}: the tool call {id} has no result" for id in waiting)
            waiting = [call["id"] for call in message.get("tool_calls") or []]
            yield from _repeated(waiting)
        elif message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            yield f"{at}: the tool message answers no waiting call"
    yield from (f"the tool call {id} has no result" for id in waiting)


def _openai_message(at, message):
    role, content = message["role"], message.get("content")
    yield from _unknown_fields(at, message, {"cache_control", *OPENAI_FIELDS[role]})
    if "name" in message and not _matches(r"[^\s<|\\/>]{1,64}", message["name"]):
        yield f"{at}: bad name"
    if content == [] or message.get("tool_calls") == []:
        yield f"{at}: empty array"
    if content is None:
        if role != "function" and not any(map(message.get, ("tool_calls", "function_call", "refusal", "audio"))):
            yield f"{at}: content is required"
    elif not isinstance(content, str):
        yield from _misplaced(at, role, content, OPENAI_PARTS)
    for call in message.get("tool_calls") or []:
        body = call[call["type"]]
        if not _matches(r"(?s).{1,40}", call["id"]) or not _matches(r"[a-zA-Z0-9_-]+", body["name"]):
            yield f"{at}: bad tool call id or name"
        if not isinstance(body["input" if call["type"] == "custom" else "arguments"], str):
            yield f"{at}: arguments must be a string"


def _responses(items, _):
    waiting, seen = {}, []
    for at, item in enumerate(items):
        kind, following = item.get("type", "message"), items[at + 1] if at + 1 < len(items) else {"role": "user"}
        yield from (f"{at}: unknown field {name}" for name in item.keys() & {"author", "source_id", "tags", "metadata"})
        if kind == "message":
            yield from _responses_message(at, item)
        elif kind == "reasoning":
            if following.get("role", "assistant") != "assistant" or following.get("type", "").endswith("call_output"):
                yield f"{at}: reasoning without its following item"
        elif kind in RESPONSES_CALLS:
            if not _matches(r"(?s).{1,64}", item["call_id"]) or not _matches(r"[\w-]+", item.get("name", "x")):
                yield f"{at}: bad call id or name"
            waiting[item["call_id"]] = kind
            seen.append(item["call_id"])
        elif (call := kind.removesuffix("_output")) in RESPONSES_CALLS:
            answered = waiting.pop(item.get("call_id") or item["id"], None)
            if answered != call:
                yield f"{at}: no call found for the output"
    yield from (f"no output found for the call {id}" for id in waiting)
    yield from _repeated(seen)


def _responses_message(at, item):
    yield from _unknown_fields(at, item, {"type", "id", "status", "phase"})
    if item["role"] not in ("system", "developer", "user", "assistant") or not item["content"]:
        yield f"{at}: bad role, or no content"
    for part in item["content"] if isinstance(item["content"], list) else ():
        if not part["type"].startswith(("output_text", "refusal") if item["role"] == "assistant" else "input_"):
            yield f"{at}: a {item['role']} message cannot hold {part['type']}"


def _ai_sdk(messages, _):
    waiting, optional, approvals = set(), set(), {}
    for at, message in enumerate(messages):
        yield from _ai_sdk_message(at, message)
        parts = message["content"] if isinstance(message["content"], list) else []
        if message["role"] != "tool":
            yield from (f"{at}: the tool call {id} has no result" for id in waiting - optional)
            calls = [part for part in parts if part["type"] == "tool-call"]
            yield from _repeated(call["toolCallId"] for call in calls if not call.get("providerExecuted"))
            waiting = {call["toolCallId"] for call in calls}
            optional = {call["toolCallId"] for call in calls if call.get("providerExecuted")}
            approvals = {p["approvalId"]: p["toolCallId"] for p in parts if p["type"] == "tool-approval-request"}
            continue
        for part in parts:
            if part["type"] == "tool-approval-response":
                optional.add(approvals.get(part["approvalId"]))
            elif part["type"] == "tool-result":
                if part["toolCallId"] not in waiting:
                    yield f"{at}: the result answers no waiting call"
                waiting.discard(part["toolCallId"])
    yield from (f"the tool call {id} has no result" for id in waiting - optional)


def _ai_sdk_message(at, message):
    role, content = message["role"], message["content"]
    yield from _unknown_fields(at, message, {"providerOptions"})
    if role not in ("system", "user", "assistant", "tool"):
        yield f"{at}: unknown role {role}"
    elif not isinstance(content, str if role == "system" else list) or not content:
        yield f"{at}: a system message needs a string, and any other an array of parts"
    elif role != "system":
        yield from _misplaced(at, role, content, AI_SDK_PARTS)
        for part in content:
            if part["type"] in ("tool-call", "tool-result") and not (part["toolCallId"] and part["toolName"]):
                yield f"{at}: a tool part needs an id and a name"
            if part["type"] == "tool-result" and part["output"]["type"] not in AI_SDK_OUTPUTS:
                yield f"{at}: unknown output type"


def _answers(turns):
    """Each turn is its role, its call ids, and for each block the call that it answers, or None."""
    waiting = []
    for at, (role, calls, answered) in enumerate(turns):
        results = [id for id in answered if id is not None] if role == "user" else []
        if sorted(results) != sorted(waiting):
            yield f"turn {at}: it has results for {results}, and the turn before it called {waiting}"
        if None in answered[: len(results)]:
            yield f"turn {at}: results must come first"
        waiting = calls
    yield from (f"the tool call {id} has no result" for id in waiting)
    yield from _repeated(id for _, calls, _ in turns for id in calls)


def _anthropic(messages, system):
    if not isinstance(system, str | None) and not all(b["type"] == "text" and b["text"].strip() for b in system):
        yield "system takes only text blocks that are not blank"
    turns = []
    for at, message in enumerate(messages):
        role, content = message["role"], message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        yield from _unknown_fields(at, message, ())
        if role not in ("user", "assistant") or not blocks:
            yield f"{at}: the role must be user or assistant, and the content not empty"
        yield from _misplaced(at, role, blocks, ANTHROPIC_PARTS)
        yield from (f"{at}: {problem}" for block in blocks for problem in _anthropic_block(block))
        # Neighbours of one role are merged into one turn.
        if not turns or turns[-1][0] != role:
            turns.append((role, [], []))
        turns[-1][1].extend(block["id"] for block in blocks if block["type"] == "tool_use")
        turns[-1][2].extend(block["tool_use_id"] if block["type"] == "tool_result" else None for block in blocks)
    yield from _answers(turns)


def _anthropic_block(block):
    if block["type"] == "text" and not block["text"].strip():
        yield "blank text"
    if block["type"] == "tool_use":
        if not _matches(r"[a-zA-Z0-9_-]+", block["id"]) or not block["name"]:
            yield "bad tool call id or name"
        if not isinstance(block["input"], dict):
            yield "input must be an object"
    if block["type"] == "tool_result":
        if block.get("is_error") and not block.get("content"):
            yield "an error result cannot be empty"
        if isinstance(block.get("content"), list):
            yield from (problem for inner in block["content"] for problem in _anthropic_block(inner))


def _bedrock(messages, system):
    for block in system or []:
        if set(block) not in ({"text"}, {"guardContent"}, {"cachePoint"}) or not block.get("text", "x").strip():
            yield "system takes only text that is not blank, guardContent and cachePoint"
    turns = []
    for at, message in enumerate(messages):
        role, blocks = message["role"], message["content"]
        yield from _unknown_fields(at, message, ())
        if role != ("user", "assistant")[at % 2]:
            yield f"{at}: roles must alternate, starting with user"
        if not isinstance(blocks, list) or not blocks:
            yield f"{at}: content must be an array of blocks"
            continue
        yield from (f"{at}: {problem}" for block in blocks for problem in _bedrock_block(role, block))
        if any("document" in block for block in blocks) and not any("text" in block for block in blocks):
            yield f"{at}: a document needs text beside it"
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        calls = [use["toolUseId"] for use in uses if use.get("type") != "server_tool_use"]
        turns.append((role, calls, [block.get("toolResult", {}).get("toolUseId") for block in blocks]))
    yield from _answers(turns)


def _bedrock_block(role, block):
    if len(block) != 1:
        yield "a block has exactly one field, and no type"
        return
    [(kind, body)] = block.items()
    if role not in BEDROCK_PARTS.get(kind, {role}):
        yield f"a {role} message cannot hold {kind}"
    if kind == "text" and not body.strip():
        yield "blank text"
    if kind == "document" and not _matches(r"(?!.*\s\s)[a-zA-Z0-9\s()\[\]-]{1,200}", body["name"]):
        yield "bad document name"
    if kind in ("toolUse", "toolResult") and not _matches(r"[a-zA-Z0-9_.:-]{1,64}", body["toolUseId"]):
        yield "bad tool call id"
    if kind == "toolUse" and not (_matches(r"[a-zA-Z0-9_-]{1,64}", body["name"]) and isinstance(body["input"], dict)):
        yield "a tool call needs a plain name, and an object as input"
    if kind == "toolResult":
        if body.get("status") == "error" and not body["content"]:
            yield "an error result cannot be empty"
        yield from (problem for inner in body["content"] for problem in _bedrock_block("user", inner))
