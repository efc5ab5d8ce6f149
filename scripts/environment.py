"""The checkout's own virtual environment, made on first use. Needs nothing but Python."""

import hashlib
import os
import platform
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run_in_environment(extras: str, *arguments: str) -> int:
    _require_supported_python()
    installed = (
        VENV / f"installed-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes() + extras.encode()).hexdigest()[:12]}"
    )
    if not installed.exists():
        print(f"Installing Keepwell into {VENV}; this happens once.", flush=True)
        if not (PYTHON.exists() and _succeeds(PYTHON, "-c", "import pip")):
            _require(sys.executable, "-m", "venv", "--clear", VENV)
        _require(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".{extras}")
        installed.touch()
    return subprocess.call([PYTHON, *arguments], cwd=ROOT)


def _require_supported_python() -> None:
    # Past these, onnxruntime has no wheel, and pip's message does not say so.
    newest = 13 if (sys.platform, platform.machine()) == ("darwin", "x86_64") else 14
    if not (3, 11) <= sys.version_info[:2] <= (3, newest):
        sys.exit(f"Keepwell needs Python 3.11 to 3.{newest} here, and this is {platform.python_version()}.")


def _succeeds(*command: object) -> bool:
    return subprocess.call(list(map(str, command)), cwd=ROOT) == 0


def _require(*command: object) -> None:
    if not _succeeds(*command):
        sys.exit("The set-up failed; the lines above say why.")
