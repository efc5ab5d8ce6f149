"""What comes in from Markdown, plain text and tables."""

import pytest
from import_support import exported, has, held, open_store, write

from keepwell.importing.items import Note
from keepwell.importing.sources import Source


async def test_basic_memory_note(memory, bring_sample):
    await bring_sample("note.md")
    found = await held(memory)
    assert list(found) == [
        "Hive: Zoë built it.",
        "Hive: care: Opened on Sundays #routine",
        "Hive: [ ] Order frames",
        "Hive: stands_in Orchard; made by Zoë",
    ]
    has(
        found["Hive: care: Opened on Sundays #routine"],
        category="care",
        tags=["bees", "routine"],
        occurred_at="2025-03-14T00:00:00Z",
    )


async def test_claude_md_is_cut_into_statements_under_their_headings(memory, bring):
    text = (
        "# Shop\n<!-- hidden\nnote -->\n@other.md\n\n"
        "## Build\nRun this\nfirst:\n\n```sh\n# not a heading\n\nmake\n```\n\n"
        "- Use tabs\n  - except in YAML\n1. Test it\n\nPorts\n-----\n| Name | Port |\n|---|---|\n| web | 80 |\n\n"
        "<claude-mem-context>\n# Recent\n</claude-mem-context>\n"
    )
    assert (await bring("CLAUDE.md", text))["skips"][0]["where"] == "CLAUDE.md line 4"
    assert list(await held(memory)) == [
        "Shop > Build: Run this\nfirst:\n```sh\n# not a heading\n\nmake\n```",
        "Shop > Build: Use tabs\n  - except in YAML",
        "Shop > Build: Test it",
        "Shop > Ports: Name: web; Port: 80",
    ]


async def test_a_memory_folder_gives_its_topics_and_not_their_index(memory, tmp_path):
    write(tmp_path / "m/MEMORY.md", "- [Units](units.md): which to use\n- [Lost](lost.md): only here\n")
    write(tmp_path / "m/units.md", "---\ndescription: Units: which\nmetadata:\n  type: feedback\n---\nUse kilos.\n")
    await memory.import_from(tmp_path / "m")
    found = await held(memory)
    assert list(found) == ["[Lost](lost.md): only here", "Use kilos."]
    has(found["Use kilos."], category="feedback")


async def test_plain_text_is_a_memory_a_line_unless_it_is_wrapped(memory, bring):
    wrapped = ["The hives stand along the south wall of the orchard, where they", "catch the morning sun."]
    await bring("a.txt", "\n".join(["Likes tea", "likes jam", "-----", *wrapped, "2024-05-01 Bought a van"]))
    found = await held(memory)
    assert list(found) == ["Likes tea", "likes jam", " ".join(wrapped), "2024-05-01 Bought a van"]
    has(found["2024-05-01 Bought a van"], occurred_at="2024-05-01T00:00:00Z")


async def test_csv_columns(memory, bring_sample):
    await bring_sample("table.csv")
    line = (await held(memory))["Zoë fed the bees, twice"]
    has(
        line,
        occurred_at="2025-03-14T00:00:00Z",
        tags=["food", "spring"],
        importance=0.9,
        author="Zoë",
        metadata={"hive": "north"},
    )


@pytest.mark.parametrize("name", ["a.md", "a.txt"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Never feed:\n- sugar\n- jam\n\nLikes tea.", ["Never feed: sugar", "Never feed: jam", "Likes tea."]),
        ("Never feed:\n\n1. sugar\n\n2. jam", ["Never feed: sugar", "Never feed: jam"]),
        ("Avoid all of these.\n\n• sugar", ["Avoid all of these: sugar"]),
        ("Things not to feed\n\n* sugar", ["Things not to feed: sugar"]),
        ("Banned:\n- In spring:\n  - sugar\n- jam", ["Banned: In spring: sugar", "Banned: jam"]),
        ("Likes tea.\n\n- Likes jam", ["Likes tea.", "Likes jam"]),
        ("Nothing follows:", ["Nothing follows:"]),
        ("Likes tea. <private>Owes\n\n- rent</private>\n\nLikes jam.", ["Likes tea.", "Likes jam."]),
    ],
)
async def test_an_item_carries_its_lead_in(memory, bring, name, text, expected):
    await bring(name, text)
    assert list(await held(memory)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# A\n## Never\n### In rain\n- Open it", ["A > Never > In rain: Open it"]),
        ("**Never:**\n- Open it\n\nLikes tea.", ["Never: Open it", "Likes tea."]),
        ("**Never open it in rain**", ["**Never open it in rain**"]),
        ("Retired:\n\n| Hive | Age |\n|-|-|\n| North | 9 |", ["Retired: Hive: North; Age: 9"]),
        ("| Hive |\n|-|\n| North | is old |", ["Hive: North; is old"]),
        ("Never do this:\n\nOpen it in rain.", ["Never do this: Open it in rain."]),
        ("> [!warning] Never:\n> - Open it", ["warning: Never: Open it"]),
        ("Ask ==[[Zoë Marsh|Zoë]]== first. %%later%% ![[hive.png]] ^a1b2c3", ["Ask Zoë Marsh first."]),
        ("- ## North\n  collapsed:: true\n\t- Is calm\n\t  :LOGBOOK:\n\t  CLOCK: 1\n\t  :END:", ["North: Is calm"]),
        ("<aside>\nIs calm<br>today\n</aside>\n\n```dataview\nLIST\n```", ["Is calm today"]),
        ("Test with `[[ -f a ]]` and `a ==b== c`", ["Test with `[[ -f a ]]` and `a ==b== c`"]),
        ("- [pro] Is cheap\n- [con] Is cheap", ["pro: Is cheap", "con: Is cheap"]),
    ],
)
async def test_markdown_stands_alone_and_without_other_programs_marks(memory, bring, text, expected):
    await bring("a.md", text)
    assert list(await held(memory)) == expected


async def test_a_long_outline_is_cut_into_items_that_carry_their_parent(memory, bring):
    await bring("a.md", "- Retired hives\n" + "".join(f"  - Number {number} of the old row\n" for number in range(20)))
    assert list(await held(memory)) == [f"Retired hives: Number {number} of the old row" for number in range(20)]


def test_a_list_keeps_its_lead_in_however_long_the_file_is(tmp_path):
    items = [f"{number} {'bee ' * 200}".strip() for number in range(600)]
    path = write(tmp_path / "a.md", "# Top\nNever:\n" + "".join(f"- {item}\n" for item in items))
    notes = [item for item in Source(path).items() if isinstance(item, Note)]
    assert [note.arguments["content"] for note in notes] == [f"Top: Never: {item}" for item in items]
    assert notes[-1].where == "a.md line 602"


@pytest.mark.parametrize(
    ("name", "text", "content"),
    [
        ("Zoë Marsh.md", "Is calm.", "Zoë Marsh: Is calm."),
        ("Zoë Marsh.txt", "Is calm.", "Zoë Marsh: Is calm."),
        ("zoe-marsh.md", "## Mood\nIs calm.", "zoe marsh > Mood: Is calm."),
        (f"Zoë {'0f' * 16}.md", "# Zoë\nIs calm.", "Zoë: Is calm."),
        ("2025-03-14 Zoë.md", "# Mood\nIs calm.", "Zoë > Mood: Is calm."),
        ("MEMORY.md", "Is calm.", "Is calm."),
        ("Smoker.md", '---\nfuel: [pine, hay]\nlent to: "[[Ben]]"\n---\n', "Smoker: fuel: pine, hay; lent to: Ben"),
    ],
)
async def test_a_name_that_says_who_is_meant_leads(memory, bring, name, text, content):
    await bring(name, text)
    assert list(await held(memory)) == [content]


async def test_headings_and_properties_become_fields(memory, bring):
    await bring("a.md", "---\naliases: [wax box]\npinned: true\nshelf: 2\n---\n# Hives\n## North\n- **Queen:** red")
    (line,) = await exported(memory)
    has(line, topic="North, Queen", cues=["wax box"], pinned=True)
    has(line["metadata"], shelf="2", file="a.md")


async def test_a_link_in_code_is_no_relation(memory, bring):
    await bring("a.md", "---\ntitle: A\npermalink: a\n---\nSee [[B]], not `[[C]]`.\n```\n[[D]]\n```\n\n    [[E]]\n")
    (entity,) = [line["details"] for line in await exported(memory) if line["memory_type"] == "entity"]
    assert [relation["target"] for relation in entity["relations"]] == ["B"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, "- Fed") for name in ("2025_03_14.md", "20250314.md", "202503140930 Bees.md", "14.03.2025.txt")),
        *(
            (name, "- Fed")
            for name in ("Mar 14th, 2025.md", "2025/03/14.md", "2025/03-March/14.md", "2025年3月14日.md")
        ),
        ("a.md", "---\ncreated: 2020-01-01\n---\n## Friday, 14 March 2025\n### Morning\nFed"),
        ("a.md", "---\ndate created: Friday, March 14th 2025, 9:15:00 am\n---\nFed"),
        ("a.md", '---\ndate: "[[2025-03-14]]"\n---\nFed'),
        ("a.md", "# 2025\n## March 14\nFed"),
        ("a.md", "**14 Mar 2025**\nFed"),
        ("a.md", "# Bees\nLast updated: March 14, 2025\n\nFed"),
        ("a.md", "## Visit\n**Date:** 2025-03-14\n\nFed"),
        ("a.md", "- March 14, 2025\n  - Fed"),
        ("a.md", "- 2025/03/14: Fed"),
        ("a.md", "- Fed (2025-03-14)"),
        ("a.md", "| What | When |\n|-|-|\n| Fed | 14 March 2025 |"),
        ("a.txt", "Friday 14 March 2025\n\nFed"),
        ("a.txt", "[2025-03-14] Fed"),
    ],
)
async def test_a_date_is_found_wherever_people_put_it(memory, bring, name, text):
    assert (await bring(name, text))["undated"] == 0
    assert [line["occurred_at"][:10] for line in await exported(memory)] == ["2025-03-14"]


async def test_what_has_no_clear_date_is_counted(memory, bring):
    text = "---\ncreated: '{{date}}'\n---\nThe lease ends on 2030-01-01 at noon.\n## 03/04/2025\nFed\n## Empty\n"
    result = await bring("a.md", text)
    assert (result["undated"], result["passed_over"]) == (2, {"headings with nothing under them": 1})
    assert "created is not a date" in result["notice"]
    assert "--day-first" in result["notice"]
    await bring("a.md", text, day_first=True)
    assert [line["occurred_at"][:10] for line in await exported(memory)][1:] == ["2025-04-03"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'content,Topic,cues,pinned,supersedes\nLives in York,home,"move, rent",Yes,"{}, {}"\n'),
        (
            "a.jsonl",
            '{{"content": "Lives in York", "topic": "home", "cues": ["move", "rent"], "pinned": true, '
            '"supersedes": ["{}", "{}"]}}',
        ),
    ],
)
async def test_topics_cues_and_pins_come_in_and_go_out(memory, bring, tmp_path, name, text):
    await bring(name, text.format(*[(await memory.store_memory(old))["id"] for old in ("In Leeds", "In Hull")]))
    await memory.export_to(tmp_path / "out.jsonl")
    async with open_store() as other:
        await other.import_from(tmp_path / "out.jsonl")
        (line,) = await exported(other)
    has(line, topic="home", cues=["move", "rent"], pinned=True, metadata=None)
