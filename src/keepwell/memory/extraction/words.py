"""The word lists behind `extraction_rules`."""

from keepwell import text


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
    thai
    offline"""
)
_NAMES_LIKE_WORDS = _set("will may don sterling ming ling jing king irving ted ned fred jared ed ahmed mohammed alfred")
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
_JOBS = _set(
    """developer dev engineer programmer coder designer manager teacher professor lecturer student nurse doctor
    surgeon dentist vet lawyer attorney paralegal accountant consultant architect researcher writer author editor
    translator founder cofounder co-founder owner director officer administrator admin sysadmin chef cook baker farmer
    pilot driver plumber carpenter mechanic painter photographer producer actor singer dancer coach trainer tutor
    recruiter marketer freelancer contractor intern lead tester analyst artist journalist scientist pharmacist
    therapist receptionist specialist economist chemist physicist librarian historian firefighter paramedic midwife
    barista cashier waiter waitress soldier assistant worker agent advisor adviser auditor illustrator entrepreneur
    ceo cto cfo sre pm"""
)


def is_no_name(word: str) -> bool:
    is_ordinary = (
        word in _NOT_NAMES or word in text.STOP_WORDS or word.endswith(("ing", "ed", "arian", "nese", "fline"))
    )
    is_ordinary |= is_job(word) and word not in ("baker", "cook", "dev")
    return is_ordinary and len(word) > 1 and word not in _NAMES_LIKE_WORDS


def is_job(word: str) -> bool:
    return word in _JOBS or word.endswith(("ologist", "ician"))
