"""Machines that sync, and the carrier between them."""

import shutil
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from import_support import exported, open_store

from keepwell.folders import data_folder
from keepwell.sync import encryption
from keepwell.sync import folder as sync_folder

PASSPHRASE = "correct horse battery"


@pytest.fixture(autouse=True)
def passphrase(home, monkeypatch, request):
    """Every sync has it, unless a test takes it away. Keys are cheap to make, unless another process must agree."""
    monkeypatch.setenv("KEEPWELL_SYNC_PASSPHRASE", PASSPHRASE)
    if "commands" not in request.module.__name__:
        monkeypatch.setattr(encryption, "SCRYPT_COST", 16)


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


def in_clear(folder, text):
    """The files under the folder that hold the text as it is, in their bytes or their names."""
    return [path for path, data in files(folder).items() if text.encode() in data or text in str(path)]


def holders(folder, text):
    """The files under the folder that hold the text, once they are decrypted."""
    keys = {}
    for path in data_folder().glob("sync-keys/*.json"):
        keys |= encryption.load(path.stem).keys
    found = in_clear(folder, text)
    for place in {path.parent.parent for path in folder.rglob("*.enc")}:
        for machine in sync_folder.machines(place).values():
            for file in filter(lambda file: file.salt, machine.files):
                lines = encryption.Keyring(keys=keys).read(file)
                # Nobody can say what a damaged one holds.
                if lines is None or text.encode() in b"".join(lines):
                    found.append(file.path)
    return found


def data_files(folder):
    return sorted(file.path for machine in sync_folder.machines(folder).values() for file in machine.files)


def carry(own, folder):
    """Make `folder` hold exactly what a machine has in its `own` folder."""
    shutil.rmtree(folder / own.name, ignore_errors=True)
    shutil.copytree(own, folder / own.name)
