"""Writes sessions as Codex and OpenCode do."""

import json
import sqlite3
from contextlib import closing

MARCH = 1740819600_000
"""2025-03-01 at 09:00 UTC, in milliseconds."""


class Rollout:
    def __init__(self, cwd="/code/billing", id="t1", day=1, **meta):
        self.lines, self.day = [], day
        self.write("session_meta", id=id, cwd=str(cwd), **meta)

    def write(self, record, **payload):
        at = f"2025-03-{self.day:02}T09:00:{len(self.lines):02}.000Z"
        self.lines.append(json.dumps({"timestamp": at, "type": record, "payload": payload}).encode() + b"\n")
        return self

    def fork(self, id):
        """It copies every line, with a new time."""
        meta = json.loads(self.lines[0])["payload"]
        fork = Rollout(meta["cwd"], id, forked_from_id=meta["id"], day=self.day + 1)
        for record in map(json.loads, self.lines):
            fork.write(record["type"], **record["payload"])
        return fork

    def item(self, role, *texts):
        content = [{"type": "input_text", "text": text} for text in texts]
        return self.write("response_item", type="message", role=role, content=content)

    def user(self, text):
        return self.item("user", text).write("event_msg", type="user_message", message=text)

    def assistant(self, text):
        return self.write("event_msg", type="agent_message", message=text).item("assistant", text)

    def call(self, name, **arguments):
        self.write("response_item", type="function_call", name=name, call_id="c", arguments=json.dumps(arguments))
        return self.write("response_item", type="function_call_output", call_id="c", output="tool noise")


def text(words, **flags):
    return {"type": "text", "text": words} | flags


class OpenCodeSession:
    def __init__(self, cwd="/code/billing", id="ses_1", **info):
        self.info, self.turns = {"id": id, "directory": str(cwd)} | info, []

    def turn(self, role, *parts, **info):
        at, id = MARCH + 1000 * len(self.turns), f"msg_{self.info['id']}_{len(self.turns):02}"
        self.turns.append(({"id": id, "role": role, "time": {"created": at, "completed": at}} | info, parts))
        return self

    def fork(self, id):
        """Its copies have new ids, and their old times."""
        fork = OpenCodeSession(self.info["directory"], id, time={"created": MARCH + 1000 * len(self.turns)})
        for info, parts in self.turns:
            fork.turn(info["role"], *parts)
        return fork

    def export(self, folder):
        messages = [{"info": info, "parts": parts} for info, parts in self.turns]
        (folder / "export.json").write_text(json.dumps({"info": self.info, "messages": messages}))
        return folder / "export.json"

    def tree(self, folder):
        files = {f"session/project/{self.info['id']}": self.info}
        for info, parts in self.turns:
            files[f"message/{self.info['id']}/{info['id']}"] = info
            files |= {f"part/{info['id']}/prt_{number}": part for number, part in enumerate(parts)}
        for name, record in files.items():
            (file := folder / "storage" / f"{name}.json").parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(record))
        return folder / "storage"

    def database(self, folder):
        id, messages, parts = self.info["id"], [], []
        for info, its in self.turns:
            data = {key: value for key, value in info.items() if key != "id"}
            messages.append((info["id"], id, info["time"]["created"], json.dumps(data)))
            parts += [(f"prt_{id}_{len(parts) + n:02}", info["id"], id, json.dumps(part)) for n, part in enumerate(its)]
        tables = {"message(id, session_id, time_created, data)": messages}
        return self._store(folder, "session", tables | {"part(id, message_id, session_id, data)": parts})

    def database_v2(self, folder):
        rows = []
        for seq, (info, parts) in enumerate(self.turns):
            if info["role"] == "user":
                data = {"text": "\n".join(part["text"] for part in parts if not part.get("synthetic"))}
            else:
                data = {"content": [{"name" if k == "tool" else k: v for k, v in part.items()} for part in parts]}
            kind = "compaction" if info.get("summary") is True else info["role"]
            rows.append((info["id"], self.info["id"], kind, seq, json.dumps(data | {"time": info["time"]})))
        return self._store(folder, "session_v2", {"session_message(id, session_id, type, seq, data)": rows[::-1]})

    def _store(self, folder, sessions, tables):
        info = self.info
        session = info["id"], info.get("parentID"), info["directory"], json.dumps(info.get("revert"))
        session += (info.get("time", {}).get("created"),)
        with closing(sqlite3.connect(folder / "opencode.db")) as database, database:
            database.execute("PRAGMA journal_mode = WAL")
            for table, rows in (
                tables | {f"{sessions}(id, parent_id, directory, revert, time_created)": [session]}
            ).items():
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                database.executemany(f"INSERT INTO {table} VALUES (?{', ?' * table.count(',')})", rows)
        return folder / "opencode.db"


def said(transcript):
    """Each message's text, or its call's arguments."""
    return [
        each["content"] or json.loads(each["tool_calls"][0]["function"]["arguments"]) for each in transcript.messages
    ]
