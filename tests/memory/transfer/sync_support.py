"""Machines that sync, and the carrier between them."""

import shutil
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from import_support import exported, open_store


@asynccontextmanager
async def stores(*places, **settings):
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(open_store(place, **settings)) for place in places]


@pytest.fixture
async def pair():
    async with stores("memory://", "memory://") as machines:
        yield machines


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "folder"


async def sync_all(folder, *machines):
    """Each syncs twice, in turn. Returns every result."""
    return [await machine.sync(folder) for machine in machines * 2]


async def everything(memory):
    return {(line["namespace"], line["id"]): line for line in await exported(memory, all_namespaces=True)}


async def texts(memory):
    return sorted(line["content"] for line in (await everything(memory)).values())


async def history(memory, id):
    return [revision["content"] for revision in (await memory.get_memory(id))["history"]]


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def holders(folder, text):
    """The files under the folder that hold the text."""
    return [path for path, data in files(folder).items() if text.encode() in data]


def carry(own, folder):
    """Make `folder` hold exactly what a machine has in its `own` folder."""
    shutil.rmtree(folder / own.name, ignore_errors=True)
    shutil.copytree(own, folder / own.name)
