"""Choosing the models, and fetching them ahead of the first start."""

import locale
import math
import os
from typing import Any

import tomlkit

from keepwell import atomic
from keepwell.config import Settings, config_file
from keepwell.errors import InvalidInput, ModelError
from keepwell.providers import choice
from keepwell.providers.loader import Loader
from keepwell.storage.copying import existing_log


def loaders(settings: Settings) -> list[Loader[Any]]:
    """Those of the models that run here, not started yet. A wrong choice of model is refused."""
    embedder = choice.embedding_loader(settings.embedder, math.inf)
    reranker = choice.reranker_loader(settings.reranker, math.inf)
    is_remote = settings.embedder.startswith("openai:")
    return [loader for loader in (None if is_remote else embedder, reranker) if loader]


async def fetch(settings: Settings) -> None:
    """Download what is missing, and load it once to see that it works."""
    for loader in loaders(settings):
        if await loader.wait(math.inf) is None:
            raise ModelError(loader.problem)


def choose(embedder: str) -> str:
    """Make it the model of every command, server and hook on this machine. Returns a sentence that says so."""
    path = config_file()
    settings = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")
    settings["embedder"] = embedder
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic.replacing(path.resolve()) as partial:
        partial.write_text(tomlkit.dumps(settings), "utf-8")
    if os.environ.get("KEEPWELL_EMBEDDER", embedder) not in (embedder, ""):
        return f"The model is now {embedder} in {path}, but KEEPWELL_EMBEDDER overrides that; remove the variable."
    return f"The model is now {embedder}, as {path} says."


def wants_multilingual(settings: Settings) -> bool:
    """True for a store that does not exist yet, with no model chosen, on a system that is not set to English."""
    if "embedder" in settings.model_fields_set or not settings.is_configured or _is_english():
        return False
    try:
        existing_log(settings.store)
    except InvalidInput:
        return True
    return False


def _is_english() -> bool:
    names = [os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG")]
    language = next(filter(None, names), None) or locale.getlocale()[0] or "C"
    return language.partition(".")[0] in ("C", "POSIX") or language.lower().startswith("en")
