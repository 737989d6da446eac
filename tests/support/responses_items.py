"""Items of OpenAI's Responses API."""

from chat_messages import PNG

ASK = {"role": "user", "content": [{"type": "input_text", "text": "How many crates are left?"}]}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Look."}]}
ANSWER = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "final_answer"}
SHELL = {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}}
CLICK = {"type": "computer_call", "id": "cu_1", "call_id": "k", "action": {"type": "screenshot"}}
SCREEN = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{PNG}"}


def call(id):
    return {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": "stock", "arguments": "{}"}


def output(id, text="21 crates"):
    return {"type": "function_call_output", "call_id": id, "output": text}


def listing(text):
    run = {"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
    return {"type": "shell_call_output", "call_id": "s", "output": [run]}


HISTORY = [
    {"role": "developer", "content": "Be brief."},
    ASK,
    THOUGHT,
    call("a"),
    call("b"),
    output("a"),
    output("b", [{"type": "input_text", "text": "3 pallets"}]),
    {"type": "mcp_call", "id": "m", "name": "f", "server_label": "x", "arguments": "{}", "output": "4 drums"},
    SHELL,
    listing("ledger.csv"),
    CLICK,
    {"type": "computer_call_output", "call_id": "k", "output": SCREEN},
    ANSWER,
]
