"""Characters that act on a terminal, or that hide or reorder text for whoever reads it."""

import re

# All controls but newline and tab, and the invisible marks. Joiners stay, because emoji and several scripts need them.
_DISGUISING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")


def removed(text: str) -> str:
    """The text as a reader should see it, for prompts and pages."""
    return _DISGUISING.sub("", text)
