"""One launch of the page."""

import threading
import webbrowser
from collections.abc import Callable

from keepwell import listening
from keepwell.memory import Memory
from keepwell.ui.app import build_app
from keepwell.ui.gate import Gate


async def serve(memory: Memory, port: int, announce: Callable[[str], None], *, open_browser: bool) -> None:
    # A store that cannot be opened is reported in the terminal, before any page is.
    await memory.store.database()
    listener = listening.listen(*listening.resolve("127.0.0.1", port))
    gate = Gate(build_app(memory), listener.getsockname()[1])
    announce(f"Your memory is at {gate.url}\nAnyone on this machine with that address can change it. Ctrl+C stops.")
    if open_browser:
        # On a thread, because some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[gate.single_use_url()], daemon=True).start()
    await listening.serve(gate, listener)
