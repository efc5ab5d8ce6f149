"""Real Keepwell processes and MCP clients, for tests."""

import atexit
import functools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from keepwell.server.handlers import build_server

KEEPWELL = [sys.executable, "-m", "keepwell"]
_FIRST_VARIABLES = dict(os.environ)


@functools.cache
def quick_keepwell():
    """The command, started in a fraction of the time. Use KEEPWELL where the process itself is what is tested."""
    if sys.platform != "linux" or os.environ.get("KEEPWELL_TEST_COLD_STARTS"):
        return KEEPWELL
    folder = tempfile.mkdtemp()
    address, script = f"{folder}/socket", str(Path(__file__).with_name("warm_start.py"))
    variables = {name: value for name, value in _FIRST_VARIABLES.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen(128)
        command = [sys.executable, script, "--serve", str(listener.fileno())]
        parent = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, pass_fds=[listener.fileno()], env=variables
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(parent.communicate)
    return [sys.executable, script, address]


def environment(**settings):
    """This process's variables, and `name=value` as KEEPWELL_NAME. A name in capitals is used as it is."""
    return os.environ | {name if name.isupper() else f"KEEPWELL_{name.upper()}": str(v) for name, v in settings.items()}


def cli(*args, input=None, check=True, **settings):
    command = [*quick_keepwell(), *map(str, args)]
    done = subprocess.run(
        command,
        input=input,
        capture_output=True,
        encoding="utf-8",
        env=environment(**settings),
        timeout=180,
        check=False,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def cli_json(*args, **settings):
    return json.loads(cli(*args, "--json", **settings).stdout)


def stdio_client(mode="auto", **settings):
    """Open it inside the test: a client that a fixture yields fails at teardown."""
    program, *arguments = quick_keepwell()
    parameters = StdioServerParameters(command=program, args=[*arguments, "serve"], env=environment(**settings))
    return Client(parameters, mode=mode)


def in_process_client(memory):
    return Client(build_server(memory))


@contextmanager
def http_server(*args, **settings):
    """A server on a free loopback port. Yields its base URL."""
    command = [*quick_keepwell(), "serve", "--transport", "http", "--port", "0", *args]
    with subprocess.Popen(command, env=environment(**settings), stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            for line in server.stderr:
                found = re.search(r"Serving http://\S+:(\d+)/mcp", line)
                if found:
                    yield f"http://127.0.0.1:{found[1]}"
                    return
            raise AssertionError("The server did not start.")
        finally:
            server.terminate()


def empty_redis():
    """The URL of a database that no other pytest worker uses."""
    redis = pytest.importorskip("redis", reason="redis is not installed")
    if not os.environ.get("KEEPWELL_TEST_REDIS"):
        pytest.skip("no redis server; `.ci/services run pytest` starts one")
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    url = f"{os.environ['KEEPWELL_TEST_REDIS']}/{15 - worker}"
    with redis.from_url(url) as admin:
        admin.flushdb()
    return url


def install_from(project, site):
    """Leave in `site` what pip would for a project of single modules, by its own pyproject.toml."""
    about = tomllib.loads((project / "pyproject.toml").read_text("utf-8"))["project"]
    info = site / f"{about['name'].replace('-', '_')}-{about['version']}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {about['name']}\nVersion: {about['version']}\n", "utf-8")
    lines = []
    for group, points in about["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines), "utf-8")
    for module in project.glob("*.py"):
        shutil.copy(module, site)


async def call(client, tool, **arguments):
    """The structured result of a call that must succeed."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    return result.structured_content


async def refusal(client, tool, **arguments):
    """The message of a call that must fail."""
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.content[0].text
    return result.content[0].text


async def contents(memory, query=None, limit=1000, **filters):
    return [hit["content"] for hit in (await memory.search_memory(query, limit, whole=True, **filters))["results"]]


async def store_all(memory, texts, **fields):
    for text in texts:
        await memory.store_memory(text, **fields)
