import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from itertools import count

import pytest
from backend_support import REDIS_ADAPTER, mongodb_store, postgres_store
from support import empty_redis, install_from


@pytest.fixture
def new_store(tmp_path, monkeypatch):
    """Gives the URL of an empty store of the named kind."""
    numbers = count()

    def new_store(kind):
        if kind == "sqlite":
            return str(tmp_path / f"{next(numbers)}" / "memory.db")
        if kind == "jsonl":
            return f"jsonl://{tmp_path / f'{next(numbers)} lines'}"
        if kind == "redis":
            install_from(REDIS_ADAPTER, tmp_path / "site")
            monkeypatch.syspath_prepend(tmp_path / "site")
            return empty_redis()
        return stores.enter_context({"postgres": postgres_store, "mongodb": mongodb_store}[kind]())

    with ExitStack() as stores:
        yield new_store


@pytest.fixture(autouse=True)
def quiet_mem0(tmp_path, monkeypatch):
    monkeypatch.setenv("MEM0_DIR", str(tmp_path / "mem0 home"))
    monkeypatch.setenv("MEM0_TELEMETRY", "False")


@pytest.fixture
def chroma_server(tmp_path):
    pytest.importorskip("chromadb")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    run = "import sys, chromadb_rust_bindings; chromadb_rust_bindings.cli(['chroma', *sys.argv[1:]])"
    options = ["run", "--path", str(tmp_path / "served"), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([sys.executable, "-c", run, *options], stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"chroma://127.0.0.1:{port}"
        finally:
            process.kill()
