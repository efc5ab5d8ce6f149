"""What note-taking programs and assistants add to Markdown, and how to read the text without it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from keepwell.importing.speech import PRIVATE, PrivateCutter

LINK = re.compile(r"\[\[([^\[\]\n|]{1,200})(?:\\?\|([^\[\]\n]{0,200}))?\]\]")
PROPERTY = re.compile(r"\s*(?:- )?([\w-]{1,40}):: (.*)")
LIST_MARKER = re.compile(r"\s*(?:[-*+•]|\d{1,9}[.)])(?:\s+|$)")
# Not a checkbox, a time code or a link.
LABEL = re.compile(r"\[(?![ xX/>?-]\]|[\d:.]+\])([^\[\]()\n]{1,60})\]\s+(?=\S)")
_CODE = re.compile(r"(?s)(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)|^ *(~{3,}+).*?^ *\2", re.MULTILINE)
_FENCE = re.compile(r"[\s>]*(?:[-*+] )?(`{3,}+(?!.*`)|~{3,})")
# A block that starts a line with one of these is hidden, up to the matching end mark.
_HIDDEN = {
    "<!--": "-->",
    "%%": "%%",
    ":LOGBOOK:": ":END:",
    "<claude-mem-context": "</claude-mem-context>",
    "<memory-context": "</memory-context>",
    "```dataview": "```",
    "```query": "```",
}
_BOOKKEEPING = re.compile(r"\s*(?:(?:id|collapsed|heading|background-color|logseq\.[\w.-]+):: .*|\[TOC\])\s*")
_LAYOUT_NAMES = "aside|details|summary|div|span|p|center|font|u|b|i|em|strong|mark|kbd|img"
_LAYOUT_TAG = rf"</?(?:{_LAYOUT_NAMES})(?: [^<>]{{0,500}})?/?>"
_LAYOUT_LINE = re.compile(rf"\s*(?:{_LAYOUT_TAG}\s*)+")
# Each of the patterns below needs one of these, and most lines have none.
_ANY_MARK = re.compile(r"[<\[^&]|%%|==|::|\(\(|\{\{")
_REPLACED = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r" ?<!--[\s\S]{0,2000}?-->| ?%%[^\n]{0,2000}?%%", ""),
        (r"!\[\[[^\[\]\n]{1,200}\.(?:png|jpe?g|gif|svg|webp)(?:\|[^\[\]\n]{0,200})?\]\]", ""),
        (r"!\[([^\[\]\n]{0,500})\]\([^()\n]*\)(?:\{:[^{}\n]{0,80}\})?", r"\1"),
        (r"[!#](?=\[\[)", ""),
        (r" \^[A-Za-z0-9-]{4,40}$|\(\([0-9a-f-]{36}\)\)|\{\{(?:embed|query|renderer)[^{}\n]{0,500}\}\}", ""),
        (r"\[([^\[\]\n]{1,200})\]\([^()\n]{1,300}%20[0-9a-f]{32}\.(?:md|csv)\)", r"\1"),
        (r"^\[!([\w-]{1,30})\][+-]? *\n?", r"\1: "),
        (r"(?<![=\w])==(\S(?:[^=\n]{0,500}\S)?)==(?![=\w])", r"\1"),
        (r"(?<=\w):: ", ": "),
        (r"<br ?/?>|&nbsp;|&#x20;", " "),
        (rf"(?<!\w){_LAYOUT_TAG}|(?=</){_LAYOUT_TAG}", ""),
    )
]


def visible(lines: Iterable[str], passed_over: Counter[str]) -> Iterator[str]:
    """Each line without comments, private passages and programs' own blocks. A hidden line comes as an empty one."""
    private, hidden_until, fence = PrivateCutter(), "", ""
    for whole in lines:
        line = whole
        if not (fence or hidden_until):
            opening = next((mark for mark in _HIDDEN if line.lstrip().startswith(mark)), "")
            if opening:
                line, hidden_until = line.lstrip().removeprefix(opening), _HIDDEN[opening]
                passed_over["comments and generated blocks"] += 1
        if hidden_until:
            _, closing, line = line.partition(hidden_until)
            hidden_until = "" if closing else hidden_until
        line = private.cut(line)
        found = _FENCE.match(line)
        if found and not fence:
            fence = found[1]
        elif found and found[1].startswith(fence):
            fence = ""
        is_layout = not fence and (_BOOKKEEPING.fullmatch(line) or _LAYOUT_LINE.fullmatch(line))
        yield "" if is_layout else line
    passed_over[PRIVATE] += private.found


def plain(text: str) -> str:
    """The text with links as their names, and without other programs' marks. Code stays as it is."""
    if not _ANY_MARK.search(text):
        return text.strip()
    pieces, position = [], 0
    for code in _CODE.finditer(text):
        pieces += [_plain_prose(text[position : code.start()]), code[0]]
        position = code.end()
    return "".join([*pieces, _plain_prose(text[position:])]).strip()


def prose(text: str) -> str:
    """The text without its code, in which nothing is a link or a tag."""
    return _CODE.sub(" ", text)


def _plain_prose(text: str) -> str:
    for pattern, replacement in _REPLACED:
        text = pattern.sub(replacement, text)
    return LINK.sub(_link_text, text)


def _link_text(link: re.Match[str]) -> str:
    target = link[1].rstrip("\\").partition("#^")[0].replace("#", " > ").strip(" >")
    if not link[2] or link[2] == target:
        return target
    if link[2].casefold() in target.casefold():
        return target.rpartition("/")[2]
    return f"{link[2]} ({target})"
