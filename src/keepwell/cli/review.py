"""`keepwell review`."""

import sys

from keepwell.cli import common, output
from keepwell.cli.common import Args, Parser
from keepwell.prompts import replies
from keepwell.results import NOTHING_TO_UNDO, Finding


def configure_review(parser: Parser) -> None:
    parser.add_argument("--apply", action="store_true", help="ask about each finding; one undo takes back all")
    common.add_store_options(parser)


async def run_review(args: Args) -> None:
    async with common.open_memory(args) as memory:
        reviewed = await memory.review_memory(whole=True)
        if not args.apply or not reviewed.get("findings"):
            output.show(reviewed, replies.render("review_memory", reviewed), as_json=args.json)
            return
        chosen = _ask_about(reviewed["findings"])
        if not chosen:
            output.show({"status": "ok", "settled": 0, "undo": NOTHING_TO_UNDO}, "Nothing changed.", as_json=args.json)
            return
        settled = await memory.settle_findings(chosen)
    output.show(settled, replies.render("settle_findings", settled), as_json=args.json)


def _ask_about(findings: list[Finding]) -> list[Finding]:
    chosen: list[Finding] = []
    for place, finding in enumerate(findings):
        question = f"{replies.finding_lines(finding)}\nSettle it? [y]es, [N]o, [a]ll the rest, [q]uit: "
        print(output.printable(question), end="", file=sys.stderr, flush=True)
        # The end of the input is no consent.
        answer = (sys.stdin.readline() or "q").strip().lower()
        if answer in ("a", "all"):
            return chosen + findings[place:]
        if answer in ("q", "quit"):
            break
        if answer in ("y", "yes"):
            chosen.append(finding)
    return chosen
