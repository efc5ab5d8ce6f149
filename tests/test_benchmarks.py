"""The benchmarks are too slow to run here, but each must at least start."""

import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"
SCRIPTS = sorted(path.name for path in FOLDER.glob("*.py") if '"__main__"' in path.read_text("utf-8"))


@pytest.mark.sweep
@pytest.mark.parametrize("script", SCRIPTS)
def test_its_imports_resolve(script):
    pytest.importorskip("scipy", reason="Install the benchmarks extra.")
    command = [sys.executable, "-c", f"import {Path(script).stem}"]
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
