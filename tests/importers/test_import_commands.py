"""`keepwell import` and `keepwell export`, as real processes."""

import json
import shlex
import subprocess

import pytest
from import_samples import lines
from import_support import counts, exported, write
from support import KEEPWELL, cli, cli_json, environment

# It stops for good at the given write to the index, which comes after that commit is in the log.
PAUSING = """
import sys, threading
from keepwell import cli
from keepwell.storage.index import writer

name, calls = sys.argv[1], int(sys.argv[2])
real = getattr(writer, name)

def pausing(*arguments):
    global calls
    result = real(*arguments)
    # False is one slice of a commit that has more.
    if result is not False and not (calls := calls - 1):
        print("paused", flush=True)
        threading.Event().wait()
    return result

setattr(writer, name, pausing)
cli.main(sys.argv[3:])
"""


def test_import_reports_skips_and_embeds_before_it_returns(store, tmp_path):
    path = write(
        tmp_path / "a.jsonl", lines({"content": "My cat is called Miso"}, {"content": "x", "occurred_at": "?"})
    )
    assert cli("import", path, "--dry-run", store=store).stdout.startswith("Would import 1 (store_memory)")
    done = cli("import", path, "--json", store=store)
    assert counts(json.loads(done.stdout)) == {"imported": 1, "skipped": 1}
    assert "Skipped a.jsonl line 2: occurred_at" in done.stderr
    assert cli_json("reindex", store=store)["embedded"] == 0


def test_import_says_what_to_do_next(store, tmp_path):
    path = write(tmp_path / "a.txt", "Пароль роутера, password: hunter22".encode("cp1251"))
    said = cli("import", path, "--encoding", "cp1251", store=store, embedder="none").stdout.splitlines()
    assert said[1].startswith("Undated: 1.")
    assert said[2] == 'Review found: secret (1). To see them: keepwell review --namespace "default"'
    cli(*shlex.split(said[3].removeprefix("To take it back: keepwell ")), store=store, embedder="none")
    assert cli("export", store=store).stdout == ""


def test_an_export_can_be_piped_into_an_import(store, tmp_path):
    cli("add", "Zoë 養蜂", store=store, embedder="none")
    text = cli("export", store=store, LC_ALL="C", PYTHONUTF8="0").stdout
    other = {"store": tmp_path / "other.db", "embedder": "none"}
    assert cli_json("import", "-", input=text, **other)["format"] == "keepwell"
    assert cli_json("export", tmp_path / "a.jsonl", **other)["exported"] == 1
    assert (tmp_path / "a.jsonl").read_text("utf-8") == text


def test_failures_are_one_sentence(store, tmp_path):
    for arguments, settings, cause in [
        (["import", write(tmp_path / "foo.json", '{"foo":1}')], {"store": store}, "foo.json"),
        (["import", "postgresql://zoe:secret@127.0.0.1/db"], {"store": store}, "keepwell copy"),
        (["export"], {"store": "none"}, "Memory is not configured"),
    ]:
        done = cli(*arguments, check=False, **settings)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert cause in done.stderr
        assert "secret" not in done.stderr


@pytest.mark.sweep
@pytest.mark.parametrize(("step", "call", "kept"), [("apply", 1, 500), ("apply", 2, 1000), ("put_vectors", 1, 1100)])
async def test_a_killed_import_keeps_whole_batches_and_goes_on(memory, store, tmp_path, step, call, kept):
    await memory.store_memory("Mine")
    path = write(
        tmp_path / "a.jsonl", lines(*({"content": f"Turn {n % 400}", "memory_type": "episodic"} for n in range(1100)))
    )
    settings = {"store": store, "embedder": "none" if step == "apply" else "local"}
    command = [KEEPWELL[0], "-c", PAUSING, step, str(call), "import", str(path)]
    with subprocess.Popen(command, env=environment(**settings), stdout=subprocess.PIPE, text=True) as process:
        said = process.stdout.readline()
        process.kill()
    assert said == "paused\n"
    assert len(await exported(memory)) == 1 + kept
    (checkpoint,) = (await memory.list_checkpoints())["checkpoints"]
    again = cli_json("import", path, **settings)
    assert (again["imported"], again["duplicates"]) == (1100 - kept, kept)
    assert step == "apply" or cli_json("reindex", **settings)["embedded"] == 0
    assert (await memory.restore_checkpoint(checkpoint["id"]))["removed"] == 1100
