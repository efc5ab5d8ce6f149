"""What a query asks for."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from keepwell import times
from keepwell.language import text
from keepwell.language.dates import Period
from keepwell.language.periods import PAST, find_periods

_MAX_TERMS = 48
# Past this, a query is mostly something pasted, and the request is at its start or its end.
_LONG_CHARS, _END_CHARS = 600, 300
# The weight of last Friday, in a question that more likely means the next.
_OTHER_READING = 0.75
# In January, "December" is as likely the one that has just ended.
_FAR_AHEAD = timedelta(days=270)


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_ASKS_FACT = _pattern(
    r"^\W*(?:\w+ )?(?:what|when|where|who|which|why|how|did|does|has|was|were)\b(?! (?:should|can|could|do) (?:i|we))"
)
_ASKS_WHEN = _pattern(r"^\W*when\b|\bhow long\b|\b(what|which) (year|month|day|date|time)\b")
_ASKS_EVENTS = _pattern(r"\bhappen|\bdid\b.*\bdo\b")
_ASKS_ASSISTANT = _pattern(
    r"\byou(?:['’]ve| have| had)? (?:\w+ly )?(?:said|told|gave|wrote|made|came up|\w{3,}ed)\b|\bdid you\b"
    r"|\byour (?:\w+ )?(?:answer|advice|suggestion|recommendation)|\bremind me\b|\b(?:assistant|model) (?:said|say)"
)
_ASKS_PAST = _pattern(
    r"\b(?:previous(?:ly)?|former(?:ly)?|original(?:ly)?|initial(?:ly)?|earlier|prior|used to|use to|old(?! (?:is|"
    r"are|am))|"
    r"first|before|back then|at the time|history|was|were|did|had|happened)\b"
)
_ASKS_EARLIER = _pattern(
    r"\b(?:previous(?:ly)?|former(?:ly)?|original(?:ly)?|initial(?:ly)?|earlier|used to|(?<!how )old|at first|"
    r"back then|(?:the|her|his|their|my|our|['’]s) first)\b|\b(?:was|were|did|had)\b.*\b(?:before|until|prior|"
    r"use to|when)\b"
    r"|\bbefore\W*$|\bbefore (?:the )?(?:move|change|switch)"
)
_LOOKS_AHEAD = _pattern(
    r"\b(?:upcoming|coming up|ahead|forthcoming|soon|future|outstanding|pending|deadlines?|due|scheduled?|calendar|"
    r"agenda|appointments?|booked|planned|plans|next(?! (?:to|door))|still to)\b"
)
# The present or future tense. With "you", it is only the frame of a request: "do you remember".
_PRESENT_TENSE = _pattern(
    r"\b(?:is|are|am|do|does|will|shall|can|should)\b(?! you\b)|\b(?:wh\w+|there)['’]s\b|['’](?:m|re|ll)\b"
)
_HAVE_GOT = _pattern(r"\bhave (i|we) got\b")
_PERFECT_TENSE = _pattern(r"\b(?:have|has) (?:i|we|he|she|they)\b")
# "The notes from Tuesday" and "Tuesday's notes" are of the last one, in any tense. Two spaces stand for the date.
_OF_THE_PAST = _pattern(r"\b(?:from|about|since) {2}| {2}['’]s\b")
_ASKS_NOW = _pattern(r"\b(?:now|currently|current|at the moment|at present|still|these days)\b")
_LATELY = _pattern(r"\b(?:(recently|lately|recent)|(?:last|previous) (?:time|session|conversation|chat))\b")
_ASKS_LIST = _pattern(r"(?:(?:list|show)(?: me)? )?(?:all|everything)\b|(?:list|show) (?:my |the )?(?:memories|notes)")
_PROFILE = _pattern(
    r"\W*(?:who (?:am i|i am|is the user|are you talking to)"
    r"|(?P<opening>[\w'’ ]{0,50}?)\b(?:about|on|of) (?:me|myself|the user|this user|user)"
    r"|describe (?:me|the user)|(?:(?:the )?user(?:['’]s)?|my|personal) (?:profile|background|bio|info\w*|details|"
    r"identity)"
    r"(?: and preferences)?|do you (?:know|remember) (?:me|who i am))(?: so far)?\W*"
)
# Every memory is about the user, so the word tells none from another.
_THE_USER = _pattern(
    r"\b(?:the )?user['’]s |\bthe user\b(?! (?:table|interface|model|id|service|name|agent|guide|account))"
)
# What ordinary words lack: an inner path or code mark, letters mixed with digits, a long number, or camelCase.
_IDENTIFIER_MARK = re.compile(r"\w[/\\_@:#]+\w|\w\w\.\w|[^\W\d][-.]?\d|\d[-.]\d|\d{3}|[a-z]{2}[A-Z]")
# Words for what has been kept, which is always of the past.
_RECORDS = _words(
    """chat chats conversation conversations entries memories memory note notes recap remember saved stored summarise
    summarize summary topics"""
)
# Words that ask for whatever there is. Only with a period or a filter do they mean no topic, since "work" may be one.
_ANY_EVENT = _RECORDS | _words(
    """anything chatted cover covered day decide decided discuss discussed done earlier event events everything far get
    give go going got happen happened happening items kind kinds know learn learned list mention mentioned new plan
    planned plans remind said save say schedule scheduled show something sort sorts speak spoke store stuff talk talked
    talking thing things told went work worked working onwards onward prior till thru upcoming coming ahead calendar
    agenda booked due next end start last time session previous since within around ago past"""
)
_ANY_KNOWLEDGE = _RECORDS | _words(
    """anything everything something things stuff know known knew learn learned learnt recall remembered store got
    told show list give describe description info information facts background details profile overview
    already far currently actually really exactly important main key basic general personal"""
)
# A capital in the middle of a sentence, or a possessive at its start. An acronym is no name.
_NAME = re.compile(r"(?<=[\w,] )[A-Z][^\WA-Z]\w*|^[A-Z]\w+(?=['’]s| and )")
_MARKS_OF_LOGS = re.compile(r"[\d/=\[\]{}<>|_]")


@dataclass(frozen=True)
class Query:
    # What to embed.
    text: str
    now: datetime
    # The words to look up, without stop words.
    terms: tuple[str, ...]
    # Paths, ticket numbers and the like, each as its words in order.
    identifiers: tuple[str, ...]
    periods: tuple[Period, ...]
    # The terms that are written as proper names.
    names: frozenset[str]
    # False for "what did we discuss", which asks for whatever its period or its filters cover.
    has_topic: bool
    # "recently" or "last time", whose period depends on what is stored.
    lately: str | None
    # It opens as a question about something, and is no request to do it.
    asks_fact: bool
    asks_when: bool
    asks_events: bool
    asks_assistant: bool
    # It is in the past tense; and more than that, it asks how something was before it changed.
    asks_past: bool
    asks_earlier: bool
    looks_ahead: bool
    asks_now: bool
    # "What is on today" asks for what is planned, more than for what has been stored today.
    asks_agenda: bool

    @property
    def is_about_now(self) -> bool:
        """It asks about something, in a period that includes the present."""
        return self.has_topic and any(start <= self.now < end for start, end, _ in self.periods)

    @property
    def names_past(self) -> bool:
        """It names a period that is over."""
        return any(period.end <= self.now for period in self.periods[:1])


def asks_profile(query: str) -> bool:
    """True for a question about the user in general, such as "what do you know about me"."""
    asked = _PROFILE.fullmatch(query) if len(query) < 100 else None
    # "What does my manager expect of me" has a subject of its own.
    return bool(asked and _ANY_KNOWLEDGE.issuperset(text.content_words(asked["opening"] or "")))


def asks_everything(query: str, now: datetime, *, is_narrowed: bool, has_period: bool = False) -> bool:
    """True for "list all notes", which names no topic and no time. With filters, "what did we discuss" does too."""
    if len(query) > 100 or not _ANY_EVENT.issuperset(text.content_words(query)):
        return False
    asked = parse(query, now)
    if asked.periods or asked.lately or asked.looks_ahead:
        return False
    if has_period and len(text.words(query)) > 1:
        return True
    # One word alone is more likely a topic.
    return bool(_ASKS_LIST.match(query)) or (
        is_narrowed and len(text.words(query)) > 1 and bool(text.content_words(query))
    )


def parse(query: str, now: datetime) -> Query:
    """Nothing in a query is syntax, so this never fails."""
    request = _request_in(query)
    asks_past = bool(_ASKS_PAST.search(request))
    looks_ahead = bool(_LOOKS_AHEAD.search(request)) and not asks_past
    periods, undated = find_periods(request, times.local(now), ahead=looks_ahead)
    if asks_past:
        periods = [period for period in periods if period.weight == 1 or period.start <= now]
    has_topic = not _ANY_EVENT.issuperset(text.content_words(_LATELY.sub(" ", _THE_USER.sub(" ", undated))))
    tense = _tense(undated) if periods and not (asks_past or looks_ahead) else "past"
    if tense != "past":
        periods = _with_coming(periods, request, now, is_present=tense == "present", has_topic=has_topic)
    lately = None if periods else _LATELY.search(undated)
    topic = _without_user(request)
    # A query of nothing but stop words, such as the name of a band, means them literally.
    terms = text.content_words(f"{topic} {_without_user(query)}") or text.words(query)
    pasted = undated if request is query else f"{undated} {query}"
    chunks = (chunk for chunk in pasted.split() if _IDENTIFIER_MARK.search(chunk) and not text.is_unspaced(chunk))
    identifiers = (" ".join(text.words(chunk.removesuffix("'s"))) for chunk in chunks)
    return Query(
        text=topic,
        now=now,
        terms=tuple(dict.fromkeys(terms))[:_MAX_TERMS],
        identifiers=tuple(dict.fromkeys(filter(None, identifiers)))[:_MAX_TERMS],
        periods=tuple(periods),
        names=frozenset(text.content_words(" ".join(_NAME.findall(undated)))),
        has_topic=has_topic,
        lately=lately and ("recently" if lately[1] else "last time"),
        asks_fact=bool(_ASKS_FACT.search(request)),
        asks_when=bool(_ASKS_WHEN.search(request)),
        asks_events=bool(_ASKS_EVENTS.search(request)),
        asks_assistant=bool(_ASKS_ASSISTANT.search(request)),
        asks_past=asks_past,
        asks_earlier=bool(_ASKS_EARLIER.search(undated)),
        looks_ahead=looks_ahead or (not asks_past and any(period.start > now for period in periods[:1])),
        asks_now=bool(_ASKS_NOW.search(request)) and not asks_past,
        asks_agenda=tense == "present" and not has_topic,
    )


def _tense(undated: str) -> Literal["past", "present", "unclear"]:
    plain = _HAVE_GOT.sub(r"do \1 have", undated)
    if _OF_THE_PAST.search(plain) or _PERFECT_TENSE.search(plain) or _RECORDS.intersection(text.words(plain)):
        return "past"
    is_past, is_present = bool(PAST.search(plain)), bool(_PRESENT_TENSE.search(plain))
    # "Is anything arranged" has the forms of both.
    if is_past == is_present:
        return "unclear"
    return "past" if is_past else "present"


def _with_coming(
    periods: list[Period], request: str, now: datetime, *, is_present: bool, has_topic: bool
) -> list[Period]:
    """A bare "Friday" may be the last or the next. The present tense means the next, and otherwise both count."""
    ahead, _ = find_periods(request, times.local(now), ahead=True)
    coming = [period for period in ahead if period not in periods]
    if not coming:
        return periods
    if not is_present or coming[0].start > now + _FAR_AHEAD:
        return [*periods, *coming]
    # People tell of past events in the present tense too, so with a topic the last one still counts.
    if has_topic:
        return [*ahead, *(period._replace(weight=_OTHER_READING * period.weight) for period in periods)]
    return ahead


def _without_user(query: str) -> str:
    shorter = " ".join(_THE_USER.sub(" ", query).split())
    return shorter if text.content_words(shorter) else query


def _request_in(query: str) -> str:
    """A model reads only the start of a long text, so of one with logs or code in it, this keeps the prose."""
    if len(query) <= _LONG_CHARS:
        return query
    sentences = text.sentences(query)
    prose = [sentence for sentence in sentences if 12 * len(_MARKS_OF_LOGS.findall(sentence)) < len(sentence)]
    request = " ".join(prose or sentences)
    if len(request) <= _LONG_CHARS:
        return request
    return f"{request[:_END_CHARS]} {request[-_END_CHARS:]}"
