"""Invisible characters, and runs of combining marks."""

import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepwell import controls, keys

MARKS = "\u0301\u0316\u0344\u0f73\uff9e\u3099\u05b0"
UNSEEN = "\x1b\x9b\xad\u200b\u200d\u200f\u202e\u2066\u3164\ufe0f\ufeff\U000e0041\U000e0100"
SCOTLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"


@pytest.mark.parametrize("character", UNSEEN, ids=ascii)
def test_an_invisible_character_cannot_split_a_word(character):
    assert controls.removed(f"pass{character}word") == "password"
    assert controls.escaped(f"pass{character}word").isascii()


@pytest.mark.parametrize("text", ["👩\u200d🔬", "❤\ufe0f\u200d🔥", "1\ufe0f\u20e3", "می\u200cروم", SCOTLAND, "a\tb\n"])
def test_what_emoji_and_scripts_need_stays(text):
    assert controls.removed(f"x {text}") == controls.escaped(f"x {text}") == f"x {text}"


def test_a_run_cannot_carry_a_message_and_a_break_does_not_join_words():
    assert controls.removed("🙂" + "\U000e0100\U000e0101\u200d\u200c" * 20) == "🙂\U000e0100"
    assert controls.removed("one\u2028two\rthree\r\nfour") == "one two three\nfour"


@given(st.text(UNSEEN + 'a1🙂"\\\r\n'))
def test_removing_is_final_and_escaping_keeps_json_as_it_is(text):
    assert controls.removed(controls.removed(text)) == controls.removed(text)
    assert json.loads(controls.escaped(json.dumps(text, ensure_ascii=False))) == text


@given(st.lists(st.text(MARKS, min_size=30) | st.text("aé가ｶ™ ", max_size=3)).map("".join))
def test_normalising_agrees_with_the_standard_library(text):
    for form in ("NFC", "NFKC"):
        assert keys.normalized(form, text) == unicodedata.normalize(form, text)
