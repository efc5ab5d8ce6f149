"""What the wording of an English statement gives away. In other languages none of it matches, which does no harm."""

import re

from keepwell import lazy


def _any_of(pattern: str) -> re.Pattern[str]:
    """Matches in lower-case text."""
    return lazy.pattern(rf"\b(?:{pattern})\b")


# Something is no longer as it was.
CHANGE = _any_of(
    r"now|no longer|no more|any ?more|instead|these days|nowadays|from (?:here|now) on|for good|after all|"
    r"replac(?:ed|es|ing)|switch(?:ed|es|ing)|swapped|migrated|shifted|relocated|transferred|converted|renamed|"
    r"(?:mov|chang)(?:ed|es)(?: \w+){0,3}? (?:to|into|from)|upgraded|downgraded|bumped|reverted|(?:is|are|am|went|"
    r"gone) back|"
    r"(?:is|are|went|gone) (?:up|down) to|(?:rose|risen|fell|cut|dropped|raised|lowered|reduced|increased)"
    r"(?: \w+){0,2}? to|stopped|quit|resigned|g[ai]ven? up|abandoned|scrapped|cancell?ed|ditched|shelved|"
    r"(?:is|are) gone|traded|t(?:ook|aken|akes) over|handed over|promoted|postponed|rescheduled|slip(?:ped|s)|"
    r"(?:push|put|brought)\w*(?: \S+){0,4}? (?:back|forward)|turn(?:ed|s) out|traced to|correction|(?:was|were) wrong"
)
# Words that often, but not always, mean the same.
HINT_OF_CHANGE = _any_of(
    r"an? new (?!one)|again|back|moved|changed|left|gone|retired|dropped|removed|sold|died|ended|actually|really|"
    r"in fact|finally|"
    r"^off|(?:up|down) to|re(?:joined|turned|sumed|started)|ha(?:s|ve) (?:\w+ed|had|taken|become|gone|been \w+ed)"
)
# It comes on top of what is known.
ADDITION = _any_of(r"also|too(?=[.,;]|$)|as well|another|a second(?!-)|additional(?:ly)?|in addition|alongside|besides")
NEGATION = _any_of(r"not|no|never|cannot|\w+n['’]t")
GUESS = _any_of(r"suspect\w*|probably|assum\w+|maybe|perhaps|might|looks? like|seems?|likely|guess\w*|theory|blamed?")
FIRST_PERSON = lazy.pattern(r"\b(?:i(?:['’](?:m|ve|d|ll))?|my|mine|we|our)\b")
# A preference or a rule, which holds until it is changed.
STANDING = _any_of(
    r"prefers?|preferences?|likes?|dislikes?|loves?|hates?|wants?|favou?rites?|always|never|must|avoids?|refuses?|"
    r"(?:do|does|will|can) ?not|(?:don|doesn|won|can)['’]t|would rather|should|banned|required?s?|conventions?|"
    r"allerg(?:y|ic|ies)|intolerant|^use|^no|^every"
)
# What people have one of at a time. Two facts that touch the same one may be versions, whatever their words.
SLOTS = {
    "name": _any_of(r"(?:user['’]s|my) (?:first |full |last |sur)?name is|goes by|changed \w+ name"),
    "age": _any_of(r"\d{1,3} years old|(?:is|am|turned) \d{1,2}(?=[.,]|$| and| today)"),
    "home": _any_of(
        r"(?:lives?|living|based|resides?|settled) (?:in|at|on|near)|(?<!mail )address is"
        r"|(?:user|i|we|he|she|has|have|just) (?:moved|relocated|emigrated) (?:back |house )?(?:to|into)"
    ),
    "employer": _any_of(
        r"(?:works?|working|job|position|role) (?:at|for)|employed (?:by|at)|hired by|employer|unemployed|laid off"
        r"|resigned|(?:quit|left|lost) \w+ job"
    ),
    "job": _any_of(
        r"(?:works?|working|job|retrained|qualified|employed) as|promoted to|became an?"
        r"|(?:job|occupation|profession) is|(?:user|i) (?:has |have |is |am )?retired"
    ),
    "partner": _any_of(
        r"(?:is|am|got|are|now|has) (?:single|married|engaged|divorced|separated|widowed|dating)|broke up|split up"
    ),
    "diet": _any_of(r"vegan|vegetarian|pescatarian|eat(?:s|ing) (?:meat|fish)"),
    "vehicle": _any_of(r"drives? an?|(?:bought|sold|leased|new)(?: \w+){0,2} (?:car|van|truck)|car is an?"),
    "phone": _any_of(r"iphone|android phone|(?:user['’]s|my|new) phone is"),
    "study": _any_of(r"(?:is|am) an? (?:\w+ )?student|stud(?:ies|ying) (?:\w+ )?at|graduated|dropped out"),
}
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
_IS_A = lazy.pattern(r"\b(?:is|am)(?: now)? an? ((?:[\w-]+ ?){1,3})")


def is_job(word: str) -> bool:
    return word in JOBS or word.endswith(("ologist", "ician"))


def slots(lower: str) -> frozenset[str]:
    """The names of the `SLOTS` that a lower-case statement touches."""
    touched = {name for name, pattern in SLOTS.items() if pattern.search(lower)}
    if any(is_job(word) for title in _IS_A.findall(lower) for word in title.split()):
        touched.add("job")
    return frozenset(touched)
