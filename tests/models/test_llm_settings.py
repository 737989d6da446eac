"""Choosing an LLM, and bringing one's own."""

import os
import subprocess
import sys
import traceback
from types import SimpleNamespace

import pytest

from everwas import InvalidInput, Unavailable
from everwas_pipelines.llm.calls import Endpoint
from everwas_services.models import llms
from everwas_services.settings import Settings


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("EVERWAS_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def own(monkeypatch):
    def make(function):
        monkeypatch.setitem(sys.modules, "my_llm", SimpleNamespace(complete=function))
        return llms.make_llm(Settings(llm="my_llm:complete"))

    return make


def test_by_default_there_is_no_llm_and_no_sdk_is_imported():
    script = (
        "import sys; from everwas_services import settings; from everwas_services.models import llms;"
        "default = settings.Settings();"
        "print(llms.make_llm(default), llms.make_categoriser(default), *sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert printed[:2] == ["None", "None"]
    assert not {"instructor", "openai", "anthropic", "boto3", "botocore", "spacy", "torch"} & set(printed)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"llm": "gpt"}, "none, openai, anthropic, bedrock or package.module:function"),
        ({"llm_model": None}, "EVERWAS_LLM_MODEL"),
        ({"llm_mode": "xml"}, "json_schema, tools"),
        ({"llm_credential": "sk-secret"}, "never the key itself"),
        ({"llm_base_url": "127.0.0.1:8080"}, "EVERWAS_LLM_BASE_URL"),
        ({"llm_base_url": "http://me:secret@127.0.0.1/v1"}, "no password"),
        ({"llm_base_url": "http://127.0.0.1/v1?key=secret"}, "no password"),
        ({"llm": "bedrock", "llm_credential": "env:KEY"}, "Unset EVERWAS_LLM_CREDENTIAL"),
        ({"llm": "no_such_module:complete"}, "ModuleNotFoundError"),
        ({"llm": "os:getcwd"}, "messages, response_model"),
        ({"llm": "asyncio:wait_for"}, "async"),
    ],
    ids=str,
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InvalidInput, match=message) as raised:
        llms.make_llm(Settings(**{"llm": "openai", "llm_model": "m", "llm_base_url": "http://127.0.0.1/v1"} | settings))
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(("provider", "sdk"), [("anthropic", "anthropic"), ("bedrock", "boto3")])
def test_a_missing_sdk_gives_its_install_command(provider, sdk, monkeypatch):
    monkeypatch.setitem(sys.modules, sdk, None)
    with pytest.raises(InvalidInput, match=rf"pip install 'everwas\[{provider}\]'"):
        llms.make_llm(Settings(llm=provider, llm_model="m"))


def test_a_providers_usual_variable_serves_its_own_address_only(monkeypatch):
    usual = ("https://own.example/v1", "USUAL_KEY")
    with pytest.raises(Unavailable, match="USUAL_KEY or EVERWAS_LLM_CREDENTIAL"):
        Endpoint("m").key(*usual)
    monkeypatch.setenv("USUAL_KEY", "usual")
    addresses = [None, "https://own.example/v1/", "http://own.example/v1", "https://other.example/v1"]
    assert [Endpoint("m", address).key(*usual) for address in addresses] == ["usual", "usual", None, None]
    assert Endpoint("m", credential=lambda: "named").key(*usual) == "named"
    with pytest.raises(Unavailable, match="more than a key"):
        Endpoint("m", credential=lambda: "two\nlines").key(*usual)


@pytest.mark.parametrize(
    "function",
    [
        lambda messages, response_model: response_model(verdict="duplicate"),
        lambda messages, response_model: {"verdict": "duplicate"},
        lambda messages, response_model: '{"verdict": "duplicate"}',
        lambda messages, response_model: 'Here:\n```json\n{"verdict": "duplicate"}\n```',
    ],
    ids=["model", "dict", "json", "fenced"],
)
def test_a_users_function(own, function):
    llm, counts = own(function), []
    assert llm.settle("older", "newer", lambda *tokens: counts.append(tokens)) == "duplicate"
    assert (llm.name, counts) == ("my_llm:complete", [(0, 0)])


def raising(error):
    def complete(messages, response_model):
        raise error

    return complete


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda messages, _: messages[1]["content"], InvalidInput, "malformed"),
        (lambda *_: None, InvalidInput, "malformed"),
        (raising(OSError("private")), Unavailable, "failed with OSError"),
        (raising(InvalidInput("Too long.")), InvalidInput, "Too long."),
    ],
)
def test_a_users_function_that_fails(own, function, kind, message):
    text, counts = "private", []
    with pytest.raises(kind, match=message) as raised:
        own(function).settle(text, text, lambda *tokens: counts.append(tokens))
    assert text not in "".join(traceback.format_exception(raised.value))
    assert counts == [(0, 0)]
