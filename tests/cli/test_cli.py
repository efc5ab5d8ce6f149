"""The commands, as a user runs them."""

import json
from pathlib import Path

import pytest
from support import cli, cli_json

from keepwell.cli import COMMANDS, main
from keepwell.config import config_file, load_settings
from keepwell.errors import ConfigError
from keepwell.folders import data_folder


@pytest.fixture
def run(store, capsys, monkeypatch):
    """A command in this process, which is quicker. Gives its JSON result."""
    monkeypatch.setenv("KEEPWELL_EMBEDDER", "none")

    def run(*args):
        assert main([*args, "--store", store, "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


def test_a_memory_is_kept_in_the_users_data_folder_and_found_by_a_paraphrase():
    id = cli_json("add", "-", input="My cat is called Miso\n")["id"]
    found = cli("search", "what pet do I have?", "--explain").stdout
    assert found.startswith(f"[{id}] My cat is called Miso (")
    assert "meaning +" in found
    assert cli_json("stats")["store"] == str((data_folder() / "memory.db").resolve())


def test_a_path_is_expanded_and_its_folders_are_made(home):
    assert Path(cli_json("--store", "~/new dir/mem.db", "stats")["store"]).samefile(home / "new dir" / "mem.db")


def test_memory_commands(run):
    id = run("add", "The gate is teal", "--tags", "a,b", "--tag", "c", "--occurred-at", "2023-04-02T10:00Z")["id"]
    assert run("update", id, "The gate is red", "--importance", "1")["memory"]["tags"] == ["a", "b", "c"]
    assert len(run("show", id)["history"]) == 2
    assert [len(run("list", "--day", day)["results"]) for day in ("2023-04-02", "2023-04-03")] == [1, 0]
    assert "The gate is red" in run("context")["context"]
    run("checkpoint", "create", "c")
    assert run("delete", "--tag", "a", "--dry-run")["ids"] == run("delete", id)["ids"] == [id]
    assert run("checkpoint", "restore", "c")["added"] == 1
    assert run("checkpoint", "delete", run("checkpoint", "list")["checkpoints"][0]["id"])["deleted"] == 1
    assert run("prune", "--older-than", "0")["freed"] == 2
    assert run("reindex", "--rebuild")["namespaces"] == 1
    assert run("delete", "--matching", "gate", "--erase")["erased"]
    assert run("stats")["total"] == 0


def test_entity_and_session_commands(run):
    run("entity", "store", "Ines", "--type", "person", "--relation", "knows", "Tomas")
    assert run("entity", "list")["entities"][0]["relations"] == [{"type": "knows", "target": "Tomas"}]
    assert run("entity", "delete", "ines")["deleted"] == 1
    assert run("session", "add", "s", '[{"role": "user", "content": "Hello there"}]')["count"] == 1
    run("add", "A note", "--type", "short_term")
    assert run("session", "save", "s")["buffered"] == run("compress", "--keep", "0")["compressed"] == 1
    run("session", "summarize", "s", "--summary", "A greeting", "--topic", "hello")
    assert run("session", "list")["sessions"][0]["summary"] == run("session", "resume", "s")["summary"] == "A greeting"
    assert run("session", "delete", "s")["deleted"] == 2
    assert run("extract", "I live in Ghent")["memories"][0]["content"] in run("memory", "list")["text"]
    assert run("clear", "all")["deleted"] == 3


@pytest.mark.parametrize(
    "args", [["show", "absent"], ["add", "x", "--importance", "9"], ["delete"], ["frobnicate"], ["add"], ["checkpoint"]]
)
def test_an_error_is_one_line_on_stderr(store, args):
    done = cli(*args, store=store, check=False)
    assert (done.returncode != 0, done.stdout, len(done.stderr.splitlines())) == (True, "", 1)


def test_a_memory_cannot_send_codes_to_the_terminal_and_survives_any_locale(store):
    text = "\x1b]0;owned\x07\x9b2J Київ 🌱"
    settings = {"store": store, "embedder": "none", "PYTHONIOENCODING": "cp1252"}
    cli("add", "-", input=text, **settings)
    assert r"\u001b]0;owned\u0007\u009b2J Київ 🌱" in cli("list", **settings).stdout
    assert cli_json("list", **settings)["results"][0]["content"] == text


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "hook"])
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: keepwell {command}" in capsys.readouterr().out


def test_a_flag_beats_the_environment_which_beats_the_file(monkeypatch):
    config_file().parent.mkdir(parents=True)
    config_file().write_text('namespace = "file"\nshort_term_limit = 5', "utf-8-sig")
    assert load_settings().namespace == "file"
    monkeypatch.setenv("KEEPWELL_NAMESPACE", "variable")
    assert (load_settings().namespace, load_settings(namespace="flag").namespace) == ("variable", "flag")
    assert load_settings().short_term_limit == 5
    config_file().write_text("stroe = 1", "utf-8")
    with pytest.raises(ConfigError, match="no setting called stroe"):
        load_settings()


@pytest.mark.parametrize(
    "args",
    [
        ["delete", "--matching", "", "--type", "long_term", "--erase"],
        ["delete", "--matching=", "--type", "long_term"],
        ["delete", "", "--type", "long_term"],
        ["delete", "--author", "", "--type", "long_term", "--erase"],
        ["delete", "--tag", "", "--type", "long_term"],
        ["delete", "--tags", "kept,"],
        ["delete", "--matching", "Keep", "--type", ""],
        ["clear", "all", "--namespace", ""],
        ["--namespace", "", "memory", "clear all"],
        ["prune", "--older-than", ""],
        ["checkpoint", "restore", "empty", "--namespace", " "],
        ["session", "delete", ""],
        ["entity", "delete", "Ines", "--namespace", ""],
    ],
    ids=" ".join,
)
def test_an_empty_option_stops_a_destructive_command(run, store, capsys, args):
    run("checkpoint", "create", "empty")
    run("add", "Keep me", "--tag", "kept")
    assert main([*args, "--store", store]) == 1
    assert "is empty" in capsys.readouterr().err
    assert run("stats")["total"] == 1


def test_the_fields_that_say_what_a_fact_is_about(run):
    old = [run("add", text)["id"] for text in ("Lives in Ghent", "Lives in Tartu")]
    flags = ["--topic", "home", "--cue", "post", "--cues", "moving, rent", "--pinned"]
    id = run("add", "Lives in Oslo", *flags, "--supersedes", old[0], "--supersedes", old[1])["id"]
    (hit,) = run("list")["results"]
    assert (hit["topic"], hit["cues"], hit["pinned"]) == ("home", ["post", "moving", "rent"], True)
    assert run("update", id, "--no-pinned", "--if-revision", "3")["memory"]["pinned"] is False
    assert run("delete", "--matching", "moving", "--erase", "--everywhere")["ids"] == [id]


def test_invisible_characters_are_shown_in_a_terminal_and_left_out_of_markdown(run, store, capsys, tmp_path):
    run("add", "a\u200bb \x1b[31mc \u202ed", "--tag", "t\U000e0041")
    assert main(["list", "--store", store]) == 0
    assert capsys.readouterr().out.isascii()
    run("export", str(tmp_path / "all.md"))
    page = (tmp_path / "all.md").read_text("utf-8")
    assert ("ab [31mc d" in page, "#t " in page) == (True, True)
