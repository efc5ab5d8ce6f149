"""What the wording of an English statement gives away. In other languages none of it matches, which does no harm."""

import re

from keepwell import lazy
from keepwell.language.dates import MONTHS


def _any_of(pattern: str) -> re.Pattern[str]:
    """Matches in lower-case text."""
    return lazy.pattern(rf"\b(?:{pattern})\b")


FIRST_PERSON = lazy.pattern(r"\b(?:i(?:['’](?:m|ve|d|ll))?|my|mine|we|our)\b")
# A preference or a rule, which holds until it is changed.
PREFERENCE = _any_of(
    r"prefers?|preferences?|likes?|dislikes?|loves?|hates?|wants?|favou?rites?|always|never|must|avoids?|refuses?|"
    r"(?:do|does|will|can) ?not|(?:don|doesn|won|can)['’]t|would rather|should|banned|required?s?|conventions?|"
    r"allerg(?:y|ic|ies)|intolerant|^use|^no|^every"
)
# The user is its subject, rather than the user's friend or sister.
ABOUT_USER = lazy.pattern(r"(?:(?:the )?user(?!['’]s (?!name\b))|i|my name)\b")
# "May" is left out, because it is usually the verb.
TIME_WORD = _any_of(
    r"yesterday|today|tonight|tomorrow|ago|last|next|recently|since|weekend|(week|month|year)s?|"
    r"(mon|tues|wednes|thurs|fri|satur|sun)day|(19|20)\d\d|" + "|".join(name for name in MONTHS if name != "may")
)
# Words with which a sentence introduces the list after it.
POINTS_AHEAD = lazy.pattern(r"\b(?:the following|as follows|below|these)\b", re.IGNORECASE)
FORBIDS = lazy.pattern(r"\b(?:never|do not|not|no|don.t|avoid|forbidden|banned|deprecated|rejected)\b", re.IGNORECASE)
# Words of a conversation that say nothing of its subject.
FILLER = frozenset(
    """hello hey thanks thank okay yes yeah sure great good nice like want need know think get got let one really help
    use using well make going user assistant""".split()  # noqa: SIM905
)
JOBS = frozenset(
    """developer dev engineer programmer coder designer manager teacher professor lecturer student nurse doctor
    surgeon dentist vet lawyer attorney paralegal accountant consultant architect researcher writer author editor
    translator founder cofounder co-founder owner director officer administrator admin sysadmin chef cook baker farmer
    pilot driver plumber carpenter mechanic painter photographer producer actor singer dancer coach trainer tutor
    recruiter marketer freelancer contractor intern lead tester analyst artist journalist scientist pharmacist
    therapist receptionist specialist economist chemist physicist librarian historian firefighter paramedic midwife
    barista cashier waiter waitress soldier assistant worker agent advisor adviser auditor illustrator entrepreneur
    ceo cto cfo sre pm""".split()  # noqa: SIM905
)
# Forms of one word that no stemmer joins: "what did she buy" is answered by "I bought".
_IRREGULAR = """begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children kid, choose chose chosen, come came, draw drew drawn, drink drank, drive drove driven, eat ate eaten,
    fall fell, feel felt, find found, fly flew flown, forget forgot, give gave given, go went gone, grow grew grown,
    hear heard, hold held, keep kept, know knew, leave left, lose lost, make made, meet met, pay paid, ride rode,
    run ran, see saw seen, sell sold, send sent, sing sang, sleep slept, speak spoke, spend spent, swim swam,
    take took taken, teach taught, think thought, wear wore, win won, write wrote written, mother mom mum, father dad"""
OTHER_FORMS = {word: group.split() for group in _IRREGULAR.split(",") for word in group.split()}


def is_job(word: str) -> bool:
    return word in JOBS or word.endswith(("ologist", "ician"))
