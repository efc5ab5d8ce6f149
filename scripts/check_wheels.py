"""Check that the default install needs no compiler, on each system and Python that the set-up script accepts.

It also checks that the script refuses only what has no wheels. It needs uv, and installs nothing.
"""

import os
import subprocess
import sys

from environment import ROOT, obstacle

# uv's name for a system, Python's name, and the version of macOS or glibc.
SYSTEMS = [
    ("aarch64-apple-darwin", "macosx-arm64", "13.0"),
    ("aarch64-apple-darwin", "macosx-arm64", "14.0"),
    ("x86_64-apple-darwin", "macosx-x86_64", "13.0"),
    ("x86_64-apple-darwin", "macosx-x86_64", "15.0"),
    ("x86_64-pc-windows-msvc", "win-amd64", ""),
    ("aarch64-pc-windows-msvc", "win-arm64", ""),
    ("x86_64-manylinux_2_28", "linux-x86_64", "2.28"),
    ("aarch64-manylinux_2_28", "linux-aarch64", "2.28"),
]
PYTHONS = [(3, 11), (3, 12), (3, 13), (3, 14)]


def resolve(system: str, version: str, python: str, *options: str) -> set[str]:
    """The versions that would be installed; none if it cannot be done."""
    command = ["uv", "pip", "compile", "--quiet", "--no-header", "--no-annotate", "pyproject.toml", *options]
    command += ["--python-platform", system, "--python-version", python]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": version or "13.0"}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=600, check=False)
    return set(done.stdout.split())


def without_wheels(system: str, version: str, python: str, *options: str) -> set[str]:
    """pip takes the newest version even if it must build it, so it is not enough that older ones have wheels."""
    wheels = resolve(system, version, python, "--only-binary", ":all:", *options)
    if not wheels:
        return {"some dependency"}
    return (resolve(system, version, python, *options) or {"some dependency"}) - wheels


def main() -> int:
    wrong = 0
    # Fetches the index once. The rest is read from uv's cache, unless that gives a surprise.
    resolve("linux", "", "3.13")
    for system, target, version in SYSTEMS:
        for python in PYTHONS:
            refusal, case = obstacle(target, version, python), (system, version, "{}.{}".format(*python))
            missing = without_wheels(*case, "--offline") and without_wheels(*case)
            is_right = bool(missing) == bool(refusal)
            found = f"no wheel for {', '.join(sorted(missing))}" if missing else "wheels alone"
            print("ok   " if is_right else "WRONG", target, *case[1:], f"{found}. {refusal or ''}", flush=True)
            wrong += not is_right
    return wrong


if __name__ == "__main__":
    sys.exit(main())
