import traceback

import pytest

from everwas import InvalidInput, Unavailable
from everwas_vectors.credentials import resolver

KEY = "pasted_4fJ8s0Lq2ZxV"


def test_no_reference_is_no_credential():
    assert resolver(None)() is None


def test_a_variable_is_read_at_every_call(monkeypatch):
    credential = resolver("env:EMBEDDING_KEY")
    for key in ("first", "second"):
        monkeypatch.setenv("EMBEDDING_KEY", key)
        assert credential() == key


def test_a_file_is_read_at_every_call_however_it_was_saved(tmp_path):
    credential = resolver(f"file:{tmp_path / 'my key'}")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "my key").write_bytes(f"key-{encoding}\r\n".encode(encoding))
        assert credential() == f"key-{encoding}"


@pytest.fixture
def vault(tmp_path, monkeypatch):
    (tmp_path / "key_vault.py").write_text(
        f"keys = iter(['first', 'second'])\nKEY = {KEY!r}\n"
        "def rotating(): return next(keys)\n"
        "def failing(): raise RuntimeError(KEY)\n"
        "def binary(): return KEY.encode()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


def test_a_function_is_called_every_time(vault):
    credential = resolver("call:key_vault:rotating")
    assert [credential(), credential()] == ["first", "second"]


@pytest.mark.parametrize("reference", [KEY, f"sk-{KEY}", f"env:sk-{KEY}", f"call:{KEY}", f"key:{KEY}", "file:", ""])
def test_a_pasted_key_is_refused_and_not_repeated(reference):
    with pytest.raises(InvalidInput, match="env:NAME") as raised:
        resolver(reference)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    "reference",
    [f"env:{KEY}", f"file:{KEY}", "call:key_vault:failing", "call:key_vault:binary", "call:key_vault:absent"],
)
def test_a_credential_that_cannot_be_had_is_unavailable_and_leaks_nothing(vault, reference):
    with pytest.raises(Unavailable, match="credential") as raised:
        resolver(reference)()
    assert KEY not in "".join(traceback.format_exception(raised.value))
