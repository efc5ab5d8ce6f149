"""Replays coding sessions through the hooks and judges each line that they add; or times the hook as a process.

python benchmarks/hooks.py [PROJECT ...] [--show]
python benchmarks/hooks.py --speed

The sessions in data/coding are model-written and model-labelled. `@session` and `@user` list the subjects that would
help there. `{+subject words}` marks words that are worth knowing on a subject, and `{-subject words}` words that are
outdated once later words on it have been said. A line is useful if it holds marked words of a listed subject.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import keepwell
from keepwell import projects, times
from keepwell.hooks import channel, events, handling
from keepwell.providers.local import LocalEmbedder

_DATA = Path(__file__).parent / "data" / "coding"
_TUNED_ON = ("clinic", "storefront", "tracker")
_HELD_OUT = "notes-app"
_STEP = re.compile(r"^@(\w+) ?(.*?)(?: ?:: (.*?))?\n(?=\n*@|\Z)", re.MULTILINE | re.DOTALL)
_LABEL = re.compile(r"\{([+-])([\w-]+) (.*?)\}")
_KEEPWELL = [sys.executable, "-m", "keepwell"]
_RUNS = 9


class Judge:
    def __init__(self, show: bool) -> None:
        self.counts: Counter[str] = Counter()
        self.told: set[str] = set()
        self._show = show
        # Each marked phrase that has been said, with its subject.
        self._current: dict[str, str] = {}
        self._doomed: set[str] = set()
        self._outdated: set[str] = set()

    def hear(self, labelled: str) -> str:
        """Note the labels, and give the text without them."""
        for sign, subject, phrase in _LABEL.findall(labelled):
            if sign == "+":
                self._outdated |= {old for old in self._doomed if self._current[old] == subject}
            else:
                self._doomed.add(phrase)
            self._current[phrase] = subject
        return _LABEL.sub(r"\3", labelled)

    def judge(self, occasion: str, context: str, subjects: list[str], known: set[str]) -> None:
        """`known` are the subjects on which an earlier session said something."""
        if self._show:
            print(f"\n> {occasion}")
        for line in re.findall(r"^- .*", context, re.MULTILINE):
            held = {subject for phrase, subject in self._current.items() if phrase in line}
            verdict = "useful" if held & set(subjects) else "idle"
            if any(phrase in line for phrase in self._outdated):
                verdict = "outdated"
            else:
                self.told |= held
            self.counts[verdict] += 1
            # The same few preferences open every session, and would flatter the rest.
            if "style" not in held:
                self.counts[f"{verdict} {'at start' if occasion == 'start' else 'at a prompt'}"] += 1
            if self._show:
                print(f"  {verdict:8} {line}")
        wanted = known & set(subjects)
        if occasion != "start":
            self.counts["wanted"] += len(wanted)
            self.counts["given"] += len(wanted & self.told)
            if self._show and wanted - self.told:
                print(f"  missed   {' '.join(wanted - self.told)}")

    def subjects(self) -> set[str]:
        return set(self._current.values())


def steps(name: str) -> list[tuple[str, str, str]]:
    return _STEP.findall((_DATA / f"{name}.txt").read_text(encoding="utf-8"))


async def store_fact(memory: keepwell.Memory, head: str, content: str, namespace: str | None = None) -> None:
    topic, cues, pinned, *_ = (part.strip() for part in f"{head}||".split("|"))
    await memory.store_memory(content, topic=topic, cues=cues.split(", "), pinned=bool(pinned), namespace=namespace)


async def replay(name: str, home: Path, embedder: LocalEmbedder, show: bool) -> Counter[str]:
    judge, folder = Judge(show), home / name
    folder.mkdir()
    settings = {"namespace": projects.namespace_of(folder), "also_read": ["default"]}
    async with keepwell.open(home / f"{name}.db", embedder=embedder, **settings) as memory:

        async def fire(event_name: str, **fields: Any) -> str:
            fields |= {"hook_event_name": event_name, "session_id": transcript.stem, "transcript_path": str(transcript)}
            event = events.parse(json.dumps(fields).encode(), {}, str(folder))
            reply = await handling.handle(memory, event)
            return reply.stdout and json.loads(reply.stdout)["hookSpecificOutput"]["additionalContext"]

        for _, head, content in steps("global"):
            await store_fact(memory, head, judge.hear(content), "default")
        transcript = home / "none.jsonl"
        for number, (kind, head, labelled) in enumerate(steps(name)):
            if kind in ("session", "user"):
                await fire("Stop")
            if kind == "session":
                transcript, known = home / f"{name}-{number}.jsonl", judge.subjects()
                judge.told.clear()
                judge.judge("start", await fire("SessionStart"), head.split(), known)
                continue
            if kind == "user":
                prompt = _LABEL.sub(r"\3", labelled)
                judge.judge(prompt, await fire("UserPromptSubmit", prompt=prompt), head.split(), known)
            if kind == "fact":
                await store_fact(memory, head, judge.hear(labelled))
            else:
                append(transcript, "user" if kind == "user" else "assistant", judge.hear(labelled), number)
    return judge.counts


def append(transcript: Path, role: str, content: str, number: int) -> None:
    line = {"type": role, "uuid": f"m{number}", "sessionId": transcript.stem, "timestamp": times.show(times.now())}
    with transcript.open("a", encoding="utf-8") as file:
        print(json.dumps(line | {"message": {"role": role, "content": content}}), file=file)
    time.sleep(0.002)


async def quality(names: list[str], home: Path, show: bool) -> None:
    embedder = LocalEmbedder(lambda: None)
    counts = {name: await replay(name, home, embedder, show) for name in names}
    counts["all"] = sum(counts.values(), Counter())
    print("| Project | Useful lines | At start, preferences apart | At a prompt | Outdated | Needs met |")
    print("|---" * 6 + "|")
    for name, count in counts.items():
        shares = " | ".join(useful_share(count, when) for when in ("", " at start", " at a prompt"))
        print(f"| {name} | {shares} | {count['outdated']} | {count['given']} of {count['wanted']} |")


def useful_share(count: Counter[str], when: str) -> str:
    useful = count[f"useful{when}"]
    lines = useful + count[f"idle{when}"] + count[f"outdated{when}"]
    return f"{useful} of {lines} ({useful / max(lines, 1):.0%})"


@contextmanager
def running_server() -> Iterator[None]:
    with subprocess.Popen([*_KEEPWELL, "serve"], stdin=subprocess.PIPE):
        while not list(Path(str(channel.folder())).glob(f"{channel.prefix()}*")):
            time.sleep(0.1)
        yield


def speed(home: Path) -> None:
    """The median time of the whole process, alone and beside a server, with one project's sessions in the store."""
    transcript = home / "earlier.jsonl"
    for number, (kind, _, labelled) in enumerate(steps(_TUNED_ON[0])):
        if kind in ("user", "agent"):
            append(transcript, "user" if kind == "user" else "assistant", _LABEL.sub(r"\3", labelled), number)

    def seconds(name: str, run: int) -> float:
        fields = {"hook_event_name": name, "session_id": f"s{run}", "transcript_path": str(transcript)}
        fields |= {"cwd": str(home), "prompt": "Why are reminders sent twice?"}
        started = time.perf_counter()
        subprocess.run([*_KEEPWELL, "hook"], input=json.dumps(fields).encode(), capture_output=True, check=True)
        return time.perf_counter() - started

    def medians(first: int) -> dict[str, float]:
        names = "Stop", "SessionStart", "UserPromptSubmit"
        return {name: median(seconds(name, first + run) for run in range(_RUNS)) for name in names}

    alone = medians(0)
    with running_server():
        medians(_RUNS)
        beside = medians(2 * _RUNS)
    print("| Event | Alone | Beside a server | Ratio |\n|---|---|---|---|")
    for name, time_alone in alone.items():
        print(f"| {name} | {time_alone * 1e3:.0f} ms | {beside[name] * 1e3:.0f} ms | {beside[name] / time_alone:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("projects", nargs="*", default=[*_TUNED_ON, _HELD_OUT])
    parser.add_argument("--show", action="store_true", help="print each line with its verdict")
    parser.add_argument("--speed", action="store_true", help="time the hook instead")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(XDG_DATA_HOME=home, XDG_CONFIG_HOME=home, KEEPWELL_STORE=f"{home}/memory.db")
        if args.speed:
            speed(Path(home))
        else:
            asyncio.run(quality(args.projects, Path(home), args.show))


if __name__ == "__main__":
    main()
