"""Facts that people state about themselves in English, found without a language model.

A wrong memory costs more than a missed one, so a sentence with any sign of doubt gives nothing.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from keepwell import lazy
from keepwell.language import english, text
from keepwell.language.english import is_job


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NOT_NAMES = _set(
    """sorry fine good great ok okay well back done ready sure glad happy sad tired busy afraid late new lost stuck
    hungry sick home alone free right wrong confused excited bored angry curious serious vegan vegetarian married
    single pregnant retired american british english scottish welsh irish canadian australian indian chinese japanese
    korean french german italian spanish dutch swedish polish russian ukrainian mexican brazilian african asian
    european greek turkish nigerian swiss danish norwegian portuguese catholic jewish muslim hindu buddhist monday
    tuesday wednesday thursday friday saturday sunday tomorrow later asap crazy important hard long spelled misspelled
    irrelevant private secret unusual common weird different missing unknown groot batman online diabetic autistic
    deaf blind belgian austrian finnish czech romanian egyptian iranian israeli pakistani kenyan colombian filipino
    thai offline american cuban mexican moroccan chilean korean venezuelan guatemalan nicaraguan honduran ugandan
    rwandan libyan afghan kuwaiti iraqi saudi somali nepali bengali bangladeshi emirati yemeni omani qatari icelandic
    slovak basque catalan maori arab latino latina hispanic kiwi aussie sikh atheist agnostic"""
)
_NAMES_LIKE_WORDS = _set(
    """will may don sterling ming ling jing king irving ted ned fred jared ed ahmed mohammed alfred
    christian ian brian adrian julian damian sebastian fabian florian maximilian cristian kristian dorian vivian
    lillian gillian jillian marian killian cillian lucian darian tristian stian kian rian sian tian jian qian xian
    reese therese manish ashish anish harish satish girish krish hamish trish nish mohamed
    muhammed saeed syed waleed reed"""
)
# Of states and nationalities: "tired", "Peruvian", "Nepalese", "Flemish".
_ENDINGS_OF_WORDS = ("ing", "ed", "ian", "ese", "ish", "fline")
NOT_PLACES = _set("fear hope denial hell reality slack")
POINTERS = _set("him her them what how when where why whatever something anything everything stuff things both either")
REMARKS = _set("idea way sound look first second third last other new suggestion answer approach option plan one")
FINITE_VERBS = _set(
    "is are was were takes can could will would should makes means requires helps seems gives fails we i"
)
WORKS = _set(
    """project projects app apps application website site game library tool tools api service startup product platform
    system model pipeline bot chatbot agent book novel thesis dissertation paper compiler dashboard backend frontend
    plugin extension server framework engine database migration course album podcast prototype cli package store shop
    robot house cabin boat business marketplace tracker editor"""
)
TECHNOLOGIES = _set(
    """python javascript typescript java kotlin swift rust go golang ruby php scala elixir haskell c c++ c# sql bash
    react vue angular svelte node django flask fastapi rails laravel spring pytorch tensorflow pandas numpy postgres
    postgresql mysql sqlite mongodb redis kafka docker kubernetes terraform aws azure gcp linux ubuntu debian macos
    windows git github gitlab vim neovim emacs vscode pytest npm pnpm yarn uv nginx tailwind graphql zsh tmux figma
    excel"""
)


def is_no_name(word: str, *, is_announced: bool) -> bool:
    """After "my name is", a word's ending says nothing against it, as it does after "I am"."""
    is_ordinary = word in _NOT_NAMES or word in text.STOP_WORDS
    is_ordinary |= is_job(word) and word not in ("baker", "cook", "dev")
    if not is_announced:
        is_ordinary |= word.endswith(_ENDINGS_OF_WORDS)
    return is_ordinary and len(word) > 1 and word not in _NAMES_LIKE_WORDS


class Rule(NamedTuple):
    kind: str
    pattern: re.Pattern[str]
    # With `{0}` for the verb and `{1}` for what follows it.
    wording: str


class Statement(NamedTuple):
    kind: str
    content: str


# Each kind's importance and category.
KINDS = {
    "name": (0.95, "core_bio"),
    "role": (0.85, "core_bio"),
    "project": (0.75, "work_project"),
    "preference": (0.7, "core_bio"),
    "technology": (0.7, "work_project"),
    "location": (0.6, "core_bio"),
}


def _rule(kind: str, lead: str, verb: str, rest: str, wording: str) -> Rule:
    return Rule(kind, lazy.pattern(rf"(?i:{lead})((?i:{verb})) ({rest})"), wording)


_ADVERB = r"(?:(?:really|also|currently|now|mostly|mainly|usually|always|still|actually|absolutely|just|much) )*"
_I, _I_AM = rf"i {_ADVERB}", rf"(?:i am|we are|i have been|we have been) {_ADVERB}"
_PROPER = r"[^\W\d_a-z][\w'.-]*"
_NAME = rf"{_PROPER}(?: (?:(?:van|von|de|der|da|del|bin|al) )*{_PROPER}){{0,3}}"
_PLACE = rf"(?:the )?{_PROPER}(?:,? (?:(?:de|del|upon|am) )?(?!I\b){_PROPER}){{0,3}}"
_RULES = (
    _rule("name", "", "my (?:first |full )?name is|my name's|(?:you can |please )?call me", _NAME, "'s name is {1}"),
    _rule("name", "", "my (?:first |full )?name is", r"[a-z]+$", "'s name is {1}"),
    _rule("name", "", "i am|i go by", rf"{_NAME}(?=$|,| from | by the way| here)", "'s name is {1}"),
    _rule("role", _I, "work as", ".+", " works as {1}"),
    _rule("role", _I_AM, "working as", ".+", " works as {1}"),
    _rule("role", f"i am {_ADVERB}", "an?|the", ".+", " is {0} {1}"),
    _rule("role", _I, "work (?:at|for)", _NAME, " {0} {1}"),
    _rule("preference", _I, "prefer|like|love|enjoy|hate|dislike", ".+", " {0} {1}"),
    _rule("preference", "my ", r"favou?rite \w+(?: \w+)? (?:is|are)", ".+", "'s {0} {1}"),
    _rule("project", f"(?:{_I_AM})?{_ADVERB}", "working on|building|developing", ".+", " is {0} {1}"),
    _rule("project", _I, "work on|maintain", ".+", " {0} {1}"),
    _rule("technology", f"(?:{_I_AM})?{_ADVERB}", "using", ".+", " uses {1}"),
    _rule("technology", "", "prefer", ".+", " {0} {1}"),
    _rule("technology", f"(?:i|we) {_ADVERB}", "use|code in|program in", ".+", " {0} {1}"),
    _rule("location", _I, "live in|(?:have )?(?:recently )?moved to", _PLACE, " lives in {1}"),
    _rule("location", f"(?:i am )?{_ADVERB}", "based in|living in|located in", _PLACE, " lives in {1}"),
    _rule("location", "i am (?:originally )?", "from", _PLACE, " is from {1}"),
)

_CODE_OR_QUOTE = lazy.pattern(r"```.*?(?:```|\Z)|^>[^\n]*", re.DOTALL | re.MULTILINE)
_CONTRACTIONS = {"i'm": "I am", "im": "I am", "we're": "we are", "i've": "I have", "we've": "we have"}
_CONTRACTION = lazy.pattern(rf"\b({'|'.join(_CONTRACTIONS)})\b", re.IGNORECASE)
_NEW_CLAUSE = lazy.pattern(r"(?:[,;:] |,? (?:and|but|so|because|though|-|—) )(?=(?:I|i|[Ww]e|[Mm]y) )")
_SAME_SUBJECT = lazy.pattern(r",? and (?=(?:live in|work (?:as|at|for|on)|prefer|love|enjoy|use) )")
_OPENER = lazy.pattern(
    r"(?:(?:hi|hello|hey|there|well|so|also|oh|yes|ok|okay|btw|by the way|fyi|actually|personally|honestly|and|right "
    r"now|these days|at work|for context|(?:please )?remember(?: that)?|note that)\b[,:! ]*)*",
    re.IGNORECASE,
)
_DOUBT = lazy.pattern(
    r"[?？\"“”]|\b(?:if|unless|suppose|imagine|pretend|assume|wish|maybe|perhaps|said|says|say|told|kidding|joking"
    r"|translate|example|used to|whether)\b",
    re.IGNORECASE,
)
_NEGATION = lazy.pattern(
    r"n't\b|\b(?:not|no|never|neither|nor|nothing|none|nobody|hardly|anymore|dont)\b", re.IGNORECASE
)
_TRAILER = lazy.pattern(r"(?:[,;] | (?:but|because|so|though|which|and it|at the moment|right now|these days)\b).*")
_LONGEST_SENTENCE = 300


def statements(message: str) -> Iterator[tuple[str, Statement]]:
    """Each with the sentence that it is in."""
    plain = _CODE_OR_QUOTE.sub("\n", message).replace("’", "'")
    for sentence in text.sentences(plain):
        if len(sentence) > _LONGEST_SENTENCE or _DOUBT.search(sentence):
            continue
        spelt_out = _CONTRACTION.sub(lambda found: _CONTRACTIONS[found[0].lower()], " ".join(sentence.split()))
        for clause in _NEW_CLAUSE.split(_SAME_SUBJECT.sub(" and I ", spelt_out)):
            if not _NEGATION.search(clause):
                yield from ((sentence, found) for found in _read(_OPENER.sub("", clause, count=1).rstrip(".!… ")))


def _read(clause: str) -> Iterator[Statement]:
    for rule in _RULES:
        found = rule.pattern.match(clause)
        if found is None:
            continue
        value = (found[2] if rule.kind == "location" else _TRAILER.sub("", found[2])).strip(" ,.")
        if not _is_believable(rule.kind, found[1].lower(), value, clause):
            continue
        content = "The user" + rule.wording.format(_third_person(found[1]), _theirs(value))
        yield Statement(rule.kind, content)
        # "I am Alice, a nurse" and "I am a nurse based in Leeds" say two things.
        if rule.kind == "name" and (more := re.match(r",? ((?:an?|from) .+)", clause[found.end() :])):
            yield from _read(f"I am {more[1]}")
        elif rule.kind == "role" and (more := re.search(r" ((?:based|living) in .+)", clause)):
            yield from _read(more[1])
        return


def _is_believable(kind: str, verb: str, value: str, clause: str) -> bool:
    words = re.findall(r"[\w+#]+", value.lower())
    if not words or len(words) > 16:
        return False
    if kind == "name":
        is_announced = verb != "i am" and value[0].isupper()
        is_shouted = value.isupper() and len(value) > 2
        return not is_shouted and not any(is_no_name(word, is_announced=is_announced) for word in words)
    if kind == "location":
        return words[0] not in NOT_PLACES | TECHNOLOGIES
    if kind == "role":
        title = re.split(r" (?:at|in|for|with|from|of|on|who|based|living|working|by|and) ", value.lower())[0]
        return "work" in verb or english.is_job(title.split()[-1])
    # These point at the conversation, and mean nothing later.
    if words[0] in POINTERS or {"you", "your", "it", "this", "that", "these", "those"} & set(words):
        return False
    # Without a subject, a long clause is more often about the activity: "Building an app is hard".
    if clause.lower().startswith(verb) and FINITE_VERBS & set(words):
        return False
    if kind == "technology":
        return not TECHNOLOGIES.isdisjoint(words[:4]) or (value[0].isupper() and words[0] != "i")
    if kind == "project":
        return not WORKS.isdisjoint(words) or (value[0].isupper() and words[0] != "i")
    return not (words[0] == "the" and not REMARKS.isdisjoint(words[1:3])) and words[:2] != ["to", "think"]


def _third_person(verb: str) -> str:
    first, _, rest = verb.lower().partition(" ")
    is_unchanged = first in ("a", "an", "the") or first.endswith(("ing", "ite"))
    if is_unchanged:
        return verb.lower()
    return f"{first}s {rest}".strip()


def _theirs(value: str) -> str:
    return re.sub(r"\b(my|our)\b", "their", value)
