"""Joining the prompt and reply that a client tells its hook to a conversation that may have them already."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from keepwell.importing import speech, transcripts
from keepwell.importing.items import Message
from keepwell.importing.messages import Conversation, fit_to_keep, parts, squeezed
from keepwell.importing.transcripts import Turn
from keepwell.importing.transcripts.gemini import Gemini

# A slash command with no arguments, and what Gemini CLI gives for a turn without words.
_SAYS_NOTHING = re.compile(r"/[\w:-]+|\[no response text\]")


class _Ending(NamedTuple):
    """The last prompt of a conversation and all that was answered to it, both squeezed."""

    prompt: str
    answer: str


def in_transcript(
    session: str, path: str | Path | None, prompt: str | None, reply: str | None
) -> tuple[list[Message] | None, str | None]:
    """All messages of the transcript, or None if there is none to read; and the problem with it, if any."""
    if not path:
        return None, None
    try:
        file = Path(path).expanduser()
        reader = transcripts.read(file)
        if reader is None and file.stat().st_size:
            return None, "The transcript is in no format that Keepwell reads."
    except FileNotFoundError:
        # A new session has none yet.
        return None, None
    except (OSError, ValueError, RuntimeError) as error:
        return None, f"The transcript cannot be read: {getattr(error, 'strerror', None) or 'its path is not valid'}."
    if reader is None or not reader.turns:
        return None, None
    turns = [*reader.turns, *_not_written_yet(reader, _spoken(prompt), _spoken(reply))]
    messages = _messages(Conversation(reader.format, session), turns, reader.abandoned())
    # What came after the last known time has only just been said.
    for message in takewhile(lambda message: not message.occurred_at, reversed(messages)):
        message.created_at = None
    return messages, None


def after(session: str, stored: Sequence[tuple[str, str]], prompt: str | None, reply: str | None) -> list[Message]:
    """The prompt and the reply, unless the stored roles and texts end with them."""
    prompt, reply, ending = _spoken(prompt), _spoken(reply), _ending(stored)
    has_reply = bool(reply) and ending.answer.endswith(_compared(reply))
    # The same prompt with another answer is a new turn.
    has_prompt = ending.prompt == _compared(prompt) and (has_reply or not ending.answer)
    return _messages(Conversation("hook", session), _lacking(prompt, reply, has_prompt, has_reply), set())


def _not_written_yet(reader: transcripts.Reader, prompt: str, reply: str) -> list[Turn]:
    """A transcript is written late, and may lack the turn that has just begun or ended."""
    last_prompt = max((place for place, turn in enumerate(reader.turns) if turn.role == "user"), default=0)
    recent = reader.turns[last_prompt:]
    ending = _ending([(turn.role, fit_to_keep(turn.uncut)) for turn in recent])
    has_reply = bool(reply) and ending.answer.endswith(_compared(reply))
    has_prompt = ending.prompt == _compared(prompt) and (bool(reply) or not ending.answer)
    # Other prompts may have been sent while the assistant worked on this one.
    if has_reply and any(squeezed(prompt) == squeezed(turn.uncut) for turn in reader.turns):
        has_prompt = True
    if isinstance(reader, Gemini) and (has_prompt or not prompt):
        # Its reply is all that was said in the turn.
        for turn in recent[1:]:
            reply = reply.removeprefix(turn.uncut).lstrip()
    return _lacking(prompt, reply, has_prompt, has_reply)


def _lacking(prompt: str, reply: str, has_prompt: bool, has_reply: bool) -> list[Turn]:
    turns = []
    if fit_to_keep(prompt) and not has_prompt:
        turns.append(Turn("user", prompt))
    if reply and (turns or not has_reply):
        turns.append(Turn("assistant", reply))
    return turns


def _ending(said: Sequence[tuple[str, str]]) -> _Ending:
    prompt = answer = ""
    for role, text in said:
        if role == "user":
            prompt, answer = _last_part(text), ""
        else:
            answer += squeezed(text)
    return _Ending(prompt, answer)


def _messages(conversation: Conversation, turns: Sequence[Turn], abandoned: set[int]) -> list[Message]:
    return [item for item in conversation.turns(turns, abandoned) if isinstance(item, Message)]


def _spoken(text: str | None) -> str:
    spoken = speech.without_injected(text or "")
    if _SAYS_NOTHING.fullmatch(spoken):
        return ""
    return spoken


def _compared(text: str) -> str:
    return _last_part(fit_to_keep(text))


def _last_part(text: str) -> str:
    """A very long message is stored in parts."""
    return squeezed(["", *parts(text)][-1])
