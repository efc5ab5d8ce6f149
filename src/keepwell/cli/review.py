"""`keepwell review`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from keepwell import times
from keepwell.cli import common, output
from keepwell.cli.common import Args, Parser
from keepwell.errors import ConfigError, InvalidInput, ModelError
from keepwell.prompts import instructions, replies
from keepwell.results import NOTHING_TO_UNDO, Answer, Finding, Settled, add_notice

if TYPE_CHECKING:
    from keepwell.memory import Memory

_SECONDS_FOR_A_BATCH = 300


def configure_review(parser: Parser) -> None:
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--apply", action="store_true", help="ask you each question; one undo takes back all")
    by_model = "have a chat model answer; KEEPWELL_LLM_MODEL by default"
    how.add_argument("--model", nargs="?", const="", metavar="NAME", help=by_model)
    parser.add_argument("--base-url", metavar="URL", help="the model's endpoint; OPENAI_BASE_URL by default")
    parser.add_argument("--dry-run", action="store_true", help="with --model: show its answers and change nothing")
    parser.add_argument("--yes", action="store_true", help="with --model: do not ask before sending memories to it")
    common.add_store_options(parser)


async def run_review(args: Args) -> None:
    if args.model is None and (args.dry_run or args.yes or args.base_url):
        raise InvalidInput("--dry-run, --yes and --base-url go with --model.")
    async with common.open_memory(args) as memory:
        reviewed_at = times.show(times.now())
        reviewed = await memory.review_memory(whole=True)
        if not reviewed.get("findings") or not (args.apply or args.model is not None):
            output.show(reviewed, replies.render("review_memory", reviewed), as_json=args.json)
        elif args.apply:
            answers = _ask_user(reviewed["findings"])
            _show(await _settle(memory, answers, reviewed_at), args)
        else:
            await _run_model(memory, reviewed["findings"], reviewed_at, args)


def _ask_user(findings: list[Finding]) -> list[Answer]:
    chosen = []
    for number, finding in enumerate(findings, 1):
        offered = [answer for answer in finding["answers"] if not answer["arguments"].get("erase")]
        keys = {str(key): answer for key, answer in enumerate(offered, 1)}
        choices = "".join(f"\n  [{key}] {answer['label']}" for key, answer in keys.items())
        output.say(f"\n{number} of {len(findings)}. {replies.question_lines(finding)}{choices}")
        reply = None
        while reply not in (*keys, "", "s", "q"):
            # The end of the input is no consent.
            reply = _reply("Type a number, s to skip or q to quit: ", at_end="q")
        if reply == "q":
            break
        if reply in keys:
            chosen.append(keys[reply])
    return chosen


async def _run_model(memory: "Memory", findings: list[Finding], reviewed_at: str, args: Args) -> None:
    from tqdm import tqdm

    from keepwell.agent.model import Model
    from keepwell.facts import judging, review

    name = args.model or memory.settings.llm_model
    if not name:
        raise ConfigError(instructions.NO_MODEL)
    asked = list(filter(judging.is_for_model, findings))
    model = Model(name, args.base_url, None, _SECONDS_FOR_A_BATCH, lambda _, message: output.say(message))
    count = len({id for finding in asked for id in finding["ids"]})
    output.say(f"This sends {count:,} memories, in {len(asked):,} questions, to {name} at {model.location}.")
    if asked and not args.yes and _reply("Go on? [y/N] ", at_end="") not in ("y", "yes"):
        await model.close()
        raise InvalidInput("Nothing was sent or changed; answer y, or pass --yes.")
    answered: list[tuple[Finding, Answer]] = []
    failure: str | None = "It was interrupted."
    bar = tqdm(total=len(asked), unit=" questions", file=sys.stderr)

    def on_batch(batch: Sequence[Finding], answers: list[Answer | None]) -> None:
        answered.extend((finding, answer) for finding, answer in zip(batch, answers, strict=True) if answer)
        bar.update(len(batch))

    try:
        failure = await review.ask_model(model, asked, on_batch)
    finally:
        # Also after Ctrl-C, since the answers so far have been paid for.
        bar.close()
        settled = await _settle(memory, [] if args.dry_run else [answer for _, answer in answered], reviewed_at)
        left = f"{len(findings) - len(answered):,} are left for you: `keepwell review --apply` asks them."
        add_notice(settled, left * (len(answered) < len(findings)))
        _show(settled, args, answered if args.dry_run else None)
        await model.close()
    if failure:
        kept = "" if args.dry_run else " What it had answered is settled; run this again for the rest."
        raise ModelError(f"The model stopped after {bar.n:,} of {len(asked):,} questions. {failure}{kept}")


async def _settle(memory: "Memory", answers: list[Answer], reviewed_at: str) -> Settled:
    if not answers:
        return {"status": "ok", "settled": 0, "undo": NOTHING_TO_UNDO}
    return await memory.settle_findings(answers, reviewed_at=reviewed_at)


def _show(settled: Settled, args: Args, preview: list[tuple[Finding, Answer]] | None = None) -> None:
    if preview is None:
        output.show(settled, replies.render("settle_findings", settled), as_json=args.json)
        return
    lines = [f"{replies.question_lines(finding)}\n  The model says: {answer['label']}." for finding, answer in preview]
    lines += [f"Would settle {len(preview):,}; nothing changed.", settled.get("notice", "")]
    result = {**settled, "dry_run": True, "answers": [answer for _, answer in preview]}
    output.show(result, "\n".join(lines).strip(), as_json=args.json)


def _reply(question: str, at_end: str) -> str:
    output.say(question, end="")
    return (sys.stdin.readline() or at_end).strip().lower()
