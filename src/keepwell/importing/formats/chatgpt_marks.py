"""The marks in ChatGPT's replies that its app turns into links, cards and boxes."""

import json
import re
from contextlib import suppress

_CITATION = re.compile(
    r" ?【[^【】†]{0,40}†[^【】]{0,200}】|(?:&#8203;)?:?contentReference\[oaicite:\d+\](?:\{index=\d+\})?(?:&#8203;)?"
)
_WIDGET = re.compile("( ?)\ue200([^\ue200\ue201]*)\ue201")
_STRAY = re.compile("[\ue200-\ue20f]")
_BOX = re.compile(r"^:::\w+\{[^\n]*\}\n", re.MULTILINE)
_BOX_END = re.compile(r"\n:::$", re.MULTILINE)


def removed(text: str) -> str:
    """The text as a reader of the app saw it."""
    text = _WIDGET.sub(_shown, _CITATION.sub("", text))
    text, boxes = _BOX.subn("", _STRAY.sub("", text))
    if boxes:
        return _BOX_END.sub("", text)
    return text


def _shown(widget: re.Match[str]) -> str:
    kind, _, rest = widget[2].partition("\ue202")
    name = None
    if kind.endswith("entity") or kind == "product":
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            name = json.loads(rest)[1]
    elif kind in ("url", "link_title", "video"):
        name = rest.partition("\ue202")[0]
    if isinstance(name, str):
        return widget[1] + name
    return ""
