"""Each ranking signal by itself: which of two memories it favours."""

import pytest
from support import contents

import keepwell
from keepwell.search.ranking import SIGNALS


def fact(content, **fields):
    return {"content": content, **fields}


def turn(content, session="a", **fields):
    return fact(content, memory_type="episodic", session=session, **fields)


# A query, the memory that the signal favours, its rival, and what is stored before them.
CASES = {
    "meaning": ("pet", fact("I have a kitten"), fact("I have a ladder"), []),
    "likeness": ("pet", fact("I have a kitten"), fact("I have a ladder"), []),
    "speaker": ("tides", turn("Tides rise.", author="user"), turn("Tides fall.", author="assistant"), []),
    "cues": ("antibiotics", fact("Emil reacts badly", cues=["penicillin"]), fact("Emil reacts well"), []),
    "feedback": (
        "pets",
        turn("Biscuit needs a walk"),
        turn("The ladder needs paint"),
        [turn(f"My dog Biscuit is a pet of {age}") for age in range(5)],
    ),
    "near_copy": (
        "allergy",
        fact("Prawns give me a rash"),
        fact("Cat fur makes Joanna sneeze (note 90)", occurred_at="2020"),
        [fact(f"Cat fur makes Joanna sneeze, allergy (note {number})") for number in range(6)],
    ),
    "commonplace": (
        "notes",
        turn("The ladder needs paint", author="user"),
        turn("My dog likes the park", author="user"),
        [turn(f"My dog likes park {number}", author="user") for number in range(3)],
    ),
    "following": ("harbour", turn("Guess where."), turn("Guess what.", "b"), []),
    "stretch": (
        "harbour",
        turn("Cold."),
        turn("Warm.", "b"),
        [turn("A harbour."), turn("Oh."), turn("Yes."), turn("So.")],
    ),
    "opening": ("news", turn("Big day."), turn("Long day."), []),
    "preference": ("book a table tonight", fact("Never eats pork"), fact("Ate pork once"), []),
    "personal": ("soup", turn("I avoid soup.", author="user"), turn("Soup is hot.", author="user"), []),
    "later_part": ("zebra", turn("A zebra.", author="user"), turn("Well then. " * 90 + "A zebra.", author="user"), []),
    "outlook": (
        "upcoming trips",
        fact("Flying to Oslo tomorrow"),
        fact("Flying to Riga tomorrow", occurred_at="2020"),
        [],
    ),
    "recency": ("editor", fact("Writes in Zed"), fact("Owns a trackball", occurred_at="2020"), []),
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
    "author": ("what does Ines drink", fact("Tea, mostly", author="Ines"), fact("Coffee, mostly", author="Tomas"), []),
    "date": (
        "furniture in May 2023",
        fact("Sold it", occurred_at="2023-05-09"),
        fact("Kept it", occurred_at="2023-09-05"),
        [],
    ),
    "substance": ("trip", turn("We took the night train to Vienna and stayed a week"), turn("A trip?", "b"), []),
    "time_words": ("when did we move", fact("We moved last week"), fact("We moved by van"), []),
    "tie_break": ("crate", fact("crate A", importance=0.9), fact("crate B", importance=0.1), []),
}


async def test_a_fact_gains_from_the_words_of_one_told_with_it(store):
    async with keepwell.open(store, embedder="none") as memory:
        await memory.store_memory("The regatta was in Cowes", occurred_at="2024-05-01T10:00")
        await memory.store_memory("Ines came second", occurred_at="2024-05-01T10:00")
        await memory.store_memory("Ines came late", occurred_at="2024-04-01T10:00")
        found = await contents(memory, "Ines regatta")
    assert found.index("Ines came second") < found.index("Ines came late")


@pytest.mark.parametrize("signal", SIGNALS)
async def test_signal(memory, signal):
    query, favoured, rival, earlier = CASES[signal]
    later = [turn("The harbour!"), turn("A kettle!", "b")] if signal == "following" else []
    for arguments in [*earlier, favoured, rival, *later]:
        await memory.store_memory(**arguments)
    hits = (await memory.search_memory(query, 20, min_score=0, explain=True, whole=True))["results"]
    shares = {hit["content"]: hit["signals"][signal] for hit in hits}
    assert shares[favoured["content"]] > shares[rival["content"]]
