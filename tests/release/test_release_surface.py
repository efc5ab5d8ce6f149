"""A program written against the release keeps working. `surface.json` and `redis_adapter/` are that program."""

import json
import runpy
from pathlib import Path

import pytest
import released_surface
from support import cli, cli_json, empty_redis, install_from

from keepwell.storage.conformance import LogConformance

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface.json").read_text("utf-8"))
# A limit that is absent now allows everything, and a default may be applied without being declared.
_MAY_BE_ABSENT = ("minimum", "maximum", "choices", "default")


def breaks(was, now, path=()):
    """Each way in which `now` offers less than `was`, or asks for more."""
    where = " > ".join(path)
    if isinstance(was, dict) and was and isinstance(now, dict):
        for name, part in was.items():
            if name in now:
                yield from breaks(part, now[name], (*path, name))
            elif name not in _MAY_BE_ABSENT:
                yield f"{where} > {name} is gone"
    elif not _is_kept(path[-1], was, now):
        yield f"{where} was {was} and is {now}"


def _is_kept(name, was, now):
    if was == {}:
        return True
    if isinstance(was, list) and isinstance(now, list):
        if name == "needs":
            return set(now) <= set(was)
        return set(now) >= set(was)
    if name == "minimum":
        return now <= was
    if name == "maximum":
        return now >= was
    return now == was


@pytest.mark.parametrize("part", RELEASED)
async def test_nothing_released_is_gone_or_changed(part):
    found = list(breaks(RELEASED[part], await released_surface.describe(part), (part,)))
    assert not found, "\n".join(found)


def test_additions_pass_and_every_kind_of_break_is_seen():
    def released(text, limit=5, *, tags=None): ...
    def extended(text, limit=5, topic=None, *, tags=None, cues=None): ...
    def reordered(text, topic=None, limit=5, *, tags=None): ...
    def other_default(text, limit=6, *, tags=None): ...
    def renamed(content, limit=5, *, tags=None): ...
    def by_name_only(text, *, limit=5, tags=None): ...
    def demanding(text, limit=5, *, tags=None, topic): ...
    async def awaited(text, limit=5, *, tags=None): ...

    def breaks_of(function):
        return list(breaks(released_surface.signature(released), released_surface.signature(function)))

    assert breaks_of(extended) == []
    for function in (reordered, other_default, renamed, by_name_only, demanding, awaited):
        assert breaks_of(function), function.__name__


def test_the_released_redis_adapter_serves_the_command(tmp_path):
    install_from(HERE / "redis_adapter", tmp_path)
    settings = {"store": empty_redis(), "embedder": "none", "PYTHONPATH": tmp_path}
    cli("add", "The kiln fires on Fridays", **settings)
    assert [hit["content"] for hit in cli_json("search", "kiln", **settings)["results"]] == [
        "The kiln fires on Fridays"
    ]


class TestReleasedRedisAdapter(LogConformance):
    @pytest.fixture
    def make_log(self):
        url = empty_redis()
        adapter = runpy.run_path(str(HERE / "redis_adapter" / "keepwell_redis.py"))["RedisLog"]
        return lambda: adapter(url)
