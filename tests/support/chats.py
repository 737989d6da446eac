"""Short ways to write chat messages."""


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def assistant(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def system(text):
    return {"role": "system", "content": text}


def call(id, name="stock", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "type": "function", "function": function}]}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def small_talk(turns, first=0):
    return [
        message
        for n in range(first, first + turns)
        for message in (user(f"How full is bay {n} of the yard today?"), assistant(f"Bay {n} holds {3 * n} pallets."))
    ]


def texts(messages):
    return [message["content"] for message in messages]
