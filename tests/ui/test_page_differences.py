"""Comparing two texts."""

from hypothesis import given
from hypothesis import strategies as st

from keepwell import times
from keepwell.model import Record
from keepwell.ui.rows import between, pieces

texts = st.lists(st.sampled_from(["cat", "dog", " ", ". ", "\n", "東", "京", "é", "!", "🙂"]), max_size=40).map("".join)


def changed(before, after):
    old, new = (Record.new("long_term", text, times.now()) for text in (before, after))
    return between(old, new)["text"]


@given(texts, texts)
def test_the_pieces_spell_both_texts(before, after):
    found = pieces(before, after)
    assert "".join(part for kind, part in found if kind != "added") == before
    assert "".join(part for kind, part in found if kind != "removed") == after


def test_changes_far_apart_are_each_shown_with_a_little_around_them():
    for filler, old, new in (("word " * 9_000, "red", "blue"), ("東京" * 9_000, "赤", "青")):
        found = changed(f"{filler}{old} {filler}. {old}", f"{filler}{new} {filler}. {new}")
        assert [piece for piece in found if piece[0] != "same"] == [("removed", old), ("added", new)] * 2
        assert sum(len(part) for _, part in found) < 500
