"""What comes in from Markdown, plain text and tables."""

from import_support import has, held, write


async def test_basic_memory_note(memory, bring_sample):
    await bring_sample("note.md")
    found = await held(memory)
    assert list(found) == [
        "Hive: Zoë built it.",
        "Hive: Opened on Sundays #routine",
        "Hive: [ ] Order frames",
        "Hive: stands_in Orchard; made by Zoë",
    ]
    has(
        found["Hive: Opened on Sundays #routine"],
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
