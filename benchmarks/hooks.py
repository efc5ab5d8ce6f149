"""Replays one project's Claude Code transcripts through the hooks, or times the hook as a process.

python benchmarks/hooks.py FOLDER [--skip N] [--first N] [--told FILE] [--labels FILE]
python benchmarks/hooks.py --speed

`--told` writes each line that the hooks told, with its cause, as JSON Lines. To label a line, read it beside what the
session then did, and add "label": "useful", "noise" or "misleading". `--labels` counts the labels in such a file.
No model runs, so no fact is stored, and only what comes from the transcripts is told.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import keepwell
from keepwell import projects
from keepwell.hooks import channel, clients, handling
from keepwell.importing.transcripts.claude_code import ClaudeCode
from keepwell.importing.transcripts.reader import objects_in, text_of_result
from keepwell.providers.local import LocalEmbedder

_KEEPWELL = [sys.executable, "-m", "keepwell"]
_RUNS = 9


class Step(NamedTuple):
    at: str
    session: str
    name: str
    # The lines of the transcript that were written by then.
    lines: list[str]
    fields: dict[str, Any]


def steps_of(path: Path, seen: set[str]) -> Iterator[Step]:
    """The events that a session would have sent. A resumed one repeats the lines in `seen`."""
    lines, reader, at = path.read_text(encoding="utf-8").splitlines(keepends=True), ClaudeCode(), ""
    for number, entry in enumerate(map(json.loads, lines)):
        said = len(reader.turns)
        reader.take(entry, number)
        if entry.get("uuid") in seen or entry.get("isSidechain") or "message" not in entry:
            continue
        seen.add(entry.get("uuid", ""))
        results = [block for block in objects_in(entry["message"].get("content")) if "tool_use_id" in block]
        if len(reader.turns) > said and reader.turns[-1].role == "user" and not results:
            yield Step(at or entry["timestamp"], path.stem, "Stop" if at else "SessionStart", lines[:number], {})
            at = max(at, entry["timestamp"])
            yield Step(at, path.stem, "UserPromptSubmit", lines[:number], {"prompt": reader.turns[-1].content})
        at = at and max(at, entry["timestamp"])
        for result in results:
            call = reader.calls.get(result["tool_use_id"])
            if at and call and call.command and call.succeeded is False:
                fields = {"tool_input": {"command": call.command}, "error": text_of_result(result["content"])}
                yield Step(at, path.stem, "PostToolUseFailure", lines[:number], fields)
    if at:
        yield Step(at, path.stem, "SessionEnd", lines, {})


def edited_in(lines: list[str]) -> set[str]:
    reader = ClaudeCode()
    for number, line in enumerate(lines):
        reader.take(json.loads(line), number)
    return reader.edited


def started_at(path: Path) -> str:
    return next((step.at for step in steps_of(path, set())), "")


async def replay(folder: Path, scratch: Path, skip: int, first: int | None) -> list[dict[str, Any]]:
    """The events that can tell something, with what they told. The first `skip` sessions run, and do not count."""
    paths = sorted(filter(started_at, folder.glob("*.jsonl")), key=started_at)[:first]
    seen, edited, records = set[str](), set[str](), []
    steps = sorted((step for path in paths for step in steps_of(path, seen)), key=lambda step: step.at)
    counted = {path.stem for path in paths[skip:]}
    async with keepwell.open(namespace=projects.namespace_of(scratch)) as memory:
        for step in steps:
            transcript = scratch / f"{step.session}.jsonl"
            transcript.write_text("".join(step.lines), encoding="utf-8")
            fields = {"hook_event_name": step.name, "session_id": step.session, "transcript_path": str(transcript)}
            event = clients.parse(json.dumps(fields | step.fields).encode(), {}, str(scratch))
            stdout = event and (await handling.handle(memory, event)).stdout
            told = json.loads(stdout)["hookSpecificOutput"]["additionalContext"] if stdout else ""
            if step.name in ("Stop", "SessionEnd"):
                edited |= edited_in(step.lines)
                await memory.engine.fill(memory.resolve_namespace(None))
            elif step.session in counted:
                cause = step.fields.get("prompt") or step.fields.get("error", "")
                record = {"session": step.session, "at": step.at, "event": step.name, "cause": cause[:400]}
                records.append(record | {"told": told, "names_file": any(name in told for name in edited)})
    return records


def report(records: list[dict[str, Any]]) -> None:
    starts, prompts, failures = (
        [record for record in records if record["event"] == name]
        for name in ("SessionStart", "UserPromptSubmit", "PostToolUseFailure")
    )
    print(f"Prompts that get a line: {share(sum(bool(each['told']) for each in prompts), len(prompts))}")
    print(f"Failures that get a line: {share(sum(bool(each['told']) for each in failures), len(failures))}")
    print(f"Starts that name a file edited earlier: {share(sum(each['names_file'] for each in starts), len(starts))}")
    print(
        f"Tokens at a start, at four characters each: {sum(len(each['told']) for each in starts) / 4 / len(starts):.0f}"
    )


def lines_told(records: list[dict[str, Any]]) -> Iterator[dict[str, str]]:
    for record in records:
        for line in record["told"].splitlines():
            if line.startswith("- "):
                yield {name: record[name] for name in ("session", "at", "event", "cause")} | {"line": line}


def report_labels(path: Path) -> None:
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    later = Counter(line["label"] for line in lines if line["event"] != "SessionStart")
    print(f"Lines that mislead: {share(sum(line['label'] == 'misleading' for line in lines), len(lines))}")
    print(f"Lines told on a prompt or a failure that are useful: {share(later['useful'], later.total())}")


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / max(total, 1):.0%})"


def turn(number: int) -> str:
    """One made-up turn of a transcript, with an edit."""
    edit = {"type": "tool_use", "id": f"call{number}", "name": "Edit", "input": {"file_path": f"src/m{number % 40}.py"}}
    contents = (
        ("user", f"Why does step {number} of the nightly export fail?"),
        ("assistant", [{"type": "text", "text": f"Looking at step {number}."}, edit]),
        ("user", [{"type": "tool_result", "tool_use_id": f"call{number}", "content": "ok " * 300}]),
        ("assistant", f"Step {number} read the date in the wrong zone, so I changed it to UTC."),
    )
    entries = (
        {"type": role, "uuid": f"{number}-{place}", "message": {"role": role, "content": content}}
        for place, (role, content) in enumerate(contents)
    )
    return "".join(f"{json.dumps(entry)}\n" for entry in entries)


def milliseconds(scratch: Path, name: str, session: str, **fields: object) -> float:
    transcript = str(scratch / f"{session}.jsonl")
    event = {"hook_event_name": name, "session_id": session, "cwd": str(scratch), "transcript_path": transcript}
    started = time.perf_counter()
    subprocess.run([*_KEEPWELL, "hook"], input=json.dumps(event | fields).encode(), capture_output=True, check=True)
    return 1_000 * (time.perf_counter() - started)


def time_hooks(scratch: Path, numbers: Iterator[int]) -> dict[str, float]:
    def one_more_turn(session: str) -> float:
        with (scratch / f"{session}.jsonl").open("a") as file:
            file.write(turn(next(numbers)))
        time.sleep(0.3)  # A server embeds the last turn while a person reads.
        return milliseconds(scratch, "Stop", session)

    failed = {"tool_input": {"command": "make"}, "error": "Exit code 2\nmake: No rule to make target"}
    runs = {
        "start": lambda: milliseconds(scratch, "SessionStart", f"new{next(numbers)}"),
        "prompt": lambda: milliseconds(scratch, "UserPromptSubmit", "new", prompt="Why does the export fail?"),
        "failure": lambda: milliseconds(scratch, "PostToolUseFailure", "new", **failed),
        "one more turn after 10": lambda: one_more_turn("short"),
        "one more turn after 1,000": lambda: one_more_turn("long"),
    }
    return {name: median(run() for _ in range(_RUNS)) for name, run in runs.items()}


def speed(scratch: Path) -> None:
    numbers = iter(range(10**6))
    for session, count in (("short", 10), ("long", 1_000)):
        (scratch / f"{session}.jsonl").write_text("".join(turn(next(numbers)) for _ in range(count)))
        milliseconds(scratch, "Stop", session)
    alone = time_hooks(scratch, numbers)
    subprocess.run([*_KEEPWELL, "reindex", "--project", scratch], capture_output=True, check=True)
    with subprocess.Popen([*_KEEPWELL, "serve"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        while server.poll() is None and not list(Path(channel.folder() or "").glob(f"{channel.prefix()}*")):
            time.sleep(0.1)
        time.sleep(5)  # It loads its model.
        beside = time_hooks(scratch, numbers)
    for name, taken in alone.items():
        print(f"{name}: {taken:.0f} ms alone, {beside[name]:.0f} ms beside a server")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="one project's transcripts")
    parser.add_argument("--skip", type=int, default=0, help="replay this many sessions without counting them")
    parser.add_argument("--first", type=int, help="replay only this many sessions")
    parser.add_argument("--told", type=Path)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    if not (options.folder or options.labels or options.speed):
        parser.error("give a folder of transcripts, --labels or --speed")
    if options.labels:
        report_labels(options.labels)
        return
    LocalEmbedder(lambda: None)  # Downloads the model, if it is not there.
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        os.environ.update(XDG_DATA_HOME=name, XDG_CONFIG_HOME=name, KEEPWELL_STORE=str(scratch / "memory.db"))
        if options.speed:
            speed(scratch)
            return
        records = asyncio.run(replay(options.folder, scratch, options.skip, options.first))
    report(records)
    if options.told:
        options.told.write_text("".join(f"{json.dumps(line)}\n" for line in lines_told(records)))


if __name__ == "__main__":
    main()
