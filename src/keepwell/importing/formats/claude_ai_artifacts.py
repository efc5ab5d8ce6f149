"""The documents that Claude writes in a conversation, as text."""

import re

from keepwell.importing.fields import Fields

_THINKING = re.compile(r"<antThinking>.*?(?:</antThinking>|\Z)\s*", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r"<antArtifact\b([^<>]{0,2000})>\s*", re.IGNORECASE)
_CLOSING = re.compile(r"\n?</antArtifact>", re.IGNORECASE)
_TITLE = re.compile(r'title="([^"]*)"')
_PLACEHOLDER = re.compile(
    r"(?:```\n)?(?:This block is not supported on your current device yet|Viewing artifacts created via the Analysis "
    r"Tool web feature preview isn.t yet supported on mobile)\.(?:\n```)?\n*"
)
_SURROUNDINGS = 200


def unmarked(text: str) -> str:
    """A message's text without thinking and placeholders, and with each artifact under its title."""
    text = _CLOSING.sub("", _PLACEHOLDER.sub("", _THINKING.sub("", text)))
    return _OPENING.sub(lambda tag: "".join(f"{title}:\n" for title in _TITLE.findall(tag[1])), text).strip()


class Artifacts:
    """Follows one conversation's documents, so that a change can be told with the words around it."""

    def __init__(self) -> None:
        self._titles: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    def text_of(self, call: Fields) -> str | None:
        """What a tool call wrote; None if it wrote no document."""
        if call.word("name") not in ("artifacts", "create_file", "str_replace"):
            return None
        given = call.child("input")
        id = given.text("id", "path") or ""
        title = self._titles[id] = given.text("title") or self._titles.get(id) or id.rpartition("/")[2] or "Document"
        whole = given.text("content", "file_text")
        if whole:
            self._texts[id] = whole
            return f"{title}:\n{whole}"
        old, new = given.text("old_str") or "", given.text("new_str") or ""
        if not (old or new):
            return None
        before, found, after = self._texts.get(id, "").partition(old or "\0")
        if found:
            self._texts[id] = before + new + after
            new = before[-_SURROUNDINGS:].rpartition("\n")[2] + new + after[:_SURROUNDINGS].partition("\n")[0]
        if not new:
            return f"Removed from {title}:\n{old}"
        return f"{title}, changed to:\n{new}"
