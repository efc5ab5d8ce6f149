import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepwell.errors import ConfigError
from keepwell.storage.adapters.jsonl import file_name
from keepwell.storage.backends import log_for, vector_store_for
from keepwell.storage.urls import Place, without_secrets


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("mysql://127.0.0.1/memory", "No backend handles mysql://"),
        ("chroma://folder", "KEEPWELL_VECTORS"),
        ("memory://?max_size=0", "positive size"),
        ("memory://?size=5", "max_size"),
        ("memory://500", "max_size"),
    ],
)
def test_a_wrong_store_gets_advice(url, advice):
    with pytest.raises(ConfigError, match=advice):
        log_for(url)


@pytest.mark.parametrize(
    "url", ["folder", "postgresql://127.0.0.1/db", "chroma://", "mem0://f?a=1", "chroma://key@host"]
)
def test_a_wrong_vector_store_is_refused(url):
    with pytest.raises(ConfigError):
        vector_store_for(url)


def test_memory_has_a_capacity():
    assert (log_for("memory://").capacity, log_for("memory://?max_size=7").capacity) == (10_000, 7)


@pytest.mark.parametrize(
    ("url", "module", "extra"),
    [("postgresql://127.0.0.1/db", "psycopg", "postgres"), ("mongodb://127.0.0.1/db", "pymongo", "mongodb")],
)
def test_a_missing_driver_names_its_extra(url, module, extra, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("keepwell.storage.adapters.") and "jsonl" not in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"\[{extra}\]"):
        log_for(url)


@settings(derandomize=True)
@given(st.text("ab@/?:#%=& "), st.sampled_from(["postgresql://me:{}@db:5432/x", "postgresql://db/x?password={}"]))
def test_a_password_is_never_shown(middle, template):
    try:
        shown = without_secrets(template.format(f"SECRET{middle}SECRET"))
    except ConfigError as error:
        shown = str(error)
    assert "SECRET" not in shown


def test_a_place_is_a_server_or_a_folder(tmp_path):
    server = Place("chroma://a%2Fkey@127.0.0.1:8000?ssl=true")
    assert (server.key, server.ssl, server.folder, server.location) == ("a/key", True, None, "chroma://127.0.0.1:8000")
    assert Place(f"mem0://{tmp_path / 'a b'}").folder == (tmp_path / "a b").resolve()


@settings(derandomize=True)
@given(st.text(min_size=1, max_size=120))
def test_a_file_name_is_safe_everywhere(namespace):
    name = file_name(namespace)
    assert name == name.lower()
    assert name.isascii()
    assert len(name) < 100
    assert not set(name.removesuffix(".jsonl")) & set('./\\:*?"<>| ')
