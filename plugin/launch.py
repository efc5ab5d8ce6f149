# /// script
# # uv would otherwise choose the newest Python, for which onnxruntime has no wheel on some Macs.
# requires-python = ">=3.11,<3.14"
# dependencies = ["keepwell"]
#
# [tool.uv.sources]
# keepwell = { path = "..", editable = true }
# ///
"""The `keepwell` command for the Claude Code plugin. uv installs it once, and from then on needs no network."""

import sys

from keepwell.__main__ import main


def has_own_server() -> bool:
    """Whether `keepwell install claude-code` has been run, whose store and namespace the user chose."""
    import shutil

    from keepwell.errors import ConfigError
    from keepwell.setup.clients import CLAUDE_CODE

    try:
        entry = CLAUDE_CODE.open(CLAUDE_CODE.files()[0]).get(CLAUDE_CODE.entry_keys, dict)
    except ConfigError:
        return False
    return bool(entry.get("url") or shutil.which(str(entry.get("command", ""))))


if sys.argv[1:] == ["serve"] and has_own_server():
    from mcp.server.mcpserver import MCPServer

    # With no tools and no instructions, so that the model does not get each twice.
    MCPServer("keepwell").run()
else:
    main()
