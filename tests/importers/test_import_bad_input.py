"""Files as people really save them, broken files, and files past the limits."""

import gzip
import json
import tracemalloc
import zipfile
from collections import Counter
from contextlib import ExitStack
from pathlib import PureWindowsPath

import pytest
from import_samples import SAMPLES, chat, document, lines
from import_support import counts, exported, has, held, write, zipped

from keepwell import InvalidInput
from keepwell.importing import items
from keepwell.importing.containers import files
from keepwell.importing.containers.files import files_at
from keepwell.importing.sources import Source
from keepwell.storage import sqlite_file

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank end": lambda text: text + "\n \n\n",
    "gzip": lambda text: gzip.compress(text.encode()),
}


def read(path):
    return [item for item in Source(path).items() if hasattr(item, "where")]


@pytest.mark.parametrize("name", SAMPLES)
def test_the_way_a_file_is_saved_changes_nothing(tmp_path, name):
    text = SAMPLES[name][1]
    clean = read(write(tmp_path / name, text))
    for way, save in SAVED_AS.items():
        assert read(write(tmp_path / name, save(text))) == clean, way


@pytest.mark.parametrize(
    "text",
    [
        "Content;Date;Importance\nFed, twice;14.03.2025;0,9\n",
        "sep=;\nNOTE;When;Importance (0-1)\nFed, twice;14/03/25;90%\n",
        'Bee notes,,\n\n text , date ,importance\n,,\n"Fed, twice","March 14, 2025",.9\n\n',
        "memory\ttimestamp\timportance\nFed, twice\t1741910400000\t0.9\n",
        'importance,content,date,,\n0.9, "Fed, twice",45730,,\nimportance,content,date,,\n',
    ],
)
async def test_tables_as_spreadsheets_save_them(memory, bring, text):
    assert counts(await bring("a.csv", text)) == {"imported": 1}
    has((await held(memory))["Fed, twice"], occurred_at="2025-03-14T00:00:00Z", importance=0.9, metadata=None)


async def test_a_date_that_reads_two_ways_is_never_guessed(memory, bring):
    with pytest.raises(InvalidInput, match=r"'03/04/2025' at line 2 .* --day-first"):
        await bring("a.csv", "text,date\nAsked,03/04/2025\n")
    assert await exported(memory) == []
    await bring("a.csv", "text,date\nAsked,03/04/2025\n", day_first=False)
    await bring("a.csv", "text,date\nShown,03/04/2025\nBy this,25/04/2025\n")
    found = await held(memory)
    assert [found[text]["occurred_at"][:10] for text in ("Asked", "Shown")] == ["2025-03-04", "2025-04-03"]


async def test_each_bad_record_is_reported_and_takes_no_other_with_it(memory, bring):
    bad = [{"content": " "}, {"content": "x" * 100_001}, {"content": "x", "occurred_at": "soon"}, [1], {"tags": ["a"]}]
    result = await bring("a.jsonl", lines({"content": "First"}, *bad) + "{cut\n" + lines({"content": "Last"}))
    assert list(await held(memory)) == ["First", "Last"]
    causes = ["blank", "100,000", "not a date", "not an object", "content is required", "not valid JSON"]
    for number, (skip, cause) in enumerate(zip(result["skips"], causes, strict=True), 2):
        assert skip["where"] == f"a.jsonl line {number}"
        assert cause in skip["reason"]


async def test_a_list_with_a_record_on_each_line_is_one_list(bring):
    assert counts(await bring("a.json", '[{"content":"a"},\n{"content":"b"},\n{"content":"c"}]')) == {"imported": 3}


async def test_pasted_text_is_tidied_and_placeholders_are_no_values(memory, bring):
    await bring("a.txt", "\x1b[32mLikes\xa0tea\x1b[0m\0")
    await bring("a.jsonl", lines({"content": "Likes jam", "importance": "N/A"}))
    assert list(await held(memory)) == ["Likes tea", "Likes jam"]


@pytest.mark.parametrize("field", ["content", "occurred_at", "tags", "metadata", "quality", "other"])
async def test_nesting_as_deep_as_the_parser_allows(bring, field):
    depths = range(900, 1000, 3)
    deep = [f'{{"content":"x","{field}":{"[" * depth}{"]" * depth}}}' for depth in depths]
    result = await bring("a.jsonl", "\n".join(['{"content":"y"}', *deep]))
    assert counts(result) == {"imported": 1, "skipped": len(depths)}


async def test_what_strict_parsers_refuse_still_comes_in(memory, bring):
    text = json.dumps([chat("c1", ("user", "Half \ud83d", {"weight": float("nan"), "big": 10**30}))])
    await bring("c.json", text)
    assert list(await held(memory)) == ["Half \ufffd"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"%PDF-1.7", "a PDF"),
        ("a.json", "", "it is empty"),
        ("a.json", '{"user_id": [1], "short_term": [], "long_term": []}', "user_id is not text"),
        ("a.bin", bytes(range(256)), "a binary file"),
        ("a.html", "<html><p>Hello", "not in a format"),
        ("a.jsonl", '{"foo": 1}\n{"foo": 2}\n', "not in a format"),
        ("a.json", document([chat("c1", ("user", "One", {}))] * 2)[:-40], "not valid JSON at line"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.csv", "name,age\nZoë,3\n", "no column called content"),
        ("a.csv", 'content,tags\nOne,a\n"Two,b\nThree,c\n', "line 3 has a stray or unclosed quote"),
        ("a.txt", "Пчёлы роятся в мае".encode("cp1251"), "save it as UTF-8"),
        ("a.db", b"SQLite format 3\0" + b"\xff" * 200, "not a database"),
        ("a.zip", b"PK\x03\x04 cut short", "damaged"),
        ("a.gz", gzip.compress(b"One fact\n" * 9)[:-9], "damaged"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
async def test_a_file_that_cannot_be_read_is_refused_by_name(memory, bring, name, content, cause):
    with pytest.raises(InvalidInput, match=f"{name}: .*{cause}"):
        await bring(name, content)
    assert await memory.store.namespaces() == []


async def test_a_folder_reports_its_bad_files_and_needs_a_good_one(memory, tmp_path):
    write(tmp_path / "f/a.json", "{broken")
    with pytest.raises(InvalidInput, match="not valid JSON"):
        await memory.import_from(tmp_path / "f")
    write(tmp_path / "f/b.txt", "A fact")
    result = await memory.import_from(tmp_path / "f")
    assert (result["imported"], result["skips"][0]["where"]) == (1, "f/a.json")


async def test_a_failure_half_way_says_what_is_kept(memory, bring, monkeypatch):
    monkeypatch.setattr(items, "RECORD_CHARS", 1000)
    with pytest.raises(InvalidInput, match=r"line 601 is over the limit.* first 500 records are kept"):
        await bring("a.jsonl", lines(*({"content": f"Fact {n}"} for n in range(600)), {"content": "x" * 2000}))
    assert len(await exported(memory)) == 500


async def test_archives_that_unpack_too_far_are_refused(memory, tmp_path, monkeypatch):
    blank = b" " * (items.UNPACKED_BYTES_AT_ANY_RATIO + 2_000_000)
    packed = gzip.compress(blank)
    for path in (
        zipped(tmp_path / "a.zip", {"a.json": blank}),
        write(tmp_path / "a.json.gz", packed),
        zipped(tmp_path / "b.zip", {"a.json.gz": packed}),
    ):
        with pytest.raises(InvalidInput, match="unpacks to over 500 times its size"):
            await memory.import_from(path)
    monkeypatch.setattr(items, "UNPACKED_BYTES", 1000)
    with pytest.raises(InvalidInput, match=r"unpacks to over .* GB"):
        await memory.import_from(zipped(tmp_path / "c.zip", {"a.txt": "x" * 600, "b.txt": "x" * 600}))
    assert counts(await memory.import_from(zipped(tmp_path / "d.zip", {"a.txt": "Fact", "a.mp4": "x" * 2000}))) == {
        "imported": 1
    }


async def test_gzip_files_in_a_zip_share_one_limit(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(items, "UNPACKED_BYTES", 5000)
    members = {f"{number}.txt.gz": gzip.compress(b" " * 2000) for number in range(3)}
    with pytest.raises(InvalidInput, match=r"a\.zip: it unpacks to over"):
        await memory.import_from(zipped(tmp_path / "a.zip", members))


async def test_a_zip_cannot_lie_about_its_size_or_write_outside(memory, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big.txt", "x" * 1_000_000)
        archive.filelist[0].file_size = 10
        archive.writestr("../../outside.txt", "A fact")
    result = await memory.import_from(tmp_path / "a.zip")
    assert counts(result) == {"imported": 1, "skipped": 1}
    assert not list(tmp_path.parent.parent.glob("outside.txt"))


async def test_yaml_aliases_are_not_expanded(memory, bring):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    assert counts(await bring("a.md", f"---\na0: &a0 [x]\n{levels}---\nA fact\n")) == {"imported": 1}


@pytest.mark.parametrize("name", ["c.json", "a.jsonl", "a.csv", "a.md"])
@pytest.mark.sweep
def test_a_larger_file_needs_no_more_memory(tmp_path, name):
    def peak(count):
        texts = [f"{number} {'bee ' * 8000}" for number in range(count)]
        text = {
            "c.json": json.dumps([chat(text[:6], ("user", text, {})) for text in texts]),
            "a.jsonl": lines(*({"content": text} for text in texts)),
        }.get(name, "\n\n".join(["content", *texts]))
        path = write(tmp_path / name, text)
        tracemalloc.start()
        try:
            assert sum(1 for _ in Source(path).items()) >= count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The larger file is 6 MB larger.
    assert peak(300) < peak(100) + 1_000_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-8-sig", "utf-32", "cp1252"])
@pytest.mark.parametrize(
    "text", ["Café", "Größe: übermäßig", "The “fee” is 5 € a month", "x " * 20 + "\n" * 1_100_000 + "Olé"], ids=len
)
def test_short_texts_and_late_accents_are_decoded(tmp_path, encoding, text):
    with ExitStack() as resources:
        (file,) = files_at(write(tmp_path / "a.txt", text.encode(encoding)), resources, bool, Counter())
        assert files.head_text(file, len(text)) == text


@pytest.mark.parametrize("text", ["€5", "     1→import x\n     2→y = '✓'\n" * 30, "━━━ × │ é\n"], ids=len)
def test_sound_utf_8_is_never_taken_for_anything_else(tmp_path, text):
    with ExitStack() as resources:
        (file,) = files_at(write(tmp_path / "a.txt", text), resources, bool, Counter())
        assert (files.head_text(file), file.notices) == (text, [])


async def test_another_encoding_can_be_named(memory, bring):
    await bring("a.txt", "Пчёлы роятся".encode("cp1251"), encoding="windows-1251")
    await bring("b.csv", "content\n蜜蜂分群".encode("gbk"), encoding="GBK")
    assert list(await held(memory)) == ["Пчёлы роятся", "蜜蜂分群"]
    for name in ("klingon", "base64"):
        with pytest.raises(InvalidInput, match="not an encoding"):
            await bring("a.txt", "Tea", encoding=name)


async def test_a_file_that_fits_no_encoding_says_so_and_reads_once_one_is_named(memory, bring):
    for content, name in (("Zoë\nRené\nOlé".encode()[:-1], "utf-8"), ("Zoë\nRené".encode("utf-16-be"), "utf-16-be")):
        with pytest.raises(InvalidInput, match="--encoding"):
            await bring("a.txt", content)
        await bring("a.txt", content, encoding=name)
    assert list(await held(memory)) == ["Zoë", "René", "Ol\ufffd"]


def test_a_database_on_a_network_share_has_no_host_in_its_uri():
    assert (
        sqlite_file.uri(PureWindowsPath("//server/share/a b.db"), "mode=ro") == "file:////server/share/a%20b.db?mode=ro"
    )
    assert sqlite_file.uri(PureWindowsPath("C:/a.db"), "mode=ro") == "file:///C:/a.db?mode=ro"
