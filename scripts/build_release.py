"""Make a release's files and their checksums: python scripts/build_release.py REPOSITORY_URL [FOLDER]

They are the wheel, the source archive, the Claude Desktop bundle, and the MCP registry's server.json, which expects the
bundle on the repository's release vVERSION. Nothing is published. Run this where the test extra is installed.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import build_bundle
from build_bundle import ROOT

from keepwell import __version__

SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
# The registry also takes bundles from GitLab, but lets only GitHub accounts prove a name without owning a domain.
_REPOSITORY = re.compile(r"(?:https://|git@)github\.com[/:]([A-Za-z0-9-]+)/([\w.-]+?)(?:\.git)?/?", re.ASCII)


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def registry_entry(owner: str, repository: str, bundle: Path) -> dict:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    url = f"https://github.com/{owner}/{repository}"
    package = {
        "registryType": "mcpb",
        "identifier": f"{url}/releases/download/v{__version__}/{bundle.name}",
        "version": __version__,
        "fileSha256": checksum(bundle),
        "transport": {"type": "stdio"},
    }
    return {
        "$schema": SCHEMA,
        "name": f"io.github.{owner}/{project['name']}",
        "title": "Keepwell",
        "description": project["description"],
        "version": __version__,
        "repository": {"url": url, "source": "github"},
        "packages": [package],
    }


def build(owner: str, repository: str, folder: Path) -> None:
    bundle = folder / "keepwell.mcpb"
    build_bundle.build(bundle)
    entry = json.dumps(registry_entry(owner, repository, bundle), indent=2)
    (folder / "server.json").write_bytes(f"{entry}\n".encode())
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--directory", folder.resolve()], cwd=ROOT, check=True)
    lines = [f"{checksum(path)}  {path.name}\n" for path in sorted(folder.iterdir())]
    (folder / "SHA256SUMS").write_bytes("".join(lines).encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Make a release's files and their checksums.")
    parser.add_argument("repository", help="https://github.com/OWNER/NAME")
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist" / __version__)
    args = parser.parse_args()
    found = _REPOSITORY.fullmatch(args.repository)
    if not found:
        parser.error("give the repository's address on GitHub, as https://github.com/OWNER/NAME")
    if any(args.folder.glob("*")):
        parser.error(f"{args.folder} is not empty; delete it, or name another folder")
    build(found[1], found[2], args.folder)
    print(args.folder)
