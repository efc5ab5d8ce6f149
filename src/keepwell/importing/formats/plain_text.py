"""Plain text."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from keepwell import limits
from keepwell.importing import dates, messages
from keepwell.importing.containers import decoding, statements
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.containers.statements import Leading, NoteStatement
from keepwell.importing.fields import Fields, clean
from keepwell.importing.formats import old_ids
from keepwell.importing.formats.note_pages import NotesPage
from keepwell.importing.items import Counted, Item
from keepwell.importing.kinds import PRIVATE
from keepwell.importing.speech import PrivateCutter

_WRAPPED_CHARS = 55


class _Piece(NamedTuple):
    """A line, or the lines of a wrapped paragraph."""

    line: int
    text: str
    indent: int
    is_item: bool
    follows_gap: bool

    @property
    def depth(self) -> tuple[int, bool]:
        return self.indent, self.is_item


def read(file: SourceFile) -> Iterator[Item]:
    """Each line is a memory, except that the lines of a wrapped paragraph stay together."""
    fields, private = Fields({}, str(file), file), PrivateCutter()
    page, former_ids = NotesPage(fields, is_named_by_slug=False), old_ids.FormerIds(fields)
    day, leads = None, list[_Piece]()
    for piece, following in pairwise(chain(_pieces(file), [None])):
        assert piece
        former = former_ids.in_text(piece.text)
        words = private.cut(piece.text).strip()
        leads = [lead for lead in leads if _is_under(piece, lead)]
        dated = words.removeprefix("Date:")
        its_day = page.read_day(dated) if dates.is_alone(dated) else None
        how = _leading(words, piece, following)
        if words and not its_day and how is not Leading.ONLY:
            carried = tuple(lead.text for lead in leads)
            for part in messages.parts(words, limits.CONTENT_CHARS - 10_000):
                note = page.note(NoteStatement(piece.line, (), carried, part, piece.is_item, range(0)), day)
                note.former_ids = [former]
                yield note
        if its_day:
            day, leads = its_day, []
        elif how is not Leading.NO and following:
            # It reaches as far as lines like its first one go.
            lead = piece if following.depth > piece.depth else piece._replace(follows_gap=False, line=0)
            leads = [*leads[-5:], lead._replace(text=statements.carried(words))]
    if private.found:
        yield Counted(PRIVATE, private.found)
    yield page.notes_file


def _leading(words: str, piece: _Piece, following: _Piece | None) -> Leading:
    if not words or following is None or dates.is_alone(following.text):
        return Leading.NO
    is_deeper = following.depth > piece.depth
    if is_deeper and (following.is_item or not following.follows_gap):
        how = statements.leading(words, is_close=False)
        # In a file of one fact to a line, the line before a gap is no title.
        if how is Leading.ALSO and following.follows_gap and len(words) <= statements.CARRIED_CHARS:
            return Leading.NO
        return how
    if statements.ends_in_colon(words) and not (piece.is_item or following.follows_gap):
        return Leading.NO if statements.ends_in_colon(following.text) else statements.leading(words, is_close=True)
    return Leading.NO


def _is_under(piece: _Piece, lead: _Piece) -> bool:
    if lead.line:
        return piece.depth > lead.depth
    return not (piece.follows_gap or statements.ends_in_colon(piece.text))


def _pieces(file: SourceFile) -> Iterator[_Piece]:
    held: list[str] = []
    first, size, follows_gap = _Piece(0, "", 0, False, False), 0, False
    for number, written in enumerate(chain(decoding.lines(file), [""]), 1):
        line = clean(written)
        item = old_ids.MARKER.match(line)
        if held and not (line and not item and size < limits.CONTENT_CHARS and _goes_on(held, line)):
            yield first._replace(text=" ".join(held))
            held, size = [], 0
        if not any(map(str.isalnum, line)):
            follows_gap = follows_gap or not line
            continue
        if not held:
            indent = len(written.expandtabs(4)) - len(written.expandtabs(4).lstrip())
            first = _Piece(number, "", indent, bool(item), follows_gap)
        held.append(line[item.end() :] if item else line)
        size, follows_gap = size + len(line), False


def _goes_on(held: list[str], line: str) -> bool:
    is_mid_sentence = held[-1][-1:] not in ".!?:。！？" and (line[0].islower() or held[-1].endswith(","))
    return len(held[-1]) >= _WRAPPED_CHARS and (is_mid_sentence or len(held) > 1)
