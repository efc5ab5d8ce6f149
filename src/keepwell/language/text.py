"""How text is cut into words, sentences and passages. The index and queries must agree on it."""

import re
import unicodedata

from keepwell.keys import normalized

PASSAGE_WIDTH = 800
_OVERLAP = 120
# Of a text longer than this, a search shows only the part that matches.
LONG_TEXT = 1_200

# Scripts written without spaces between words: Thai, Lao, Khmer, Japanese, Chinese, and Korean for its particles.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
# Letters whose stroke or ligature Unicode does not treat as an accent.
_PLAIN_LETTERS = {"đ": "d", "ð": "d", "ł": "l", "ø": "o", "ı": "i", "æ": "ae", "œ": "oe"}

STOP_WORDS = frozenset(
    """a about above after again all also am an and any are as at be because been before being between both but by
    can could d did didn do does doesn doing don down during each few for from had has have having he her here hers
    herself him himself his how i if in into is isn it its itself just ll m many me might more most much my
    myself no nor not of off on once only or other our ours out over own please re s same she should so some such t tell
    than that the their theirs them themselves then there these they this those through to too under until up us ve
    very was we were what when where which while who whom whose why will with would you your yours""".split()  # noqa: SIM905
)


class _Folding(dict[int, str]):
    """A `str.translate` table, filled as characters are met: accents go, and all that is not a word becomes a space."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if 0x300 <= code <= 0x36F:
            folded = ""
        elif unicodedata.category(character)[0] not in "LNM":
            folded = " "
        else:
            unaccented = "".join(c for c in unicodedata.normalize("NFD", character) if not 0x300 <= ord(c) <= 0x36F)
            folded = _PLAIN_LETTERS.get(character) or unicodedata.normalize("NFC", unaccented)
        self[code] = folded
        return folded


_FOLDING = _Folding()


def words(text: str, *, single_characters: bool = False) -> list[str]:
    """Lower-case words without accents. Unspaced scripts give pairs of characters, and on request each one too."""

    def split_run(run: re.Match[str]) -> str:
        characters = run[0]
        pairs = [characters[i : i + 2] for i in range(len(characters) - 1)]
        return f" {' '.join([*pairs, *characters] if single_characters or not pairs else pairs)} "

    folded = normalized("NFKC", text).casefold().translate(_FOLDING)
    return _UNSPACED.sub(split_run, folded).split()


def content_words(text: str) -> list[str]:
    return [word for word in words(text) if word not in STOP_WORDS]


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED.match(word))


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def passages(text: str, start: int = 0) -> list[tuple[int, int]]:
    """Overlapping spans that cover the text from `start` on, each short enough for an embedding model to read whole."""
    spans: list[tuple[int, int]] = []
    while True:
        window = text[start : start + PASSAGE_WIDTH]
        # A character of an unspaced script is a whole token, where others are about a quarter of one.
        dense = sum(map(len, _UNSPACED.findall(window))) / max(len(window), 1)
        width = int(PASSAGE_WIDTH / (1 + 2.5 * dense))
        if start + width >= len(text):
            return [*spans, (start, len(text))]
        end = _last_break(text, start + width // 2, start + width)
        spans.append((start, end))
        overlap = _OVERLAP * width // PASSAGE_WIDTH
        start = _last_break(text, end - overlap, end - overlap // 3)


def _last_break(text: str, earliest: int, latest: int) -> int:
    for mark in ("\n", ". ", "。", "? ", "! ", " "):
        found = text.rfind(mark, earliest, latest)
        if found >= 0:
            return found + len(mark)
    return latest


def shorten(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return text[: length - 1].rstrip() + "…"
