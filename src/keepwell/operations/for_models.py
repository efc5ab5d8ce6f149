"""The arguments that keep a reply small enough for a model. Python callers get everything by default."""

from collections.abc import Mapping
from typing import Any

from keepwell import limits

_PAGED = {"whole": False}
_CUT = {"max_chars": limits.REPLY_CHARS}
DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "get_entities": _PAGED,
    "list_checkpoints": _PAGED,
    "list_sessions": _PAGED,
    "get_memory": _CUT,
    "resume_session": _CUT,
}
