"""Which version of a fact comes first, and what a store says of the facts that it meets."""

import pytest
from support import in_process_client

import keepwell
from keepwell.errors import Conflict, KeepwellError

BYSTANDERS = [
    "The user keeps bees on an allotment.",
    "The user's sister is called Ines.",
    "The user plays the cello on Sundays.",
    "The user dislikes coriander.",
]


@pytest.fixture
async def memory(memory):
    for content in BYSTANDERS:
        await memory.store_memory(content, occurred_at="2024-01-05")
    return memory


async def add(memory, content, day=None, **fields):
    return (await memory.store_memory(content, occurred_at=day, **fields))["id"]


async def hits(memory, query, **options):
    return (await memory.search_memory(query, **options))["results"]


@pytest.mark.parametrize(
    ("earlier", "later", "query", "topics"),
    [
        ("The user lives in Ghent.", "The user lives in Tartu.", "Where does the user live?", (None, None)),
        (
            "The user's rent is 900 euros.",
            "The user's rent went up to 980 euros.",
            "How much is my rent?",
            (None, None),
        ),
        ("The user drives a red Fiat.", "Sold the Fiat; has a Kia now.", "What car do I drive?", ("car", "their car")),
    ],
)
async def test_the_later_is_first_and_the_earlier_points_to_it(memory, earlier, later, query, topics):
    old = await add(memory, earlier, "2024-02-01", topic=topics[0])
    new = await add(memory, later, "2024-09-01", topic=topics[1])
    found = (await hits(memory, query))[:2]
    assert [(hit["id"], hit.get("later"), hit.get("outdated_by")) for hit in found] == [
        (new, None, None),
        (old, new, None),
    ]
    async with in_process_client(memory) as client:
        reply = await client.call_tool("search_memory", {"query": query})
    assert f"see the later {new}" in reply.content[0].text
    lines = (await memory.get_context())["context"].splitlines()
    assert earlier in lines[[line.endswith(f"[{new}]") for line in lines].index(True) + 1]


@pytest.mark.parametrize(
    ("earlier", "later", "query"),
    [
        ("Dogs are not permitted in the office", "Dogs are permitted in the office", "dogs in the office"),
        ("Marit is assigned to the Heron project", "Marit was reassigned to the Osprey project", "Marit's project"),
    ],
)
async def test_a_change_that_no_rule_could_read_is_ordered_and_asked_about(memory, earlier, later, query):
    old, stored = await add(memory, earlier), await memory.store_memory(later)
    assert stored["similar"][0]["id"] == old
    assert (await hits(memory, query))[0]["id"] == stored["id"]
    assert [old, stored["id"]] in [finding["ids"] for finding in (await memory.review_memory())["findings"]]


async def test_a_query_that_spells_out_the_earlier_gets_it_first_with_the_later_behind(memory):
    old = await add(memory, "The staging database is on port 5433.", "2024-02-01")
    new = await add(memory, "The production database is on port 5432.", "2024-09-01")
    for query in ("staging database port", "5433"):
        assert [(hit["id"], hit.get("later")) for hit in await hits(memory, query, limit=2)] == [
            (old, new),
            (new, None),
        ]


@pytest.mark.parametrize(
    ("earlier", "later", "query"),
    [
        ("I am allergic to latex", "I am allergic to pollen", "am I allergic to latex"),
        ("I take 20 mg of sertraline every day", "I take 5 mg of amlodipine every day", "sertraline"),
        ("My son is allergic to nuts.", "My daughter is allergic to eggs.", "what is my son allergic to"),
    ],
)
async def test_a_query_that_names_one_of_two_on_one_topic_gets_that_one(memory, earlier, later, query):
    old = await add(memory, earlier, "2024-02-01", topic="health")
    new = await add(memory, later, "2024-09-01", topic="health")
    assert [(hit["id"], hit.get("later")) for hit in await hits(memory, query, limit=1)] == [(old, new)]


async def test_a_query_in_the_words_of_the_earlier_topic_still_gets_the_later_first(memory):
    old, new = "The bins go out on Monday nights.", "Since the council changed rounds, collection is early on Fridays."
    await add(memory, old, "2024-02-01", topic="rubbish collection day", cues=["bins", "waste", "recycling"])
    await add(memory, new, "2024-09-01", topic="rubbish collection", cues=["bins", "waste", "council"])
    assert [hit["content"] for hit in await hits(memory, "rubbish collection day", limit=2)] == [new, old]


async def test_the_date_decides_and_not_the_order_of_storing(memory):
    new = await add(memory, "The user lives in Tartu.", "2024-09-01")
    await add(memory, "The user lives in Ghent.", "2024-02-01")
    assert (await hits(memory, "Where does the user live?"))[0]["id"] == new


async def test_a_question_about_the_past_finds_the_earlier_version(memory):
    old = await add(memory, "The user lives in Ghent.", "2024-02-01")
    await add(memory, "The user lives in Tartu.", "2024-09-01")
    assert (await hits(memory, "Where did the user live before?"))[0]["id"] == old


@pytest.mark.parametrize(
    ("one", "other", "topic"),
    [
        ("The user is allergic to peanuts.", "The user is allergic to latex.", "allergies"),
        ("Staging listens on port 8443.", "Production listens on port 443.", None),
        ("Marta and Dan pay $2,650 a month in rent.", "Marta and Dan have saved $31,000 of a deposit.", None),
        ("Marta drives a Subaru Outback.", "Marta drives a Hyundai Ioniq 5.", "car"),
        ("Use pnpm in the web folder", "Never use pnpm in the mobile folder", None),
        ("Heat pumps move heat.", "Heat pumps work in frost.", None),
        ("The API returns JSON.", "The API needs a token.", None),
        ("Ines is a doctor.", "Ines is married to Bram.", None),
        ("Ines lives in Porto.", "Bram lives in Leuven.", None),
        ("The user speaks Dutch.", "The user also speaks Estonian.", "languages"),
    ],
)
async def test_two_facts_that_are_both_true_are_neither_marked_nor_hidden(memory, one, other, topic):
    ids = {await add(memory, one, "2024-02-01", topic=topic), await add(memory, other, "2024-09-01", topic=topic)}
    found = await hits(memory, f"{one} {other}")
    assert ids <= {hit["id"] for hit in found}
    assert not any(hit.get("outdated_by") or hit.get("passed") for hit in found)
    assert ids <= set((await memory.get_context())["ids"])


async def test_a_fact_that_becomes_true_again_is_current_again(memory, clock):
    for floor in (2, 5, 2):
        await memory.store_memory(f"The user's desk is on floor {floor}.")
        clock(days=1)
    first, second = (await hits(memory, "Which floor is the user's desk on?"))[:2]
    assert "floor 2" in first["content"]
    assert "later" not in first
    assert second["later"] == first["id"]
    briefing = (await memory.get_context())["context"]
    assert briefing.index("floor 2") < briefing.index("floor 5")


async def test_with_no_model_a_changed_fact_is_still_told(store):
    async with keepwell.open(store, embedder="none") as memory:
        old = await add(memory, "The user lives in Ghent.", "2024-02-01")
        new = await add(memory, "The user lives in Tartu.", "2024-09-01")
        found = await hits(memory, "where the user lives")
    assert [(hit["id"], hit.get("later")) for hit in found] == [(new, None), (old, new)]


async def test_as_of_leaves_out_what_came_later_and_what_that_superseded_is_back(memory):
    old = await add(memory, "The user works at the bakery.", "2024-02-01")
    new = await add(memory, "The user works at the library.", "2024-09-01", supersedes=old)
    [now] = await hits(memory, "Where does the user work?", limit=1)
    assert (now["id"], now["replaces"]["id"]) == (new, old)
    then = await hits(memory, "Where does the user work?", as_of="2024-06-01")
    assert (then[0]["id"], then[0].get("outdated_by")) == (old, None)
    assert new not in [hit["id"] for hit in then]
    assert "bakery" in (await memory.get_context(as_of="2024-06-01"))["context"]


async def test_a_cue_finds_a_fact_that_shares_no_word_with_the_query(memory):
    query = "The dentist wants to prescribe an antibiotic"
    id = await add(
        memory, "Comes out in hives from one common mould-derived drug.", cues=["antibiotic", "prescription"]
    )
    assert (await hits(memory, query))[0]["id"] == id


async def test_an_allergy_is_found_for_a_related_drug_with_no_cue(memory):
    id = await add(memory, "The user is allergic to penicillin.")
    assert (await hits(memory, "Can I take amoxicillin?"))[0]["id"] == id


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("The user lives in Ghent.", "The user lives in Tartu."),
        ("The user is a nurse.", "The user is a pilot."),
        ("The user is single.", "The user got married."),
        ("The user is vegetarian.", "The user has started eating meat again."),
        ("The user works at Brightmoor.", "The user left for a job at Kestrel."),
    ],
)
async def test_a_store_shows_what_it_may_replace_and_how_to_answer_either_way(memory, earlier, later):
    old = await add(memory, earlier, "2024-02-01")
    stored = await memory.store_memory(later)
    assert stored["similar"][0]["id"] == old
    assert stored["similar"][0]["occurred_at"].startswith("2024-02-01")
    assert all(word in stored["notice"] for word in ("update_memory", "supersedes", "also_true"))
    assert old not in stored["notice"]


async def test_supersedes_takes_several_ids_on_a_store_and_works_on_an_update(memory):
    first, second, third = [await add(memory, f"The door code is {code}.") for code in (1111, 2222, 3333)]
    await memory.update_memory(third, importance=0.8, supersedes=second)
    assert {hit["id"] for hit in await hits(memory, "door code")} == {first, third}
    async with in_process_client(memory) as client:
        reply = await client.call_tool(
            "store_memory", {"content": "The door code is 4444.", "supersedes": [first, third]}
        )
    assert [hit["id"] for hit in await hits(memory, "door code")] == [reply.structured_content["id"]]


async def test_one_unknown_id_among_several_supersedes_none(memory):
    old = await add(memory, "The door code is 1111.")
    with pytest.raises(KeepwellError, match="m-missing"):
        await memory.store_memory("The door code is 2222.", supersedes=[old, "m-missing"])
    assert [hit["id"] for hit in await hits(memory, "door code")] == [old]


@pytest.mark.parametrize("fields", [{"occurred_at": "2024-09-01"}, {"author": "Ines"}, {"session": "monday"}])
async def test_storing_a_text_again_to_supersede_makes_no_second_copy(memory, fields):
    old = await add(memory, "Rent is 900.")
    await memory.store_memory("Rent is 950.", **fields)
    await memory.store_memory("Rent is 950.", supersedes=old)
    assert [hit["content"] for hit in await hits(memory, "rent")] == ["Rent is 950."]


async def test_an_update_from_an_older_revision_changes_nothing(memory):
    id = await add(memory, "The boiler is in the attic.")
    seen = max(entry["revision"] for entry in (await memory.get_memory(id))["history"])
    await memory.update_memory(id, content="The boiler is in the cellar.", if_revision=seen)
    with pytest.raises(Conflict, match="revision"):
        await memory.update_memory(id, content="The boiler is in the shed.", if_revision=seen)
    assert "cellar" in (await hits(memory, "boiler"))[0]["content"]


async def test_a_credential_is_stored_as_asked_with_a_warning(memory):
    stored = await memory.store_memory("The deploy key is ghp_" + "a1B2" * 9)
    assert "credential" in stored["notice"]


async def test_a_change_is_still_found_among_over_a_thousand_facts(memory, tmp_path):
    crowd = tmp_path / "crowd.jsonl"
    crowd.write_text("".join(f'{{"content": "Crate {n} holds {n % 37} jars."}}\n' for n in range(1_050)), "utf-8")
    await memory.import_from(crowd)
    old = await add(memory, "The user lives in Ghent.", "2024-02-01")
    new = await add(memory, "The user lives in Tartu.", "2024-09-01")
    await memory.reindex()
    found = await hits(memory, "Where does the user live?", limit=2)
    assert [(hit["id"], hit.get("later")) for hit in found] == [(new, None), (old, new)]


async def test_a_query_in_the_words_of_a_superseded_fact_finds_what_stands_for_it_now(memory):
    old = await add(memory, "The user takes levothyroxine 75 mcg on waking.", "2024-02-01")
    middle = await add(memory, "The new prescription is for Synthroid 88 mcg.", "2024-05-01", supersedes=old)
    new = await add(memory, "Dr. Amin raised it to 100 after the blood test.", "2024-09-01", supersedes=middle)
    found = await hits(memory, "levothyroxine")
    assert [(hit["id"], hit["replaces"]["id"]) for hit in found] == [(new, old)]
    assert await hits(memory, "levothyroxine", tags=["work"]) == []
    await memory.delete_memory(new)
    assert await hits(memory, "levothyroxine") == []


async def test_include_expired_gives_the_superseded_with_its_mark_until_it_is_pruned(memory):
    old = await add(memory, "The user lives in Ghent.", "2024-02-01")
    new = await add(memory, "The user lives in Tartu.", "2024-09-01", supersedes=old)
    for query in ("Where does the user live?", None):
        found = await hits(memory, query, include_expired=True, limit=9)
        assert {hit["id"]: hit["outdated_by"] for hit in found if "outdated_by" in hit} == {old: new}
    await memory.prune(0)
    assert old not in [hit["id"] for hit in await hits(memory, "Ghent", include_expired=True, min_score=0)]


async def test_the_topics_offered_are_those_nearest_the_query_or_the_new_fact(memory):
    for number in range(40):
        await add(memory, f"Crate {number} holds jars.", topic=f"crate {number}")
    await add(memory, "The user takes an inhaler for asthma.", "2020-01-01", topic="asthma medication", importance=0.1)
    assert (await memory.get_context("inhaler"))["topics"][0] == "asthma medication"
    stored = await memory.store_memory("The user has a new inhaler for asthma.", topic="breathing")
    assert stored["topics"][0] == "asthma medication"


async def test_a_store_that_is_kept_is_acknowledged_even_if_the_comparison_breaks(memory, monkeypatch):
    async def broken(*_):
        raise IndexError

    monkeypatch.setattr("keepwell.facts.similar.find", broken)
    stored = await memory.store_memory("My cat is called Miso")
    assert "could not be looked up" in stored["notice"]
    assert (await memory.get_memory(stored["id"]))["memory"]["content"] == "My cat is called Miso"
