"""Write a small store of the current format that holds every feature, for every later version to open.

It never overwrites one. While a format is not released, remove its folder and run this again.
"""

import asyncio
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import keepwell
from keepwell.access import tokens
from keepwell.operations import checkpoints
from keepwell.operations.checkpoints import add_checkpoint
from keepwell.storage import migrations

TARGET = Path(__file__).resolve().parents[1] / "tests" / "formats" / str(migrations.version())


async def grow(memory: keepwell.Memory, numbers: range) -> None:
    for number in numbers:
        await memory.store_entity("Ledger", observations=[f"Entry {number}: " + "glaze was weighed and sieved, " * 9])


async def fill(memory: keepwell.Memory) -> dict[str, str]:
    kiln = await memory.store_memory(
        "The kiln fires on Fridays",
        importance=0.9,
        tags=["kiln"],
        category="work_project",
        metadata={"cone": 6},
        quality=0.8,
        author="potter",
        session="studio",
        source="the rota",
        occurred_at="2023-04-02",
    )
    await memory.store_memory("The same store, another owner", namespace="other")
    await memory.store_memory("Expired long ago", expires_at="2020-01-01")
    await memory.store_memory("仓库的钥匙放在前台抽屉里 " + "A long memory. " * 80, "episodic")
    pruned = await memory.store_memory("A revision that is pruned")
    await memory.update_memory(pruned["id"], "A revision that is kept")
    # Of its additions, some are pruned while later ones build on them.
    await grow(memory, range(6))
    await memory.prune(0)
    await grow(memory, range(6, 8))
    await memory.store_memory(
        "Penicillin gives the user a rash", topic="drug allergy", cues=["antibiotic"], pinned=True
    )
    _, writer = await tokens.create(memory.store, "ines", ["default"], can_write=True)
    await memory.restricted_to(await tokens.grant_for(memory.store, writer)).store_memory("Ines prefers tabs")
    await memory.store_entity(
        "Atlas", "project", attributes={"stage": "beta"}, relations={"type": "uses", "target": "Clay"}
    )
    await memory.add_observations([{"entityName": "Atlas", "contents": ["Started in spring"]}])
    for note in ("A compressed note", "A note in the buffer"):
        await memory.store_memory(note, "short_term")
    await memory.compress_memory(1, "A summary of notes")
    await memory.save_session("trip", [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hello"}])
    await memory.summarize_session("trip", "A greeting", ["hello"])
    await memory.clear_memory("short_term")
    await memory.extract_memories("I live in Ghent")
    deleted, erased = [(await memory.store_memory(text))["id"] for text in ("Deleted later", "Erased later")]
    # Made directly, so that the file's name is relative to whichever root opens it.
    copy = checkpoints.FileCopy("notes.bin", bytes(range(256)))
    await memory.store.write("default", lambda draft: add_checkpoint(draft, "early", [copy]))
    (ghent,) = (await memory.search_memory("Ghent", 1))["results"]
    await memory.store_memory("The user lives in Lyon", supersedes=ghent["id"])
    rent = await memory.store_memory("The studio rent is 400", also_true=kiln["id"])
    await memory.store_memory("The studio rent rises to 450", starts_at="2999-05-01", supersedes=rent["id"])
    await memory.through("page").store_memory(
        "Choir", starts_at="2024-01-02T19:00+01:00", ends_at="2024-06", repeats="weekly"
    )
    undo = (await memory.delete_memory(deleted))["undo"]
    await memory.delete_memory(erased, erase=True)
    await memory.reindex()
    _, secret = await tokens.create(memory.store, "sample", ["other"], can_write=False)
    return {"kiln": kiln["id"], "deleted": deleted, "erased": erased, "undo": undo, "sample_token": secret}


async def main(store: Path) -> None:
    TARGET.mkdir(parents=True)
    async with keepwell.open(store) as memory:
        names = await fill(memory)
        listed = (await memory.search_memory(limit=100, include_expired=True, whole=True))["results"]
        memories = [await memory.get_memory(hit["id"]) for hit in listed]
    expected = json.dumps({**names, "memories": memories}, indent=1, ensure_ascii=False)
    (TARGET / "expected.json").write_text(f"{expected}\n", "utf-8")
    with closing(sqlite3.connect(store)) as db:
        db.execute("VACUUM INTO ?", (str(TARGET / "memory.db"),))
    subprocess.run([sys.executable, "-m", "keepwell", "copy", store, f"jsonl://{TARGET / 'jsonl'}"], check=True)
    for cache in {*TARGET.glob("jsonl/.index*"), *TARGET.glob("jsonl/*.lock")}:
        cache.unlink()


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(Path(folder) / "memory.db"))
