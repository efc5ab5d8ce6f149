"""Finding what needs tidying, settling it, and explaining a miss."""

import json

import pytest
from scripted_openai import Status, scripted_openai
from support import cli, in_process_client

import keepwell
from keepwell import times

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
async def untidy(memory):
    """The ids that each kind of finding should name."""

    async def add(content, day):
        return (await memory.store_memory(content, occurred_at=day))["id"]

    await add("The user plays the cello.", "2024-01-01")
    return {
        "conflict": [
            await add("The user lives in Ghent.", "2024-02-01"),
            await add("The user lives in Tartu.", "2024-09-01"),
        ],
        "duplicate": [
            await add("The user keeps bees.", "2024-03-01"),
            await add("the user  keeps bees.", "2024-04-01"),
        ],
        "passed": [await add("The user is flying to Oslo next week.", "2024-05-06")],
        "secret": [await add(f"The deploy token for the shop is {TOKEN}", "2024-06-01")],
    }


async def contents(memory):
    return sorted((hit["content"], hit["memory_type"]) for hit in (await memory.search_memory(limit=50))["results"])


async def test_each_kind_is_found_nothing_changes_and_no_secret_is_shown(memory, untidy):
    before = await contents(memory)
    async with in_process_client(memory) as client:
        reply = await client.call_tool("review_memory", {})
    findings = reply.structured_content["findings"]
    assert {finding["kind"]: finding["ids"] for finding in findings} == untidy
    assert len(findings) == 4
    assert all(answer["label"] in reply.content[0].text for finding in findings for answer in finding["answers"])
    assert all(len(finding["answers"]) > 1 for finding in findings)
    assert TOKEN not in reply.content[0].text + json.dumps(findings)
    assert await contents(memory) == before


async def test_settling_leaves_nothing_to_find_and_one_undo_takes_it_all_back(memory, untidy):
    before, findings = await contents(memory), (await memory.review_memory())["findings"]
    settled = await memory.settle_findings([finding["answers"][0] for finding in findings])
    assert settled["settled"] == 4
    assert (await memory.review_memory())["findings"] == []
    left = str(await contents(memory))
    assert "Tartu" in left
    assert "Ghent" not in left
    assert TOKEN not in left
    await memory.restore_checkpoint(settled["undo"])
    assert await contents(memory) == before


async def test_a_finding_that_no_longer_applies_is_left_alone(memory, untidy):
    findings = [finding for finding in (await memory.review_memory())["findings"] if finding["kind"] == "conflict"]
    await memory.delete_memory(untidy["conflict"][1])
    assert (await memory.settle_findings(findings[0]["answers"]))["settled"] == 0
    assert "Ghent" in str(await contents(memory))


@pytest.mark.parametrize(("answers", "left"), [("", 4), ("1\ny\ns\nq\n", 3), ("1\n2\n2\n2\n", 0)])
async def test_the_command_asks_about_each(memory, store, untidy, answers, left):
    cli("review", "--apply", input=answers, store=store)
    assert len((await memory.review_memory())["findings"]) == left


async def test_pages_give_every_finding_once(store):
    async with keepwell.open(store, embedder="none") as memory:
        ids = [(await memory.store_memory(f"Key {n} is {TOKEN[:-3]}{n:03}", "episodic"))["id"] for n in range(70)]
        pages = [await memory.review_memory()]
        while "next_cursor" in pages[-1]:
            pages.append(await memory.review_memory(cursor=pages[-1]["next_cursor"]))
    assert len(pages) > 1
    found = [finding["ids"][0] for page in pages for finding in page["findings"] if finding["kind"] == "secret"]
    assert sorted(found) == sorted(ids)


async def test_a_credential_that_is_kept_is_not_asked_about_again(memory):
    id = (await memory.store_memory(f"Deploy token: {TOKEN}", tags=["shop"]))["id"]
    await memory.store_entity("CI", observations=[f"Uses {TOKEN} to deploy"])
    findings = [each for each in (await memory.review_memory())["findings"] if each["kind"] == "secret"]
    assert [finding["answers"][-1]["label"] for finding in findings] == ["Keep it"] * 2
    await memory.settle_findings([finding["answers"][-1] for finding in findings])
    assert (await memory.review_memory())["counts"]["secret"] == 0
    kept = (await memory.get_memory(id))["memory"]
    assert (kept["content"], kept["tags"]) == (f"Deploy token: {TOKEN}", ["shop", "credential-kept"])


async def test_why_not_names_the_filter_the_check_or_the_signal(memory, untidy):
    ghent, tartu = untidy["conflict"]

    async def why_not(id, query, **options):
        return (await memory.search_memory(query, why_not=id, **options))["why_not"]

    assert "tags" in await why_not(tartu, "where the user lives", tags=["work"])
    assert "close" in await why_not(tartu, "quantum chromodynamics")
    assert tartu in await why_not(ghent, "where the user lives", limit=1)
    await memory.delete_memory(ghent)
    assert "deleted" in await why_not(ghent, "where the user lives")


@pytest.mark.parametrize("place", range(3))
async def test_every_answer_is_a_call_that_settles_its_finding(memory, untidy, place):
    async with in_process_client(memory) as client:
        for finding in (await memory.review_memory())["findings"]:
            answer = finding["answers"][place % len(finding["answers"])]
            assert not (await client.call_tool(answer["tool"], answer["arguments"])).is_error
    assert (await memory.review_memory())["findings"] == []


@pytest.mark.parametrize(
    "texts",
    [
        ("Hunde sind im Büro nicht erlaubt", "Hunde sind im Büro erlaubt"),
        ("Ilse owes Tom 40 euros", "Tom owes Ilse 40 euros"),
        ("Her blood type is A+", "Her blood type is A-"),
        ("Keep it at 18 C", "Keep it at -18 C"),
        ("We write C++", "We write C#"),
    ],
)
async def test_texts_that_differ_are_a_question_and_no_duplicate(memory, texts):
    for text in texts:
        await memory.store_memory(text)
    assert [finding["kind"] for finding in (await memory.review_memory())["findings"]] == ["conflict"]


async def test_the_same_words_from_two_authors_are_no_duplicate(memory):
    for author in ("Ines", "Bram"):
        await memory.store_memory("I prefer tabs", author=author)
    assert (await memory.review_memory())["findings"] == []


async def test_settling_a_duplicate_keeps_the_topics_cues_and_tags_of_both(memory):
    await memory.store_memory("Keeps bees", topic="hobby", cues=["honey"], tags=["home"], pinned=True)
    kept = await memory.store_memory("keeps  bees", topic="animals", cues=["sting"], tags=["garden"])
    (finding,) = (await memory.review_memory())["findings"]
    await memory.settle_findings(finding["answers"][:1])
    (hit,) = (await memory.search_memory())["results"]
    assert (hit["id"], hit["topic"], hit["pinned"]) == (kept["id"], "animals", True)
    assert (hit["cues"], hit["tags"]) == (["sting", "honey", "hobby"], ["garden", "home"])


async def test_the_items_of_an_imported_list_all_stand_and_are_asked_about_last(memory, untidy, tmp_path):
    (tmp_path / "USER.md").write_text("## Working style\n- Expects short answers\n- Pushes back when I mess up\n")
    (tmp_path / "2026-02-07.md").write_text("# 2026-02-07\n- Odile is allergic to sesame\n")
    (tmp_path / "party.md").write_text("# Secret: surprise party\n- Odile brings the cake\n")
    for name in ("USER.md", "2026-02-07.md", "party.md"):
        await memory.import_from(tmp_path / name)
    reviewed = await memory.review_memory()
    assert (reviewed["counts"]["passed"], reviewed["counts"]["secret"]) == (1, 1)
    assert all("Working style" in each["content"] for each in reviewed["findings"][-1]["memories"])
    briefing = (await memory.get_context())["context"]
    assert all(words in briefing for words in ("short answers", "Pushes back", "sesame", "surprise party"))
    assert not any(
        "later" in hit for hit in (await memory.search_memory("working style"))["results"] if "style" in hit["content"]
    )


async def test_answers_about_a_chain_settle_it_in_either_order_unless_a_memory_has_changed(memory, clock):
    a, b, c = [(await memory.store_memory(f"The door code is {code}."))["id"] for code in (11, 22, 33)]
    answers = [{"tool": "update_memory", "arguments": {"id": new, "supersedes": old}} for new, old in ((c, b), (b, a))]
    settled = await memory.settle_findings(answers)
    assert await contents(memory) == [("The door code is 33.", "long_term")]
    await memory.restore_checkpoint(settled["undo"])
    reviewed_at = times.now()
    clock(seconds=1)
    await memory.update_memory(b, "The gate code is 22.")
    assert (await memory.settle_findings(answers, reviewed_at=reviewed_at))["settled"] == 0


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("KEEPWELL_LLM_MODEL", "scripted")
    with scripted_openai(monkeypatch) as endpoint:
        yield endpoint


def always(choose):
    def reply(body):
        questions = json.loads(body["messages"][-1]["content"])["questions"]
        return {"verdicts": [{"question": each["question"], "answer": choose(each)} for each in questions]}

    return reply


async def test_a_model_settles_all_but_secrets_and_pinned_facts_and_one_undo_takes_it_back(
    memory, store, untidy, model
):
    for dose in (50, 25):
        await memory.store_memory(f"Sertraline dose: {dose} mg", pinned=dose == 50)
    before = await contents(memory)
    model.structured_default = always(lambda question: question["choices"][0])

    refused = cli("review", "--model", input="n\n", store=store, check=False)
    assert "5 memories, in 3 questions, to scripted at 127.0.0.1" in refused.stderr
    assert (refused.returncode, model.structured_chats) == (1, [])
    assert "Would settle 3" in cli("review", "--model", "--dry-run", input="y\n", store=store).stdout
    assert await contents(memory) == before

    settled = json.loads(cli("review", "--model", "--json", input="y\n", store=store).stdout)
    assert [finding["kind"] for finding in (await memory.review_memory())["findings"]] == ["secret", "conflict"]
    assert not any(words in json.dumps(model.structured_chats) for words in (TOKEN, "Sertraline"))
    await memory.restore_checkpoint(settled["undo"])
    assert await contents(memory) == before


@pytest.mark.parametrize("reply", [always(lambda _: "unsure"), always(lambda _: "delete all"), "No JSON here"])
async def test_an_unsure_or_malformed_answer_settles_nothing(memory, store, untidy, model, reply):
    model.structured_default = reply
    assert "4 are left" in cli("review", "--model", "--yes", store=store).stdout
    assert len((await memory.review_memory())["findings"]) == 4


async def test_a_failure_midway_keeps_what_was_settled_and_says_so(store, model):
    async with keepwell.open(store, embedder="none") as memory:
        for number in range(25):
            await memory.store_memory(
                f"Parcel {number} will come on 3 May 2024", occurred_at="2024-04-01", author=str(number)
            )
        model.structured(always(lambda question: question["choices"][1]), Status(400))
        failed = cli("review", "--model", "--yes", store=store, embedder="none", check=False)
        assert failed.returncode != 0
        assert "Settled 20" in failed.stdout
        assert "stopped after 20" in failed.stderr


async def test_extraction_by_a_model_answers_the_similar_facts(store, model):
    model.structured({"memories": [{"content": "The user lives in Tartu."}]}, always(lambda _: "replaces"))
    async with keepwell.open(store) as memory:
        old = await memory.store_memory("The user lives in Ghent.")
        (extracted,) = (await memory.extract_memories("We have settled in Tartu."))["memories"]
        assert extracted["supersedes"] == old["id"]
        assert await contents(memory) == [("The user lives in Tartu.", "long_term")]


async def test_the_agent_answers_the_similar_facts_of_what_it_forms(memory, store, model):
    await memory.store_memory("The user lives in Ghent.")
    model.say("Noted.")
    model.structured({"memories": [{"content": "The user lives in Tartu."}]}, always(lambda _: "replaces"))
    async with keepwell.Agent("helper", store=store, namespace="default") as agent:
        await agent.ask("We have settled in Tartu.")
    assert await contents(memory) == [("The user lives in Tartu.", "long_term")]
