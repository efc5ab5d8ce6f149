"""A server driven by bare JSON-RPC lines, for what the SDK's client would hide."""

import json
import subprocess
import sys
import tempfile
from itertools import count

from support import KEEPWELL, environment, quick_keepwell


class RawServer:
    def __init__(self, prelude="", *, wrapper=(), quick=False, protocol="2025-06-18", **settings):
        """`prelude` is Python code that runs in the server first. With `quick`, `process` is only its stand-in."""
        if prelude:
            program = [sys.executable, "-c", f"{prelude}\nfrom keepwell.cli import run; run()"]
        elif quick:
            program = quick_keepwell()
        else:
            program = KEEPWELL
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*wrapper, *program, "serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=environment(**settings),
        )
        self._ids = count(1)
        client = {"name": "test", "version": "1"}
        self.send("initialize", protocolVersion=protocol, capabilities={}, clientInfo=client)

    def __enter__(self):
        self.handshake = self.read()["result"]
        self.write({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate() if not self.process.stdin.closed else self.process.wait()
        self.process.stdout.close()
        self._errors.close()

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message, ensure_ascii=False).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        self.write({"jsonrpc": "2.0", "id": (id := next(self._ids)), "method": method, "params": params})
        return id

    def send_call(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def read(self):
        message = json.loads(self.process.stdout.readline())
        assert message["jsonrpc"] == "2.0"
        return message

    def call(self, tool, **arguments):
        id = self.send_call(tool, **arguments)
        while (message := self.read())["id"] != id:
            pass
        return message["result"]

    def found(self, query=None):
        return [hit["content"] for hit in self.call("search_memory", query=query)["structuredContent"]["results"]]

    def finish(self):
        """Close its input, as a client does, and return the messages that it still sends."""
        self.process.stdin.close()
        rest = [json.loads(line) for line in self.process.stdout]
        assert self.process.wait(60) == 0, self.stderr()
        return rest

    def stderr(self):
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")
