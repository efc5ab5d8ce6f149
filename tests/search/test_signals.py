"""Each ranking signal by itself: which of two memories it favours."""

import pytest

from keepwell.search.signals import SIGNALS


def fact(content, **fields):
    return {"content": content, **fields}


def turn(content, session="a", **fields):
    return fact(content, memory_type="episodic", session=session, **fields)


# A query, the memory that the signal favours, its rival, and what is stored before them.
CASES = {
    "meaning": ("pet", fact("I have a kitten"), fact("I have a ladder"), []),
    "keywords": ("firing kilns", fact("The kiln was fired"), fact("The pottery oven is hot"), []),
    "identifier": ("lib/net/io.c", fact("See lib/net/io.c"), fact("See lib/io/net.c"), []),
    "answer": (
        "dog's name",
        turn("Biscuit."),
        turn("Pepper.", "b"),
        [turn("What is your dog's name?"), turn("What spice is that?", "b")],
    ),
    "window": ("harbour", turn("It was cold."), turn("It was warm.", "b"), [turn("We saw the harbour."), turn("Oh.")]),
    "session_meaning": ("boats", turn("It was cold."), turn("It was warm.", "b"), [turn("We went sailing.")]),
    "session_keywords": (
        "harbour",
        turn("It was cold."),
        turn("It was warm.", "b"),
        [turn("We saw the harbour."), turn("Oh."), turn("Yes."), turn("Well.")],
    ),
    "author": ("what does Ines drink", fact("Tea, mostly", author="Ines"), fact("Coffee, mostly", author="Tomas"), []),
    "date": ("in May 2023", fact("Sold it", occurred_at="2023-05-09"), fact("Kept it", occurred_at="2023-09-05"), []),
    "substance": ("trip", turn("We took the night train to Vienna and stayed a week"), turn("A trip?", "b"), []),
    "time_words": ("when did we move", fact("We moved last week"), fact("We moved by van"), []),
    "tie_break": ("crate", fact("crate A", importance=0.9), fact("crate B", importance=0.1), []),
}


@pytest.mark.parametrize("signal", SIGNALS)
async def test_signal(memory, signal):
    query, favoured, rival, earlier = CASES[signal]
    for arguments in [*earlier, favoured, rival]:
        await memory.store_memory(**arguments)
    hits = (await memory.search_memory(query, 20, min_score=0, explain=True))["results"]
    shares = {hit["content"]: hit["signals"][signal] for hit in hits}
    assert shares[favoured["content"]] > shares[rival["content"]]
