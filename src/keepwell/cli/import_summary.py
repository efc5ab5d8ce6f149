"""What `keepwell import` says when it is done: what happened, and what to do next."""

from collections.abc import Iterator, Mapping

from keepwell import text
from keepwell.results import Imported

_LINES_NAMED = 20
_NAMESPACES_NAMED = 5


def text_of(result: Imported) -> str:
    """A line for each thing that the user should know."""
    return "\n".join(filter(None, [*_what_happened(result), *_left(result), result.get("notice"), *_next(result)]))


def _what_happened(result: Imported) -> Iterator[str]:
    verb = "Would import" if result["dry_run"] else "Imported"
    counts = f"{result['updated']:,} updated, {result['duplicates']:,} already there, {result['skipped']:,} skipped"
    yield f"{verb} {result['imported']:,} ({result['format']}); {counts}."
    if result["superseded"]:
        yield f"Changed lines that supersede their old version: {result['superseded']:,}."
    if result["credentials"]:
        yield f"Credentials removed: {result['credentials']:,}."
    if result["passed_over"]:
        yield f"Passed over: {_listed(result['passed_over'])}."


def _left(result: Imported) -> Iterator[str]:
    left = result["left"]
    if left:
        yield "These lines have left their files, and are remembered until you `keepwell delete ID`:"
    for line in left[:_LINES_NAMED]:
        yield f"  {line['id']}  {line['file']}  {text.shorten(' '.join(line['content'].split()), 160)}"
    if left[_LINES_NAMED:]:
        yield f"  and {len(left) - _LINES_NAMED:,} more, which --json lists"


def _next(result: Imported) -> Iterator[str]:
    checkpoints = result["checkpoints"]
    for namespace in list(checkpoints)[:_NAMESPACES_NAMED]:
        option, found = f'--namespace "{namespace}"', result.get("review", {}).get(namespace)
        if found:
            yield f"Review found: {_listed(found)}. To see them: keepwell review {option}"
        elif found is not None:
            yield f"`keepwell review {option}` finds nothing to mend."
        yield f"To take it back: keepwell checkpoint restore {result['undo'][namespace]} {option}"
    if len(checkpoints) > _NAMESPACES_NAMED:
        more = len(checkpoints) - _NAMESPACES_NAMED
        yield f"{more:,} more namespaces have changed; --json lists the undo token of each."


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{what} ({count:,})" for what, count in counts.items())
