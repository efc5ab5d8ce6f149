"""Repositories, transcripts and hook events, as Claude Code makes them."""

import json
import os
import re
import shutil
import subprocess

from support import environment, quick_keepwell

import keepwell
from keepwell import projects
from keepwell.hooks import clients
from keepwell.hooks.handling import Invocation, handle_alone


def git(folder, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *identity, "-C", str(folder), *map(str, args)], check=True, capture_output=True)


def repository(folder):
    folder.mkdir(parents=True)
    # There is no git under Wine, and Keepwell only reads its files.
    if not shutil.which("git"):
        (folder / ".git").mkdir()
        (folder / ".git" / "HEAD").write_bytes(b"ref: refs/heads/main\n")
        return folder
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Start")
    return folder


def line(role, content, number, **fields):
    timestamp = f"2026-01-01T{10 + number // 3600}:{number // 60 % 60:02}:{number % 60:02}.000Z"
    message = {"role": role, "content": content}
    return {"type": role, "uuid": f"u{number}", "sessionId": "s1", "timestamp": timestamp, "message": message} | fields


def conversation(*said):
    """The user and the assistant take turns."""
    return [line(("user", "assistant")[number % 2], content, number) for number, content in enumerate(said)]


def write(path, lines):
    path.write_text("".join(f"{json.dumps(entry, ensure_ascii=False)}\n" for entry in lines), encoding="utf-8")
    return path


def event(name, folder, transcript=None, session="s1", **fields):
    known = {"hook_event_name": name, "session_id": session, "cwd": str(folder)}
    known["transcript_path"] = str(transcript or folder / "absent.jsonl")
    return json.dumps(known | fields, ensure_ascii=False).encode(errors="backslashreplace")


async def fire(*args, **fields):
    """Handle an event in this process, and return the context."""
    stdout = await send(event(*args, **fields))
    return stdout and context_in(stdout)


async def send(data, **options):
    """Handle any client's event in this process, and return what the hook prints."""
    parsed = clients.parse(data if isinstance(data, bytes) else json.dumps(data).encode(), os.environ, ".")
    if parsed is None:
        return ""
    return (await handle_alone(parsed, Invocation(os.environ, ".", **options))).stdout


async def ask(folder, prompt, transcript=None, session="s2"):
    return await fire("UserPromptSubmit", folder, transcript, session, prompt=prompt)


def run_hook(data, *args, command=None, cwd=None, **settings):
    """A real process, which must exit with 0. Returns its stdout and its stderr."""
    done = subprocess.run(
        [*(command or [*quick_keepwell(), "hook"]), *args],
        input=data,
        capture_output=True,
        env=environment(**settings),
        cwd=cwd,
        timeout=90,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(), done.stderr.decode()


def context_in(stdout):
    return json.loads(stdout)["hookSpecificOutput"]["additionalContext"]


def open_project(folder):
    return keepwell.open(namespace=projects.namespace_of(folder))


async def kept(folder):
    async with open_project(folder) as memory:
        found = (await memory.search_memory(limit=1_000, order="oldest", whole=True))["results"]
        return [hit["content"] for hit in found if hit.get("category") not in ("session_summary", "command_failure")]


async def remember(*facts, folder=None):
    """In the project, or else globally and marked for hooks to tell."""
    async with open_project(folder) if folder else keepwell.open() as memory:
        return [(await memory.store_memory(fact, tags=None if folder else ["coding"]))["id"] for fact in facts]


def told(context):
    """The lines, without their dates and ids."""
    return re.findall(r"^- \S+ (.*) \[\w+\]$", context, re.MULTILINE)


def run(command, output="", *, fails=False):
    return "Bash", {"command": command}, f"Exit code 1\n{output}" if fails else output, fails


def edit(path):
    return "Edit", {"file_path": str(path)}, "Updated.", False


def session_lines(folder, session, steps, day=1):
    """A step is a tool call, or what was said. The user's words start with >."""
    lines = []

    def add(role, content):
        fields = {"uuid": f"{session}-{len(lines)}", "sessionId": session, "cwd": str(folder), "gitBranch": "glaze"}
        entry = line(role, content, len(lines), **fields)
        lines.append(entry | {"timestamp": entry["timestamp"].replace("01T", f"{day:02}T")})

    for step in steps:
        if isinstance(step, str):
            add("user" if step.startswith(">") else "assistant", step.removeprefix(">"))
        else:
            id, (tool, arguments, output, fails) = f"{session}-call{len(lines)}", step
            add("assistant", [{"type": "tool_use", "id": id, "name": tool, "input": arguments}])
            add("user", [{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": fails}])
    return lines


async def play(folder, day, *steps, **options):
    """Capture a whole session, called after its day in January. Returns its transcript."""
    path = write(folder.parent / f"day{day}.jsonl", session_lines(folder, f"day{day}", steps, day))
    await send(event("Stop", folder, path, f"day{day}"), **options)
    return path
