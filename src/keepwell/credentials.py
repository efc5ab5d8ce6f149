"""Finding credentials in text, to remove them before storing or to mask them when shown.

Every pattern is bounded or anchored, so the time taken stays linear in the length of the text.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from keepwell import lazy
from keepwell.language.text import STOP_WORDS

MARK = "[credential removed]"
MASK = "[credential hidden]"
_CONTEXT_CHARS = 4_000
# The fields of results that Keepwell writes itself. Some look random, and a caller needs them whole.
_NOT_TEXT = frozenset(
    """status id ids undo next_cursor memory_type kind tool change occurred_at created_at updated_at at namespace
    namespaces session files backups store path command context sections notice message text
    folder waiting""".split()  # noqa: SIM905
)
_FREE_FORM = ("metadata", "attributes")
# A placeholder for the mark until the last step, so that no pattern matches the mark itself.
_GAP = "\U0010fffd"

# "pin" is also a verb and a part of a chip, so it counts only before a number or in capitals.
_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|_pass|secret|token|credentials?"
    r"|(?<![a-z])(?:pass(?==)|pwd|pw(?=[:=])|(?-i:PIN)|pin(?=\W{1,4}\d{4}))"
    r"|(?:api|access|secret|private|account|auth|license|signing|encryption|master)[ _-]?key|(?-i:_KEY))"
)
# Most texts contain none of these parts of the names, and a test for them is much quicker than the patterns.
_STEMS = ("pass", "pw", "secret", "token", "credential", "key", "bearer")
_PASSWORD_STEMS = ("passw", "passphrase", "passcode", "pw", "login", "credentials")
_PIN = lazy.pattern(r"pin(?<![a-z]pin)(?![a-z])")
_VALUE = r"""(?P<secret>"[^"\n]{1,500}"|'[^'\n]{1,500}'|`[^`\n]{1,500}`|[^\s"'`=]\S*)"""

# What these patterns match is always a credential, whatever its value looks like.
_CERTAIN = [
    lazy.pattern(pattern)
    for pattern in (
        r"(?s)(?P<secret>-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{0,50}-----|\Z))",
        r"(?<![\w-])(?P<secret>eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        r"(?<![A-Za-z0-9])(?P<secret>(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|SG\.[\w-]{16,64}\.[\w-]{16,}"
        r"|(?:sk-|[sr]k_(?:live|test)_|github_pat_|glpat-|xox[a-z]-|xapp-|pypi-Ag|ya29\.|GOCSPX-)[\w-]{16,}"
        r"|(?:gh[pousr]|hf|npm|gsk|whsec|shpat|dop_v1)_[A-Za-z0-9]{20,})",
        r"://[^\s:/@]{0,200}:(?P<secret>[^\s/]{1,500})@",
        r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/(?P<secret>[\w/-]+)",
        r"""(?i)\b(?:authorization["']?: ?["']?(?:bearer|basic|token)|cookie:(?= ?[\w.-]{1,80}=))"""
        r""" ?(?P<secret>[^"'\n]+)""",
        r"\bcurl\b[^\n]{0,300}? (?:-u|--user) ?[^\s:]{1,200}:(?P<secret>\S+)",
        r"\b(?:mysql|mysqldump|mariadb|sshpass(?= -p))\b[^\n]{0,300}? -p ?(?P<secret>[^\s-]\S*)",
    )
]
# Whatever those or `_LONG_RUN` match has one of these, and most sentences have none.
_UNLIKE_PROSE = lazy.pattern(r":|[ -]-|\S{16}")
# "Secret: surprise party" is a heading, not a setting: the name is an ordinary word, and ordinary words follow it.
_PROSE = r"(?<![\w-])(?:secret|token|pin|credentials?)\**:\** [^\W\d_]{1,15} [^\W\d_]"
# A setting such as `password = x`. Its value counts as a credential unless it looks like code.
_SETTING = lazy.pattern(
    rf"""(?i)(?!{_PROSE})(?:{_NAME}["'*]{{0,2}}[ \t]{{0,9}}(?::=|=>|[:=])\**|--password )[ \t]{{0,9}}{_VALUE}"""
)
_CODE = lazy.pattern(
    r"""["'`]?(?:[$<{\[%]\W?[A-Za-z_][A-Za-z_. -]*[>}\]%]*["'`]?|[A-Za-z_][\w.]*[(\[].*|\*+"""
    r"|(?:self|this|os|process|env|config|settings|args)\.[\w.]+"
    r"|(?i:str|string|int|bool|bytes|none|null|nil|true|false|the|a|an|it|is|password|token|secret))[,;.:)]*"
)
# In a sentence, the value must be quoted or unlike a word, so that "the token is expired" is left alone.
_SENTENCE = lazy.pattern(
    rf"(?i)(?:{_NAME}|\bbearer)(?:(?: (?:for|of|on|to)(?: \S{{1,40}}){{1,4}}?)?(?::| (?:is|was|to)(?: now)?:?))?"
    rf" {_VALUE}"
)
# Words, names in code, paths and small numbers.
_WORD = lazy.pattern(r"(?:\W|_)*+(?:[^\W\d_]++(?:['’/\\_.:=<(-]++[^\W\d_]++)*+|\d{1,3}(?:\.\d{1,3})*)?(?:\W|_)*")
# A password may be an ordinary word, so a word is removed if the sentence ends right after it.
_PASSWORD_SENTENCE = lazy.pattern(
    r"(?im)pass(?:word|phrase) is:? (?!(?:wrong|correct|incorrect|invalid|valid|empty|missing|weak|set|\w+ed)\b)"
    r"(?P<secret>[^\s.,;]+)(?=[.,;]|$)"
)
# The word must be what the sentence is about, as it is not in "the password manager is X".
_SUBJECT = (
    r"(?<!for )(?<!for the )"
    r"(?:pass(?:word|wd|phrase|code)s?|(?<![a-z])(?:pwd?|(?-i:PIN)|pin(?=.{0,80}\d{4})))\**(?: ?\([^()\n]{1,40}\))?"
    r"(?: (?:for|of|on|to|at|in|from|I|we)(?: (?!is |was |and |but )[^\s,;:]{1,40}(?<![.!?])){1,6}?)?"
)
_LINK = r"(?:\**:\**| [=–—-]| (?:is|was)(?: now| still)?:?|(?: is| was| has been)? (?:changed|(?:re)?set|updated) to)"
_WORD_VALUE = r"""["'`*(]{0,2}(?P<secret>[^\s"'`]{3,63}[^\s"'`.,;:)*])(?=["'`.,;:)*]{0,4}(?!\S))"""
# Where a password is stated, a weak one such as "sunflower22" counts too. The second form is a name and its password.
_LOGIN_NAME = r"(?:login|credentials)\b[^\n/:]{0,40}(?::| is| are) \S{1,80} /"
_STATED = lazy.pattern(rf"(?i)(?:{_SUBJECT}{_LINK}|{_LOGIN_NAME}) {_WORD_VALUE}")
# App passwords come in groups of four, and a passphrase is several words.
_IN_GROUPS = lazy.pattern(
    rf"(?im)(?=(?P<phrase>passphrase)?){_SUBJECT}{_LINK} (?P<secret>[a-z\d]{{4}}(?: [a-z\d]{{4}}\b){{3,7}}"
    r"|(?(phrase)(?!\w+ed )[a-z]{2,15}(?: [a-z]{2,15}){2,9}(?=[.,;]|$)|(?!)))"
)
_TOPIC = lazy.pattern(r"passw|passphrase|passcode|\b(?:pwd?|logins?|credentials)\b")
_SENTENCE_END = lazy.pattern(r"(?<=[.!?])(?= [A-Z])")
_ANY_WORD = lazy.pattern(rf"(?<!\S){_WORD_VALUE}")
# A line such as "## Passwords" or "Logins:", or a table's first row.
_HEADING = lazy.pattern(r"#{1,6} .*|.{1,60}:\**|\*\*.{1,60}\*\*|\|.*\|")
# An import puts a heading and its item on one line.
_LIST_OF_PASSWORDS = lazy.pattern(r"passwords\**(?::|$| > )")
_LISTED = lazy.pattern(rf"(?:\w\**:\**| [/|–—-]) {_WORD_VALUE}(?=\W*$)")
# The value of any option of a command.
_OPTION = lazy.pattern(rf" -(?:(?:[A-Z]|[a-z-]{{1,30}})[ =](?!-)|[pPaw]){_WORD_VALUE}")
# After a user or a host, these options usually give the password.
_LOGIN_OPTION = lazy.pattern(
    rf" -(?:[uUhH]|-user(?:name)?|-host)[ =][^\n|;&]{{1,200}}? -(?:[pPaw]|-pass|-auth)[ =]{_WORD_VALUE}"
)
# Code, paths, addresses, file names, versions, hashes, dates, and counts such as "12-character".
_NO_PASSWORD = lazy.pattern(
    r"[/\\()\[\]{}<>=:,|~]|_.*_|^[$%#@.*-]|\.[a-z*]|\d\.\d|^[\da-f-]{7,}$|^\d{1,3}-?[^\W\d]+$|^[A-Z]+-\d+$|\d{4}-\d\d"
)
# Both cases with digits that break up every word, or with a digit and a symbol. Or an exclamation mark inside a word.
_STRONG = lazy.pattern(
    r"(?=.{8})(?:(?!.*[a-z]{4})(?=.*[a-z])(?=.*[A-Z])(?=.*\d.*\d)(?:.*\d[a-z]|.*\d[A-Z].*\d[A-Z])"
    r"|(?=.*[a-z])(?=.*[A-Z])(?=.*\d).*[!#$%&*+?@^]|(?=.*[A-Za-z]).*\w!\w)"
)
_LONG_RUN = lazy.pattern(r"(?P<secret>[A-Za-z0-9+/_-]{24,}={0,2})")
# Random text switches between upper case, lower case and digits at about 60% of its characters, and names at 30%.
_RANDOM = 0.45


class Unmasked(dict[str, Any]):
    """Part of a result that its caller asked for by id, or with a query that matches it. It is shown as stored."""

    # These fields are masked anyway, because they hold other memories or text that a search does not look in.
    BUT = frozenset({"replaces", "before", "after", "source", "metadata"})


def removed(text: str, mark: str = MARK) -> str:
    if _UNLIKE_PROSE.search(text):
        for pattern in _CERTAIN:
            text = _replace(text, pattern, lambda _: True)
        text = _replace(text, _LONG_RUN, _looks_random)
    if " -" in text:
        text = _replace(text, _OPTION, _is_strong_password)
        text = _replace(text, _LOGIN_OPTION, lambda value: not value.isdigit() and _may_be_password(value))
    lower = text.lower()
    has_pin = bool(_PIN.search(lower))
    if has_pin or any(stem in lower for stem in _PASSWORD_STEMS):
        text = _replace(text, _IN_GROUPS, lambda value: STOP_WORDS.isdisjoint(value.lower().split()))
        text = _replace(text, _STATED, _may_be_password)
        text = "\n".join(_lines_without_passwords(text))
    if has_pin or any(stem in lower for stem in _STEMS):
        text = _replace(text, _SETTING, lambda value: not _CODE.fullmatch(value))
        text = _replace(text, _SENTENCE, _is_odd_in_a_sentence)
        text = _replace(text, _PASSWORD_SENTENCE, lambda _: True)
    return text.replace(_GAP, mark)


def masked(text: str) -> str:
    """Mask credentials for display. Unlike the mark of `removed`, this mask means that they are still stored."""
    return MARK.join(MASK.join(removed(piece, MASK) for piece in part.split(MASK)) for part in text.split(MARK))


def masked_part(text: str, start: int, end: int) -> str:
    """Mask a slice of the text. The text around it is read too, because no pattern recognises half a credential."""
    around = text[max(start - _CONTEXT_CHARS, 0) : end + _CONTEXT_CHARS]
    hidden = masked(around)
    if hidden == around:
        return text[start:end]
    first = len(masked(text[max(start - _CONTEXT_CHARS, 0) : start]))
    return hidden[max(first - len(MASK), 0) : first + end - start]


def masked_in(value: Any, name: str = "") -> Any:
    """A result with every text masked, except what is `Unmasked`. Every operation's result passes through here."""
    if isinstance(value, Unmasked):
        return {key: masked_in(item, key) if key in Unmasked.BUT else item for key, item in value.items()}
    if isinstance(value, str):
        return value if name in _NOT_TEXT else masked(value)
    if isinstance(value, list):
        return [masked_in(item, name) for item in value]
    if isinstance(value, dict):
        if name in _FREE_FORM:
            return {key: _masked_setting(key, item) for key, item in value.items()}
        return {key: masked_in(item, key) for key, item in value.items()}
    return value


def found_in(text: str) -> bool:
    return removed(text) != text


def are_mentioned(text: str) -> bool:
    """Whether it has a word such as "password" or "PIN"."""
    lower = text.lower()
    return bool(_PIN.search(lower)) or any(stem in lower for stem in (*_STEMS, *_PASSWORD_STEMS))


def _masked_setting(name: str, value: Any) -> Any:
    """`{"password": "x"}` holds a credential, although neither string does alone."""
    if isinstance(value, dict | list):
        return masked_in(value, "metadata") if isinstance(value, dict) else [_masked_setting(name, v) for v in value]
    if isinstance(value, str) and masked(value) != value:
        return masked(value)
    return MASK if isinstance(value, str | int) and found_in(f"{name}={value}") else value


def _replace(text: str, pattern: re.Pattern[str], is_secret: Callable[[str], bool]) -> str:
    def replacement(found: re.Match[str]) -> str:
        if not is_secret(found["secret"]):
            return found[0]
        return f"{text[found.start() : found.start('secret')]}{_GAP}{text[found.end('secret') : found.end()]}"

    return pattern.sub(replacement, text)


def _lines_without_passwords(text: str) -> Iterator[str]:
    """Remove what looks like a password from each sentence that speaks of one, or whose heading does."""
    heading, has_items = "", False
    for line in text.split("\n"):
        lower = line.strip().lower()
        if heading and has_items and not lower and not heading.startswith("#"):
            heading = ""
        has_items = has_items or bool(lower)
        if _HEADING.fullmatch(lower) and (lower.startswith("#") or not heading):
            heading, has_items = lower if _TOPIC.search(lower) else "", False
        kept = line
        if heading or _TOPIC.search(lower):
            kept = "".join(
                _replace(part, _ANY_WORD, _is_strong_password) if heading or _TOPIC.search(part.lower()) else part
                for part in _SENTENCE_END.split(line)
            )
            if _LIST_OF_PASSWORDS.search(heading or lower):
                kept = _replace(kept, _LISTED, _may_be_password)
        yield kept


def _may_be_password(word: str) -> bool:
    """True for a number, or a word with a digit or a symbol in it, unless it has the form of something else."""
    if word.isdigit():
        return True
    return len(word) > 5 and not _NO_PASSWORD.search(word) and bool(re.search(r"\d|[!#$%&@]\w", word))


def _is_strong_password(word: str) -> bool:
    """It mixes letter cases, digits and symbols more than names such as Argon2id or Base64Encoder do."""
    return bool(_STRONG.match(word)) and not _NO_PASSWORD.search(word)


def _is_odd_in_a_sentence(value: str) -> bool:
    return not _CODE.fullmatch(value) and (value[0] in "\"'" or not _WORD.fullmatch(value))


def _looks_random(run: str) -> bool:
    """Commit hashes and UUIDs have one letter case, and paths and names change case seldom."""
    kinds = ["digit" if c.isdigit() else "upper" if c.isupper() else "lower" for c in run if c.isalnum()]
    return len(set(kinds)) == 3 and sum(a != b for a, b in pairwise(kinds)) > _RANDOM * len(kinds)
