"""Which of the user's own memories may enter a work project. What is not known to be about work stays out."""

import re

from keepwell import text
from keepwell.model import Record

_WORK = frozenset(
    """agent answer api assistant aws backend bash biome branch bug cargo changelog ci claude cli code codebase coding
    comment commit compiler css database debug debugger dependencies dependency deploy developer diff django docker
    docstring documentation editor emacs emoji engineer eslint explanation formatter framework frontend function git
    github gitlab golang html ide indent indentation java javascript jest json kotlin kubernetes lint linter linux
    macos makefile markdown merge mypy neovim npm php pip pnpm postgres postgresql pr prettier programmer programming
    pytest python readme rebase refactor refactoring replies reply repo repository response ruff rust script
    semicolon software sql sqlite tab tdd terminal terraform test testing typescript ubuntu uv variable vim vitest
    vscode yaml yarn zsh""".split()  # noqa: SIM905
)
_WORK_PHRASE = re.compile(r"\b(?:pull request|type hint|vs code|\w+_case|camelcase|\d spaces)|c\+\+|c#|`", re.I)
_PRIVATE = re.compile(
    r"\b(?:health|medic|doctor|dentist|therap|psych|diagnos[ei]d|allerg|asthma|diabet|cancer|depress|anxi|adhd|autis"
    r"|pregnan|surger|hospital|clinic|blood|symptom|prescri|illness|sick|disease|disorder|migraine|biopsy|covid|fertil"
    r"|sober|rehab|famil(?:y|ies)|wife|husband|spouse|partner|[a-z]+friend|daughter|mother|father|parent|sister|brother"
    r"|sibling|child|baby|grand[mpfs]|divorc|marri|wedding|funeral|custody|salar|income|earn|debt|loan|mortgage|saving"
    r"|bank|pension|inherit(?:ed|ance)|invest(?!ig)|financ|money|bonus|resign|passw|passport|religio|church|lawyer)"
    r"|\b(?:sons?|kids?|mum|mom|dad|rent|tax|taxes|owes?|paid|pay|pin|mg|ill|hiv|driving|euros?|dollars?)\b|[$€£]\d",
    re.IGNORECASE,
)
_ABOUT_ONESELF = frozenset({"i", "me", "my", "mine", "myself"})
# So close that the prompt must be about this very memory.
_UNMISTAKABLE = 0.6


def is_private(record: Record) -> bool:
    """Whether it speaks of health, family, money or the like."""
    return bool(_PRIVATE.search(_all_text(record)))


def bears_on_work(record: Record) -> bool:
    return not record.role and _is_about_work(_all_text(record)) and not is_private(record)


def is_asked_for(record: Record, prompt: str, closeness: float) -> bool:
    """Whether a prompt that is close to a personal memory means it, and does not only share its words."""
    is_personal = not _ABOUT_ONESELF.isdisjoint(text.words(prompt))
    signs = [is_personal, not _is_about_work(prompt), closeness >= _UNMISTAKABLE]
    if is_private(record):
        return sum(signs) >= 2 and ("?" in prompt or is_personal)
    return signs[2] or (signs[1] and (is_personal or "?" in prompt))


def _is_about_work(passage: str) -> bool:
    words = text.words(passage)
    return any(word in _WORK or word.removesuffix("s") in _WORK for word in words) or bool(_WORK_PHRASE.search(passage))


def _all_text(record: Record) -> str:
    return " ".join([record.content, record.topic or "", record.category or "", *record.cues, *record.tags])
