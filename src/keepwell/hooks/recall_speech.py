"""What each sentence of a coding conversation does. The cues are English; other text counts as plain statements."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from keepwell import lazy, text

# The user gives rules, sets tasks and asks. The model gives findings, reports what it did, and says what is open.
Kind = Literal["chatter", "progress", "question", "task", "rule", "statement", "finding", "report", "open"]


def _cues(pattern: str) -> re.Pattern[str]:
    return lazy.pattern(rf"(?:{pattern})(?!\w)", re.IGNORECASE)


_CODE_BLOCK = lazy.pattern(r"```.*?(?:```|\Z)", re.DOTALL)
_LIST_MARK = lazy.pattern(r"^\s*(?:[-*+•]|\d+[.)])\s+(?:\[ \]\s+)?")
_HEADING = lazy.pattern(r"#+ .*|\*\*[^*]+\*\*:?|.{0,60}:")
_OPENER = lazy.pattern(
    r"^(?:(?:ok(?:ay)?|great|good|fine|cool|nice|perfect|thanks|right|so|and|also|btw|now|next(?! step)|first|then"
    r"|please|hmm+|alright|yes|no(?=[,.])|wait|actually|but|done|sure)\b[\s,.!:—-]*)+",
    re.IGNORECASE,
)
_PLEASANTRIES = frozenset(
    """absolutely afternoon agreed ahead alright anything anytime awesome brilliant bye certainly cheers continue cool
    course day done else enjoy evening exactly excellent fine glad go good got great happy hello help helps hey hi
    later lgtm look looks lot makes morning need next nice night nope noted now ok okay perfect point problem proceed
    question ready right see sense sorry sounds stop sure thank thanks thx time today tomorrow understood welcome well
    work works yeah yep yes""".split()  # noqa: SIM905
)
_PROGRESS = _cues(
    r"^(?:let me|let's|i(?:'ll| will|'m going to|'m now| need to| want to|'d| would| can)"
    r"|(?:i'm |i am )?(?!(?:no|some|every|any)thing|during|string)[a-z]+ing (?:the|a|it|them|that|this|to|for|on|at|in"
    r"|into|now|through|your|here|tests)(?!.* (?:is|are|was|were|fixe[sd]|ma[kd]es?|causes?|breaks?) )"
    r"|(?:i )?(?:found|see|think i see|got) (?:it|the (?:problem|issue|bug|cause))\W*$|that (?:\w+ )?helps)"
)
_ROUTINE = _cues(
    r"^(?:all |the )?(?:\w+ )?(?:tests?|checks?|build|lint) (?:now |all |still )?(?:pass|succeed)\w*"
    r"|^(?:feel free|here(?:'s| is| are)(?! why.{20}| what.{30})|(?:reproduced|confirmed|fixed)\W*$)|\blet me know"
)
_REPORT = _cues(
    r"^(?:(?:i|we)(?:'ve| have)? (?:also |now |just )?)?(?:[a-z]{2,}[^e\W]ed|wrote|written|made|ran|built|put|set|split"
    r"|read|took|kept|froze|sent)|^\w+ (?:added|removed|updated|created|fixed|deployed|renamed)(?: with| in| to|\W*$)"
)
_TASK = _cues(
    r"^(?:(?:can|could|would|will) you |i (?:want|need|would like|'d like) (?:you )?to |let's )?(?:add|fix|run|make"
    r"|write|create|update|change|rename|remove|delete|refactor|implement|commit|push|open|bump|extract|move|explain"
    r"|show|find|check|look|clean|format|deploy|build|install|give|help|review|try|merge|start|read|tell|list|debug"
    r"|investigate|ship|finish|revert|upgrade|convert|generate|replace|set up|continue)"
)
_QUESTION = _cues(r"^(?:why|how|what|what's|where|which|who|is|are|does|did|can|should|do (?:we|you|i))")
_RULE = _cues(
    r"^(?:always|never|don't|do not|use|keep|avoid|prefer|only|stick)|\b(?:(?:we|you|i) (?:always|never|only|don't use"
    r"|use|prefer|decided|agreed|chose|keep)|must(?:n't)?|should (?:always|never)|from now on|going forward|remember"
    r"|keep in mind|conventions?|rules?:|style:|(?:let's|we'll|we will) (?:go with|use|stick|keep)|decision)|: never"
)
_FOR_GOOD = _cues(r"\b(?:always|never|from now on|going forward|before (?:each|every)|whenever)")
_CAUSE = _cues(
    r"\b(?:because|caused?|causes|due to|comes? from|came from|the (?:real |actual )?(?:reason|culprit|problem|issue"
    r"|bug|fix) (?:is|was)|turn(?:s|ed) out|that's why|which is why|note that|gotcha|caveat|recommend|decided"
    r"|since (?:the|it|they)|must|needs?|requires?|it(?: is|'s| was) the)|, so"
)
_OPEN = _cues(
    r"\b(?:(?:not|n't|no)\b.{0,50}\byet|still (?:to do|needs?|has to|have to|missing|open|fails?|failing)|to-?do"
    r"|(?:is|are)(?: not|n't) (?:implemented|done|finished|written)|remain(?:s|ing)|(?:what's|is|are) left|left to do"
    r"|next steps?|unfinished|outstanding|follow-ups?|(?:i|we) (?:haven't|have not|did not get|didn't get))|n't\b.* yet"
)
_RETRACTION = _cues(
    r"\b(?:(?:was|were|is|got (?:it|that|this)) (?:wrong|mistaken|incorrect)|my (?:mistake|bad|error)|i mis\w+"
    r"|correction|red herring|scratch that|disregard|ignore (?:my|what i)|(?:take|taking) (?:that|it) back|retract\w*"
    r"|rule[sd]? (?:that |it |this )?out|after all|on (?:closer|second) \w+|you(?:'re| are| were) (?:\w+ )?right"
    r"|(?:wasn't|was not|isn't|is not|not) the (?:\w+ )?(?:cause|problem|issue|culprit|reason)|it (?:wasn't|was not)"
    r"|(?:real|actual) (?:cause|problem|issue|culprit|reason)|(?:did not|didn't) (?:help|fix|work)|apolog\w+"
    r"|(?:earlier|previous|first) (?:diagnosis|theory|guess|answer|claim)|i said earlier|earlier i|turn(?:s|ed) out)"
    r"|\b(?:contrary to|(?:what|as) i (?:said|claimed|thought)|(?:wasn't|was not|isn't|is not|'s not) it(?=\W*$|[.,:;])"
    r"|(?:doesn't|does not|didn't|did not) hold|spoke too soon|jumped to|false (?:lead|alarm)|dead end)"
    r"|^(?:actually|wait)"
)
_OBJECTION = _cues(
    r"^\W*(?:(?:hmm+|ok|well|oh)\W+)?(?:no|nope|but|wait|actually|still|not (?:quite|really)|are you sure|really\?"
    r"|scratch that|hold on|i (?:\w+ )?(?:object|disagree|doubt)|i don't think|that(?:'s| is) (?:not|wrong))"
    r"|\b(?:(?:didn't|did not|doesn't|does not) (?:help|fix)|changed my mind|on second thought|after all"
    r"|double.check|(?:check|look|think) again|nothing changed|no (?:difference|change|luck|effect)|are you certain)"
)
_ENDING = lazy.pattern(r"(?<=...)(?:ing|ed|es|[es])$")
_CHOICE = _cues(r"\bwhich\b[^.?!]* you [^.?!]*\?\W*$")
_RECURRENCE = _cues(r"\b(?:still|again|as well|too\W*$|same)")
_CHANGE = _cues(r"\b(?:no longer|any ?more|instead|from now on|(?:is|are|we) now|switch(?:ed|ing)?|changed|replaced)")


# A server reads the same recent messages at every prompt.
_remembered = lru_cache(maxsize=4_096)


class Sentence(NamedTuple):
    kind: Kind
    text: str


@_remembered
def of_user(message: str) -> Sequence[Sentence]:
    return [Sentence(_kind_for_user(sentence), sentence) for _, sentence in _sentences(message)]


@_remembered
def of_model(message: str) -> Sequence[Sentence]:
    return [Sentence(_kind_for_model(sentence, heading), sentence) for heading, sentence in _sentences(message)]


@_remembered
def takes_back(sentence: str) -> bool:
    """Whether the model says that something it said before was wrong."""
    return bool(_RETRACTION.search(_plain(sentence)))


def offers_choice(message: str) -> bool:
    """Whether the model ends by asking which way to go, so that what it said are options and no conclusion."""
    return bool(_CHOICE.search(message[-200:]))


@_remembered
def objects(message: str) -> bool:
    """Whether the user doubts or overrules what came just before."""
    return bool(_OBJECTION.search(_plain(message[:300]))) and not _is_pleasantry(message)


def recurs(message: str) -> bool:
    """Whether the user may be saying that a fault is still there."""
    return bool(_RECURRENCE.search(message[:300]))


def tells_of_change(sentence: str) -> bool:
    return bool(_CHANGE.search(sentence))


@_remembered
def stems(passage: str) -> frozenset[str]:
    """Its words that carry meaning, cut so that most forms of a word agree."""
    words = (word for word in text.content_words(passage) if word not in _PLEASANTRIES)
    return frozenset(_ENDING.sub("", word)[:6] for word in words)


def _sentences(message: str) -> Iterator[tuple[str, str]]:
    """The prose, each sentence with the heading that it stands under."""
    heading, is_listing = "", False
    for line in filter(None, map(str.strip, _CODE_BLOCK.sub("", message).splitlines())):
        is_item = bool(_LIST_MARK.match(line))
        if _HEADING.fullmatch(line) and not is_item:
            heading, is_listing = line, False
        elif not line.startswith("|"):
            if is_listing and not is_item:
                heading = ""
            is_listing = is_item
            for sentence in text.sentences(_LIST_MARK.sub("", line).replace("**", "")):
                yield heading, sentence


def _kind_for_user(sentence: str) -> Kind:
    body = _OPENER.sub("", _plain(sentence))
    if _is_pleasantry(sentence):
        return "chatter"
    if sentence.endswith(("?", "？")) or _QUESTION.search(body):
        return "question"
    if _TASK.search(body):
        return "rule" if _FOR_GOOD.search(body) else "task"
    if _RULE.search(body) and len(stems(body)) > 1:
        return "rule"
    return "statement"


def _kind_for_model(sentence: str, heading: str) -> Kind:
    body = _OPENER.sub("", _plain(sentence))
    if _is_pleasantry(sentence) or sentence.endswith(("?", "？")) or _ROUTINE.search(body):
        return "chatter"
    if _OPEN.search(body) or _OPEN.search(_plain(heading)):
        return "open"
    if _PROGRESS.search(body) and "because" not in body:
        return "progress"
    if _CAUSE.search(body) or _CAUSE.search(heading):
        return "finding"
    if _REPORT.search(body):
        return "report"
    return "statement"


def _is_pleasantry(passage: str) -> bool:
    return not stems(passage[:300])


def _plain(passage: str) -> str:
    # Cues stand near the start, and a pasted line can be very long.
    return passage[:1_000].replace("’", "'")
