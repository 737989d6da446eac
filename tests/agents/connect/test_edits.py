import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everwas_services.agents import config_files
from everwas_services.agents.clients import load_client
from everwas_services.agents.connect import parse_entry
from everwas_services.local.launch import Launch

LAUNCH = Launch("/opt/a b/everwas", {"EVERWAS_DATA": "/data/é"})
JSON = [
    "{}\n",
    '{"a":1}',
    '{"mcpServers":{"a":{"command":"x"}}}',
    '{\n\t"mcpServers": {},\n\t"url": "http://a//b /* c */ ,}"\n}\n',
    '\ufeff{\r\n    "a": 1.50, // why\r\n    "b": [1, 2,], /* last */\r\n}\r\n',
    '// top\n{\n  "mcpServers": {\n    "a": {} // mine\n    // "b": {}\n  }\n}',
    '{\n  "mcpServers": {\n    // none yet\n  }\n}\n',
    '{\n  "mcpServers": {"a": {}},\n  "mcpServers": {"b": {}}\n}\n',
]
TOML = [
    "",
    '# mine\nmodel = "x" # why\nlimit = nan\n',
    '\ufeff[mcp_servers.a]\r\ncommand = "x"\r\n\r\n# next\r\n[tui]\r\nb = 1\r\n',
    "[mcp_servers]\n",
    'mcp_servers.a.command = "x"\n',
    '[mcp_servers.a]\ncommand = "x"\n[tui]\nb = 1\n[mcp_servers.b]\ncommand = "y"\n',
]


def server_entry(client, text):
    return parse_entry(load_client(client).settings_files(Path("project"))[0], text)


@pytest.mark.parametrize(("name", "text"), [("gemini", each) for each in JSON] + [("codex", each) for each in TOML])
def test_removing_an_entry_leaves_the_text_as_it_was(name, text):
    entry = server_entry(name, text)
    document = entry.document
    entry.add(LAUNCH)
    assert server_entry(name, document.text).launches() == {"MCP server": LAUNCH}
    assert "\r" not in text or "\n" not in document.text.replace("\r\n", "")
    entry.remove(server_entry(name, text).document)
    assert document.text == text


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { a = { command = "x" } } # mine\n',
        'model = "x" # mine',
        '[mcp_servers.everwas]\ncommand = "everwas"\nargs = ["mcp"]\n[mcp_servers.everwas.env]\nA = "1"\n# mine\n[b]\n',
        '[mcp_servers]\neverwas = { command = "everwas", args = ["mcp"] }\n# mine\n',
        '# mine\nmcp_servers.everwas.command = "everwas"\nmcp_servers.everwas.args = ["mcp"]\n',
    ],
)
def test_other_toml_layouts_keep_their_comments(text):
    entry = server_entry("codex", text)
    document = entry.document
    entry.add(LAUNCH)
    assert entry.launches()["MCP server"].environment.items() >= LAUNCH.environment.items()
    entry.remove(server_entry("codex", None).document)
    assert "# mine" in document.text and "everwas" not in document.text


def test_a_new_member_follows_the_files_indentation_and_comments():
    text = '{\n\t"a": 1 // one\n}\n'
    assert config_files.put_json(text, ("b",), {"c": 2}) == '{\n\t"a": 1, // one\n\t"b": {\n\t\t"c": 2\n\t}\n}\n'


TEXT = st.text('a"\\/*,{}] \n', max_size=4)
VALUES = st.recursive(TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=4)


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(st.dictionaries(TEXT, VALUES, min_size=1, max_size=4), st.sampled_from([None, 0, 2, "\t"]), st.booleans())
def test_any_member_can_be_replaced_or_dropped(value, indent, commented):
    text = json.dumps(value, indent=indent).replace("\n", ' // a, "b"}\n' if commented else "\n")
    for name in value:
        assert config_files.parse_jsonc(config_files.put_json(text, (name,), [{}])) == value | {name: [{}]}
        assert config_files.parse_jsonc(config_files.drop_json(text, (name,))) == {
            each: value[each] for each in value if each != name
        }
