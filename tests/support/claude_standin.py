"""Claude's check of signed thinking, as Anthropic's page on preserved thinking gives it.

A block's signature covers the system prompt and the messages before it, without their thinking and cache marks, and
names the block that came before it. A request is refused if a prefix has changed, or if the blocks have a gap.
"""

import hashlib
import json

from chat_messages import thinking
from provider_rules import problems


def reply(format, messages, system, message):
    """`message` with thinking that is signed for this request, which must be one that the API accepts."""
    assert problems(format, messages, system) == []
    prefix, previous = [("system", block) for block in _blocks({"content": system})], None
    for at, each in enumerate(messages):
        for block in _blocks(each):
            if signature := _signature(block):
                bound_to, follows = signature.split("-")
                assert bound_to == _hash(prefix), f"messages.{at}: the block is bound to a different conversation"
                assert previous in (None, follows), f"messages.{at}: the block before this one is not its own"
                previous = bound_to
            else:
                prefix.append((each["role"], {key: value for key, value in block.items() if key != "cache_control"}))
    return thinking(format, message, "", f"{_hash(prefix)}-{previous}")


def thoughts(messages):
    """The signatures in these messages."""
    return [signature for message in messages for block in _blocks(message) if (signature := _signature(block))]


def _blocks(message):
    content = message.get("content") or []
    said = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*message.get("reasoning_details", ()), *said, *message.get("tool_calls", ())]


def _signature(block):
    holders = (
        block,
        block.get("providerOptions", {}).get("anthropic", {}),
        block.get("reasoningContent", {}).get("reasoningText", {}),
    )
    return next((holder["signature"] for holder in holders if "signature" in holder), None)


def _hash(prefix):
    return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()[:12]
