"""The word lists behind `extraction_rules`."""

from keepwell import text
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
