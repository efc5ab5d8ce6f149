"""Damaged copies of every sample. Each is refused with a reason, or comes in once and can be exported again."""

import json
import os
import random

import pytest
from import_samples import SAMPLES
from import_support import exported, open_store, write, zipped

from keepwell import InvalidInput

ROUNDS = int(os.environ.get("KEEPWELL_TEST_FUZZ_ROUNDS", "25"))
VALUES = [
    *(
        None,
        True,
        0,
        -1,
        1.5,
        1e308,
        10**30,
        99_999_999_999,
        float("nan"),
        "",
        " ",
        "\0",
        "\ud800",
        "x" * 600,
        "a/../b",
    ),
    *(
        "0001-01-01T00:00:00+23:59",
        "9999-12-31T23:59:59.999999",
        "03/04/2025",
        "1e999",
        "n1",
        "[",
        '{"a":1e999}',
        "entity",
    ),
    *([], [None], [[]], [{}], ["\ud800"], {}, {"": None}, {"\ud800": "\ud800"}, {"text": []}, {"memory": {}}),
]
PIECES = [
    *(bytes([mark]) for mark in b"\0\xff\r\n\t\"',;:|#*-[]{}\\"),
    *(b"\n---\n", b"\n```\n", b"<!--", b"[[", b"]]", b"\n- ", b"\n# ", b"\n|-|\n", b"\xef\xbb\xbf", b"\\ud800"),
    *(b"2025-02-30", b"9" * 5000, b"\n===\n", b"&a ", b"!!x ", b'\nx: "\\ud800"\n', b"[[ ]]", b"? [a]\n"),
]


def with_other_value(value, chance):
    """The JSON value with one part replaced, removed or doubled."""
    if not (value and isinstance(value, dict | list)) or chance.random() < 0.12:
        return chance.choice(VALUES)
    value = value.copy()
    place = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (roll := chance.random()) < 0.1:
        del value[place]
    elif roll < 0.3 and isinstance(value, list):
        value.append(with_other_value(value[place], chance))
    else:
        value[place] = with_other_value(value[place], chance)
    return value


def with_other_bytes(data, chance):
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data) + 1)
        data = (
            data[:at]
            + chance.choice(PIECES)[: chance.choice([0, 1, 9999, 9999])]
            + data[at + chance.choice([0, 1, 1, 9]) :]
        )
    return data


def damaged(name, chance, folder):
    text = SAMPLES[name][1]
    if (roll := chance.random()) < 0.1:
        return with_other_bytes(zipped(folder / "whole.zip", {name: text}).read_bytes(), chance)
    if roll < 0.3 or ".json" not in name:
        return with_other_bytes(text.encode(), chance)
    records = [json.loads(line) for line in text.splitlines()] if name.endswith("l") else [json.loads(text)]
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(len(records))
        records[place] = with_other_value(records[place], chance)
    return "\n".join(map(json.dumps, records))


async def check(path):
    async with open_store() as memory, open_store() as other:
        try:
            result = await memory.import_from(path)
        except InvalidInput as error:
            assert path.name in str(error)
            return
        json.dumps(result, ensure_ascii=False).encode()
        assert (await memory.import_from(path))["checkpoints"] == {}
        await memory.export_to(path.with_name("out.md"), all_namespaces=True)
        await memory.export_to(path.with_name("out"), all_namespaces=True)
        await other.import_from(path.with_name("out"))
        assert await exported(other, all_namespaces=True) == await exported(memory, all_namespaces=True)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, ROUNDS), marks=pytest.mark.sweep)], ids=str)
async def test_damaged_samples(tmp_path, name, seeds):
    for seed in seeds:
        content = damaged(name, random.Random(f"{name} {seed}"), tmp_path)
        try:
            await check(write(tmp_path / name, content))
        except Exception as error:
            error.add_note(f"From {content!r}")
            raise
