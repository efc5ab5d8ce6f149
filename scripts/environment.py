"""The checkout's own virtual environment, made on first use.

It needs nothing but Python, and must load on one that is too old, such as macOS's own, to say so.
"""

import hashlib
import os
import platform
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run_in_environment(extras: str, *arguments: str) -> int:
    problem = _obstacle_here()
    if problem:
        sys.exit(problem)
    installed = (
        VENV / f"installed-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes() + extras.encode()).hexdigest()[:12]}"
    )
    if not installed.exists():
        print(f"Installing Keepwell into {VENV}; this happens once.", flush=True)
        if not (PYTHON.exists() and _succeeds(PYTHON, "-c", "import pip")):
            _require(sys.executable, "-m", "venv", "--clear", VENV)
        options = "--quiet", "--disable-pip-version-check", "--prefer-binary"
        _require(PYTHON, "-m", "pip", "install", *options, "--editable", f".{extras}")
        installed.touch()
    return subprocess.call([PYTHON, *arguments], cwd=ROOT)


def obstacle(target: str, system_version: str, python: "tuple[int, int]") -> "str | None":
    """Why a dependency has no wheel here, and what to use instead. pip would say neither, or start a compiler.

    `target` is as `sysconfig.get_platform()` gives it. The version is that of macOS or glibc, and empty for others.
    """
    version = tuple(int(part) for part in system_version.split(".")[:2] if part.isdigit())
    oldest, newest = 11, 14
    if not target.endswith(("x86_64", "amd64", "arm64", "aarch64")):
        return "Keepwell needs a 64-bit Python for an Intel, AMD or Arm processor; install one from python.org."
    if target.startswith("linux") and version < (2, 28):
        return "Keepwell needs a Linux with glibc 2.28 or later; on Alpine or an older one, use a Debian container."
    if target.startswith("macosx") and version < (13,):
        return "Keepwell needs macOS 13 or later; update macOS, or connect to a Keepwell on another machine."
    if target.startswith("macosx") and (target.endswith("x86_64") or version < (14,)):
        newest = 13
    if target == "win-arm64":
        oldest = 12
    if not (3, oldest) <= python <= (3, newest):
        return f"Keepwell needs Python 3.{oldest} to 3.{newest} on this system; run this with Python 3.13."
    return None


def _obstacle_here() -> "str | None":
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "Keepwell needs the usual build of Python, not the free-threaded one; run this with Python 3.13."
    if sys.platform == "darwin":
        # A universal Python runs as one processor or the other. One built for an old SDK takes any macOS for 10.16.
        version = subprocess.check_output(["/usr/bin/sw_vers", "-productVersion"], env={}, text=True).strip()
        return obstacle(f"macosx-{platform.machine()}", version, sys.version_info[:2])
    library, version = platform.libc_ver() if sys.platform == "linux" else ("", "")
    return obstacle(sysconfig.get_platform(), version if library == "glibc" else "", sys.version_info[:2])


def _succeeds(*command: object) -> bool:
    return subprocess.call(list(map(str, command)), cwd=ROOT) == 0


def _require(*command: object) -> None:
    if not _succeeds(*command):
        sys.exit("The set-up failed; the lines above say why.")
