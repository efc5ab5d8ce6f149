"""Install the plugin with the real Claude Code, and run sessions against a scripted model on loopback.

It needs `claude` and `uv` on the PATH, and Keepwell installed. It works in a temporary home folder.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KEEPWELL = (sys.executable, "-m", "keepwell")
FACT = "Deploys go out from the branch harbour, because main is frozen on Fridays"
FAILS = "Bash", {"command": "git status --short --branch --ignroed"}
WORKS = "Bash", {"command": "git status --short --branch --ignored"}
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
)


class Model(BaseHTTPRequestHandler):
    """Makes the server's `calls` one by one, then ends its turn."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "That is done."}
        if request.get("tools") and request.get("stream"):
            self.server.requests.append(request)
            # Claude Code does not wait for a server that is slow to start.
            if not storing_tools(request) and len(self.server.requests) < 60:
                self.server.calls.insert(0, ("Bash", {"command": "sleep 1"}))
            if self.server.calls:
                name, arguments = self.server.calls.pop(0)
                block = {"type": "tool_use", "id": f"toolu_{os.urandom(8).hex()}", "name": name, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{os.urandom(8).hex()}", "role": "assistant", "model": request["model"], "usage": usage}
        stop = {"stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn"}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in (
            {"type": "message_start", "message": message | {"type": "message", "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


def run(*command: object, cwd: Path) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, input="", capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, f"{words}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def session(model: ThreadingHTTPServer, project: Path, prompt: str, *calls: tuple[str, dict]) -> dict:
    """The last request of the session, which holds all that the model was shown."""
    model.calls, model.requests = list(calls), []
    allowed = ",".join(["Bash", *(name for name, _ in calls)])
    run("claude", "--print", prompt, "--allowedTools", allowed, cwd=project)
    return model.requests[-1]


def storing_tools(request: dict) -> list[str]:
    return [tool["name"] for tool in request["tools"] if tool["name"].endswith("store_memory")]


def check(model: ThreadingHTTPServer, scratch: Path) -> None:
    clone, project = scratch / "a clone", scratch / "shop"
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    run("git", "init", project, cwd=scratch)
    run("claude", "plugin", "validate", clone, cwd=project)
    run("claude", "plugin", "marketplace", "add", clone, cwd=project)
    run("claude", "plugin", "install", "keepwell@keepwell", cwd=project)
    # The first start installs the dependencies, which on a slow line outlasts a hook's time.
    run("uv", "run", "--script", clone / "plugin" / "launch.py", "--version", cwd=project)

    store = "mcp__plugin_keepwell_keepwell__store_memory", {"content": FACT, "topic": "deploys", "pinned": True}
    first = session(model, project, "Note how we deploy the shop", ("Skill", {"skill": "keepwell:memory"}), store)
    assert storing_tools(first) == [store[0]]
    assert FACT in run(*KEEPWELL, "list", "--project", project, cwd=project), first["messages"][-1]
    assert "What belongs in CLAUDE.md instead" in json.dumps(first)
    second = session(model, project, "Tidy the changelog for the spring", FAILS, WORKS)
    assert json.dumps(second).count(FACT) == 1, second["messages"]

    run(*KEEPWELL, "install", "claude-code", "--hooks", cwd=project)
    both = session(model, project, "Rename the basket page to cart", FAILS)
    assert storing_tools(both) == ["mcp__keepwell__store_memory"], storing_tools(both)
    for text in (FACT, WORKS[1]["command"], "Tidy the changelog"):
        assert json.dumps(both).count(text) == 1, (text, both["messages"])
    exported = run(*KEEPWELL, "export", "--all-namespaces", cwd=project)
    kept = [json.loads(line)["content"] for line in exported.splitlines()]
    for text in (FACT, "Tidy the changelog for the spring", "Rename the basket page to cart"):
        assert kept.count(text) == 1, kept
    print("The plugin serves, recalls and captures; beside `keepwell install --hooks`, each only once.")


def main() -> None:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name,
        ThreadingHTTPServer(("127.0.0.1", 0), Model) as model,
    ):
        threading.Thread(target=model.serve_forever, daemon=True).start()
        # Only the downloads are shared with the real home folder.
        os.environ["UV_CACHE_DIR"] = run("uv", "cache", "dir", cwd=ROOT).strip()
        os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
        for variable in [v for v in os.environ if v.startswith(("KEEPWELL_", "CLAUDE", "ANTHROPIC_", "XDG_"))]:
            del os.environ[variable]
        os.environ.update(dict.fromkeys(QUIET, "1"), HOME=name, MCP_TIMEOUT="500000", ENABLE_TOOL_SEARCH="false")
        os.environ.update(ANTHROPIC_BASE_URL=f"http://127.0.0.1:{model.server_port}", ANTHROPIC_API_KEY="scripted")
        check(model, Path(name))


if __name__ == "__main__":
    main()
