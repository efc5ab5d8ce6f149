"""Cursor's transcripts. They have no ids, and a time only in the text of some prompts."""

import re
from datetime import UTC, datetime, timedelta

from keepwell.importing.speech import UNKNOWN
from keepwell.importing.transcripts.reader import JsonObject, Reader, fields_in, objects_in

_TIME = re.compile(r"<timestamp>\w+, (\w{3})\w* (\d\d?, \d{4}, \d\d?:\d\d [AP]M) \(UTC(?:([+-])(\d\d?):?(\d\d)?)?\)")


class Cursor(Reader):
    format = "cursor"

    @staticmethod
    def matches(entry: JsonObject) -> bool:
        has_content = "content" in fields_in(entry.get("message"))
        return entry.get("role") in ("user", "assistant") and has_content and "type" not in entry

    def _read(self, entry: JsonObject) -> None:
        if not self.matches(entry):
            self.passed_over[UNKNOWN] += "message" in entry
            return
        text, moment = "\n\n".join(self._texts(entry["message"]["content"])), None
        if entry["role"] == "user" and "<user_query>" in text:
            added, _, query = text.partition("<user_query>")
            text, moment = query.rsplit("</user_query>", 1)[0], _moment(added)
        self._say(entry["role"], [text], self._chained(moment.isoformat() if moment else None, [text]), moment)
        # The transcript has no results.
        for block in objects_in(entry["message"]["content"]):
            if block.get("type") == "tool_use":
                self._call(block.get("id"), block.get("name"), block.get("input"))


def _moment(text: str) -> datetime | None:
    found = _TIME.search(text)
    if found is None:
        return None
    offset = timedelta(hours=int(found[4] or 0), minutes=int(found[5] or 0))
    if found[3] == "-":
        offset = -offset
    try:
        return datetime.strptime(f"{found[1]} {found[2]}", "%b %d, %Y, %I:%M %p").replace(tzinfo=UTC) - offset
    except (ValueError, OverflowError):
        return None
