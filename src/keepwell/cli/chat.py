"""`keepwell chat`. Replies go to standard output, and everything about them to standard error."""

import asyncio
import dataclasses
import io
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

import keepwell
from keepwell import controls
from keepwell.agent.turn import Event
from keepwell.cli import common, output
from keepwell.cli.common import Args, Parser
from keepwell.config import load_settings
from keepwell.errors import InvalidInput, KeepwellError
from keepwell.language.text import shorten
from keepwell.prompts import instructions

if TYPE_CHECKING:
    from keepwell.agent.loop import Agent

_HELP = """\
/memory help     the commands on memory
/recalled        everything that was recalled for the last message
/new             empty the conversation's history; memories stay
/exit            leave, as does Ctrl-D
Ctrl-C stops an answer. A line that ends with \\ goes on in the next."""
_RECALLS_SHOWN = 3


class _Terminal:
    def __init__(self, *, streams: bool) -> None:
        self.recalled: list[str] = []
        self._streams, self._is_mid_line = streams, False
        self._is_interactive = sys.stdin.isatty() and sys.stdout.isatty()
        if self._is_interactive:
            with suppress(ImportError):  # Windows edits lines by itself.
                import_module("readline")
        elif isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
            sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")

    def start_turn(self) -> None:
        self.recalled = []

    def show(self, event: Event, text: str) -> None:
        if event == "recalled":
            self.recalled.append(text)
            if len(self.recalled) <= _RECALLS_SHOWN:
                self.note(f"recalled: {shorten(text, 160)}")
            elif len(self.recalled) == _RECALLS_SHOWN + 1:
                self.note("recalled: more, which /recalled lists")
        elif event == "answered":
            self.end_line()
        elif event != "text":
            self.note(f"{event}: {text}")
        elif self._streams:
            print(controls.escaped(text), end="", flush=True)
            self._is_mid_line = not text.endswith("\n")

    def note(self, text: str) -> None:
        # Piped replies stay whole; only on a screen would a note run into one.
        if sys.stdout.isatty():
            self.end_line()
        output.say(f"  {' '.join(text.split())}")

    def end_line(self) -> None:
        if self._is_mid_line:
            print(flush=True)
        self._is_mid_line = False

    def read(self) -> str | None:
        """The next message, or None when the user leaves."""
        self.end_line()
        try:
            lines = [input("\n> " if self._is_interactive else "")]
            while self._is_interactive and lines[-1].endswith("\\"):
                lines[-1:] = [lines[-1][:-1], input("  ")]
        except (EOFError, KeyboardInterrupt):
            self._is_mid_line = self._is_interactive
            return None
        return "\n".join(lines).strip()

    def confirm(self, question: str) -> bool:
        self.note(f"{question} [y/N]")
        with common.interruptible(), suppress(EOFError, KeyboardInterrupt):
            return input().strip().lower() in ("y", "yes")
        return False


def configure_chat(parser: Parser) -> None:
    parser.add_argument("-m", "--message", type=common.text_or_stdin, help="run one turn; - reads standard input")
    parser.add_argument("--model", help="the model's name; KEEPWELL_LLM_MODEL by default")
    parser.add_argument("--base-url", metavar="URL", help="the model's endpoint; OPENAI_BASE_URL by default")
    parser.add_argument("--session", metavar="NAME", help="keep the conversation under this name, and resume it")
    parser.add_argument("--name", default="assistant", help="the author of what it stores")
    parser.add_argument(
        "--instructions", metavar="TEXT", default=instructions.ROLE, help="the start of the system prompt"
    )
    parser.add_argument("--url", help="a running memory server's /mcp or /sse; without it, one is started")
    parser.add_argument("--token", help="for that server; KEEPWELL_TOKEN by default, which other users cannot see")
    parser.add_argument("--max-steps", type=int, default=8, metavar="N", help="rounds of tool calls in a turn; 8")
    parser.add_argument("--max-messages", type=int, default=40, metavar="N", help="messages kept as history; 40")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="to wait for the model; 120")
    parser.add_argument("--yes", action="store_true", help="do not ask before an erase or a clear")
    common.add_store_options(parser)


def run_chat(args: Args) -> None:
    if args.json and args.message is None:
        raise InvalidInput("--json needs --message.")
    terminal = _Terminal(streams=not args.json)
    agent = _agent(args, terminal)
    # The loop runs for one line at a time. So Ctrl-C cancels just that turn, and input() keeps its line editing.
    with asyncio.Runner() as runner:
        runner.run(agent.__aenter__())
        try:
            if args.message is None:
                _converse(runner, agent, terminal)
            else:
                runner.run(_respond(agent, terminal, args.message, as_json=args.json))
        finally:
            terminal.end_line()
            runner.run(agent.__aexit__())


def _agent(args: Args, terminal: _Terminal) -> "Agent":
    settings = load_settings(namespace=args.namespace)
    passed_on = "model base_url session store url token max_steps max_messages timeout"
    return keepwell.Agent(
        args.name,
        args.instructions,
        # Unless one was chosen here, the server's or the token's default applies.
        namespace=settings.namespace if "namespace" in settings.model_fields_set else "",
        confirm=lambda question: args.yes or terminal.confirm(question),
        on_event=terminal.show,
        **{name: getattr(args, name) for name in passed_on.split()},
    )


def _converse(runner: asyncio.Runner, agent: "Agent", terminal: _Terminal) -> None:
    resumed = f" Resumed {agent.session} with {len(agent.history)} messages." if agent.history else ""
    terminal.note(f"Keepwell chat.{resumed} /help lists the commands.")
    for toolset, tool in (("sessions", "save_session"), ("admin", "clear_memory")):
        if not agent.has_tool(tool):
            terminal.note(f"warning: The server lacks the {toolset} toolset, so some /memory commands will not work.")
    while (line := terminal.read()) not in (None, "/exit", "/quit"):
        try:
            if line:
                runner.run(_respond(agent, terminal, line))
        except KeepwellError as error:
            terminal.note(f"error: {error}")
        except KeyboardInterrupt:
            terminal.note("Stopped. What was stored stays; /exit leaves.")


async def _respond(agent: "Agent", terminal: _Terminal, line: str, *, as_json: bool = False) -> None:
    word = "".join(line.lower().split()[:1])
    # A message may well start with a path.
    if not (word.startswith("/") and word[1:].isalpha()):
        terminal.start_turn()
        turn = await agent.ask(line)
        if as_json:
            output.show({"status": "ok", **dataclasses.asdict(turn)}, "", as_json=True)
        return
    if word == "/memory":
        text = await agent.command(line)
    elif word == "/new":
        agent.history, text = [], "The history is empty."
    elif word == "/recalled":
        text = "\n".join(terminal.recalled) or "Nothing was recalled."
    elif word == "/help":
        text = _HELP
    else:
        raise InvalidInput(f"There is no command {shorten(word, 40)}; /help lists them.")
    output.show({"status": "ok", "text": text}, text, as_json=as_json)
    sys.stdout.flush()
