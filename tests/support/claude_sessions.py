"""Writes transcripts as Claude Code does."""

import json
import uuid
from datetime import UTC, datetime


class ClaudeSession:
    def __init__(self, folder, cwd):
        self.id, self.cwd, self.last = str(uuid.uuid4()), str(cwd), None
        self.path = folder / f"{self.id}.jsonl"
        self.path.touch()

    @property
    def name(self):
        return f"claude-code/{self.id}"

    def write(self, kind, content=None, **fields):
        record = {"type": kind, "uuid": str(uuid.uuid4()), "parentUuid": self.last, "sessionId": self.id}
        record |= {"cwd": self.cwd, "timestamp": datetime.now(UTC).isoformat(), "isSidechain": False}
        record |= {"message": {"role": kind, "content": content}} if content is not None else {}
        self.append(json.dumps(record | fields).encode() + b"\n")
        self.last = record["uuid"]
        return self.last

    def append(self, content):
        with self.path.open("ab") as file:
            file.write(content)

    def user(self, text, **fields):
        return self.write("user", text, **fields)

    def assistant(self, text, **fields):
        return self.write("assistant", [{"type": "text", "text": text}], **fields)

    def tool(self, name, result="ok", **arguments):
        self.write("assistant", [{"type": "tool_use", "id": "toolu_1", "name": name, "input": arguments}])
        return self.write("user", [{"type": "tool_result", "tool_use_id": "toolu_1", "content": result}])

    def lines(self):
        return self.path.read_bytes().splitlines(keepends=True)

    def event(self, name, **fields):
        place = {"session_id": self.id, "transcript_path": str(self.path), "cwd": self.cwd}
        return {"hook_event_name": name} | place | fields


def repository(root, remote=None):
    (root / ".git").mkdir(parents=True)
    (root / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (root / ".git/config").write_text(
        "[core]\n\tbare = false\n" + f'[remote "origin"]\n\turl = {remote}\n' * bool(remote)
    )
    return root
