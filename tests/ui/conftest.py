"""One real browser for all tests, and for each test the real page, served from this process."""

import asyncio
import os
import shutil
from contextlib import ExitStack

import page_sample
import pytest
import pytest_asyncio
import uvicorn
from backend_support import postgres_store

import keepwell
from keepwell import listening
from keepwell.ui.app import PageGuard, build_app

# Neither browser may look up a host name, so neither can call home.
CHROMIUM_FLAGS = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
FIREFOX_PREFERENCES = {"network.dns.disabled": True}
FIREFOX = os.environ.get("KEEPWELL_TEST_FIREFOX")
BROWSERS = ["chromium", "firefox"] if FIREFOX else ["chromium"]
# Long, for a busy machine.
PATIENCE_MS = 90_000

in_browser_loop = pytest_asyncio.fixture(loop_scope="session")


@pytest_asyncio.fixture(scope="session", loop_scope="session", params=BROWSERS)
async def browser(request):
    playwright = pytest.importorskip("playwright.async_api", reason="Install the browser-test extra.")
    chromium = os.environ.get("KEEPWELL_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if request.param == "chromium" and not chromium:
        pytest.skip("Install Chromium, or set KEEPWELL_TEST_CHROMIUM to its path.")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    async with playwright.async_playwright() as driver:
        if request.param == "chromium":
            launched = await driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        else:
            launched = await driver.firefox.launch(
                channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=FIREFOX_PREFERENCES
            )
        yield launched
        await launched.close()


# A test changes one of these three by parametrizing it.
@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def embedder_name():
    return "none"


@pytest.fixture
def time_zone():
    return "Asia/Tokyo"


@in_browser_loop
async def memory(store, backend, embedder_name):
    """What the page is served from. Tests write to it as another client would."""
    with ExitStack() as stack:
        if backend == "postgres":
            store = stack.enter_context(postgres_store())
        async with keepwell.open(store, embedder=embedder_name) as opened:
            yield opened


@in_browser_loop
async def edited(memory):
    """Fills the store, and gives the id of the memory that has two revisions."""
    return await page_sample.fill(memory)


@in_browser_loop
async def url(memory):
    listener = listening.listen(*listening.resolve("127.0.0.1", 0))
    gate = PageGuard(build_app(memory), listener.getsockname()[1])
    server = uvicorn.Server(uvicorn.Config(gate, log_config=None, ws="none", lifespan="off"))
    serving = asyncio.create_task(server.serve([listener]))
    yield gate.url
    server.should_exit = True
    await serving


@in_browser_loop
async def page(browser, url, time_zone):
    """A blank tab. Any script error, refused markup or request to another address fails the test."""
    problems = []
    tab = await browser.new_page(viewport={"width": 1280, "height": 780}, locale="en-GB", timezone_id=time_zone)
    tab.set_default_timeout(PATIENCE_MS)
    # A refusal is Keepwell's answer to a call, which the page shows as a message.
    tab.on("pageerror", lambda error: error.name == "Refusal" or problems.append(error.message))
    tab.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
    # Chromium draws a date field's icon from a data: address.
    tab.on("request", lambda request: request.url.startswith((url, "data:")) or problems.append(request.url))
    yield tab
    await tab.context.close()
    assert problems == []
