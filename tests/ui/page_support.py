"""Starting `keepwell ui`, calling it as its page does, and using the page."""

import http.client
import json
import re
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest
from support import environment, quick_keepwell

# The browser is shared, so its tests share its event loop.
IN_BROWSER = pytest.mark.asyncio(loop_scope="session")
ON_OTHER_STORES = pytest.mark.parametrize("backend", ["sqlite", pytest.param("postgres", marks=pytest.mark.sweep)])
VIEWS = ("Briefing", "Review", "Memories", "Timeline", "Entities", "Changes", "Checkpoints", "Sessions")


@contextmanager
def launched(*, opens_browser=False, **settings):
    """Yields the address that the command prints."""
    command = [*quick_keepwell(), "ui", *([] if opens_browser else ["--no-browser"])]
    with subprocess.Popen(command, env=environment(**settings), stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def fetch(url, body=None, **headers):
    """The status, headers and text of the reply."""
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc, timeout=120)) as connection:
        connection.request("GET" if body is None else "POST", parts.path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read().decode()


def ask(url, operation, **arguments):
    status, _, text = fetch(f"{url}api/{operation}", json.dumps(arguments))
    assert status == 200, text
    return json.loads(text)


def expect(locator):
    from playwright.async_api import expect as waiting

    return waiting(locator)


def rows(page, text=None):
    return page.locator("main [data-row]", has_text=text)


def panel(page):
    return page.get_by_role("complementary")


def dialog(page):
    return page.get_by_role("dialog")


async def fields(memory, id, *names):
    found = (await memory.get_memory(id))["memory"]
    return [found.get(name) for name in names]


async def come_back(page):
    """As when the user returns to the tab, which then shows what others have written."""
    await page.evaluate("dispatchEvent(new Event('focus'))")


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).click()


async def told(page, text):
    await expect(page.locator("#toasts")).to_contain_text(text)


async def go(page, view):
    await page.get_by_role("navigation").get_by_role("link", name=view).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(view)
