"""The one place where settings become concrete backends and providers."""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from os import PathLike
from typing import Any, NoReturn

from keepwell.config import Settings, load_settings
from keepwell.errors import ConfigError, KeepwellError
from keepwell.memory import Memory
from keepwell.providers import loading
from keepwell.providers.chat import FunctionModel, NamedModel
from keepwell.providers.ports import AskModel, ChatModel, Embedder
from keepwell.search.engine import SearchEngine
from keepwell.storage import backends
from keepwell.storage.store import Store

_DOWNLOAD_PATIENCE_SECONDS = 30.0
# Clients are waiting, so a request holds back only briefly for a model's first download.
_SERVER_DOWNLOAD_PATIENCE_SECONDS = 5.0


@asynccontextmanager
async def open(
    store: str | PathLike[str] | None = None,
    namespace: str | None = None,
    *,
    embedder: str | Embedder | None = None,
    llm: AskModel | None = None,
    **settings: Any,
) -> AsyncIterator[Memory]:
    """Open a memory. Any setting of `docs/configuration.md` can be given by name.

    `embedder` may also be an object of your own, and `llm` is any async function from a prompt to the reply.
    """
    own = None
    if embedder is not None and not isinstance(embedder, str):
        own, embedder = embedder, embedder.name
    chosen = load_settings(store=store, namespace=namespace, embedder=embedder, **settings)
    memory = build(chosen, embedder=own, llm=llm)
    try:
        await memory.store.database()
        yield memory
    finally:
        await close(memory)


def build(
    settings: Settings,
    *,
    download_patience: float = _DOWNLOAD_PATIENCE_SECONDS,
    embedder: Embedder | None = None,
    llm: AskModel | None = None,
    defer_store_errors: bool = False,
) -> Memory:
    """Nothing is opened or loaded until it is first used. Pass the result to `close` at the end."""
    try:
        store = _store(settings)
    except KeepwellError as error:
        if not defer_store_errors:
            raise
        store = _UnusableStore(error)
    embedding = reranking = None
    if settings.is_configured:
        embedding = loading.embedding_loader(embedder or settings.embedder, download_patience)
        reranking = loading.reranker_loader(settings.reranker, download_patience)
    engine = SearchEngine(store, embedding, reranking, settings.cached_namespaces)
    return Memory(settings, store, engine, _chat_model(settings, llm))


async def close(memory: Memory, patience: float = 60) -> None:
    """`patience` is how long to wait for a model that is still loading."""
    try:
        await memory.engine.close(patience)
    finally:
        await memory.store.close()


async def run_until_stopped(settings: Settings, serve: Callable[[Memory], Awaitable[None]]) -> None:
    """Give `serve` a memory, until it returns or the process is told to end."""
    memory = build(settings, download_patience=_SERVER_DOWNLOAD_PATIENCE_SECONDS, defer_store_errors=True)
    # First, so that the model loads while the SDK is being imported.
    memory.engine.start_loading()
    serving = asyncio.ensure_future(serve(memory))
    warming = asyncio.create_task(memory.engine.warm_up(settings.namespace))
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(serving.cancel))
    try:
        with suppress(asyncio.CancelledError):
            await serving
    finally:
        warming.cancel()
        await close(memory, patience=0)


class _UnusableStore(Store):
    """Lets a server start with a wrong store setting, so that its tools can tell the user what is wrong."""

    def __init__(self, error: KeepwellError) -> None:
        super().__init__(backends.log_for("memory://"))
        self._problem = str(error)

    async def database(self) -> NoReturn:
        raise ConfigError(self._problem)


def _store(settings: Settings) -> Store:
    if not settings.is_configured:
        return Store(backends.log_for("memory://"))
    vectors = None
    if settings.vectors:
        vectors = backends.vector_store_for(settings.vectors)
    return Store(backends.log_for(settings.store), vectors, settings.cached_namespaces, keep_index=settings.keep_index)


def _chat_model(settings: Settings, llm: AskModel | None) -> ChatModel | None:
    if llm:
        return FunctionModel(llm)
    if settings.llm_model:
        return NamedModel(settings.llm_model)
    return None
