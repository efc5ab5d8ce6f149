"""Importing a file of notes again after it has changed."""

import random

import pytest
from import_support import counts, exported, held, open_store, write

from keepwell.cli import transfer

DEPLOY = "---\ncreated: 2025-01-06\n---\n# Deploy\n- Releases go out on {}\n- Staging is wiped nightly\n"


async def test_a_changed_line_supersedes_the_old_and_is_newer(memory, bring):
    await bring("deploy.md", DEPLOY.format("Tuesdays"))
    assert (await bring("deploy.md", DEPLOY.format("Thursdays"), dry_run=True))["superseded"] == 1
    result = await bring("deploy.md", DEPLOY.format("Thursdays"))
    assert (counts(result), result["superseded"], result["left"]) == ({"imported": 1, "duplicates": 1}, 1, [])
    same, new = await exported(memory)
    assert new["occurred_at"] > same["occurred_at"] == "2025-01-06T00:00:00Z"
    history = (await memory.get_memory(new["id"]))["history"]
    assert [entry["content"].split()[-1] for entry in history] == ["Tuesdays", "Thursdays"]
    await memory.restore_checkpoint(result["checkpoints"]["default"])
    assert "Deploy: Releases go out on Tuesdays" in await held(memory)


async def test_a_line_that_left_is_named_and_kept(memory, bring):
    await bring("deploy.md", DEPLOY.format("Tuesdays"))
    result = await bring("deploy.md", DEPLOY.format("Tuesdays").replace("Staging is wiped nightly", "Ask Zoë first"))
    assert [(line["file"], line["content"]) for line in result["left"]] == [
        ("deploy.md", "Deploy: Staging is wiped nightly")
    ]
    assert f"{result['left'][0]['id']}  deploy.md  Deploy: Staging" in transfer.text_of(result)
    assert len(await held(memory)) == 3
    assert len((await bring("deploy.md", ""))["left"]) == 3


async def test_a_new_time_of_change_alone_adds_nothing(memory, bring):
    text = "---\nmodified: {}\n---\n- Wax is in the shed\n- Jars are in the loft\n"
    await bring("a.md", text.format("2025-01-01"))
    await memory.delete_memory((await exported(memory))[1]["id"], erase=True)
    assert counts(await bring("a.md", text.format("2025-02-01"))) == {"duplicates": 1, "skipped": 1}
    await bring("a.md", text.format("2025-03-01").replace("shed", "van"))
    assert [(line["content"], line["occurred_at"][:10]) for line in await exported(memory)] == [
        ("Wax is in the van", "2025-03-01")
    ]


async def test_a_file_is_known_after_a_move_and_is_not_its_namesake(memory, tmp_path):
    text = "- Lint first\n- The port is {}\n"
    await memory.import_from(write(tmp_path / "shop/CLAUDE.md", text.format(80)))
    other = await memory.import_from(write(tmp_path / "blog/CLAUDE.md", "- Write daily\n- The port is 81\n"))
    assert (other["superseded"], other["left"]) == (0, [])
    (tmp_path / "shop").rename(tmp_path / "store")
    await memory.import_from(write(tmp_path / "store/CLAUDE.md", text.format(82)))
    assert list(await held(memory)) == ["Lint first", "Write daily", "The port is 81", "The port is 82"]


@pytest.mark.parametrize("name", ["a.md", "a.txt"])
@pytest.mark.parametrize("size", [5, 510])
async def test_after_any_edits_the_store_says_what_the_file_says(tmp_path, name, size):
    chance, values = random.Random(size), dict.fromkeys(range(size), "red")
    async with open_store() as memory:
        for _ in range(6 if size < 100 else 2):
            values |= {chance.randrange(size): chance.choice(["red", "blue"]) for _ in range(3)}
            said = [f"Hive h{number} by post p{number} is {colour}" for number, colour in values.items()]
            chance.shuffle(said)
            result = await memory.import_from(write(tmp_path / name, "".join(f"- {line}\n" for line in said)))
            assert (sorted(await held(memory)), result["left"]) == (sorted(said), [])
