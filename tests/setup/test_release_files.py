"""What scripts/build_release.py makes, and what the set-up script says where there are no wheels."""

import hashlib
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from keepwell import __version__

SCRIPTS = Path(__file__).parents[2] / "scripts"


def build(*arguments):
    command = [sys.executable, SCRIPTS / "build_release.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_release_has_its_checksums_and_a_registry_entry_for_its_bundle(tmp_path):
    done = build("git@github.com:owner/name.git", tmp_path)
    assert done.returncode == 0, done.stderr
    sums = {name: value for value, name in map(str.split, (tmp_path / "SHA256SUMS").read_text().splitlines())}
    built = f"keepwell-{__version__}"
    assert set(sums) == {f"{built}-py3-none-any.whl", f"{built}.tar.gz", "keepwell.mcpb", "server.json"}
    assert all(hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() == value for name, value in sums.items())
    entry = json.loads((tmp_path / "server.json").read_bytes())
    (package,) = entry["packages"]
    assert package["identifier"] == f"https://github.com/owner/name/releases/download/v{__version__}/keepwell.mcpb"
    assert (entry["name"], package["fileSha256"]) == ("io.github.owner/keepwell", sums["keepwell.mcpb"])
    # The schema's limit.
    assert len(entry["description"]) <= 100
    assert "not empty" in build("https://github.com/owner/name", tmp_path).stderr


def test_a_release_needs_the_address_of_a_repository(tmp_path):
    assert "https://github.com/OWNER/NAME" in build("keepwell", tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("target", "version", "python", "advice"),
    [
        ("macosx-arm64", "26.1", (3, 14), None),
        ("macosx-arm64", "13.6.1", (3, 14), "3.11 to 3.13"),
        ("macosx-x86_64", "15.0", (3, 14), "3.11 to 3.13"),
        ("macosx-x86_64", "12.7", (3, 12), "macOS 13"),
        ("macosx-arm64", "15.0", (3, 9), "3.11 to 3.14"),
        ("win-arm64", "", (3, 11), "3.12 to 3.14"),
        ("win32", "", (3, 12), "64-bit"),
        ("linux-x86_64", "", (3, 12), "Alpine"),
        ("linux-aarch64", "2.36", (3, 11), None),
    ],
)
def test_the_set_up_script_says_what_to_use_instead(target, version, python, advice):
    said = runpy.run_path(str(SCRIPTS / "environment.py"))["obstacle"](target, version, python)
    assert re.search(advice, said) if advice else said is None


def test_the_tests_that_are_named_for_windows_exist():
    named = re.findall(r"(tests/\S+\.py)(?:::(\w+))?", (SCRIPTS.parent / ".ci" / "windows").read_text("utf-8"))
    assert named
    for path, test in named:
        assert f"def {test}" in (SCRIPTS.parent / path).read_text("utf-8"), (path, test)
