"""Keepwell, the floor and the peers behind one interface, each as a real process over MCP stdio."""

import argparse
import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp_types import CallToolResult

from keepwell.providers import local

Call = tuple[str, dict[str, Any]]
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "ANONYMIZED_TELEMETRY": "False"}
_WITH_WEIGHTS = (
    "import json, sys; from keepwell.search.ranking import WEIGHTS; from keepwell.cli import run; "
    "WEIGHTS.update(json.loads(sys.argv.pop(1))); run()"
)


@dataclass
class Server:
    command: list[str]
    environment: Mapping[str, str]
    # From store_memory's arguments, and from a query, to this server's call.
    store: Callable[[dict[str, Any]], Call]
    search: Callable[[str], Call]
    stored_ids: Callable[[CallToolResult], list[str]]
    found_ids: Callable[[CallToolResult], list[str]]
    is_keepwell: bool = False


@dataclass
class Running:
    server: Server
    client: Client
    process: psutil.Process
    _ids: dict[str, list[str]] = field(default_factory=dict)

    async def store(self, arguments: dict[str, Any]) -> list[str]:
        content = arguments["content"]
        try:
            self._ids[content] = self.server.stored_ids(await self._call(self.server.store(arguments)))
        except RuntimeError as error:
            # A peer may refuse text that it holds already; the first copy then stands for both.
            if "Duplicate content" not in str(error):
                raise
        return [id.partition("_chunk_")[0] for id in self._ids.get(content, ())]

    async def search(self, query: str) -> list[str]:
        return self.server.found_ids(await self._call(self.server.search(query)))

    async def ask(self, query: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """A search's result in Keepwell's shape. Of the `arguments`, a peer takes only the limit."""
        tool, usual = self.server.search(query)
        if self.server.is_keepwell:
            return await self.call(tool, usual | arguments)
        result = await self._call((tool, usual | {"limit": arguments.get("limit", 10)}))
        # A peer may return a long memory as parts, whose ids start with the memory's.
        return {"results": [{"id": id.partition("_chunk_")[0]} for id in self.server.found_ids(result)]}

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return (await self._call((tool, arguments))).structured_content

    def resident_mb(self) -> float:
        return sum(p.memory_info().rss for p in [self.process, *self.process.children(recursive=True)]) / 1e6

    async def _call(self, call: Call) -> CallToolResult:
        result = await self.client.call_tool(*call, read_timeout_seconds=600)
        if result.is_error:
            raise RuntimeError(result.content[0].text)
        # A figure from a search that skipped a stage would be false.
        if re.search("keywords only|Not reranked", (result.structured_content or {}).get("notice", "")):
            raise RuntimeError(result.structured_content["notice"])
        return result


@asynccontextmanager
async def start(server: Server) -> AsyncIterator[Running]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("KEEPWELL_")}
    environment = inherited | _QUIET | dict(server.environment)
    parameters = StdioServerParameters(command=server.command[0], args=server.command[1:], env=environment)
    others = set(psutil.Process().children())
    with Path(os.devnull).open("w") as errors:
        async with Client(stdio_client(parameters, errors), mode="legacy") as client:
            (process,) = set(psutil.Process().children()) - others
            yield Running(server, client, process)


def keepwell(store: object, namespace: str = "default", weights: object = None, **settings: str | None) -> Server:
    program = ["-c", _WITH_WEIGHTS, json.dumps(weights)] if weights else ["-m", "keepwell"]
    return Server(
        [sys.executable, *program, "serve", "--store", str(store), "--namespace", namespace],
        {f"KEEPWELL_{name.upper()}": value for name, value in settings.items() if value},
        lambda arguments: ("store_memory", arguments),
        lambda query: ("search_memory", {"query": query, "limit": 10}),
        lambda result: [result.structured_content["id"]],
        lambda result: [hit["id"] for hit in result.structured_content["results"]],
        is_keepwell=True,
    )


def floor() -> Server:
    return Server(
        [sys.executable, str(Path(__file__).with_name("floor.py"))],
        {},
        lambda arguments: ("embed", {"text": arguments["content"]}),
        lambda query: ("embed", {"text": query}),
        _matches(".+"),
        _matches(".+"),
    )


def cosine() -> Server:
    return Server(
        [sys.executable, str(Path(__file__).with_name("cosine.py"))],
        {},
        lambda arguments: ("store", {"text": arguments["content"]}),
        lambda query: ("search", {"text": query, "limit": 10}),
        _matches(r"\d+"),
        _matches(r"\d+"),
    )


def mcp_memory_service(venv: Path, folder: Path) -> Server:
    settings = {
        "MEMORY_STORAGE_BACKEND": "sqlite_vec",
        "MEMORY_SQLITE_PATH": str(folder / "memory.db"),
        "MEMORY_BASE_DIR": str(folder),
        "MEMORY_USE_ONNX": "1",
        "MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
        **dict.fromkeys(("MDNS_ENABLED", "HTTP_ENABLED", "SEMANTIC_DEDUP_ENABLED"), "false"),
    }
    return Server(
        [str(venv / "bin" / "memory"), "server"],
        _home_with_model(folder, "mcp_memory") | {f"MCP_{name}": value for name, value in settings.items()},
        lambda arguments: ("memory_store", {"content": arguments["content"]}),
        lambda query: ("memory_search", {"query": query, "limit": 10}),
        _matches(r"\b[0-9a-f]{64}\b"),
        _matches(r"Hash: ([0-9a-f]{64})"),
    )


def mempalace(venv: Path, folder: Path) -> Server:
    drawer_ids = _matches(r'"drawer_id":\s*"([^"]+)"')
    return Server(
        [str(venv / "bin" / "mempalace-mcp"), "--palace", str(folder / "palace")],
        _home_with_model(folder, "chroma") | {"MEMPALACE_CONFIG_DIR": str(folder / "config")},
        lambda arguments: ("mempalace_add_drawer", {"wing": "all", "room": "all", "content": arguments["content"]}),
        lambda query: ("mempalace_search", {"query": query, "limit": 10}),
        drawer_ids,
        drawer_ids,
    )


PEERS = {"mcp-memory-service": mcp_memory_service, "mempalace": mempalace}


def add_peer_option(parser: argparse.ArgumentParser) -> None:
    def peer(value: str) -> tuple[str, Path]:
        name, _, venv = value.partition("=")
        if name not in PEERS or not Path(venv).is_dir():
            raise argparse.ArgumentTypeError(f"give NAME=VENV, with a name from {', '.join(PEERS)}")
        return name, Path(venv).absolute()

    parser.add_argument("--peer", type=peer, action="append", default=[], metavar="NAME=VENV")


def add_contender_options(parser: argparse.ArgumentParser) -> None:
    add_peer_option(parser)
    parser.add_argument("--cosine", action="store_true", help="also run plain cosine on the same model")
    parser.add_argument("--others-only", action="store_true", help="leave Keepwell out")
    for setting in ("--store", "--vectors", "--embedder", "--reranker"):
        parser.add_argument(setting, help="as the Keepwell setting")


def contenders(args: argparse.Namespace) -> dict[str, Callable[[Path, object], Server]]:
    """For each, a function from an empty folder, and for Keepwell other ranking weights, to its server."""

    def own(folder: Path, weights: object) -> Server:
        settings = {"embedder": args.embedder, "reranker": args.reranker, "vectors": args.vectors}
        return keepwell(args.store or folder / "memory.db", f"benchmark-{secrets.token_hex(4)}", weights, **settings)

    found: dict[str, Callable[[Path, object], Server]] = {} if args.others_only else {"keepwell": own}
    for name, venv in args.peer:
        found[name] = lambda folder, _, name=name, venv=venv: PEERS[name](venv, folder)
    if args.cosine:
        found["plain cosine"] = lambda *_: cosine()
    return found


def _matches(pattern: str) -> Callable[[CallToolResult], list[str]]:
    return lambda result: re.findall(pattern, result.content[0].text)


def _home_with_model(folder: Path, cache: str) -> dict[str, str]:
    """The peers fetch all-MiniLM-L6-v2 from hosts of their own unless it is in their cache."""
    from huggingface_hub import hf_hub_download

    target = folder / ".cache" / cache / "onnx_models" / "all-MiniLM-L6-v2" / "onnx"
    target.mkdir(parents=True, exist_ok=True)
    files = ("config.json", "special_tokens_map.json", "tokenizer_config.json", "tokenizer.json", "vocab.txt")
    for name in ("onnx/model.onnx", *files):
        shutil.copy(
            hf_hub_download(local.ENGLISH.repository, name, revision=local.ENGLISH.revision), target / Path(name).name
        )
    return {"HOME": str(folder)}
