"""A store of each released format opens whole."""

import json
import shutil
from pathlib import Path

import pytest
from support import contents

import keepwell
from keepwell.access import tokens
from keepwell.storage import migrations

FORMATS = Path(__file__).parents[1] / "formats"


async def check_format_2(memory):
    allergy = (await memory.search_memory("antibiotic"))["results"][0]
    assert (allergy["topic"], allergy["pinned"]) == ("drug allergy", True)
    assert (await memory.search_memory("tabs"))["results"][0]["written_by"] == "ines"
    (ledger,) = (await memory.get_entities("ledger"))["entities"]
    assert (len(ledger["observations"]), len((await memory.get_memory(ledger["id"]))["history"])) == (8, 3)


async def check_format_3(memory):
    rent, rise = (await memory.search_memory("studio rent", 2))["results"]
    assert (rent["will_be_replaced_by"], rise["starts_at"]) == (rise["id"], "2999-05-01")
    assert (await memory.search_memory("choir"))["results"][0]["passed"]


@pytest.mark.parametrize("backend", ["{}/memory.db", "jsonl://{}/jsonl"])
@pytest.mark.parametrize("version", range(1, migrations.version() + 1))
async def test_everything_in_a_released_store_is_there_and_works(version, backend, tmp_path):
    folder = shutil.copytree(FORMATS / str(version), tmp_path / "store")
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    async with keepwell.open(backend.format(folder), file_roots=[tmp_path], undo_days=36_500) as memory:
        listed = (await memory.search_memory(limit=100, include_expired=True))["results"]
        # Earlier releases did not list what was superseded.
        assert [hit["content"] for hit in listed if version >= 3 or "outdated_by" not in hit] == [
            old["memory"]["content"] for old in expected["memories"]
        ]
        for old in expected["memories"]:
            found = await memory.get_memory(old["memory"]["id"])
            assert found["memory"].items() >= old["memory"].items()
            assert all(new.items() >= then.items() for new, then in zip(found["history"], old["history"], strict=True))
        assert (await contents(memory, "when is the pottery oven lit"))[0] == "The kiln fires on Fridays"
        assert "钥匙" in (await contents(memory, "钥匙"))[0]
        assert await contents(memory, namespace="other") == ["The same store, another owner"]
        (atlas,) = (await memory.get_entities("atlas"))["entities"]
        assert (atlas["attributes"], atlas["relations"][0]["target"]) == ({"stage": "beta"}, "Clay")
        resumed = await memory.resume_session("trip")
        assert (len(resumed["messages"]), resumed["summary"], resumed["restored"]) == (2, "A greeting", 1)
        assert (await tokens.grant_for(memory.store, expected["sample_token"])).namespaces == ("other",)
        if version >= 2:
            await check_format_2(memory)
        if version >= 3:
            await check_format_3(memory)
        assert (await memory.restore_checkpoint(expected["undo"]))["added"] == 1

        assert (await memory.store_memory("The kiln fires on Mondays", supersedes=expected["kiln"]))["created"]
        await memory.restore_checkpoint("early", restore_files=True)
        restored = await contents(memory)
        assert {"The kiln fires on Fridays", "The user lives in Ghent", "Deleted later"} <= set(restored)
        assert "Erased later" not in restored
        assert (tmp_path / "notes.bin").read_bytes() == bytes(range(256))
