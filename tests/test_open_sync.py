"""`keepwell.open_sync`, from scripts, running event loops and threads."""

import asyncio
import inspect
import io
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import keepwell

POSIX = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and fork")


def contents(memory):
    return sorted(hit["content"] for hit in memory.search_memory(limit=100)["results"])


def run_script(text, *arguments):
    command = [sys.executable, "-W", "ignore:This process", "-c", f"import keepwell, os, sys\n{text}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


class SlowModel:
    """A chat model that answers when it is told to."""

    def __init__(self):
        self.asked, self.may_answer, self.cleaned_up = threading.Event(), threading.Event(), threading.Event()

    async def __call__(self, prompt):
        self.asked.set()
        try:
            while not self.may_answer.is_set():
                await asyncio.sleep(0.005)
        finally:
            await asyncio.sleep(0.01)
            self.cleaned_up.set()
        return json.dumps({"memories": [{"content": "The user keeps bees"}]})


def test_it_stores_finds_and_leaves_no_thread(store):
    before = set(threading.enumerate())
    with keepwell.open_sync(store, "home") as memory:
        stored = memory.store_memory("My cat is called Miso", tags=["pets"])
        assert memory.search_memory("what pet do I have?")["results"][0]["id"] == stored["id"]
        assert memory.settings.namespace == "home"
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


def test_every_async_method_is_there_with_its_signature_and_help():
    for name, method in inspect.getmembers(keepwell.Memory, inspect.iscoroutinefunction):
        if not name.startswith("_"):
            blocking = getattr(keepwell.SyncMemory, name)
            assert not inspect.iscoroutinefunction(blocking)
            assert (inspect.signature(blocking), blocking.__doc__) == (inspect.signature(method), method.__doc__)


def test_errors_arrive_as_themselves(tmp_path):
    with pytest.raises(keepwell.ConfigError, match="colour"):
        keepwell.open_sync("memory://", colour="red")
    with pytest.raises(keepwell.StoreError):
        keepwell.open_sync(tmp_path)
    assert "keepwell" not in [thread.name for thread in threading.enumerate()]
    with pytest.raises(keepwell.NotFound), keepwell.open_sync("memory://", embedder="none") as memory:
        with pytest.raises(TypeError, match="colour"):
            memory.store_memory("Red", colour="red")
        memory.get_memory("nothing")


async def test_it_works_inside_a_running_loop_and_beside_an_async_memory(store):
    memory = keepwell.open_sync(store, embedder="none")
    memory.store_memory("From a cell")
    async with keepwell.open(store, embedder="none") as other:
        await other.store_memory("From a task")
    assert contents(memory) == ["From a cell", "From a task"]
    memory.close()


def test_a_closed_memory_says_so():
    with keepwell.open_sync("memory://", embedder="none") as memory:
        memory.close()
    with pytest.raises(keepwell.StoreError, match="closed"):
        memory.search_memory()


def test_threads_share_one_and_closing_loses_no_acknowledged_write(store):
    acknowledged, enough = [], threading.Event()

    def write_until_closed(thread):
        with pytest.raises(keepwell.StoreError, match="is closed"):
            for number in range(10_000):
                acknowledged.append(memory.store_memory(f"Note {number} of thread {thread}")["id"])
                if len(acknowledged) >= 40:
                    enough.set()

    with ThreadPoolExecutor(8) as pool:
        with keepwell.open_sync(store, embedder="none") as memory:
            writers = pool.map(write_until_closed, range(8))
            assert enough.wait(60)
        list(writers)
    with keepwell.open_sync(store, embedder="none") as memory:
        assert memory.memory_stats()["total"] == len(set(acknowledged)) == len(acknowledged)


def test_a_slow_call_holds_up_no_other_thread_and_closing_waits_for_it():
    model = SlowModel()
    with ThreadPoolExecutor(1) as pool, keepwell.open_sync("memory://", embedder="none", llm=model) as memory:
        extracting = pool.submit(memory.extract_memories, "I keep bees")
        assert model.asked.wait(60)
        assert memory.store_memory("Meanwhile")["created"]
        threading.Timer(0.1, model.may_answer.set).start()
    assert extracting.result()["memories"][0]["content"] == "The user keeps bees"


def test_the_model_may_be_a_plain_function_that_uses_the_memory():
    def ask(prompt):
        return json.dumps({"memories": [{"content": f"The user has {memory.memory_stats()['total']} hives"}]})

    with keepwell.open_sync("memory://", embedder="none", llm=ask) as memory:
        assert memory.extract_memories("I keep bees")["memories"][0]["content"] == "The user has 0 hives"


def test_a_callback_that_would_wait_for_itself_is_refused():
    with keepwell.open_sync("memory://", embedder="none") as memory:
        memory.store_memory("Something to export")
        with pytest.raises(keepwell.InvalidInput, match="callback"):
            memory.export_to(io.BytesIO(), progress=lambda *_: memory.memory_stats())


@POSIX
def test_ctrl_c_cancels_the_call_and_the_memory_goes_on():
    model = SlowModel()

    def interrupt():
        model.asked.wait()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with keepwell.open_sync("memory://", embedder="none", llm=model) as memory:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            memory.extract_memories("I keep bees")
        assert model.cleaned_up.wait(60)
        memory.store_memory("Afterwards")
        assert contents(memory) == ["Afterwards"]
    signal.signal(signal.SIGINT, handler)


def test_ctrl_c_that_leaves_the_block_does_not_wait_for_other_threads():
    model = SlowModel()
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt), keepwell.open_sync("memory://", embedder="none", llm=model) as memory:
            extracting = pool.submit(memory.extract_memories, "I keep bees")
            assert model.asked.wait(60)
            raise KeyboardInterrupt
        with pytest.raises(keepwell.StoreError, match="closed during"):
            extracting.result()
    assert model.cleaned_up.is_set()


@pytest.mark.parametrize("scheme", ["", "jsonl://"])
def test_a_script_that_never_closes_ends_cleanly(scheme, store):
    run_script("keepwell.open_sync(sys.argv[1]).store_memory('Left open')", scheme + store)
    with keepwell.open_sync(scheme + store, embedder="none") as memory:
        assert contents(memory) == ["Left open"]


@POSIX
def test_a_forked_child_is_told_to_open_its_own():
    script = """
with keepwell.open_sync("memory://", embedder="none") as memory:
    if os.fork() == 0:
        try:
            memory.memory_stats()
        except keepwell.StoreError as error:
            sys.exit(print(error))
    assert os.wait()[1] == 0
    print(memory.memory_stats()["total"])
"""
    assert run_script(script).endswith("call open_sync in this one.\n0\n")
