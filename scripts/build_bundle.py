"""Build the Claude Desktop bundle: python scripts/build_bundle.py [FILE]

It holds Keepwell's source and the list of its dependencies. Claude Desktop installs those with its own uv, so one small
file suits every system. Run this where Keepwell is installed.
"""

import argparse
import json
import tomllib
import zipfile
from pathlib import Path

import tomlkit

from keepwell import __version__, tools
from keepwell.config import Settings

ROOT = Path(__file__).resolve().parent.parent
# uv would otherwise choose the newest Python, for which onnxruntime has no wheel on some Macs.
PYTHONS = (">=3.11", "<3.14")
# uv locks one version for every system, unless the ranges differ. Intel Macs and macOS 13 have no wheels of later ones.
OLDER_ON_MACS = [
    "onnxruntime<1.24; sys_platform == 'darwin'",
    "onnxruntime>=1.24; sys_platform != 'darwin'",
    "cryptography>=49; sys_platform != 'darwin' or platform_machine != 'x86_64'",
]
ENTRY_POINT = 'import sys\n\nfrom keepwell.cli import run\n\nsys.argv[1:] = ["serve"]\nrun()\n'
# A field that is left blank arrives as an empty string, which Keepwell takes as not set.
FIELDS = {
    "store": ("Store", "A SQLite path or a database URL. Leave it blank for memory.db in your data folder."),
    "namespace": ("Namespace", "Whose memories these are. Leave it blank for default."),
    "toolsets": ("Toolsets", "From core, entities, sessions, admin and graph, with commas. Blank is core,entities."),
}


def manifest(project: dict) -> dict:
    offered = tools.of(Settings().toolsets).values()
    return {
        "manifest_version": "0.4",
        "name": project["name"],
        "display_name": "Keepwell",
        "version": __version__,
        "description": project["description"],
        "author": {"name": "The Keepwell project"},
        "license": project["license"],
        "keywords": project["keywords"],
        "server": {
            "type": "uv",
            "entry_point": "server.py",
            "mcp_config": {
                "command": "uv",
                "args": ["run", "--directory", "${__dirname}", "server.py"],
                "env": {f"KEEPWELL_{name.upper()}": f"${{user_config.{name}}}" for name in FIELDS},
            },
        },
        "tools": [{"name": tool.name, "description": tool.title} for tool in offered],
        "tools_generated": True,
        "prompts_generated": True,
        # Claude Desktop reads a range with spaces, not commas.
        "compatibility": {"platforms": ["darwin", "win32", "linux"], "runtimes": {"python": " ".join(PYTHONS)}},
        "user_config": {
            name: {"type": "string", "title": title, "description": description, "default": "", "required": False}
            for name, (title, description) in FIELDS.items()
        },
    }


def requirements(project: dict) -> dict:
    """Without the extras, all of which uv would resolve before the first start, and with nothing to build."""
    fields = {"name": "keepwell-bundle", "version": __version__, "requires-python": ",".join(PYTHONS)}
    dependencies = [*project["dependencies"], *OLDER_ON_MACS]
    return {"project": fields | {"dependencies": dependencies}, "tool": {"uv": {"package": False}}}


def contents() -> dict[str, bytes]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    files = {
        "manifest.json": json.dumps(manifest(project), indent=2).encode(),
        "pyproject.toml": tomlkit.dumps(requirements(project)).encode(),
        "server.py": ENTRY_POINT.encode(),
        "LICENSE": (ROOT / "LICENSE").read_bytes(),
    }
    for path in (ROOT / "src" / "keepwell").rglob("*"):
        name = path.relative_to(ROOT / "src")
        if path.is_file() and not any(part == "__pycache__" or part.startswith(".") for part in name.parts):
            files[name.as_posix()] = path.read_bytes()
    return files


def build(target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w") as bundle:
        for name, data in sorted(contents().items()):
            # With no date of its own, so that the same source gives the same bytes.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            bundle.writestr(entry, data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the Claude Desktop bundle.")
    parser.add_argument("file", nargs="?", type=Path, default=ROOT / "dist" / "keepwell.mcpb")
    file = parser.parse_args().file
    build(file)
    print(file)
