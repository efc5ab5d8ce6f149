"""Writing a source, and reading back what a store holds."""

import io
import json
import zipfile

import keepwell


def open_store(store="memory://", **settings):
    return keepwell.open(store, embedder="none", **settings)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


async def exported(memory, **options):
    stream = io.BytesIO()
    await memory.export_to(stream, **options)
    return [json.loads(line) for line in stream.getvalue().splitlines()]


async def without_digests(memory):
    """Without the digests of sessions."""
    return [line for line in await exported(memory) if "coding" not in line.get("tags", ())]


async def held(memory):
    """Everything in every namespace, by its text."""
    return {line["content"]: line for line in await exported(memory, all_namespaces=True)}


def counts(result):
    return {name: result[name] for name in ("imported", "updated", "duplicates", "skipped") if result[name]}


def has(line, **fields):
    assert {name: line.get(name) for name in fields} == fields
