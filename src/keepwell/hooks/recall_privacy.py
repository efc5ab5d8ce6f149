"""Which of the user's own memories may enter a work project. What is not known to be about work stays out."""

import re

from keepwell import lazy, projects, text
from keepwell.model import Record

_WORK = frozenset(
    """agent annotation answer api assistant async aws backend bash bazel biome branch bug cargo changelog ci
    classes claude cli code codebase coding comment commit compiler composition css database debug debugger
    dependencies dependency deploy developer diff django docker docs docstring documentation dotfiles editor
    emacs emoji engineer enum eslint explanation fastapi formatter framework frontend function functional git
    github gitlab golang gradle html ide immutable indent indentation java javascript jest jetbrains json
    kotlin kubernetes lint linter linux logging macos makefile markdown maven merge mock module mypy naming
    neovim nested npm oop orm php pip pnpm postgres postgresql pr prettier programmer programming pycharm
    pytest python readme rebase refactor refactored refactoring regex replies reply repo repository response
    ruff rust schema script semicolon software sql sqlite svelte tab tailwind tdd terminal terraform test
    testing tmux typescript ubuntu uv variable verbose vim vitest vscode vue webpack yaml yarn zsh""".split()  # noqa: SIM905
)
_WORK_PHRASE = lazy.pattern(r"\b(?:pull request|type hint|vs code|\w+_case|camelcase|\d spaces)|c\+\+|c#|`", re.I)
_PRIVATE = lazy.pattern(
    r"\b(?:health|medic|doctor|dentist|therap|psych|diagnos[ei]d|allerg|asthma|diabet|cancer|depress|anxi|adhd|autis"
    r"|pregnan|surger|hospital|clinic|blood|symptom|prescri|illness|sick|disease|disorder|migraine|biopsy|covid|fertil"
    r"|sober|rehab|famil(?:y|ies)|wife|husband|spouse|partner|[a-z]+friend|daughter|mother|father|parent|sister|brother"
    r"|sibling|child(?! process)|baby|grand[mpfs]|divorc|marri|wedding|funeral|custody|salar|income|earn"
    r"|debt|loan|mortgage|saving|bank|pension|inherited|invest(?!ig)|financ|money|bonus|resign|passw|passport|religio"
    r"|church|lawyer|pains?\b|strain|injur|headache|insomnia|burn.?out|disability|dyslex|code\b.{0,30}\d{4})"
    r"|\b(?:sons?|kids?|mum|mom|dad|rent|tax|taxes|owes?|paid|pay|pin|mg|ill|hiv|driving|euros?|dollars?)\b|[$€£]\d",
    re.IGNORECASE,
)
_ABOUT_ONESELF = frozenset({"i", "me", "my", "mine", "myself"})
# So close that the prompt must be about this very memory.
_UNMISTAKABLE = 0.6


def is_private(record: Record) -> bool:
    """Whether it speaks of health, family, money or the like."""
    return bool(_PRIVATE.search(_all_text(record)))


def is_out_of_place(record: Record, namespace: str) -> bool:
    """Whether it is private, in a namespace that serves for work and for everything else."""
    if projects.plain_name(namespace) or not is_private(record):
        return False
    # A team's namespace may well speak of a health check or a loan.
    return namespace == "default" or not {"user", *_ABOUT_ONESELF}.isdisjoint(text.words(record.content))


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
