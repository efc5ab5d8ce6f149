"""Digests and failures: what is kept of a session's work, and what later sessions are told of it."""

import json

import pytest
from hook_support import (
    ask,
    context_in,
    edit,
    event,
    fire,
    git,
    open_project,
    play,
    repository,
    run,
    send,
    session_lines,
    told,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import keepwell
from keepwell import projects
from keepwell.importing.transcripts.reader import Reader

ERROR = "Collecting the tests\nerror: cannot bind the socket at /run/kiln/{}.sock\nStopped after {} seconds"
CAUSE = "An old kiln daemon still holds the socket."
CURED = (
    ">Please run the whole test suite",
    run("make test", ERROR.format("a", 3), fails=True),
    CAUSE,
    run("rm -rf /run/kiln"),
    run("make test", "All 12 tests passed"),
    "The suite passes.",
)
FOOTER = "The PDF footer overlaps the text because the page margin is smaller than the footer's height."


def guard(shop):
    return (
        ">Why does the basket page crash when it is empty?",
        "It crashes because total() divides by zero, so I need to add a guard:",
        *[edit(shop / "src/basket.py")] * 2,
        edit(shop / "tests/test_basket.py"),
        edit("/home/ines/.claude/plans/guard.md"),
        "Done. I added the **guard**, and `src/**/*.spec.ts` still pass.\n\n```py\nif not items: return 0\n```",
        ">commit it",
        run('git commit -m "Guard the empty basket"', "[glaze a1b2c3d] Guard the empty basket\n 2 files changed"),
        "Committed.",
    )


async def start(folder, session="new", **options):
    stdout = await send(event("SessionStart", folder, session=session), **options)
    return stdout and context_in(stdout)


async def fail(folder, output, session="new", transcript=None, **fields):
    fields = {"tool_input": {"command": "make test"}, "error": f"Exit code 1\n{output}"} | fields
    return await fire("PostToolUseFailure", folder, transcript, session, **fields)


async def history(memory, **filters):
    hits = (await memory.search_memory(limit=1_000, whole=True, **filters))["results"]
    return sorted((hit["id"], hit["content"]) for hit in hits)


async def of_category(folder, category):
    async with open_project(folder) as memory:
        return await history(memory, category=category)


async def test_a_start_tells_the_last_sessions_request_files_commit_and_outcome(shop):
    await play(shop, 1, ">Let's use the sandbox page.", edit(shop / "sandbox.html"), "It is in use.")
    await play(shop, 2, *guard(shop))
    context = await start(shop)
    assert told(context) == [
        "Request: Why does the basket page crash when it is empty? | Edited: src/basket.py, tests/test_basket.py"
        " | Commit: a1b2c3d Guard the empty basket"
        " | Outcome: Done. I added the guard, and `src/**/*.spec.ts` still pass. | Branch: glaze"
    ]
    assert "- 2026-01-02 " in context
    git(shop, "checkout", "-b", "glaze")
    assert "Branch" not in await start(shop, "another")


async def test_talk_gives_no_rule_and_a_commit_does_not_hide_the_work(shop):
    await play(shop, 1, ">Never mind, add a footer.", "Added. Every TODO is now resolved.")
    await play(shop, 2, ">Why does the PDF footer overlap the text?", FOOTER, ">commit it", "Committed as a1b2c3d.")
    (line,) = told(await start(shop))
    assert FOOTER in line
    assert "a1b2c3d" in line


async def test_a_prompt_gets_the_one_close_answer_and_routine_prompts_get_none(shop):
    await play(shop, 1, ">Why does the PDF footer overlap the text?", FOOTER, ">run the tests", "All pass.")
    await play(shop, 2, ">Add icons to the PDF header", "Wait, the icons need a wider gap, as in the footer.")
    (line,) = told(await ask(shop, "The PDF footer overlaps the text again, why?"))
    assert FOOTER in line
    for prompt in ("run the tests", "add a dark theme to the settings page", "continue"):
        assert await ask(shop, prompt, session="s3") == ""


async def test_a_digest_is_the_sessions_summary_until_one_is_written(shop):
    await play(shop, 1, *guard(shop)[:7])
    async with open_project(shop) as memory:
        assert "src/basket.py" in (await memory.resume_session("day1"))["summary"]
        await memory.summarize_session("day1", "Mended the basket")
        await play(shop, 1, *guard(shop))
        assert (await memory.list_sessions())["sessions"][0]["summary"] == "Mended the basket"
    assert "a1b2c3d" in await start(shop)


@pytest.mark.parametrize(
    ("query", "options", "sessions"),
    [
        ("what was done last week?", {"as_of": "2026-01-14"}, {"day5", "day6", "day7"}),
        ("what did I do", {"since": "2026-01-06", "until": "2026-01-11"}, {"day6", "day7"}),
        ("what was done to src/kiln6.py?", {}, {"day6"}),
    ],
)
async def test_a_search_for_what_was_done_gives_digests_before_messages(shop, query, options, sessions):
    for day in (1, 5, 6, 7):
        chatter = [">Continue", "What was done to src/kiln6.py?", ">commit this", "Done."] * 3
        await play(shop, day, f">Mend kiln number {day}", edit(shop / f"src/kiln{day}.py"), "It is mended.", *chatter)
    async with open_project(shop) as memory:
        hits = (await memory.search_memory(query, whole=True, **options))["results"]
    assert {(hit["session"], hit.get("category")) for hit in hits[: len(sessions)]} == {
        (session, "session_summary") for session in sessions
    }


async def test_a_failure_is_told_its_cure_once_as_history(shop):
    await play(shop, 1, *CURED)
    assert "Recurring" not in await start(shop)
    assert await fail(shop, ERROR.format("a", 3), "day1") == ""
    assert await fail(shop, "Collecting the tests\nerror: no module named kiln\nStopped after 3 seconds") == ""
    assert told(await fail(shop, ERROR.format("b", 41))) == [
        '"make test" failed with "error: cannot bind the socket at /run/kiln/a.sock". '
        f'The assistant said "{CAUSE}". It worked after "rm -rf /run/kiln" was run.'
    ]
    assert await fail(shop, ERROR.format("b", 41)) == ""


async def test_a_failure_that_recurs_is_told_at_the_start(shop):
    for day in (1, 2, 3):
        await play(shop, day, *CURED)
    assert told(await start(shop))[-1].startswith('In 3 sessions, "make test" failed')


@pytest.mark.parametrize(
    "steps",
    [
        [CURED[1], edit("src/kiln.py"), CURED[4]],
        [CURED[1], run("make test | tail -3", ERROR.format("a", 3))],
        [run("npm run test", ERROR.format("a", 3), fails=True), run("npm run lint")],
        [CURED[1], "May I skip the check?", ">Yes, this once", run("make test SKIP=1")],
        [("Bash", {"command": "make test"}, f"The user doesn't want to proceed.\n{ERROR}", True), CURED[4]],
        [">Use <private>the secret kiln</private> for it", *CURED[1:]],
        [run("pytest -q tests", ERROR.format("a", 3), fails=True), run("uv run pytest -q tests | grep -c passed")],
        [run("sh <<END\nfire\nEND", ERROR.format("a", 3), fails=True), run("sh <<END\nglaze\nEND")],
        [run(f"make {'-k ' * 60}a", ERROR.format("a", 3), fails=True), run(f"make {'-k ' * 60}b")],
    ],
    ids=[
        "mended by an edit",
        "hidden by a pipe",
        "another task",
        "allowed once",
        "refused",
        "private",
        "filtered variant",
        "script",
        "long",
    ],
)
async def test_these_are_no_cure(shop, steps):
    await play(shop, 1, CURED[0], *steps, "Done.")
    assert [text for _, text in await of_category(shop, "command_failure") if "Worked" in text] == []
    assert await fail(shop, ERROR.format("a", 3)) == ""


@pytest.mark.parametrize(
    ("commands", "cure"),
    [
        (["python fire.py", "python3 fire.py"], 'Then "python3 fire.py" worked.'),
        (["pytest -q", "uv sync", "uv run pytest -q"], 'Then "uv run pytest -q" worked after "uv sync" was run.'),
        (["make", "kiln up -d", "sleep 5", "make"], 'It worked after "kiln up -d; sleep 5" was run.'),
        (["make", f"kiln up {'-v ' * 50}", "sleep 5", "make"], 'after "sleep 5" was run, with 1 other command.'),
        (["make test", "cd web && make test"], 'Then "cd web && make test" worked.'),
        (["cd web && make", "cd web && npm ci", "cd web && make"], 'It worked after "npm ci" was run.'),
        (["sh <<END\nfire\nEND", "sh <<END\nfire\nEND"], "It worked when it was run again."),
        (["make | cat -A", "make | od -c"], 'Then "make | od -c" worked.'),
        (["pytest", "pip install pytest", "pytest"], 'It worked after "pip install pytest" was run.'),
    ],
)
async def test_the_cure_is_another_command_or_a_step_before_the_same(shop, commands, cure):
    await play(shop, 1, CURED[0], run(commands[0], ERROR.format("a", 3), fails=True), *map(run, commands[1:]))
    assert told(await fail(shop, ERROR.format("a", 3)))[0].endswith(cure)


async def test_a_failed_command_in_between_is_counted(shop):
    await play(shop, 1, *CURED[:2], run("pkill kiln && false", fails=True), CURED[4])
    assert told(await fail(shop, ERROR.format("a", 3)))[0].endswith("It worked after 1 other command.")


@pytest.mark.parametrize(
    ("output", "first", "second", "is_same"),
    [
        ("Error: connect ECONNREFUSED 127.0.0.1:{}", 5432, 6379, False),
        ("Starting the worker now\ndial tcp [::1]:{}: connection refused", 5432, 6379, False),
        ("error: cannot fetch http://db.test:{}/health", 8080, 9090, False),
        ("fatal: the server answered with status {}", 401, 503, False),
        ("error: this needs Python 3.{}", 11, 13, False),
        ("curl: (7) Failed to connect to localhost port 5432 after {} ms", 0, 12, True),
        ("2026-01-01 10:00:{0} error: kiln.py:{0}: locked by pid 4{0}", 11, 37, True),
        ("error: no space left for /tmp/build-{}/out", 1, 2, True),
    ],
)
async def test_a_number_that_names_the_failure_makes_it_another_one(shop, output, first, second, is_same):
    await play(shop, 1, CURED[0], run("make test", output.format(first), fails=True), *CURED[2:])
    assert await fail(shop, output.format(first), "same")
    assert bool(await fail(shop, output.format(second))) == is_same


SWAP = (">Swap moment for dayjs everywhere", edit("src/date.ts"), edit("src/cart.ts"), "The migration is complete.")
TYPO = (">Now fix the footer typo", edit("footer.html"), run("git commit -am Typo", "[glaze 9fe12ab] Typo"), "Fixed.")


@pytest.mark.parametrize(
    "command",
    ["git checkout -- .", "git restore src/", "git status && git reset --hard", "git checkout src/date.ts src/cart.ts"],
)
async def test_work_that_git_reverted_is_not_the_outcome(shop, command):
    await play(shop, 1, *SWAP, ">nein", run(command), "Gut.", *TYPO)
    assert told(await start(shop)) == [
        "Request: Swap moment for dayjs everywhere | Reverted: src/date.ts, src/cart.ts"
        " | Later request: Now fix the footer typo | Edited: footer.html | Commit: 9fe12ab Typo | Outcome: Fixed."
        " | Branch: glaze"
    ]


@pytest.mark.parametrize(
    "steps",
    [
        [run("git checkout main")],
        [run("git restore --staged .")],
        [run("git stash")],
        [run("git checkout -- .", fails=True)],
        [run("cd docs && git checkout -- .")],
        [run("git commit -a"), run("git reset --hard")],
        [edit("src/date.ts")],
    ],
)
async def test_what_was_asked_after_the_outcome_is_told_before_a_later_commit(shop, steps):
    await play(shop, 1, *SWAP, ">undo", *steps, "Undone.", *TYPO)
    (line,) = told(await start(shop))
    assert "is complete. | Then asked: undo; Now fix the footer typo | Later commit: 9fe12ab Typo" in line
    assert "Reverted" not in line


@pytest.mark.parametrize(("output", "is_told"), [("done", True), ("error: the pre-commit hook refused", False)])
async def test_a_commit_whose_status_is_hidden_counts_unless_it_shows_a_failure(shop, output, is_told):
    await play(shop, 1, *SWAP[:3], run("git commit -am 'Swap' | tail -1", output), SWAP[3])
    assert ("Commit: Swap" in await start(shop)) == is_told


async def test_a_commit_before_the_work_is_not_told_as_the_works(shop):
    await play(shop, 1, *TYPO, *SWAP, *[step for word in "abcde" for step in (f">{word}", "Yes.")])
    (line,) = told(await start(shop))
    assert "Earlier commit: 9fe12ab Typo | Outcome: The migration is complete. | Then asked: a; b; …; e" in line


@pytest.mark.parametrize("name", ["America/Denver", "Pacific/Auckland"])
async def test_a_fact_dated_by_its_day_is_told_with_that_day(shop, zone, name):
    zone(name)
    async with open_project(shop) as memory:
        await memory.store_memory("The API moved to Postgres", occurred_at="2020-08-01")
    assert "- 2020-08-01 The API" in await start(shop)


@pytest.mark.parametrize("inside", [slice(9, None), slice(10, 12)], ids=["whole turn", "only a tool call"])
async def test_nothing_is_kept_once_a_session_has_entered_a_marked_folder(shop, transcript, inside):
    (shop / "nda" / "deal").mkdir(parents=True)
    (shop / "nda" / ".no-keepwell").touch()
    secret = [">Sum up the Okapi merger", run("cat okapi", "error: Okapi is locked", fails=True), edit("okapi.md")]
    lines = session_lines(shop, "s1", [*CURED, *secret, "Okapi pays 4m.", ">Back to the shop", "As for Okapi, done."])
    for entry in lines[:15][inside]:
        entry["cwd"] = str(shop / "nda" / "deal")
    for count in (9, 15, 17):
        await fire("Stop", shop, write(transcript, lines[:count]), last_assistant_message="Okapi" * (count > 9))
    async with open_project(shop) as memory:
        await memory.capture_conversation("s1", transcript=transcript, namespace="at-once")
        await memory.import_from(transcript, namespace="imported")
        captured = await history(memory)
        assert captured == await history(memory, namespace="imported") == await history(memory, namespace="at-once")
    assert len(captured) == 5
    assert "okapi" not in str(captured).lower()


async def test_the_transcript_gives_a_missing_output_and_shows_a_failure_to_be_the_sessions_own(shop, transcript):
    await play(shop, 1, *CURED)
    write(transcript, session_lines(shop, "s1", CURED[:2]))
    assert CAUSE in await fail(shop, "", "s1", transcript, tool_use_id="s1-call1")
    write(transcript, session_lines(shop, "s2", [CURED[0], edit(shop / "a.sock")]))
    assert await fail(shop, ERROR.format("a", 3), "s2", transcript) == ""


def codex_session(folder):
    payloads = [
        ("session_meta", {"id": "s1", "cwd": str(folder)}),
        ("event_msg", {"type": "user_message", "message": CURED[0]}),
    ]
    patch = {"type": "custom_tool_call", "name": "apply_patch", "input": "*** Update File: src/glaze.py\n"}
    payloads.append(("response_item", patch))
    for id, (command, code) in enumerate([("make test", 2), ("rm -rf /run/kiln", 0), ("make test", 0)]):
        call = {
            "type": "function_call",
            "name": "shell",
            "arguments": json.dumps({"command": ["bash", "-lc", command]}),
        }
        output = f"Exit code: {code}\nWall time: 1 seconds\nOutput:\n{ERROR.format('a', 3) if code else ''}"
        payloads.append(("response_item", call | {"call_id": str(id)}))
        payloads.append(("response_item", {"type": "function_call_output", "call_id": str(id), "output": output}))
    return [{"type": kind, "payload": payload} for kind, payload in payloads]


def gemini_session(folder):
    calls = [{"id": "e", "name": "replace", "args": {"file_path": f"{folder}/src/glaze.py"}}]
    for id, (command, code) in enumerate([("make test", 2), ("rm -rf /run/kiln", 0), ("make test", 0)]):
        output = f"Output: {ERROR.format('a', 3)}\nExit Code: 2" if code else "Output: (empty)"
        call = {"id": str(id), "name": "run_shell_command", "args": {"command": command}, "status": "success"}
        calls.append(call | {"result": [{"functionResponse": {"response": {"output": output}}}]})
    said = [
        {"id": "u", "type": "user", "content": CURED[0]},
        {"id": "a", "type": "gemini", "content": "", "toolCalls": calls},
    ]
    return [{"sessionId": "s1", "projectHash": "0f"}, *said]


@pytest.mark.parametrize(("lines", "name"), [(codex_session, "PostToolUse"), (gemini_session, "AfterTool")])
async def test_other_clients_keep_and_are_told_the_same(shop, transcript, lines, name):
    async def after_tool(output):
        response = {"llmContent": f"Output: {output}"} if name == "AfterTool" else output
        return await fire(name, shop, session="new", tool_input={"command": "make test"}, tool_response=response)

    await fire("Stop", shop, write(transcript, lines(shop)))
    assert "Edited: src/glaze.py" in await start(shop)
    assert await after_tool(f"{ERROR.format('b', 4)}\nExit Code: 0") == ""
    assert "rm -rf /run/kiln" in await after_tool(ERROR.format("b", 4) + "\nExit Code: 2" * (name == "AfterTool"))


async def test_a_codex_session_that_is_resumed_in_a_marked_folder_is_not_kept(shop, transcript):
    (shop / "nda").mkdir()
    (shop / "nda" / ".no-keepwell").touch()
    resumed = [
        {"type": "turn_context", "payload": {"cwd": str(shop / "nda")}},
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Sum up the Okapi merger"}},
    ]
    await fire("Stop", shop, write(transcript, [*codex_session(shop), *resumed]))
    async with open_project(shop) as memory:
        assert "Okapi" not in str(await history(memory))


@pytest.mark.parametrize("cwd", ["/a\0b", "~nobody-here/shop"])
async def test_a_folder_that_cannot_exist_does_not_stop_a_capture(shop, transcript, cwd):
    await fire("Stop", shop, write(transcript, session_lines(cwd, "s1", CURED)))
    assert "whole test suite" in await start(shop)


async def test_tool_output_leaves_no_secret_and_only_its_error_line(shop, home):
    key = "sk-" + "a1b2c3d4" * 4
    output = f"The customer is Odile Marsh\nerror: the key {key} was refused <private>by Ines</private>"
    await play(shop, 1, CURED[0], run(f"KEY={key} make ship", output, fails=True), run(f"KEY={key} make ship V=2"))
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert [word in stored for word in (b"was refused", b"a1b2c3d4", b"Odile", b"Ines")] == [True, False, False, False]


@pytest.mark.parametrize("way", ["erase the records", "erase the messages", "delete the session", "retention"])
async def test_what_was_forgotten_is_not_told_and_does_not_come_back(shop, way, clock):
    path = await play(shop, 1, *CURED)
    async with open_project(shop) as memory:
        for id, text in await history(memory):
            if way.startswith("erase") and text.startswith(("Request", "Failed")) == (way == "erase the records"):
                await memory.delete_memory(id, erase=True)
        if way == "delete the session":
            await memory.delete_session("day1")
    if way == "retention":
        async with keepwell.open(namespace=projects.namespace_of(shop), episodic_retention_days=1) as memory:
            await memory.store_memory("Fired the kiln", memory_type="episodic")
    for session in ("before", "after"):
        context = await start(shop, session) + await fail(shop, ERROR.format("a", 3), session)
        assert [words for words in ("whole test suite", "suite passes", CAUSE) if words in context] == []
        await fire("Stop", shop, path, "day1")


async def test_an_edited_digest_stays_as_it_was_edited(shop):
    await play(shop, 1, *guard(shop)[:7])
    ((id, _),) = await of_category(shop, "session_summary")
    async with open_project(shop) as memory:
        await memory.update_memory(id, "Only the basket was mended")
    await play(shop, 1, *guard(shop))
    assert told(await start(shop)) == ["Only the basket was mended"]


async def test_one_namespace_for_all_tells_each_project_only_its_own_sessions(shop, tmp_path):
    await play(shop, 1, *guard(shop), namespace="default")
    assert "basket" in await start(shop, namespace="default")
    assert await start(repository(tmp_path / "other"), "s2", namespace="default") == ""
    assert await start(tmp_path / "other", "s3") == ""


@settings(max_examples=12, derandomize=True, deadline=None)
@given(cuts=st.lists(st.integers(1, 9_000), max_size=6))
async def test_capturing_in_pieces_stores_what_one_import_does(tmp_path_factory, cuts):
    folder = tmp_path_factory.mktemp("shop")
    whole = write(folder / "whole.jsonl", session_lines(folder, "s1", [*CURED, *guard(folder), *CURED]))
    async with keepwell.open("memory://", embedder="none") as memory:
        for cut in [*sorted(cuts), None]:
            (folder / "s1.jsonl").write_bytes(whole.read_bytes()[:cut])
            await memory.capture_conversation("s1", transcript=folder / "s1.jsonl", namespace="captured")
        await memory.import_from(whole, namespace="imported")
        assert await history(memory, namespace="captured") == await history(memory, namespace="imported")


async def test_one_more_turn_reads_only_that_turn(shop, transcript, monkeypatch):
    lines = session_lines(shop, "s1", CURED * 30)
    async with open_project(shop) as memory:
        for count in (-18, -9):
            await memory.capture_conversation("s1", transcript=write(transcript, lines[:count]))
        taken, take = [], Reader.take
        monkeypatch.setattr(Reader, "take", lambda *args: (taken.append(args[1]), take(*args)))
        checked = []
        monkeypatch.setattr(projects, "is_left_out", checked.append)
        assert (await memory.capture_conversation("s1", transcript=write(transcript, lines)))["count"] == 3
    assert checked == [str(shop)]
    assert taken == lines[-9:]


async def test_an_import_gives_each_project_what_capture_would_have_once(shop, tmp_path):
    private, gone, sessions = repository(tmp_path / "private"), tmp_path / "gone" / "blog", tmp_path / "projects"
    (private / ".no-keepwell").touch()
    for day, folder in enumerate((shop, private, gone), 1):
        (sessions / f"-{day}" / "memory").mkdir(parents=True)
        write(sessions / f"-{day}" / f"day{day}.jsonl", session_lines(folder, f"day{day}", CURED, day))
        (sessions / f"-{day}" / "memory" / "MEMORY.md").write_text(f"- The {folder.name} kiln fires on Fridays")
    (shop / "CLAUDE.md").write_text("- Glazes are mixed by weight")
    async with keepwell.open() as memory:
        result = await memory.import_from(sessions)
        assert [projects.plain_name(name) for name in result["namespaces"]] == ["shop", "blog"]
        assert f"{gone}, which is gone" in result["notice"]
        assert (await memory.import_from(shop / "CLAUDE.md"))["namespaces"] == result["namespaces"][:1]
        before = await history(memory, namespace="shop")
        assert len(before) == 7
        await fire("Stop", shop, sessions / "-1" / "day1.jsonl", "day1")
        assert (await memory.import_from(sessions))["checkpoints"] == {}
        assert (await history(memory, namespace="shop"), await history(memory)) == (before, [])
    assert [line[:8] for line in told(await start(shop))] == ["Request:"]
    assert await ask(shop, "When does the shop kiln fire?") == ""
    assert CAUSE in await fail(shop, ERROR.format("a", 3))


@pytest.mark.parametrize("kind", ["folder", "repository below", "worktree"])
async def test_a_marker_leaves_out_all_that_is_below_it(shop, tmp_path, home, kind):
    top = tmp_path / "top"
    if kind == "worktree":
        git(shop, "worktree", "add", top)
    below = repository(top / "web") if kind == "repository below" else top / "web"
    below.mkdir(parents=True, exist_ok=True)
    (top / ".no-keepwell").touch()
    await play(below, 1, *CURED)
    assert list(home.rglob("*.db")) == []


async def test_clones_of_a_template_part_when_their_origins_change(tmp_path):
    acme, bolt = clones = [repository(tmp_path / name) for name in ("acme", "bolt")]
    for day, clone in enumerate(clones, 1):
        git(clone, "remote", "add", "origin", "https://example.com/team/template.git")
        await play(clone, day, f">Set up the {clone.name} landing page", "It is set up.")
    for clone in clones:
        git(clone, "remote", "set-url", "origin", f"https://example.com/team/{clone.name}.git")
    for clone in clones:
        async with open_project(clone) as memory:
            await memory.store_memory(f"The {clone.name} logo is green")
    for clone, other in ((acme, bolt), (bolt, acme)):
        context = await start(clone, clone.name)
        assert (context.count(clone.name), other.name in context) == (2, False)


async def test_a_plugins_hook_gives_way_to_an_installed_one(shop, home, monkeypatch):
    await play(shop, 1, *CURED)
    monkeypatch.setenv("CLAUDE_PLUGIN_ROOT", str(home))
    assert await start(shop, "alone")
    (home / ".claude").mkdir()
    handler = {"type": "command", "command": "/usr/bin/python -P -m keepwell hook --no-capture"}
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": {"SessionStart": [{"hooks": [handler]}]}}))
    assert await start(shop) == ""
