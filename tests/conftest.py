"""Every test runs as a new user: its own home, no settings, and only the model cache shared."""

import os
import time
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import keepwell
from keepwell import times
from keepwell.providers import local

os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "huggingface"))
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Each of the many processes that the tests start would otherwise compile what it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

pytest.register_assert_rewrite("keepwell.storage.conformance")

_SETTINGS = ("KEEPWELL_", "OPENAI_", "XDG_", "CLAUDE_", "CODEX_", "GEMINI_", "MEM0_API_", "MEM0_BASE_")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("KEEPWELL_TEST_NO_SKIPS") and not item.get_closest_marker("opt_in"):
        report.outcome, report.longrepr = "failed", f"Skipped, and KEEPWELL_TEST_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def embedder():
    """The real model, downloaded if need be. Every memory that this process opens shares the one loaded copy."""
    loaded = local.LocalEmbedder()
    files, load = local.cached_files(), local.LocalEmbedder.__init__

    def load_unless_loaded(self, *arguments):
        if local.cached_files() == files and local.MULTILINGUAL not in arguments:
            vars(self).update(vars(loaded))
        else:
            load(self, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local.LocalEmbedder, "__init__", load_unless_loaded)
        yield loaded


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(_SETTINGS) and not name.startswith("KEEPWELL_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LC_MESSAGES", "C")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    for name in ("APPDATA", "LOCALAPPDATA", "WIN_PD_OVERRIDE_APPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(folder / "AppData"))
    return folder


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "memory.db")


@pytest.fixture
async def memory(store):
    async with keepwell.open(store) as opened:
        yield opened


@pytest.fixture
def clock(monkeypatch):
    """Call it with the arguments of a timedelta to move this process's time on."""
    real, offset = times.now, [timedelta()]
    monkeypatch.setattr(times, "now", lambda: real() + offset[0])

    def advance(**amount):
        offset[0] += timedelta(**amount)

    return advance


@pytest.fixture
def zone(monkeypatch):
    """Call it with a zone's name to move this process there."""

    def move(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield move
    monkeypatch.undo()
    time.tzset()
